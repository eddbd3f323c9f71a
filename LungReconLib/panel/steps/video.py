"""Step 5: video, from a file or a feed."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from LungReconLib.client import remote
from LungReconLib.client.jobs import Job, Work
from LungReconLib.client.remote import ask
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import RESECTING
from LungReconLib.core.files import PathLike, optional_path, replacing
from LungReconLib.core.messages import FrameView, VideoSource
from LungReconLib.panel import desktop
from LungReconLib.panel.landmarks import paired
from LungReconLib.panel.session import Session
from LungReconLib.panel.steps.base import ready, require
from LungReconLib.panel.steps.export import new_export_folder
from LungReconLib.panel.steps.frame import choose_frame, chosen_mask, chosen_right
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


def _about(session: Session, source: Source) -> VideoSource:
    return VideoSource(source.key, session.status.optics, source.path, source.device, source.right, source.stereo)


def open_video(session: Session, path: PathLike, right: PathLike | None = None) -> Work[int]:
    yield from ready(session)
    require(session.status.why_not_estimate())
    source = Source(Path(path).stem, None, Path(path), right=optional_path(right), stereo=session.status.layout)
    close_video(session)
    found = yield from ask(remote.videos.open_video, _about(session, source))
    source.seconds, source.node = found.seconds, nodes.add_frame(session.scene, f"{source.name} (video)", found.frame)
    yield from _start(session, source)
    return len(source.seconds)


def follow(session: Session, volume: Node, right: Node | None = None) -> Work[None]:
    yield from ready(session)
    require(session.status.why_not_estimate())
    source = Source(volume.GetName(), volume, right_node=(yield from chosen_right(session, right)))
    yield from _start_live(session, source)


def sources(session: Session) -> Work[list[str]]:
    """The capture cards and cameras that are plugged in."""
    require(session.status.why_no_worker())
    return (yield from ask(remote.files.sources))


def connect(session: Session, device: str, right: str | None = None) -> Work[None]:
    """To one of the `sources`, or to a stream's address."""
    yield from ready(session)
    require(session.status.why_not_estimate())
    source = Source("live", None, device=device, right=right, stereo=session.status.layout)
    close_video(session)
    picture = yield from ask(remote.videos.first_picture, _about(session, source))
    source.node = nodes.add_frame(session.scene, "live (first frame)", picture)
    try:
        yield from _start_live(session, source)
    except InputError:
        yield from ask(remote.videos.close)
        raise


def _start_live(session: Session, source: Source) -> Work[None]:
    source.resection_at, source.stereo = 0 if session.store.state.resecting else None, session.status.layout
    yield from _start(session, source)


def record(session: Session, folder: PathLike | None) -> Work[Path | None]:
    """Keeps a feed's video and overlay in a new folder within this one. None ends that. Returns the new folder."""
    source = _source(session)
    require("A file needs no recording: export it." if source.path else None)
    target = None if folder is None else new_export_folder(session, folder, "recording")
    yield from ask(remote.videos.record, _about(session, source), target)
    ended, source.recording = source.recording, target
    session.changed()
    return target or ended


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
    if source and (source.device or source.recording):
        session.jobs.add(Job("Closing the feed", ask(remote.videos.close), automatic=True))
    session.changed()
    session.keep_up()  # which also sees a frame through that is still being worked on


def freeze(session: Session) -> Node:
    """Stops following, and chooses a copy of the feed's frame, to outline."""
    source = _source(session)
    latest = session.store.get("frame") if source.device else source.node
    node = nodes.add_frame(session.scene, f"{source.name} (still)", nodes.frame_of(latest))
    close_video(session)
    choose_frame(session, node)
    return node


def _hide(session: Session, reason: str) -> None:
    if overlay := session.store.state.overlay:
        for name in ("world_to_camera", "pin", "pins"):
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
    if not jobs.queue and (source.due or source.device or source.wanted() != source.index):
        work = _show(session, source, source.wanted())
        jobs.add(Job("Following", work, partial(_shown, session), automatic=True, quiet=True))
    jobs.poll()


def _shown(session: Session, job: Job) -> None:
    source = session.stream.source
    if source and (job.error or source.index == len(source.seconds) - 1):
        source.playing_from, source.due = None, bool(source.playing_from and not job.error)
        source.sought = None if job.error else source.sought
        if job.error and source.device:
            return close_video(session)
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


def _show(session: Session, source: Source, index: int, confirmed: bool = True) -> Work[None]:
    arrived, resection_at, about = source.arrived, source.resection_at, _about(session, source)
    sent = [] if source.path or source.device else [nodes.frame_of(x) for x in (source.node, source.right_node) if x]
    source.due, source.arrived = False, arrived  # decoding a feed's frame does not make it a new one
    name, key = f"{source.name} {index:06}" if source.path else source.name, session.store.state.trained["key"]
    origin, why = origin_of(session, name, key), _why_bare(session, source, index) if confirmed else _UNCONFIRMED
    origin |= {"waiting": True} if why in (_NOT_SOLVED, _UNCONFIRMED) else {}
    drawing, using = (yield from session.derived.drawing(key)), session.derived.session_source()
    view: FrameView | None
    if source.path:
        view = yield from ask(remote.videos.file_frame, about, index, using, drawing, why, bool(source.playing_from))
        assert view and view.frame is not None
        source.index, source.sought = index, None if source.sought == index else source.sought
        nodes.set_frame(source.node, view.frame)
    elif view := (yield from ask(remote.videos.live_frame, about, sent, arrived, using, drawing, why)):
        source.shown_since = arrived = time.monotonic() - view.age_s if source.device else arrived
    if not view or (confirmed and (session.stream.source is not source or source.resection_at != resection_at)):
        return
    list(take(session, view, sent[0] if sent else view.picture, origin))  # a pause would draw a half-moved lung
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
    source.due = not playing  # so that the 3D view catches up
    session.changed()


def solve_video(session: Session) -> Work[int]:
    """The outline and the landmarks of the frame that is shown count."""
    yield from ready(session)
    require(session.status.why_not_estimate())
    source, _ = _file(session)
    source.playing_from = None
    choose_frame(session, source.node)
    yield from follow_clicks(session)
    outlined = session.status.outlines_frame
    mask = chosen_mask(session, None, source.node) if outlined else None
    assert not isinstance(mask, Path)
    if mask is not None:
        yield from learn_from(session, nodes.frame_of(source.node), mask)
    using, landmarks = session.derived.session_source(), paired(session.store) if outlined else []
    answered = yield from ask(remote.videos.solve, _about(session, source), using, source.index, mask, landmarks)
    assert session.jobs.warm
    source.solved_for = session.jobs.warm.folder, using.key
    yield from _show(session, source, source.index)
    return answered


def pin(session: Session, pixel: Sequence[float] | None = None) -> Work[None]:
    """Over each nodule or, given a pixel of the frame, on that tissue."""
    source = _source(session)
    require(session.status.why_not_estimate())
    require(None if source.resection_at is None or pixel is not None else "The resection has started.")
    yield from ask(remote.videos.pin, _about(session, source), None if pixel is None else list(pixel))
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
    source, _ = _file(session)
    require(None if video_is_solved(session) else "Solve the video first.")
    source.playing_from = None
    drawing = yield from session.derived.drawing(session.store.state.trained["key"])
    with replacing(target := new_export_folder(session, folder, source.name)) as aside:
        yield from ask(remote.videos.export, _about(session, source), drawing, source.resection_at, aside)
    return target
