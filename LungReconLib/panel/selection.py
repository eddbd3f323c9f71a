"""Which segmentations are the patient. Nothing of one patient may pass to the next."""

from collections.abc import Sequence

from LungReconLib.core.roles import LOBE_LABELS, MARGIN
from LungReconLib.panel.session import Session
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.segmentations import segments_of
from LungReconLib.scene.store import State

_PATIENTS_FIELDS = ("label", "side", "clicked", "found", "plan", "margins", "view", "trained", "overlay", "sample")
_PATIENTS_NODES = ("structure", MARGIN, "inflated", "view", "patient", "frame", "undistorted frame")
_PATIENTS_HELPERS = ("nearest pleura", "nodule centres", "caption", "backdrop", "field's rim", "scope's cone")
# A real patient keeps the hospital's model, scope and examples, but must not keep the phantom's.
_SAMPLES_FIELDS = ("cohort", "model", "optics", "examples", "camera_range")
_SAMPLES_NODES = ("model", "field", "fit table")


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


def _forget_patient(session: Session) -> None:
    """The user's own nodes stay in the scene."""
    store, fresh = session.store, State()
    store.discard(*_PATIENTS_NODES, *_PATIENTS_HELPERS, *(_SAMPLES_NODES if store.state.sample else ()))
    for name in (*_PATIENTS_FIELDS, *(_SAMPLES_FIELDS if store.state.sample else ())):
        setattr(store.state, name, getattr(fresh, name))
    for role in ("clicked nodules", "chosen frame", "chosen mask"):
        store.set(role, [])
    session.display.release()
