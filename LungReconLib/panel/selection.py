"""Which segmentations are the patient. Nothing of one patient may pass to the next."""

from collections.abc import Sequence

from LungReconLib.core.roles import LOBE_LABELS, MARGIN, REGION
from LungReconLib.panel.landmarks import ON_MODEL, PLACES
from LungReconLib.panel.session import Session
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.outline import OUTLINE_ROLES
from LungReconLib.scene.segmentations import segments_of
from LungReconLib.scene.store import State, Store

_PATIENTS_FIELDS = (
    *("label", "side", "clicked", "found", "cone_beam", "opened", "plan", "margins"),
    *("view", "more_views", "ports", "trained", "outline", "outlined", "overlay", "wedge", "resecting", "sample"),
)
_PATIENTS_NODES = (
    "structure",
    MARGIN,
    REGION,
    "inflated",
    "cone beam",
    "view",
    "patient",
    "frame",
    "undistorted frame",
    "drawn frame",
    "right frame",
    "outlined frames",
    PLACES,
    ON_MODEL,
    *OUTLINE_ROLES,
)
_PATIENTS_HELPERS = (
    "ribs",
    "rib numbers",
    "ports",
    "nearest pleura",
    "nodule centres",
    "caption",
    "backdrop",
    "field's rim",
    "scope's cone",
    "instruments",
    "pin",
)
_SAMPLES_FIELDS = ("cohort", "optics", "examples", "camera_range", "eyes")


def choose_segmentations(session: Session, nodes: Sequence[Node]) -> None:
    """A choice that shares no node with the last one is another patient."""
    store = session.store
    if nodes:
        if store.state.has_patient and not set(nodes) & set(store.nodes("last segmentation")):
            _forget_patient(session)
        store.set("last segmentation", nodes)
        store.state.has_patient = True
    store.set("segmentation", nodes)
    session.inputs_changed()
    session.changed()


def add_segmentations(session: Session, nodes: Sequence[Node]) -> None:
    """They replace the chosen ones if they bring a lobe that is there already: no patient has it twice."""

    def lobes(given: Sequence[Node]) -> set[tuple[str, str | None]]:
        return {(segment.role, segment.side) for segment in segments_of(given) if segment.role in LOBE_LABELS}

    present = [node for node in session.store.nodes("segmentation") if node not in nodes]
    replacing = session.store.state.sample or lobes(present) & lobes(nodes)
    choose_segmentations(session, nodes if replacing else [*present, *nodes])


def lend_to_sample(store: Store) -> None:
    """The sample brings a cohort and a scope. The user's own are put aside, for the next real patient."""
    store.state.sample = {"user's": {name: getattr(store.state, name) for name in _SAMPLES_FIELDS}}
    store.set("user's field", store.nodes("field"))
    store.set("field", [])
    store.state.optics = {}


def note_samples_settings(store: Store) -> None:
    store.state.sample["own"] = {name: getattr(store.state, name) for name in _SAMPLES_FIELDS}


def forget_model(store: Store) -> None:
    store.discard("model", "fit table")
    store.state.model, store.state.coefficients = {}, [1.0]


def _return_from_sample(store: Store) -> None:
    """A real patient must keep nothing of the phantom's. What the user has chosen meanwhile stays."""
    state = store.state
    own = state.sample.get("own")
    returned = [name for name in state.sample["user's"] if not own or getattr(state, name) == own[name]]
    for name in returned:
        setattr(state, name, state.sample["user's"][name])
    if "optics" in returned:
        store.discard("field")
        store.set("field", store.nodes("user's field"))
        store.set("user's field", [])
    store.discard("user's field")
    if state.model.get("sample"):
        forget_model(store)


def _forget_patient(session: Session) -> None:
    """The user's own nodes stay in the scene."""
    store, fresh = session.store, State()
    session.stream.close()
    if store.state.sample:
        _return_from_sample(store)
    store.discard(*_PATIENTS_NODES, *_PATIENTS_HELPERS)
    for name in _PATIENTS_FIELDS:
        setattr(store.state, name, getattr(fresh, name))
    for role in ("clicked nodules", "chosen frame", "chosen right", "chosen mask"):
        store.set(role, [])
    session.display.release()
