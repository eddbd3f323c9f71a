"""Step 3: the scope, and where it will be held."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from LungReconLib.client import remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask
from LungReconLib.core.camera import Optics, View, optics_to_json
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import PathLike, optional_path
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.measures import met
from LungReconLib.core.settings import LAYOUTS, MOST_VIEWS, Settings, parsed_port
from LungReconLib.panel.session import Session
from LungReconLib.panel.steps.base import is_path, ready, require, save
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import FREE_VIEW, singleton
from LungReconLib.scene.store import TWO_PICTURES

Vector = Sequence[float] | Array


def set_scope(session: Session, calibration_or_degrees: str | Path | float) -> Work[None]:
    require(session.status.why_no_worker())
    if is_path(given := calibration_or_degrees):
        yield from use_optics(session, (yield from ask(remote.files.read_scope, Path(given))), Path(given).name)
    else:
        yield from use_optics(session, float(str(given)), f"{given:g}° field of view")


def use_optics(session: Session, optics: Optics, name: str) -> Work[None]:
    store, view = session.store, (yield from ask(remote.files.empty_view, optics))
    nodes.set_frame(store.own("field", "vtkMRMLVectorVolumeNode", "LungRecon field"), view.picture)
    pinhole, rim = view.pinhole.to_json(), view.rim.tolist()
    store.state.optics = {"optics": optics_to_json(optics), "pinhole": pinhole, "rim": rim, "name": name}
    session.changed()


def calibrate(
    session: Session,
    source: PathLike,
    board: Sequence[int],
    square_mm: float,
    output: PathLike,
    right: PathLike | None = None,
) -> Work[list[str]]:
    require(session.status.why_no_worker())
    (across, down), eyes = board, (optional_path(right), session.status.layout)
    report = yield from ask(remote.files.calibrate, Path(source), across, down, square_mm, Path(output), *eyes)
    yield from set_scope(session, Path(output))
    session.store.state.optics["report"] = report
    session.changed()
    return report


def set_eyes(session: Session, eyes: str | None) -> None:
    """How a stereo scope's pictures come: "side-by-side", "top-bottom" or "two pictures". None is for one eye."""
    known = (*LAYOUTS, TWO_PICTURES)
    require(None if not eyes or eyes in known else f"The eyes come as one of {', '.join(known)}.")
    session.store.state.eyes = eyes or ""
    session.changed()


def set_ports(session: Session, *ports: str) -> None:
    """Such as "7 mid-axillary". They only narrow the search; with none, it covers the whole side of the chest."""
    session.store.state.ports = ["{} {}".format(*parsed_port(port)) for port in Settings(ports=ports).ports]
    session.changed()


def set_scope_angle(session: Session, degrees: float | None) -> None:
    """With None, it is taken from the calibration or found from video."""
    session.store.state.scope_angle = Settings(scope_angle=degrees).scope_angle
    session.changed()


def open_view(session: Session, path: PathLike) -> Work[None]:
    yield from ready(session)
    session.derived.set_view((yield from ask(remote.files.read_view, Path(path))), own=True)
    session.changed()


def save_view(session: Session, path: PathLike, overwrite: bool = False) -> None:
    save(Path(path), json.dumps(planned_view(session).to_json(), indent=1).encode(), overwrite)


def planned_view(session: Session) -> View:
    if (view := session.status.view()) is None:
        raise InputError("There is no view. Have one proposed in step 3.")
    return view


def set_view(session: Session, position: Vector, focal_point: Vector, view_up: Vector) -> None:
    _place(session, View(np.array(position, float), np.array(focal_point, float), np.array(view_up, float)), own=True)


def propose_view(session: Session) -> None:
    require(session.status.why_no_plan())
    _place(session, View.from_json(session.store.state.plan["view"]), own=False)


def view_from_camera(session: Session) -> None:
    """The 3D view's line of sight, from where it enters the chest."""
    require(session.status.why_no_plan())
    camera, (inflated, _) = singleton(session.scene, "Camera", FREE_VIEW), session.display.models.lobes()
    position, focal_point = np.array(camera.GetPosition()), np.array(camera.GetFocalPoint())
    sight = unit(focal_point - position)
    if (entry := met(inflated, inflated, position - 1000 * sight, sight)) is None:
        raise InputError("The 3D view does not look at the lung. Centre it on the lung.")
    port = position if (position - entry) @ sight > 0 else entry
    set_view(session, port, port + max((focal_point - port) @ sight, 30) * sight, camera.GetViewUp())


def _place(session: Session, view: View, own: bool) -> None:
    session.derived.set_view(view, own)
    session.store.state.showing = "plan"
    session.changed()


def confirm_view(session: Session, confirmed: bool = True) -> None:
    """A confirmed view's markups are locked."""
    status, state = session.status, session.store.state
    if confirmed:
        if status.unchecked and not session.panel_open:
            session.run("Reading the segmentation", session.derived.everything())
        require(status.why_no_plan())
        state.view |= {"for": status.lung_key, "confirmed": planned_view(session).to_json(), "own": True}
    else:
        state.view.pop("for", None)
    session.changed()


def keep_view(session: Session) -> None:
    """The view stays planned, and the markups are free for another."""
    confirm_view(session)
    state = session.store.state
    require(None if len(state.more_views) + 1 < MOST_VIEWS else f"A patient can have at most {MOST_VIEWS} views.")
    if state.view["confirmed"] not in state.more_views:
        state.more_views.append(state.view["confirmed"])
    confirm_view(session, False)


def drop_view(session: Session, index: int) -> None:
    views = session.store.state.more_views
    require(None if 0 <= index < len(views) else f"There is no kept view {index}.")
    del views[index]
    session.changed()
