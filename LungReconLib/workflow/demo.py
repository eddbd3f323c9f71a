"""The step `demo`: the whole job on phantoms."""

from pathlib import Path

import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import visible, write_json
from LungReconLib.core.progress import Progress, silent
from LungReconLib.core.settings import Settings
from LungReconLib.scope.calibration import read_scope, read_view
from LungReconLib.workflow.cohorts import build_model, pairs_in
from LungReconLib.workflow.estimation import Frames, Outputs, SceneWriter, estimate
from LungReconLib.workflow.outputs import claim, is_our_json
from LungReconLib.workflow.phantoms import write_sample
from LungReconLib.workflow.planning import LungFiles
from LungReconLib.workflow.training import Case, train


def demo(folder: Path, write_scene: SceneWriter | None, progress: Progress = silent) -> dict[str, float]:
    """Leaves every input and output in the folder. Returns the tumor's error in mm for each answered frame."""
    marker = folder / "demo.json"
    if folder.is_dir() and visible(folder) and not is_our_json(marker, "demo"):
        raise InputError(f"{folder}: holds other files. Give the demo a new or empty folder with -o.")
    claim(marker, lambda path: is_our_json(path, "demo"))
    write_json(marker, {"program": PROGRAM, "demo": "Everything in this folder is simulated."})

    true_tumor = write_sample(folder, progress)
    cohort, case, side = folder / "cohort", folder / "case", "right"
    model = folder / "right.model"
    build_model(pairs_in(cohort), side, {}, model, progress)
    scope, view = read_scope(case / "scope.yaml"), read_view(case / "view.json")
    inputs = Case(LungFiles([case / "ct.seg.nrrd"], side, model), scope, [view], cohort, label="Phantom")
    patient = train(inputs, Settings(camera_range="narrow"), folder / "phantom.patient", progress)
    results = estimate(patient, Frames(case / "frames"), None, Outputs(folder, write_scene=write_scene), progress)

    return {
        frame["name"]: float(np.linalg.norm(frame["points"]["tumor"] - true_tumor[frame["name"]]))
        for frame in results["frames"]
        if frame["status"] == "ok"
    }
