"""Step 4: training a patient, or opening one that is trained."""

import shutil
from pathlib import Path

from LungReconLib.client import remote
from LungReconLib.client.jobs import Job, Work
from LungReconLib.client.remote import ask, ask_apart
from LungReconLib.core.files import PathLike
from LungReconLib.core.messages import Readiness
from LungReconLib.core.settings import Settings, parsed_port
from LungReconLib.panel import desktop
from LungReconLib.panel.selection import choose_segmentations
from LungReconLib.panel.session import Session
from LungReconLib.panel.status import key_of
from LungReconLib.panel.steps.base import ready, require, save
from LungReconLib.panel.steps.patient import loaded
from LungReconLib.panel.steps.view import confirm_view, use_optics
from LungReconLib.scene import charts
from LungReconLib.scene.layouts import show_charts
from LungReconLib.scene.segmentations import ROLE_TAG, segments_of

_NETWORKS = {"fit": ("Fine-tuning the segmentation network",), "paper": ("Training the VAE", "Training the CNN")}
_STAGES: dict[str, dict[str, float]] = {
    "fit": {"Simulating views": 4, _NETWORKS["fit"][0]: 8, "Calibrating": 10},
    "paper": {"Reading examples": 0.3, "Simulating pictures": 2, **dict(zip(_NETWORKS["paper"], (4, 3)))},
}


def train(
    session: Session,
    examples: PathLike | None = None,
    camera_range: str | None = None,
    pictures: int = Settings.pictures,
    seed: int = Settings.seed,
    method: str = Settings.method,
) -> Work[None]:
    """Examples and range default to those of the panel; "" is no examples."""
    store, status, state = session.store, session.status, session.store.state
    settings = Settings(
        method,
        camera_range or state.camera_range,
        pictures=pictures,
        seed=seed,
        ports=state.ports,
        scope_angle=state.scope_angle,
    )
    state.examples, state.camera_range = state.examples if examples is None else str(examples), settings.camera_range
    if state.opened.get("method", method) != method:  # each method has a collapse of its own
        state.opened = {}
    session.jobs.queue[0].stages = _STAGES[method]
    yield from ready(session)
    require(status.why_not_train())
    lung = yield from session.derived.lung()
    require(status.why_not_train())  # the user may have edited it meanwhile
    record, output = {"for": status.training_key, "anatomy": state.anatomy}, session.derived.new_folder() / "patient"
    views, folder = status.planned_views(), Path(state.examples) if state.examples else None
    require(None if views or method != "paper" else "The published method needs a view. Confirm one in step 3.")
    plot = charts.LossPlot(store, _NETWORKS[method] if folder or method == "paper" else ())
    show_charts(store.scene, store.get("loss chart"), None)
    trained = yield from ask_apart(
        plot.add, remote.long_jobs.train, lung, status.optics, views, folder, status.label, settings, output
    )
    store.keep_file("patient", "LungRecon trained patient", output)
    state.overlay = {} if state.overlay.get("patient") else state.overlay  # it was the replaced patient's
    state.trained = {**record, **trained, "key": key_of(str(output))}
    session.changed()
    yield None
    shutil.rmtree(output.parent)
    session.jobs.add(Job("Getting ready to estimate", _get_ready(session), automatic=True))


def _get_ready(session: Session) -> Work[None]:
    yield from ask(remote.lung.get_ready, (yield from session.derived.lung()), session.derived.patient_file())


def open_patient(session: Session, path: PathLike) -> Work[None]:
    """It takes the place of the scene's patient, with its anatomy, scope and views."""
    store, status, folder = session.store, session.status, session.derived.new_folder()
    require(status.why_no_worker())
    found = yield from ask(remote.lung.open_patient, Path(path), folder)
    segmentations = yield from loaded(session, found.segmentations)
    for segment in segments_of(segmentations):
        segment.segment.SetTag(ROLE_TAG, found.roles.get(segment.segment.GetName(), "tumor"))
    choose_segmentations(session, segmentations)
    state, key = store.state, key_of(str(folder))
    state.side, state.label, state.camera_range = found.side, found.label, found.settings.camera_range
    store.keep_file("patient", "LungRecon trained patient", folder / "patient")
    shutil.rmtree(folder)
    yield from session.derived.check_segments()
    state.opened = {"for": status.collapse_key, "key": key, "name": Path(path).name, "method": found.settings.method}
    yield from use_optics(session, found.optics, f"the scope of {Path(path).name}")
    yield from session.derived.everything()
    state.more_views = [view.to_json() for view in found.views[:-1]]
    state.ports = ["{} {}".format(*parsed_port(port)) for port in found.settings.ports]
    state.scope_angle = found.settings.scope_angle
    for view in found.views[-1:]:
        session.derived.set_view(view, own=True)
        confirm_view(session)
    state.trained = {"for": status.training_key, "anatomy": state.anatomy, **found.trained, "key": key}
    session.changed()
    yield from _get_ready(session)


def save_patient(session: Session, path: PathLike, overwrite: bool = False) -> None:
    require(session.status.why_not_estimate())
    save(Path(path), session.store.file_content("patient"), overwrite)


def check_readiness(session: Session) -> Work[Readiness]:
    yield from ready(session)
    require(session.status.why_not_estimate())
    return (
        yield from ask_apart(None, remote.long_jobs.check, session.derived.patient_file(), desktop.weights_folder())
    )
