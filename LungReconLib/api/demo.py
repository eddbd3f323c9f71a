"""The step `demo`: a survey and a grasp, on a phantom."""

import json
from pathlib import Path

import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.api.estimation import estimate
from LungReconLib.api.planning import LungFiles
from LungReconLib.api.results_folder import Outputs, SceneWriter
from LungReconLib.api.training import Case, train
from LungReconLib.api.viewer import ESTIMATES
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import visible, write_json
from LungReconLib.core.progress import Progress, silent
from LungReconLib.core.settings import LAYOUTS, Settings
from LungReconLib.scope.calibration import write_scope
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_files import (
    STEREO_SCOPE,
    SURVEY_FRAMES,
    VIDEO_SCOPE,
    survey_of,
    write_survey,
)
from LungReconLib.storage.outputs import is_our_json, reserved

_LIMIT_MM = 25.0  # its survey is short, so its region is about as wide as the default limit


def demo(
    folder: Path, pictures: int, stereo: bool, write_scene: SceneWriter | None, progress: Progress = silent
) -> dict[str, float]:
    """Leaves every input and output in the folder. Returns the tumor's mean error in mm, untouched and held."""
    marker, settings = folder / "demo.json", Settings(pictures=pictures)
    if folder.is_dir() and visible(folder) and not is_our_json(marker, "demo"):
        raise InputError(f"{folder}: holds other files. Give the demo a new or empty folder with -o.")
    with reserved(marker):
        write_json(marker, {"program": PROGRAM, "demo": "Everything in this folder is simulated."})
        phantom, case, scope = Phantom(spacing=1.5), folder / "case", STEREO_SCOPE if stereo else VIDEO_SCOPE
        write_segmentation(case / "ct.seg.nrrd", phantom.segments())
        write_scope(case / "scope.yaml", scope)
        write_survey(case / "survey.mp4", phantom, scope, progress)
        inputs = Case(LungFiles([case / "ct.seg.nrrd"], phantom.side), scope, label="Phantom")
        session = train(inputs, settings, folder / "phantom.patient", progress).session(region_limit=_LIMIT_MM)
        outputs = Outputs(folder, write_scene=write_scene, scene_frame=str(SURVEY_FRAMES - 1))
        estimate(session, case / "survey.mp4", outputs, progress, stereo=LAYOUTS[0] if stereo else None)
    truth = survey_of(phantom)[2]
    errors: dict[str, list[float]] = {}
    for n, frame in enumerate(json.loads((folder / ESTIMATES).read_bytes())["frames"]):
        if frame["status"] == "ok":
            part = "In the survey" if n < SURVEY_FRAMES else "While the lung is held"
            errors.setdefault(part, []).append(float(np.linalg.norm(frame["points"]["tumor"] - truth[n])))
    return {part: float(np.mean(x)) for part, x in errors.items()}
