"""The step `demo`: the whole job on phantoms."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.api.cohorts import build_model, pairs_in
from LungReconLib.api.estimation import estimate
from LungReconLib.api.planning import LungFiles
from LungReconLib.api.results_folder import OVERLAY_VIDEO, Outputs, SceneWriter
from LungReconLib.api.training import Case, train
from LungReconLib.api.viewer import ESTIMATES
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import visible, write_json
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.progress import Progress, silent
from LungReconLib.core.settings import Settings
from LungReconLib.scope.calibration import read_scope, read_view
from LungReconLib.scope.video import frame_name
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_files import write_sample, write_sweep
from LungReconLib.storage.outputs import is_our_json, reserved

_SWEEP_FRAMES = 48


def demo(folder: Path, pictures: int, write_scene: SceneWriter | None, progress: Progress = silent) -> dict[str, float]:
    """Leaves every input and output in the folder. Returns the tumor's error in mm for each overlay."""
    marker, settings = folder / "demo.json", Settings(camera_range="narrow", pictures=pictures)
    if folder.is_dir() and visible(folder) and not is_our_json(marker, "demo"):
        raise InputError(f"{folder}: holds other files. Give the demo a new or empty folder with -o.")
    with reserved(marker):
        write_json(marker, {"program": PROGRAM, "demo": "Everything in this folder is simulated."})
        return _whole_job(folder, settings, write_scene, progress)


def _whole_job(
    folder: Path, settings: Settings, write_scene: SceneWriter | None, progress: Progress
) -> dict[str, float]:

    true_tumor = write_sample(folder, progress)
    cohort, case, side = folder / "cohort", folder / "case", "right"
    model = folder / "right.model"
    build_model(pairs_in(cohort), side, {}, model, progress)
    scope, view = read_scope(case / "scope.yaml"), read_view(case / "view.json")
    inputs = Case(LungFiles([case / "ct.seg.nrrd"], side, model), scope, [view], cohort, label="Phantom")
    patient = train(inputs, settings, folder / "phantom.patient", progress)
    estimate(patient.session(), case / "frames", Outputs(folder, write_scene=write_scene), progress)
    errors = {f"overlays/{name}.png": error for name, error in _errors(folder, true_tumor).items()}

    phantom = Phantom()
    poses = write_sweep(case / "sweep.mp4", phantom, scope.resized(800, 450), _SWEEP_FRAMES)
    tumor = phantom.collapsed(phantom.nodule_centre[None], "upper")[0]
    estimate(patient.session(), case / "sweep.mp4", Outputs(folder / "sweep"), progress)
    found = _errors(folder / "sweep", {frame_name(n): transformed(pose, tumor) for n, pose in enumerate(poses)})
    return errors | ({f"sweep/{OVERLAY_VIDEO}": float(np.mean(list(found.values())))} if found else {})


def _errors(folder: Path, truth: Mapping[str, Array]) -> dict[str, float]:
    answered = (x for x in json.loads((folder / ESTIMATES).read_bytes())["frames"] if x["status"] == "ok")
    return {x["name"]: float(np.linalg.norm(x["points"]["tumor"] - truth[x["name"]])) for x in answered}
