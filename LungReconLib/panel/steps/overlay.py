"""Steps 5 and 6: from a frame to its overlay, and adjusting that."""

import math
from typing import Any

import numpy as np

from LungReconLib.client import remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask
from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import Estimate, Refusal, frame_record
from LungReconLib.core.geometry import Array
from LungReconLib.core.measures import nearest_pleura
from LungReconLib.core.messages import FrameView, Report
from LungReconLib.core.settings import checked_limit
from LungReconLib.panel.landmarks import paired
from LungReconLib.panel.session import Session
from LungReconLib.panel.status import ADJUSTMENTS, overlay_of
from LungReconLib.panel.steps.base import Source, ready, require, show_layout
from LungReconLib.panel.steps.frame import chosen_frame, chosen_mask
from LungReconLib.panel.steps.outline import follow_clicks, keep_outlined, next_outlined_file
from LungReconLib.panel.steps.view import planned_view
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import VIEWS_LAYOUT
from LungReconLib.scene.nodes import Node

ADJUSTMENT_LIMITS = dict(zip(ADJUSTMENTS, (40, 40, 40, 40, 40, 180, 0.4)))
_UNDO_STEPS = 200


def estimate(session: Session, frame: Source | None = None, mask: Source | None = None) -> Work[Report]:
    """One trip to the worker brings all that is shown."""
    store, status = session.store, session.status
    session.stream.close()
    yield from ready(session)
    require(status.why_not_estimate())
    node = yield from _without_overlay(session, frame)
    drawing = yield from session.derived.drawing(store.state.trained["key"])
    labels, pixels, outlined = chosen_mask(session, mask, node), nodes.frame_of(node), next_outlined_file(session)
    landmarks = paired(store) if status.outlines_frame else []
    source = session.derived.session_source()
    origin = origin_of(session, node.GetName(), store.state.trained["key"])
    found = yield from ask(remote.frames.estimate, source, drawing, pixels, labels, landmarks, outlined)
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
    return {"name": name, "for": session.status.overlay_key, "plan": session.status.plan_key, "patient": patient_key}


def take(session: Session, view: FrameView, pixels: Array, origin: dict[str, Any]) -> Work[None]:
    """The worker's answer for a frame becomes the overlay. It is drawn once the models have its shape."""
    store, outcome = session.store, view.outcome
    assert outcome
    for role, picture in (("frame", pixels), ("undistorted frame", view.picture)):
        nodes.set_frame(store.own(role, "vtkMRMLVectorVolumeNode", f"LungRecon {role}"), picture)
    overlay = {**origin, "scope": view.scope.to_json(), "pinhole": view.pinhole.to_json(), "rim": view.rim.tolist()}
    overlay |= {"seen": view.seen, "in_front": view.in_front} | ({"pin": view.pin} if view.pin else {})
    overlay |= {"refusal": outcome.reason} if isinstance(outcome, Refusal) else overlay_of(outcome)
    store.state.overlay, store.state.showing = overlay, "overlay"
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
    covariances = {nodule: region.covariance for nodule, region in session.status.regions().items()}
    return frame_record(name, outcome, display.remaining_volume, centres, covariances, bool(display.unsure))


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
