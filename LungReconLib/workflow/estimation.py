"""The step `estimate`: from frames to estimates.json, overlay pictures and a scene."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from LungReconLib.anatomy.markups import read_points
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import MARGIN_MM, MOST_MARGIN_MM, Refusal
from LungReconLib.core.files import file_digest, write_json
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, silent
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.estimation.paper import NEEDS_MASKS
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.pictures import write_picture
from LungReconLib.workflow.outputs import claim, is_our_json, staging
from LungReconLib.workflow.patient import Patient
from LungReconLib.workflow.registration import check_points
from LungReconLib.workflow.stills import Given, each_alone
from LungReconLib.workflow.viewer import ESTIMATES, Viewer

log = logging.getLogger(__name__)

SCENE = "scene.mrb"
SceneWriter = Callable[[Path, Snapshot], None]


@dataclass(frozen=True)
class Frames:
    source: Path  # a picture, a folder of them, or a video
    masks: Path | None = None
    scope: Scope | None = None  # in place of the one that the patient was trained with
    landmarks: Path | None = None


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
) -> dict[str, Any]:
    """Returns the content of estimates.json."""
    if not 0 <= outputs.margin_mm <= MOST_MARGIN_MM:
        raise InputError(f"--margin must be from 0 to {MOST_MARGIN_MM:g} mm.")
    footage = Footage(frames.source)
    given_for = Given.read(footage, frames.masks, frames.landmarks)
    if not given_for.masks and patient.estimator.needs_masks:
        raise InputError(f"{frames.source}: {NEEDS_MASKS}. Give --masks, or train again with --examples.")
    scene_frame = outputs.scene_frame and footage.named(outputs.scene_frame)
    given = read_points(points) if points else None
    if points and given:
        check_points(points, given.positions, patient.estimator.collapse.labels)
    viewer = viewer_for(patient, given.by_name() if given else {}, outputs.margin_mm)
    overlay_files = {name: f"overlays/{name}.png" for name in footage.names} if outputs.overlays else {}
    earlier = _claim_outputs(outputs.folder, [*overlay_files.values(), *([SCENE] if outputs.write_scene else [])])

    records, written = [], []
    with staging(outputs.folder) as stage:
        answers = each_alone(patient.estimator, footage, given_for, frames.scope or patient.optics, progress)
        for name, frame, scope, result in counted(answers, len(footage.names), "Estimating", progress):
            records.append(viewer.record(name, result))
            if isinstance(result, Refusal):
                log.warning("Refused %s: %s.", name, result.reason)
                continue
            assert scope
            if outputs.overlays:
                write_picture(stage / overlay_files[name], viewer.overlay(frame, scope, result))
                written.append(overlay_files[name])
            if outputs.write_scene and SCENE not in written and scene_frame in (None, name):
                outputs.write_scene(stage / SCENE, viewer.snapshot(name, frame, scope, result))
                written.append(SCENE)
        content = viewer.index(patient.settings.method, stage, written, records)
        write_json(stage / ESTIMATES, content)
        # An earlier overlay of a frame that is now refused must not stay behind.
        for file in earlier:
            file.unlink()
        for name in (ESTIMATES, *written):
            (outputs.folder / name).parent.mkdir(exist_ok=True)
            (stage / name).replace(outputs.folder / name)
    return content


def _claim_outputs(folder: Path, names: list[str]) -> set[Path]:
    """Returns the files of the earlier run into this folder, but for those that the user has changed since."""
    index = folder / ESTIMATES
    claim(index, lambda path: is_our_json(path, "frames"))
    listed = json.loads(index.read_bytes()).get("files", {}) if is_our_json(index, "frames") else {}
    ours = filter(Path.is_file, [folder / SCENE, *folder.glob("overlays/*.png")])
    earlier = {file for file in ours if listed.get(file.relative_to(folder).as_posix()) == file_digest(file)}
    for name in names:
        if (folder / name).exists():
            claim(folder / name, earlier.__contains__)
    return earlier
