cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(LungRecon)

# The URLs are placeholders until the repository has a public address: see docs/extension.md.
set(EXTENSION_HOMEPAGE "https://example.org/LungRecon")
set(EXTENSION_CONTRIBUTORS "The LungRecon developers")
set(EXTENSION_DESCRIPTION "Estimates how the lung has collapsed in keyhole surgery, and draws its vessels, airways and tumor over the thoracoscope's picture. Research use only.")
set(EXTENSION_ICONURL "https://example.org/LungRecon/Resources/Icons/LungRecon.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/LungRecon/docs/images/overlay.jpg")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Slicer copies each file under its path from the CMakeLists.txt that lists it. Listed here, the library and the
# resources land beside LungRecon.py. The command line is left out: it comes with the wheel.
set(LIBRARY_SCRIPTS
  LungReconLib/__init__.py
  LungReconLib/anatomy/__init__.py
  LungReconLib/anatomy/branching.py
  LungReconLib/anatomy/lung.py
  LungReconLib/anatomy/markups.py
  LungReconLib/anatomy/morphology.py
  LungReconLib/anatomy/phantom.py
  LungReconLib/anatomy/segments.py
  LungReconLib/anatomy/sides.py
  LungReconLib/anatomy/transforms.py
  LungReconLib/anatomy/volume.py
  LungReconLib/anatomy/writing.py
  LungReconLib/client/__init__.py
  LungReconLib/client/jobs.py
  LungReconLib/client/packages.py
  LungReconLib/client/worker.py
  LungReconLib/core/__init__.py
  LungReconLib/core/camera.py
  LungReconLib/core/errors.py
  LungReconLib/core/estimate.py
  LungReconLib/core/files.py
  LungReconLib/core/geometry.py
  LungReconLib/core/landmark.py
  LungReconLib/core/mesh.py
  LungReconLib/core/messages.py
  LungReconLib/core/names.py
  LungReconLib/core/progress.py
  LungReconLib/core/roles.py
  LungReconLib/core/settings.py
  LungReconLib/core/snapshot.py
  LungReconLib/core/structure.py
  LungReconLib/core/uncertainty.py
  LungReconLib/estimation/__init__.py
  LungReconLib/estimation/comparison.py
  LungReconLib/estimation/doubts.py
  LungReconLib/estimation/evidence.py
  LungReconLib/estimation/fit.py
  LungReconLib/estimation/fitted.py
  LungReconLib/estimation/landmarks.py
  LungReconLib/estimation/paper.py
  LungReconLib/estimation/preparation.py
  LungReconLib/estimation/search.py
  LungReconLib/estimation/terms.py
  LungReconLib/learning/__init__.py
  LungReconLib/learning/augmentation.py
  LungReconLib/learning/guessing.py
  LungReconLib/learning/lessons.py
  LungReconLib/learning/losses.py
  LungReconLib/learning/networks.py
  LungReconLib/learning/observation.py
  LungReconLib/learning/optimisers.py
  LungReconLib/learning/paper.py
  LungReconLib/learning/pretrained.py
  LungReconLib/learning/pretraining.py
  LungReconLib/learning/seeing.py
  LungReconLib/learning/sight.py
  LungReconLib/learning/teaching.py
  LungReconLib/learning/training.py
  LungReconLib/learning/virtual.py
  LungReconLib/learning/weights.py
  LungReconLib/outlining/__init__.py
  LungReconLib/outlining/borders.py
  LungReconLib/outlining/clicks.py
  LungReconLib/outlining/segments.py
  LungReconLib/outlining/taught.py
  LungReconLib/panel/__init__.py
  LungReconLib/panel/desktop.py
  LungReconLib/panel/display.py
  LungReconLib/panel/logic/__init__.py
  LungReconLib/panel/logic/base.py
  LungReconLib/panel/logic/overlay.py
  LungReconLib/panel/logic/patient.py
  LungReconLib/panel/logic/planning.py
  LungReconLib/panel/nodules.py
  LungReconLib/panel/panel.py
  LungReconLib/panel/sections/__init__.py
  LungReconLib/panel/sections/adjustment.py
  LungReconLib/panel/sections/export.py
  LungReconLib/panel/sections/model.py
  LungReconLib/panel/sections/overlay.py
  LungReconLib/panel/sections/patient.py
  LungReconLib/panel/sections/section.py
  LungReconLib/panel/sections/training.py
  LungReconLib/panel/sections/view.py
  LungReconLib/panel/selection.py
  LungReconLib/panel/self_test.py
  LungReconLib/panel/session.py
  LungReconLib/panel/status.py
  LungReconLib/panel/steps/__init__.py
  LungReconLib/panel/steps/base.py
  LungReconLib/panel/steps/overlay.py
  LungReconLib/panel/steps/preparation.py
  LungReconLib/panel/upkeep.py
  LungReconLib/panel/widgets.py
  LungReconLib/rendering/__init__.py
  LungReconLib/rendering/captions.py
  LungReconLib/rendering/contours.py
  LungReconLib/rendering/coverage.py
  LungReconLib/rendering/looks.py
  LungReconLib/rendering/overlay.py
  LungReconLib/rendering/patient_stages.py
  LungReconLib/rendering/phantom_frames.py
  LungReconLib/rendering/phantom_stages.py
  LungReconLib/rendering/plots.py
  LungReconLib/rendering/raster.py
  LungReconLib/rendering/sketches.py
  LungReconLib/rendering/theatre.py
  LungReconLib/scene/__init__.py
  LungReconLib/scene/bundle.py
  LungReconLib/scene/charts.py
  LungReconLib/scene/headless.py
  LungReconLib/scene/layouts.py
  LungReconLib/scene/measures.py
  LungReconLib/scene/models.py
  LungReconLib/scene/nodes.py
  LungReconLib/scene/scope_view.py
  LungReconLib/scene/segmentations.py
  LungReconLib/scene/store.py
  LungReconLib/scope/__init__.py
  LungReconLib/scope/burnt_in.py
  LungReconLib/scope/calibration.py
  LungReconLib/scope/canvas.py
  LungReconLib/scope/chessboard.py
  LungReconLib/scope/circle.py
  LungReconLib/scope/field.py
  LungReconLib/scope/footage.py
  LungReconLib/scope/landmarks.py
  LungReconLib/scope/lens.py
  LungReconLib/scope/optics.py
  LungReconLib/scope/pictures.py
  LungReconLib/scope/video.py
  LungReconLib/shape/__init__.py
  LungReconLib/shape/alignment.py
  LungReconLib/shape/body.py
  LungReconLib/shape/chest.py
  LungReconLib/shape/cohort.py
  LungReconLib/shape/cuts.py
  LungReconLib/shape/fissures.py
  LungReconLib/shape/followers.py
  LungReconLib/shape/interior.py
  LungReconLib/shape/isosurfaces.py
  LungReconLib/shape/layouts.py
  LungReconLib/shape/margins.py
  LungReconLib/shape/mechanics.py
  LungReconLib/shape/meshing.py
  LungReconLib/shape/model.py
  LungReconLib/shape/ownership.py
  LungReconLib/shape/pairs.py
  LungReconLib/shape/ports.py
  LungReconLib/shape/prior.py
  LungReconLib/shape/registration.py
  LungReconLib/shape/thorax.py
  LungReconLib/shape/warp.py
  LungReconLib/workflow/__init__.py
  LungReconLib/workflow/archive.py
  LungReconLib/workflow/calibration.py
  LungReconLib/workflow/cohorts.py
  LungReconLib/workflow/demo.py
  LungReconLib/workflow/estimation.py
  LungReconLib/workflow/evaluation.py
  LungReconLib/workflow/examples.py
  LungReconLib/workflow/inspection.py
  LungReconLib/workflow/model.py
  LungReconLib/workflow/outlining.py
  LungReconLib/workflow/outputs.py
  LungReconLib/workflow/patient.py
  LungReconLib/workflow/phantoms.py
  LungReconLib/workflow/planning.py
  LungReconLib/workflow/pretraining.py
  LungReconLib/workflow/readiness.py
  LungReconLib/workflow/registration.py
  LungReconLib/workflow/remote.py
  LungReconLib/workflow/report.py
  LungReconLib/workflow/stills.py
  LungReconLib/workflow/training.py
  LungReconLib/workflow/truth.py
  LungReconLib/workflow/viewer.py
  LungReconLib/workflow/worker.py
  )

set(LIBRARY_RESOURCES
  LungReconLib/learning/sight.safetensors
  Resources/Icons/LungRecon.png
  Resources/UI/LungRecon.ui
  Resources/outline-requirements.txt
  Resources/requirements.txt
  )

slicerMacroBuildScriptedModule(
  NAME LungReconLib
  SCRIPTS ${LIBRARY_SCRIPTS}
  RESOURCES ${LIBRARY_RESOURCES}
  )

add_subdirectory(LungRecon)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
