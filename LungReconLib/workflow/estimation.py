"""The step `estimate`: from frames to estimates.json, overlays and a scene."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from LungReconLib.anatomy.markups import read_points
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import MARGIN_MM, MOST_MARGIN_MM, Estimate, Refusal
from LungReconLib.core.files import file_digest
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, silent
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.estimation.fitted import FitEstimator
from LungReconLib.estimation.paper import NEEDS_MASKS
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.pictures import write_picture
from LungReconLib.scope.video import video_writer
from LungReconLib.workflow.hints import Hints, taught_by
from LungReconLib.workflow.outputs import claim, is_our_json, json_head, staging
from LungReconLib.workflow.patient import Patient
from LungReconLib.workflow.registration import check_points
from LungReconLib.workflow.stills import each_alone
from LungReconLib.workflow.videos import Course, answers_for, followed
from LungReconLib.workflow.viewer import ESTIMATES, Answer, Viewer

log = logging.getLogger(__name__)

SCENE, OVERLAY_VIDEO = "scene.mrb", "overlay.mp4"
SceneWriter = Callable[[Path, Snapshot], None]


@dataclass(frozen=True)
class Frames:
    source: Path  # a picture, a folder of them, or a video
    masks: Path | None = None
    scope: Scope | None = None  # in place of the one that the patient was trained with
    landmarks: Path | None = None
    course: Course = Course()  # noqa: RUF009 (frozen)


@dataclass(frozen=True)
class Outputs:
    folder: Path
    overlays: bool = True
    write_scene: SceneWriter | None = None
    scene_frame: str | None = None  # the first answered frame without one
    margin_mm: float = MARGIN_MM  # a nodule whose region is wider is not drawn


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
            estimator = taught_by(estimator, hints.outlined(footage), progress)
        results = followed(estimator, footage, hints, optics, frames.course)
        answers = answers_for(results, estimator, footage, hints, frames.course, viewer, drawn)
    elif frames.course != Course():
        raise InputError("--live, --pin and --resection need a video, and a patient of the default method.")
    else:
        answers = each_alone(estimator, footage, hints, optics, outputs.overlays, progress)
    return write_results(answers, footage, viewer, patient.settings.method, outputs, progress), len(footage.names)


def write_results(
    answers: Iterable[Answer], footage: Footage, viewer: Viewer, method: str, outputs: Outputs, progress: Progress
) -> int:
    """Frame by frame, so that memory does not grow with their number. Returns how many were answered."""
    video, scene_frame = footage.video, outputs.scene_frame and footage.named(outputs.scene_frame)
    overlays = [OVERLAY_VIDEO] if video else [f"overlays/{name}.png" for name in footage.names]
    earlier = _claim_outputs(outputs.folder, overlays * outputs.overlays + [SCENE] * bool(outputs.write_scene))
    written, answered, reason = [], 0, None
    with staging(outputs.folder) as stage, tempfile.TemporaryFile("w+", encoding="utf-8", dir=stage) as records:
        with ExitStack() as stack:
            if video and outputs.overlays:
                add = stack.enter_context(video_writer(stage / OVERLAY_VIDEO, video.width, video.height, video.rate))
                written.append(OVERLAY_VIDEO)
            for n, answer in enumerate(counted(answers, len(footage.names), "Estimating", progress)):
                name, frame, scope, result = answer.name, answer.frame, answer.scope, answer.result
                pin = {"pin": None if answer.pin is None else answer.pin.round(1).tolist()} if answer.pin_line else {}
                records.write(",\n" * bool(n) + json.dumps(viewer.record(name, result) | pin, allow_nan=False))
                if isinstance(result, Refusal) and not (video and result.reason == reason):
                    log.warning("Refused %s%s: %s.", "from " * bool(video), name, result.reason)
                reason, answered = getattr(result, "reason", None), answered + isinstance(result, Estimate)
                if video and outputs.overlays and frame is not None:
                    add(viewer.pictured(answer), video.seconds[int(name)])
                if isinstance(result, Refusal) or frame is None or scope is None:
                    continue
                if outputs.overlays and not video:
                    written.append(f"overlays/{name}.png")
                    write_picture(stage / written[-1], viewer.pictured(answer))
                if outputs.write_scene and SCENE not in written and scene_frame in (None, name):
                    outputs.write_scene(stage / SCENE, viewer.snapshot(name, frame, scope, result))
                    written.append(SCENE)
        _write_index(stage / ESTIMATES, viewer.index(method, stage, written, []), records)
        # An earlier overlay of a frame that is now refused must not stay behind.
        for file in earlier:
            file.unlink()
        for name in (ESTIMATES, *written):
            (outputs.folder / name).parent.mkdir(exist_ok=True)
            (stage / name).replace(outputs.folder / name)
    return answered


def _write_index(path: Path, head: Mapping[str, Any], records: TextIO) -> None:
    """The head ends with an empty list of frames, into which the records go."""
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(head, indent=1).rpartition("]")[0] + "\n")
        records.seek(0)
        shutil.copyfileobj(records, file)
        file.write("\n]}\n")


def _claim_outputs(folder: Path, names: list[str]) -> set[Path]:
    """Returns the files of the earlier run into this folder, but for those that the user has changed since."""
    index = folder / ESTIMATES
    claim(index, lambda path: is_our_json(path, "frames"))
    listed = json_head(index).get("files", {}) if is_our_json(index, "frames") else {}
    ours = filter(Path.is_file, [folder / SCENE, folder / OVERLAY_VIDEO, *folder.glob("overlays/*.png")])
    earlier = {file for file in ours if listed.get(file.relative_to(folder).as_posix()) == file_digest(file)}
    for name in names:
        if (folder / name).exists():
            claim(folder / name, earlier.__contains__)
    return earlier
