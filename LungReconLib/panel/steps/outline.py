"""Step 5: outlining a frame, and learning from it."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from LungReconLib.client import packages, remote
from LungReconLib.client.jobs import Job, Work
from LungReconLib.client.remote import ask, ask_apart
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import PathLike, replacing
from LungReconLib.core.geometry import Array
from LungReconLib.core.messages import Outlined
from LungReconLib.core.roles import CLICK_LABELS, is_lung
from LungReconLib.panel import desktop
from LungReconLib.panel.session import OUTLINE_REQUIREMENTS, Session
from LungReconLib.panel.steps.base import Source, install, require
from LungReconLib.panel.steps.frame import choose_outline, chosen_frame, show_frame, start_outline
from LungReconLib.scene import nodes
from LungReconLib.scene.outline import CLICKS, FRAME, OUTLINE, position_of


def get_outlining_models(session: Session, folder: PathLike | None = None) -> Work[None]:
    """From the folder, or from where they were before. Asks before it installs or downloads anything."""
    require(session.status.why_no_worker())
    if packages.missing(OUTLINE_REQUIREMENTS, desktop.own_packages_folder()):
        asked = "Outlining by clicks needs the Python package transformers. Download and install it?"
        require(None if desktop.confirm(asked) else "Without transformers, draw the outline in Segment Editor.")
        install(session, outlining=True)
    weights = Path(folder) if folder else desktop.weights_folder()
    try:
        yield from ask(remote.outlines.find_models, weights, download=False)
    except InputError:
        asked = "Download the outlining models, SAM 2.1 and DINOv2, from huggingface.co? They take 244 MB."
        require(None if desktop.confirm(asked) else "Without the models, draw the outline in Segment Editor.")
        yield from ask_apart(None, remote.outlines.find_models, weights, download=True)
    desktop.set_weights_folder(weights)


def _frame_and_weights(session: Session) -> tuple[Path, Path | None]:
    """The frame goes by a file, so that the worker knows it again at the next click."""
    path = session.workspace() / f"frame-{session.store.state.outline['of']}.npy"
    if not path.exists():
        with replacing(path) as aside:
            np.save(aside, nodes.frame_of(session.store.get(FRAME)))
    return path, desktop.weights_folder()


def _expect_clicks(session: Session, *roles: str) -> None:
    for role in roles:
        require(None if role in CLICK_LABELS else f"There is no role {role!r}. Use {', '.join(CLICK_LABELS)}.")
    session.on_clicks = lambda: session.jobs.add(Job("Outlining", follow_clicks(session), automatic=True))


def outline(
    session: Session, frame: Source | None = None, clicks: Sequence[Sequence[Any]] | None = None
) -> Work[Array]:
    """Given clicks replace those in the view. With none at all, the outline is the automatic one."""
    _expect_clicks(session, *(click[0] for click in clicks or ()))
    require(session.status.why_no_worker())
    yield from chosen_frame(session, frame)
    start_outline(session)
    if clicks is not None:
        for role in {click[0] for click in (*clicks, *session.outline.clicks())}:
            points = [np.array(position_of(click[1:])) for click in clicks if click[0] == role]
            nodes.set_points(session.outline.clicks_node(role), [role] * len(points), points)
    session.store.state.outline["clicks"] = None  # so that it is made afresh, with no click too
    if session.outline.clicks():
        yield from get_outlining_models(session)
    yield from follow_clicks(session)
    return session.outline.mask()


def prepare_clicks(session: Session) -> Work[None]:
    """Shows the automatic outline, unless there is one, while SAM reads the frame."""
    if not session.outline.mask().any():
        yield from outline(session)
    yield from get_outlining_models(session)
    yield from ask(remote.outlines.prepare_clicks, *_frame_and_weights(session))


def place_clicks(session: Session, role: str) -> None:
    """The user's next clicks on the frame have this role."""
    _expect_clicks(session, role)
    show_frame(session)
    nodes.start_placing(session.outline.clicks_node(role), persistent=True)
    session.changed()


def follow_clicks(session: Session) -> Work[None]:
    state = session.store.state
    while state.outline and (clicks := [list(x) for x in session.outline.clicks()]) != state.outline["clicks"]:
        started = state.outline
        found = yield from ask(remote.outlines.click, *_frame_and_weights(session), clicks)
        if state.outline is started:
            state.outline["clicks"] = clicks
            _take(session, found, automatic=not clicks)


def _take(session: Session, found: Outlined, automatic: bool = False) -> None:
    session.outline.set_mask(found["mask"])
    session.store.state.outline |= {"doubtful": found["doubtful"], "automatic": automatic and not found["doubtful"]}
    choose_outline(session)
    session.changed()


def outline_as_before(session: Session, frame: Source | None = None) -> Work[Outlined]:
    yield from chosen_frame(session, frame)
    require(session.status.why_no_teacher())
    start_outline(session)
    yield from get_outlining_models(session)
    state, started = session.store.state, session.store.state.outline
    outlined, examples = session.derived.outlined_file(), Path(state.examples) if state.examples else None
    found = yield from ask(remote.outlines.outline, *_frame_and_weights(session), outlined, examples)
    require(None if state.outline is started else "The frame was changed meanwhile.")
    _take(session, found)
    return found


def clear_outline(session: Session) -> None:
    session.store.discard(*CLICKS.values())
    session.store.state.outline = {}
    show_frame(session)


def edit_outline(session: Session) -> None:
    show_frame(session)
    nodes.stop_placing(session.scene)
    desktop.open_segment_editor(session.store.get(OUTLINE), session.store.get(FRAME))


def _finished_outline(session: Session) -> tuple[Array, Array]:
    require(session.status.why_no_worker() or (None if session.store.state.outline else "Outline a frame first."))
    mask = session.outline.mask()
    require(None if is_lung(mask).any() else "The outline has no lung yet.")
    return nodes.frame_of(session.store.get(FRAME)), mask


def learn_from_outline(session: Session) -> Work[None]:
    yield from learn_from(session, *_finished_outline(session))


def learn_from(session: Session, frame: Array, mask: Path | Array) -> Work[None]:
    file, earlier = next_outlined_file(session), session.derived.outlined_file()
    keep_outlined(session, file, (yield from ask(remote.outlines.remember, earlier, frame, mask, file)))


def next_outlined_file(session: Session) -> Path:
    return session.workspace() / f"outlined frames-{uuid.uuid4().hex}"


def keep_outlined(session: Session, file: Path, count: int) -> None:
    session.store.keep_file("outlined frames", "LungRecon outlined frames", file)
    session.store.state.outlined = {"key": file.name.rpartition("-")[2], "count": count}
    session.changed()


def forget_outlines(session: Session) -> None:
    session.store.discard("outlined frames")
    session.store.state.outlined = {}
    session.changed()


def keep_outline(session: Session, folder: PathLike) -> Work[Path]:
    return (yield from keep_once_seen(session, *_finished_outline(session), Path(folder)))


def keep_once_seen(session: Session, frame: Array, mask: Array, folder: Path) -> Work[Path]:
    picture = yield from ask(remote.outlines.stage_example, frame, mask, stage := session.derived.new_folder())
    question = "Examples are passed on. Is this picture free of any name, number or date?"
    require(None if desktop.confirm(question, picture) else "The example was not kept.")
    return (yield from ask(remote.outlines.keep_staged, stage, folder))
