"""Step 5: video, from a file or a feed."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from LungReconLib.client import remote
from LungReconLib.client.jobs import Job, Work
from LungReconLib.client.remote import ask
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import RESECTING
from LungReconLib.core.files import PathLike, replacing
from LungReconLib.core.geometry import Array
from LungReconLib.core.messages import FrameView
from LungReconLib.panel import desktop
from LungReconLib.panel.landmarks import paired
from LungReconLib.panel.session import Session
from LungReconLib.panel.steps.base import ready, require
from LungReconLib.panel.steps.export import new_export_folder
from LungReconLib.panel.steps.frame import choose_frame, chosen_mask
from LungReconLib.panel.steps.outline import follow_clicks, learn_from
from LungReconLib.panel.steps.overlay import origin_of, take
from LungReconLib.panel.stream import MOST_AGE_S, Source
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import VIEWS_LAYOUT
from LungReconLib.scene.nodes import Node

_TOO_OLD = "the picture is over half a second old"
_UNCONFIRMED = "the patient and the orientation have not been confirmed"
_NOT_SOLVED = "press Solve the video"


def _source(session: Session) -> Source:
    if (source := session.stream.source) is None:
        raise InputError("Open a video or a feed first.")
    return source


def _file(session: Session) -> tuple[Source, Path]:
    if (source := session.stream.source) is None or source.path is None:
        raise InputError("Open a video first.")
    return source, source.path


def open_video(session: Session, path: PathLike) -> Work[int]:
    yield from ready(session)
    require(session.status.why_not_estimate())
    source = Source(Path(path).stem, None, Path(path))
    found = yield from ask(remote.videos.open_video, source.key, Path(path))
    source.seconds, source.node = found.seconds, nodes.add_frame(session.scene, f"{source.name} (video)", found.frame)
    yield from _start(session, source)
    return len(source.seconds)


def follow(session: Session, volume: Node) -> Work[None]:
    yield from ready(session)
    require(session.status.why_not_estimate())
    resection_at = 0 if session.store.state.resecting else None
    yield from _start(session, Source(volume.GetName(), volume, resection_at=resection_at))


def _start(session: Session, source: Source) -> Work[None]:
    """The first frame is shown bare, and the user says whose it is."""
    close_video(session)
    choose_frame(session, source.node)
    desktop.show_layout(VIEWS_LAYOUT)
    yield from _show(session, source, 0, confirmed=False)
    question = (
        f"Does {source.name} show the {session.status.side} lung of {session.status.label}? "
        "And is the picture in the scope view as the theatre's monitor has it: not mirrored, not upside down?"
    )
    require(None if desktop.confirm(question) else f"{source.name} is not used: {_UNCONFIRMED}.")
    session.stream.open(source, partial(_tick, session))
    session.stream.note_frame()


def close_video(session: Session) -> None:
    if (source := session.stream.source) and source.path is None:
        _hide(session, _TOO_OLD)
    session.stream.close()
    session.changed()


def freeze(session: Session) -> Node:
    """Stops following, and chooses a copy of the feed's frame, to outline."""
    source = _source(session)
    node = nodes.add_frame(session.scene, f"{source.name} (still)", nodes.frame_of(source.node))
    close_video(session)
    choose_frame(session, node)
    return node


def _hide(session: Session, reason: str) -> None:
    if overlay := session.store.state.overlay:
        for name in ("world_to_camera", "pin"):
            overlay.pop(name, None)
        overlay.setdefault("refusal", reason)
        session.changed()


def _tick(session: Session) -> None:
    source, jobs = _source(session), session.jobs
    if source.node.GetScene() is None:
        return close_video(session)
    if source.shown_since and time.monotonic() - source.shown_since > MOST_AGE_S:
        source.shown_since = None
        _hide(session, _TOO_OLD)
    if not jobs.queue and (source.due or source.wanted() != source.index):
        work = _show(session, source, source.wanted())
        jobs.add(Job("Following", work, partial(_shown, session), automatic=True, quiet=True))
    jobs.poll()


def _shown(session: Session, job: Job) -> None:
    source = session.stream.source
    if source and (job.error or source.index == len(source.seconds) - 1):
        source.playing_from = None
        source.sought = None if job.error else source.sought
        session.changed()


def video_is_solved(session: Session) -> bool:
    """The solution lives in the worker, and goes when that dies or is cancelled."""
    source, worker = session.stream.source, session.jobs.warm
    return bool(source and worker and worker.alive and source.solved_for == (worker.folder, session.status.session_key))


def _why_bare(session: Session, source: Source, index: int) -> str | None:
    if source.resection_at is not None and (source.path is None or index >= source.resection_at):
        return RESECTING
    if reason := session.status.why_not_estimate():
        return reason.rstrip(".")
    return _NOT_SOLVED if source.path and not video_is_solved(session) else None


def _view(session: Session, source: Source, frame: Array | int, arrived: float, why: str | None) -> Work[FrameView]:
    """Of a feed's picture, or of a file's frame by its number."""
    if why:
        return (yield from ask(remote.videos.bare_frame, source.key, source.path, frame, session.status.optics, why))
    state = session.store.state
    drawing, using = (yield from session.derived.drawing(state.trained["key"])), session.derived.session_source()
    shaped = "regions" in state.overlay and state.overlay["patient"] == state.trained["key"]
    shown = state.overlay["coefficients"] if shaped else []
    if isinstance(frame, int):
        return (yield from ask(remote.videos.solved_frame, source.key, _file(session)[1], frame, using, drawing, shown))
    return (yield from ask(remote.videos.live_frame, source.key, frame, arrived, using, drawing, shown))


def _show(session: Session, source: Source, index: int, confirmed: bool = True) -> Work[None]:
    arrived, resection_at = source.arrived, source.resection_at
    frame = index if source.path else nodes.frame_of(source.node)
    source.due, source.arrived = False, arrived  # decoding a feed's frame does not make it a new one
    name = f"{source.name} {index:06}" if source.path else source.name
    origin = origin_of(session, name, session.store.state.trained.get("key"))
    why = _why_bare(session, source, index) if confirmed else _UNCONFIRMED
    origin |= {"waiting": True} if why in (_NOT_SOLVED, _UNCONFIRMED) else {}
    view = yield from _view(session, source, frame, arrived, why)
    if isinstance(frame, int):
        assert view.frame is not None
        source.index, source.sought = index, None if source.sought == index else source.sought
        nodes.set_frame(source.node, frame := view.frame)
    else:
        source.shown_since = arrived
    if confirmed and (session.stream.source is not source or source.resection_at != resection_at):
        return
    list(take(session, view, frame, origin))  # without a pause, in which a half-moved lung would be drawn
    if confirmed and source.path is None and time.monotonic() - arrived > MOST_AGE_S:
        _hide(session, _TOO_OLD)


def seek(session: Session, index: int) -> Work[None]:
    source, _ = _file(session)
    require(None if 0 <= index < len(source.seconds) else f"The frames are 0 to {len(source.seconds) - 1}.")
    source.playing_from = None
    yield from _show(session, source, int(index))


def scrub(session: Session, index: int) -> None:
    """As `seek`, but at once: only the last of several is shown."""
    source, _ = _file(session)
    source.playing_from, source.sought, source.due = None, index, True


def play(session: Session, playing: bool = True) -> None:
    source, _ = _file(session)
    start = source.seconds[source.index if source.index < len(source.seconds) - 1 else 0]
    source.playing_from = (time.monotonic(), float(start)) if playing else None
    session.changed()


def solve_video(session: Session) -> Work[int]:
    """The outline and the landmarks of the frame that is shown count."""
    yield from ready(session)
    require(session.status.why_not_estimate())
    source, path = _file(session)
    source.playing_from = None
    choose_frame(session, source.node)
    yield from follow_clicks(session)
    outlined = session.status.outlines_frame
    mask = chosen_mask(session, None, source.node) if outlined else None
    assert not isinstance(mask, Path)
    if mask is not None:
        yield from learn_from(session, nodes.frame_of(source.node), mask)
    using, landmarks = session.derived.session_source(), paired(session.store) if outlined else []
    answered = yield from ask(remote.videos.solve, source.key, path, using, source.index, mask, landmarks)
    assert session.jobs.warm
    source.solved_for = session.jobs.warm.folder, using.key
    yield from _show(session, source, source.index)
    return answered


def pin(session: Session) -> Work[None]:
    source = _source(session)
    require(session.status.why_not_estimate())
    require(None if source.resection_at is None else "The resection has started.")
    drawing = yield from session.derived.drawing(session.store.state.trained["key"])
    yield from ask(remote.videos.pin, source.key, source.path, replace(drawing, hidden=[]))
    if source.path:
        yield from _show(session, source, source.index)


def start_resection(session: Session, started: bool = True) -> None:
    """The overlay goes at once: in a file from the frame that is shown, and in a feed for this patient."""
    source = _source(session)
    source.resection_at, source.due = source.index if started else None, source.path is not None
    if source.path is None:
        session.store.state.resecting = started
    if started:
        _hide(session, "the resection has started")
    session.changed()


def export_video(session: Session, folder: PathLike) -> Work[Path]:
    yield from ready(session)
    source, path = _file(session)
    require(None if video_is_solved(session) else "Solve the video first.")
    source.playing_from = None
    drawing = yield from session.derived.drawing(session.store.state.trained["key"])
    with replacing(target := new_export_folder(session, folder, source.name)) as aside:
        yield from ask(remote.videos.export, source.key, path, drawing, source.resection_at, aside)
    return target
