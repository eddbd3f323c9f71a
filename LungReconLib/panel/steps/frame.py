"""Step 5: the chosen frame, its mask and its landmarks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from LungReconLib.client import remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask
from LungReconLib.core.files import PathLike
from LungReconLib.core.geometry import Array
from LungReconLib.panel import landmarks
from LungReconLib.panel.session import Session
from LungReconLib.panel.status import picture_key
from LungReconLib.panel.steps.base import Source, is_path, require, show_layout
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import FRAME_LAYOUT
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.outline import LANDMARK_PIXELS, OUTLINE, mask_of, position_of
from LungReconLib.scene.store import TWO_PICTURES

_NO_FRAME = "Choose a frame in step 5."


def load_frame(session: Session, path: PathLike, right: PathLike | None = None) -> Work[Node]:
    require(session.status.why_no_worker())
    node = nodes.add_frame(session.scene, Path(path).stem, (yield from ask(remote.files.read_frame, Path(path))))
    choose_frame(session, node)
    if right:
        yield from chosen_right(session, right)
    return node


def choose_frame(session: Session, node: Node | None) -> None:
    if node is not session.store.get("chosen frame"):
        session.store.set("chosen frame", [node])
        session.store.set("chosen right", [])
        choose_outline(session)  # the mask was the other frame's
        session.changed()


def choose_outline(session: Session) -> None:
    """As the mask, if it is of this frame. A doubtful one is used only if the user chooses it."""
    usable = session.status.outlines_frame and not session.store.state.outline.get("doubtful")
    session.store.set("chosen mask", [session.store.get(OUTLINE)] * usable)


def chosen_frame(session: Session, source: Source | None) -> Work[Node]:
    frame = (yield from load_frame(session, source)) if is_path(source) else source
    choose_frame(session, frame := frame or session.store.get("chosen frame"))
    require(None if frame else _NO_FRAME)
    return frame


def choose_right(session: Session, node: Node | None) -> None:
    session.store.set("chosen right", [node])
    session.changed()


def chosen_right(session: Session, source: Source | None) -> Work[Node | None]:
    """The right eye's picture, if the eyes come as two."""
    if is_path(source):
        picture = yield from ask(remote.files.read_frame, Path(source))
        source = nodes.add_frame(session.scene, f"{Path(source).stem} (right)", picture)
    if source:
        session.store.state.eyes = TWO_PICTURES
        choose_right(session, source)
    if session.store.state.eyes != TWO_PICTURES:
        return None
    require(None if session.store.get("chosen right") else "Choose the right eye's picture in step 5.")
    return session.store.get("chosen right")


def chosen_mask(session: Session, source: Source | None, frame: Node) -> Path | Array | None:
    store = session.store
    if is_path(source):
        return Path(source)
    if source is not None:
        store.set("chosen mask", [source])
    if (node := store.get("chosen mask")) is store.get(OUTLINE) is not None:
        stale = "The outline is of another frame. Outline this one, or choose no mask."
        require(None if session.status.outlines_frame else stale)
        # As a mask, the network's own outline would silence its doubts, and be learned from.
        untouched = store.state.outline.get("automatic") and not session.outline.is_painted()
        return None if untouched else session.outline.mask()
    if node and node.IsA("vtkMRMLSegmentationNode"):
        return mask_of(node, frame)
    return nodes.pixels_of(node)[..., 0].astype(np.int32) if node else None


def start_outline(session: Session) -> None:
    """Of the chosen frame, unless it has one."""
    frame = session.store.get("chosen frame")
    require(None if frame else _NO_FRAME)
    if not session.status.outlines_frame:
        session.outline.start(nodes.frame_of(frame))
        session.store.state.outline = {"of": picture_key(frame), "clicks": []}
    choose_outline(session)
    session.outline.show()
    session.changed()


def show_frame(session: Session) -> None:
    start_outline(session)
    show_layout(session, FRAME_LAYOUT)
    session.outline.show()


def set_landmark(session: Session, name: str, position: Sequence[float], pixel: Sequence[float]) -> None:
    """A point of the CT, in RAS, and where the chosen frame shows it."""
    pixels = _pixels_node(session)
    remove_landmark(session, name)
    landmarks.places_node(session.store).AddControlPointWorld([float(x) for x in position], name)
    pixels.AddControlPointWorld(position_of(pixel), name)
    session.changed()


def place_landmark(session: Session, name: str, where: str) -> None:
    """The user's next click, on the "frame", on the collapsed "model" or in the "ct", is that of this landmark."""
    if where == "frame":
        node = _pixels_node(session)
        show_layout(session, FRAME_LAYOUT)
    else:
        require(session.status.why_no_plan())
        node = landmarks.places_node(session.store, landmarks.ON_MODEL if where == "model" else landmarks.PLACES)
    landmarks.remove_point(node, name)
    node.SetControlPointLabelFormat(name.replace("%", "%%"))
    nodes.start_placing(node, persistent=False)
    session.changed()


def remove_landmark(session: Session, name: str) -> None:
    for role in (landmarks.PLACES, LANDMARK_PIXELS):
        landmarks.remove_point(session.store.get(role), name)
    session.changed()


def _pixels_node(session: Session) -> Node:
    mask = session.store.nodes("chosen mask")
    start_outline(session)
    session.store.set("chosen mask", mask)  # landmarks alone make no outline
    return session.outline.points(LANDMARK_PIXELS, landmarks.COLOUR, labelled=True)
