"""Step 5: measuring between two points of the frame that is shown."""

from collections.abc import Callable, Sequence

import numpy as np

from LungReconLib.client import remote
from LungReconLib.client.jobs import Job, Work
from LungReconLib.client.remote import ask
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array
from LungReconLib.core.measures import CutMargin
from LungReconLib.panel.session import Session
from LungReconLib.panel.steps.base import ready, require
from LungReconLib.panel.steps.overlay import shown_outcome


def _ends(start: Sequence[float], end: Sequence[float]) -> Array:
    require(None if len(start) == len(end) == 2 else "Give both ends as pixels (x, y).")
    return np.array([start, end], float)


def ruler(session: Session, start: Sequence[float], end: Sequence[float]) -> Work[list[float]]:
    """The distance in mm, and how far off it may be. It needs stereo."""
    yield from ready(session)
    require(session.status.why_no_result())
    frame, drawing = (
        session.derived.shown_frame(),
        (yield from session.derived.drawing(session.store.state.overlay["patient"])),
    )
    return (yield from ask(remote.frames.ruler, drawing, frame, _ends(start, end)))


def cut_margins(session: Session, start: Sequence[float], end: Sequence[float]) -> Work[dict[str, CutMargin]]:
    yield from ready(session)
    require(session.status.why_no_estimate())
    frame, estimate = session.derived.shown_frame(), shown_outcome(session)
    assert isinstance(estimate, Estimate)
    drawing = yield from session.derived.drawing(session.store.state.overlay["patient"])
    return (yield from ask(remote.frames.cut_margins, drawing, frame, estimate, _ends(start, end)))


def take_clicks(session: Session, count: int, then: Callable[[list[list[float]]], None]) -> None:
    """The user's next clicks in the scope view, as pixels of the frame."""
    require(session.status.why_no_result() if "waiting" not in session.store.state.overlay else None)
    rays: list[Array] = []

    def done(job: Job) -> None:
        if not job.error:
            then(job.result.tolist())

    def click(ray: Array) -> None:
        rays.append(ray)
        if len(rays) == count:
            session.on_scope_click = None
            session.run("Measuring", pixels(), done)

    def pixels() -> Work[Array]:
        return (yield from ask(remote.frames.pixels_of, session.derived.shown_frame(), np.array(rays)))

    session.on_scope_click = click
