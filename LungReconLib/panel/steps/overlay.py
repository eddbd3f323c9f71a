"""Steps 5 and 6: from a frame to its overlay, and adjusting that."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from LungReconLib.client import remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask
from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import Estimate, Refusal, frame_record
from LungReconLib.core.files import PathLike
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.measures import nearest_pleura
from LungReconLib.core.messages import FrameView, Report
from LungReconLib.core.presets import PRESETS
from LungReconLib.core.settings import WEDGE_MOVES, checked_limit
from LungReconLib.core.uncertainty import RegionCalibration
from LungReconLib.panel.landmarks import paired
from LungReconLib.panel.session import Session
from LungReconLib.panel.status import ADJUSTMENTS, overlay_of
from LungReconLib.panel.steps.base import Source, ready, require, show_layout
from LungReconLib.panel.steps.frame import chosen_frame, chosen_mask, chosen_right
from LungReconLib.panel.steps.outline import follow_clicks, keep_outlined, next_outlined_file
from LungReconLib.panel.steps.view import planned_view
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import VIEWS_LAYOUT
from LungReconLib.scene.nodes import Node

ADJUSTMENT_LIMITS = dict(zip(ADJUSTMENTS, (40, 40, 40, 40, 40, 180, 0.4)))
_UNDO_STEPS = 200


def estimate(
    session: Session, frame: Source | None = None, mask: Source | None = None, right: Source | None = None
) -> Work[Report]:
    """One trip to the worker brings all that is shown."""
    store, status = session.store, session.status
    session.stream.close()
    yield from ready(session)
    require(status.why_not_estimate())
    node = yield from _without_overlay(session, frame)
    other = yield from chosen_right(session, right)
    drawing = yield from session.derived.drawing(store.state.trained["key"])
    labels, pixels, outlined = chosen_mask(session, mask, node), nodes.frame_of(node), next_outlined_file(session)
    landmarks = paired(store) if status.outlines_frame else []
    source = session.derived.session_source()
    origin = origin_of(session, node.GetName(), store.state.trained["key"])
    eyes = nodes.frame_of(other) if other else None, status.layout
    found = yield from ask(remote.frames.estimate, source, drawing, pixels, labels, landmarks, outlined, *eyes)
    if found.outlined and isinstance(found.view.outcome, Estimate):  # a mask that gives no estimate may be wrong
        keep_outlined(session, outlined, found.outlined)
    yield from take(session, found.view, pixels, origin)
    return result(session)


def align_by_hand(session: Session, frame: Source | None = None) -> Work[Report]:
    """The overlay starts from the planned view, and no training is needed."""
    session.stream.close()
    yield from ready(session)
    require(session.status.why_no_plan() or session.status.why_no_optics())
    node = yield from _without_overlay(session, frame)
    drawing = yield from session.derived.drawing(None)
    start = Estimate(np.array(session.store.state.coefficients), planned_view(session).world_to_camera(), by_hand=True)
    origin, pixels = origin_of(session, node.GetName(), None), nodes.frame_of(node)
    view = yield from ask(remote.frames.align_by_hand, drawing, pixels, session.status.optics, start)
    yield from take(session, view, pixels, origin)
    return result(session)


def _without_overlay(session: Session, frame: Source | None) -> Work[Node]:
    session.store.state.overlay = {}  # however this ends, the last frame's overlay must not pass for this one's
    session.changed()
    node = yield from chosen_frame(session, frame)
    yield from follow_clicks(session)
    return node


def origin_of(session: Session, name: str, patient_key: str | None) -> dict[str, Any]:
    """Noted before the worker is asked, because the inputs may change while it works."""
    keys = {"for": session.status.overlay_key, "plan": session.status.plan_key, "style": session.display.drawing_key()}
    return {"name": name, "patient": patient_key, **keys}


def take(session: Session, view: FrameView, pixels: Array, origin: dict[str, Any]) -> Work[None]:
    """The worker's answer for a frame becomes the overlay. It is drawn once the models have its shape."""
    store, outcome = session.store, view.outcome
    assert outcome
    pictures = {"frame": pixels if view.frame is None else view.frame, "undistorted frame": view.picture}
    for role, picture in (pictures | ({} if view.right is None else {"right frame": view.right})).items():
        nodes.set_frame(store.own(role, "vtkMRMLVectorVolumeNode", f"LungRecon {role}"), picture)
    overlay = {**origin, "scope": view.scope.to_json(), "pinhole": view.pinhole.to_json(), "rim": view.rim.tolist()}
    overlay |= {"seen": view.seen, "in_front": view.in_front, "pins": view.pins}
    overlay |= {} if view.right is None else {"packing": view.packing}
    overlay |= {"refusal": outcome.reason} if isinstance(outcome, Refusal) else overlay_of(outcome)
    store.state.overlay, store.state.showing = overlay, "overlay"
    session.derived.take_drawn(view, origin["style"] if session.derived.margins_current() else "")
    try:
        yield from session.derived.take_shape(view.shape) if view.shape else ()
    except BaseException:
        store.state.overlay = {}
        raise
    session.changed()


def shown_outcome(session: Session) -> Estimate | Refusal:
    """The models then have its shape, whatever the sliders of step 2 say."""
    state = session.store.state
    require(session.status.why_no_result())
    if state.showing != "overlay":
        state.showing = "overlay"
        session.changed()
    return session.status.estimate() or Refusal(state.overlay["refusal"])


def result(session: Session) -> Report:
    """As a frame of estimates.json, with any adjustments."""
    outcome, display = shown_outcome(session), session.display
    name, centres = session.store.state.overlay["name"], display.models.nodule_centres()
    regions, nodules = session.status.regions(), session.store.state.overlay.get("nodules")
    if isinstance(outcome, Estimate):  # the models lag behind a video that runs
        centres |= {key: transformed(np.linalg.inv(outcome.world_to_camera), x.centre) for key, x in regions.items()}
    covariances = {nodule: region.covariance for nodule, region in regions.items()}
    record = frame_record(name, outcome, display.remaining_volume, centres, covariances, bool(display.unsure))
    return record | ({"nodules": nodules} if nodules and regions else {})


def show_overlay(session: Session) -> None:
    session.store.state.showing = "overlay"
    show_layout(session, VIEWS_LAYOUT)
    session.changed()


def measurements(session: Session) -> dict[str, dict[str, Any]]:
    require(session.status.why_no_estimate())
    outcome, display = shown_outcome(session), session.display
    assert isinstance(outcome, Estimate)
    (inflated, collapsed), pinhole = display.models.lobes(), Scope.from_json(session.store.state.overlay["pinhole"])
    meshes = {x.name: x.mesh for x in map(display.models.structure, display.models.nodes("tumor"))}
    margins, regions = display.margins_mm(), session.status.regions()
    return {
        name: {
            "depth_mm": mark.depth_mm,
            "inflated_depth_mm": nearest_pleura(inflated, meshes[name]).depth_mm,
            "nearest_pleura": mark.position.tolist(),
            "sight": mark.sight(collapsed, outcome.world_to_camera, pinhole),
            "margin_mm": margins[name],
            "region_mm": regions[name].radius_mm if name in regions else None,
            "drawn": name not in display.unsure,
        }
        for name, mark in display.marks.items()
    }


def set_region_limit(session: Session, limit_mm: float) -> None:
    """A nodule whose 95% region is wider is not drawn."""
    session.store.state.region_limit_mm = checked_limit(limit_mm)
    restyled(session)


def restyled(session: Session) -> None:
    """The worker draws the overlay again."""
    session.changed()
    session.keep_up()


def set_preset(session: Session, preset: str) -> None:
    require(None if preset in PRESETS else f"Show one of {', '.join(PRESETS)}.")
    session.store.state.preset = preset
    restyled(session)


def move_wedge(session: Session, out: float = 0, turn: float = 0, tilt: float = 0) -> None:
    """The largest nodule's, from where it was proposed: out in mm, and the other two in degrees."""
    moves = [float(x) for x in (out, turn, tilt)]
    within = all(abs(x) <= most for x, most in zip(moves, WEDGE_MOVES.values()))
    require(None if within else f"Move the wedge by at most {WEDGE_MOVES}.")
    session.store.state.wedge = moves
    set_preset(session, "wedge")


def recalibrate_regions(session: Session, path: PathLike | None) -> None:
    """By the .regions.json of a study, from the next estimate on. None goes back to the simulations."""
    session.store.state.study = {} if path is None else vars(RegionCalibration.read(Path(path)))
    session.changed()


def adjust(session: Session, continuing: bool = False, **amounts: float) -> None:
    """Sets amounts, counted from the estimate. A `continuing` drag is undone together with its start."""
    require(session.status.why_no_estimate())
    history = session.store.state.overlay["adjustments"]
    for name, amount in amounts.items():
        limit = ADJUSTMENT_LIMITS.get(name, math.nan)
        require(None if abs(amount) <= limit else f"Adjust any of {ADJUSTMENT_LIMITS}, by at most that much.")
    row = [float(amounts.get(name, old)) for name, old in zip(ADJUSTMENTS, history[-1])]
    if continuing and len(history) > 1:
        history[-1] = row
    elif row != history[-1]:
        history.append(row)
        del history[1:-_UNDO_STEPS]
    session.store.state.showing = "overlay"
    session.changed()


def undo(session: Session) -> None:
    history = session.store.state.overlay.get("adjustments", [])
    if len(history) > 1:
        history.pop()
        session.changed()
