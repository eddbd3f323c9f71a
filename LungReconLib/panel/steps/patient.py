"""Step 1: the patient and the nodules."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from LungReconLib.client import remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask
from LungReconLib.core.errors import TWO_SCANS, InputError
from LungReconLib.core.messages import Report
from LungReconLib.core.roles import IGNORE, ROLES
from LungReconLib.panel import desktop, nodules
from LungReconLib.panel.selection import add_segmentations, choose_segmentations
from LungReconLib.panel.session import Session
from LungReconLib.panel.steps.base import Source, check_side, is_path, require
from LungReconLib.scene.nodes import Node, start_placing
from LungReconLib.scene.segmentations import MARGIN_TAG, ROLE_TAG, segments_of


def set_patient(
    session: Session, segmentations: Source | Sequence[Source], side: str | None = None, label: str | None = None
) -> Work[Report]:
    check_side(side)
    sources = segmentations if isinstance(segmentations, list | tuple) else [segmentations]
    choose_segmentations(session, (yield from nodes_of(session, sources)))
    state = session.store.state
    state.side, state.label = side or "", state.label if label is None else label
    return (yield from _found(session))


def add_to_patient(session: Session, segmentations: Sequence[Source]) -> Work[Report]:
    """If their lung cannot be the one that is there already, they are another patient."""
    store, earlier = session.store, None
    if not session.status.why_no_lung():
        earlier = (yield from session.derived.lung()).segments
    nodes, before = (yield from nodes_of(session, segmentations, earlier)), store.nodes("segmentation")
    add_segmentations(session, nodes)
    if TWO_SCANS in (yield from _found(session)).get("error", "") and before:
        store.set("last segmentation", before)
        choose_segmentations(session, nodes)
    return (yield from _found(session))


def _found(session: Session) -> Work[Report]:
    session.changed()
    yield from session.derived.everything()
    return session.store.state.found


def nodes_of(session: Session, sources: Sequence[Source], earlier: Path | None = None) -> Work[list[Node]]:
    """Files are loaded into the scene."""
    nodes = [source for source in sources if not is_path(source)]
    if not all(node.IsA("vtkMRMLSegmentationNode") for node in nodes):
        raise InputError("Give segmentation nodes or files. Convert a labelmap volume in the Data module first.")
    if paths := [Path(source) for source in sources if is_path(source)]:
        require(session.status.why_no_worker())
        folder = session.derived.new_folder()
        nodes += yield from loaded(session, (yield from ask(remote.files.for_slicer, paths, folder, earlier)))
        shutil.rmtree(folder)
    return nodes


def loaded(session: Session, files: Sequence[Path]) -> Work[list[Node]]:
    nodes = []
    for file in files:
        nodes.append(node := desktop.load_segmentation(file))
        if file.is_relative_to(session.workspace()):  # or Slicer would offer to save it there
            session.scene.RemoveNode(node.GetStorageNode())
        yield None
    return nodes


def set_side(session: Session, side: str | None) -> None:
    check_side(side)
    session.store.state.side = side or ""
    session.inputs_changed()


def set_label(session: Session, label: str) -> None:
    session.store.state.label = label.strip()
    session.changed()


def set_role(session: Session, segment_name: str, role: str) -> None:
    require(None if role in (*ROLES, IGNORE) else f"There is no role {role!r}. Use {', '.join(ROLES)} or {IGNORE}.")
    found = [x for x in segments_of(session.store.nodes("segmentation")) if x.name == segment_name]
    require(None if found else f"The patient has no segment named {segment_name!r}.")
    for segment in found:
        segment.segment.SetTag(ROLE_TAG, role)
    session.inputs_changed()


def add_nodule(
    session: Session,
    name: str,
    position: Sequence[float],
    diameter_mm: float,
    margin_mm: float = nodules.DEFAULT_MM["margin"],
) -> None:
    sizes = {"diameter": nodules.checked("diameter", diameter_mm), "margin": nodules.checked("margin", margin_mm)}
    node = nodules.clicked_node(session.store)
    index = node.AddControlPointWorld([float(x) for x in position], name)
    session.store.state.clicked[node.GetNthControlPointID(index)] = sizes
    session.inputs_changed()


def place_nodule(session: Session) -> None:
    """The user's next click in a slice becomes a nodule."""
    start_placing(nodules.clicked_node(session.store), persistent=False)
    session.changed()


def change_nodule(
    session: Session,
    name: str,
    new_name: str | None = None,
    diameter_mm: float | None = None,
    margin_mm: float | None = None,
) -> None:
    nodule, given = _nodule(session, name), {"diameter": diameter_mm, "margin": margin_mm}
    sizes = {size: nodules.checked(size, value) for size, value in given.items() if value is not None}
    if nodule.segment:
        require("A segmented nodule's size is changed in Segment Editor." if "diameter" in sizes else None)
        nodule.segment.segment.SetTag(MARGIN_TAG, str(sizes.get("margin", nodule.margin_mm)))
        if new_name:
            nodule.segment.segment.SetTag(ROLE_TAG, "tumor")  # its new name may not say so
            nodule.segment.segment.SetName(new_name)
    else:
        node = nodules.clicked_node(session.store)
        session.store.state.clicked.setdefault(nodule.point_id, {}).update(sizes)
        if new_name:
            node.SetNthControlPointLabel(node.GetNthControlPointIndexByID(nodule.point_id), new_name)
    session.inputs_changed()


def remove_nodule(session: Session, name: str) -> None:
    """A segment stays in its segmentation, without its role."""
    nodule = _nodule(session, name)
    if nodule.segment:
        nodule.segment.segment.SetTag(ROLE_TAG, IGNORE)
    else:
        node = nodules.clicked_node(session.store)
        node.RemoveNthControlPoint(node.GetNthControlPointIndexByID(nodule.point_id))
        session.store.state.clicked.pop(nodule.point_id, None)
    session.inputs_changed()


def _nodule(session: Session, name: str) -> nodules.Nodule:
    for nodule in nodules.nodules_of(session.store):
        if nodule.name == name:
            return nodule
    raise InputError(f"The patient has no nodule named {name!r}.")
