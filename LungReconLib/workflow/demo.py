"""The step `demo`: the whole job on phantoms."""

from pathlib import Path

import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.anatomy.phantom import Phantom
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import visible, write_json
from LungReconLib.core.geometry import transformed
from LungReconLib.core.progress import Progress, counted, silent
from LungReconLib.core.settings import Settings
from LungReconLib.scope.calibration import read_scope, read_view
from LungReconLib.workflow.cohorts import build_model, pairs_in
from LungReconLib.workflow.estimation import Frames, Outputs, SceneWriter, estimate
from LungReconLib.workflow.outputs import claim, is_our_json
from LungReconLib.workflow.phantoms import SCOPE, write_frames, write_pair
from LungReconLib.workflow.training import Case, train

_COHORT = 8
_FRAMES = 3


def demo(folder: Path, write_scene: SceneWriter | None, progress: Progress = silent) -> dict[str, float]:
    """Leaves every input and output in the folder. Returns the tumor's error in mm for each answered frame."""
    marker = folder / "demo.json"
    if folder.is_dir() and visible(folder) and not is_our_json(marker):
        raise InputError(f"{folder}: holds other files. Give the demo a new or empty folder with -o.")
    claim(marker, is_our_json)
    write_json(marker, {"program": PROGRAM, "notice": "Everything in this folder is simulated."})

    cohort, case, phantom = folder / "cohort", folder / "case", Phantom(spacing=1.0)
    for seed in counted(range(_COHORT, -1, -1), _COHORT + 1, "Making phantoms", progress):
        if seed:
            write_pair(cohort / f"phantom-{seed}", Phantom(seed), frames=4, height_mm=150 if seed % 4 == 0 else 300)
        else:
            write_segmentation(case / "ct.seg.nrrd", phantom.segments())
            poses = write_frames(case, phantom, SCOPE, _FRAMES)

    model = folder / "right.model"
    build_model(pairs_in(cohort), phantom.side, {}, model, progress)
    scope, view = read_scope(case / "scope.yaml"), read_view(case / "view.json")
    inputs = Case([case / "ct.seg.nrrd"], phantom.side, model, scope, view, cohort, label="Phantom")
    patient = train(inputs, Settings(camera_range="narrow"), folder / "phantom.patient", progress)
    results = estimate(patient, Frames(case / "frames"), None, Outputs(folder, write_scene=write_scene), progress)

    tumor = phantom.collapsed(phantom.nodule_centre[None], "upper")[0]
    return {
        frame["name"]: float(np.linalg.norm(frame["points"]["tumor"] - transformed(pose, tumor)))
        for frame, pose in zip(results["frames"], poses)
        if frame["status"] == "ok"
    }
