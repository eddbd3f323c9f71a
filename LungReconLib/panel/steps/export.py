"""Step 7: the overlay as files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import slicer

from LungReconLib.client import remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.files import PathLike, replacing, unused_name
from LungReconLib.core.roles import REGION
from LungReconLib.core.structure import Structure
from LungReconLib.panel.session import Session
from LungReconLib.panel.steps.base import ready, require
from LungReconLib.panel.steps.outline import keep_once_seen
from LungReconLib.panel.steps.overlay import shown_outcome
from LungReconLib.scene import nodes


def _file_name(text: str) -> str:
    return "".join(c if c.isalnum() or c in " -_" else "_" for c in text).strip()[:60] or "unnamed"


def new_export_folder(session: Session, parent: PathLike, name: str) -> Path:
    """So that no earlier export is replaced."""
    (folder := Path(parent)).mkdir(parents=True, exist_ok=True)
    return folder / unused_name(_file_name(f"{session.status.label} {name}"), {x.name for x in folder.iterdir()})


def keep_example(session: Session, folder: PathLike) -> Work[Path]:
    yield from ready(session)
    require(session.status.why_no_estimate())
    state = session.store.state
    drawing, outcome = (yield from session.derived.drawing(state.overlay["patient"])), shown_outcome(session)
    assert isinstance(outcome, Estimate)
    frame = session.derived.shown_frame("frame")
    mask = yield from ask(remote.frames.mask_of, replace(drawing, hidden=[]), frame, outcome)
    path = yield from keep_once_seen(session, frame.pixels, mask, Path(folder))
    state.examples = state.examples or str(folder)
    session.changed()
    return path


def export(session: Session, folder: PathLike) -> Work[Path]:
    yield from ready(session)
    require(session.status.why_no_result())
    if session.store.state.overlay.get("unmoved"):
        yield from session.derived.shape_overlay()
    drawing = yield from session.derived.drawing(session.store.state.overlay["patient"])
    outcome, display = shown_outcome(session), session.display
    # A refused frame's undistorted picture shows what was seen.
    frame = session.derived.shown_frame("undistorted frame" if isinstance(outcome, Refusal) else "frame")
    shown = [x for x in map(display.models.structure, display.models.nodes()) if not display.withholds(x)]
    with replacing(target := new_export_folder(session, folder, frame.name)) as aside:
        aside.mkdir()
        yield from ask(remote.frames.export, drawing, frame, outcome, aside)
        if isinstance(outcome, Estimate):
            yield from _write_models(aside, [x for x in shown if x.role != REGION or outcome.uncertainty], outcome)
    return target


def _write_models(folder: Path, structures: Sequence[Structure], estimate: Estimate) -> Work[None]:
    written: set[str] = set()
    for structure in structures:
        title = unused_name(_file_name(nodes.title_of(structure.name, structure.role)).lower(), written)
        written.add(title)
        mesh = structure.collapsed(estimate.coefficients)
        node, storage = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelStorageNode()
        node.SetAndObservePolyData(nodes.polydata(mesh.vertices, mesh.triangles))
        storage.SetFileName(str(folder / f"{title}.stl"))
        if not storage.WriteData(node):
            raise InputError(f"{title}.stl: could not be written. Check the disk's free space.")
        yield None
