"""The step `estimate`: from frames to estimates.json, overlays and a scene."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from LungReconLib.anatomy.markups import read_points
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, silent
from LungReconLib.core.settings import MARGIN_MM, MOST_MARGIN_MM
from LungReconLib.estimation.fitted import FitEstimator
from LungReconLib.estimation.paper import NEEDS_MASKS
from LungReconLib.scope.footage import Footage
from LungReconLib.workflow.hints import Hints, fine_tuned_on
from LungReconLib.workflow.patient import Patient
from LungReconLib.workflow.registration import check_points
from LungReconLib.workflow.results import Outputs, write_results
from LungReconLib.workflow.stills import each_alone
from LungReconLib.workflow.videos import Course, answers_for, followed
from LungReconLib.workflow.viewer import Viewer


@dataclass(frozen=True)
class Frames:
    source: Path  # a picture, a folder of them, or a video
    masks: Path | None = None
    scope: Scope | None = None  # in place of the one that the patient was trained with
    landmarks: Path | None = None
    course: Course = Course()  # noqa: RUF009 (frozen)


def viewer_for(patient: Patient, points: Mapping[str, Array], margin_mm: float = MARGIN_MM) -> Viewer:
    collapse, nodules = patient.estimator.collapse, patient.nodule_centres
    margins = dict.fromkeys(nodules, margin_mm)
    return Viewer(patient.label, patient.side, collapse, patient.followers.structures, nodules, points, margins)


def estimate(
    patient: Patient, frames: Frames, points: Path | None, outputs: Outputs, progress: Progress = silent
) -> tuple[int, int]:
    """Returns how many frames were answered, and how many there are."""
    if not 0 <= outputs.margin_mm <= MOST_MARGIN_MM:
        raise InputError(f"--margin must be from 0 to {MOST_MARGIN_MM:g} mm.")
    footage, estimator, optics = Footage(frames.source), patient.estimator, frames.scope or patient.optics
    hints = Hints.read(footage, frames.masks, frames.landmarks)
    if not hints.masks and estimator.needs_masks:
        raise InputError(f"{frames.source}: {NEEDS_MASKS}. Give --masks, or train again with --examples.")
    given = read_points(points) if points else None
    if points and given:
        check_points(points, given.positions, estimator.collapse.labels)
    viewer = viewer_for(patient, given.by_name() if given else {}, outputs.margin_mm)
    if footage.video and isinstance(estimator, FitEstimator):
        for index in (x for x in (frames.course.pin_at, frames.course.resection_at) if x is not None):
            footage.named(str(index))
        drawn = outputs.overlays or bool(outputs.write_scene)
        if hints.masks and not frames.course.live:  # which learns from each mask as it comes
            estimator = fine_tuned_on(estimator, hints.outlined(footage), progress)
        results = followed(estimator, footage, hints, optics, frames.course)
        answers = answers_for(results, estimator, footage, hints, frames.course, viewer, drawn)
    elif frames.course != Course():
        raise InputError("--live, --pin and --resection need a video, and a patient of the default method.")
    else:
        answers = each_alone(estimator, footage, hints, optics, outputs.overlays, progress)
    return write_results(answers, footage, viewer, patient.settings.method, outputs, progress), len(footage.names)
