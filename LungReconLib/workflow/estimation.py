"""The step `estimate`: from frames to estimates.json, overlay pictures and a scene."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from LungReconLib.anatomy.markups import read_points
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.estimate import MARGIN_MM, Refusal
from LungReconLib.core.files import file_digest, write_json
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, silent
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.estimation.paper import NEEDS_MASKS
from LungReconLib.scope.lens import scope_for
from LungReconLib.scope.pictures import is_picture, pictures_in, read_frame, read_mask, write_picture
from LungReconLib.workflow.outputs import claim, is_our_json, staging
from LungReconLib.workflow.patient import Patient
from LungReconLib.workflow.registration import check_points
from LungReconLib.workflow.viewer import ESTIMATES, Viewer

log = logging.getLogger(__name__)

SCENE = "scene.mrb"
SceneWriter = Callable[[Path, Snapshot], None]


@dataclass(frozen=True)
class Frames:
    pictures: Path  # one, or a folder
    masks: Path | None = None
    scope: Scope | None = None  # in place of the one that the patient was trained with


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
    if not 0 <= outputs.margin_mm <= 50:
        raise InputError("--margin must be from 0 to 50 mm.")
    pictures, masks = _matched(frames, patient)
    if outputs.scene_frame not in (None, *pictures):
        raise InputError(f"{frames.pictures}: has no frame named {outputs.scene_frame!r}. Check --scene-frame.")
    given = read_points(points) if points else None
    if points and given:
        check_points(points, given.positions, patient.estimator.collapse.labels)
    viewer = viewer_for(patient, given.by_name() if given else {}, outputs.margin_mm)
    overlay_files = {name: f"overlays/{name}.png" for name in pictures} if outputs.overlays else {}
    earlier = _claim_outputs(outputs.folder, [*overlay_files.values(), *([SCENE] if outputs.write_scene else [])])

    records, written = [], []
    with staging(outputs.folder) as stage:
        for name, path in counted(pictures.items(), len(pictures), "Estimating", progress):
            frame = read_frame(path)
            with concerning(path):
                scope = scope_for(frame, frames.scope or patient.optics)
            result = patient.estimator.estimate(frame, read_mask(masks[name], frame) if name in masks else None, scope)
            records.append(viewer.record(name, result))
            if isinstance(result, Refusal):
                log.warning("Refused %s: %s.", name, result.reason)
                continue
            if outputs.overlays:
                write_picture(stage / overlay_files[name], viewer.overlay(frame, scope, result))
                written.append(overlay_files[name])
            if outputs.write_scene and SCENE not in written and outputs.scene_frame in (None, name):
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


def _matched(frames: Frames, patient: Patient) -> tuple[dict[str, Path], dict[str, Path]]:
    pictures = pictures_in(frames.pictures)
    if not pictures or not all(map(is_picture, pictures.values())):
        raise InputError(
            f"{frames.pictures}: is or holds no picture. Give PNG, JPEG, BMP, TIFF or WebP; video is not read."
        )
    masks = pictures_in(frames.masks) if frames.masks else {}
    if frames.masks and not masks.keys() & pictures.keys():
        raise InputError(f"{frames.masks}: no mask is named like a frame. Name one {next(iter(pictures))}.png, say.")
    if not masks and patient.estimator.needs_masks:
        raise InputError(f"{frames.pictures}: {NEEDS_MASKS}. Give --masks, or train again with --examples.")
    return pictures, masks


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
