"""The patient's nodules: segments with the role tumor, and clicked points with a diameter."""

from dataclasses import dataclass

import numpy as np

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.settings import MARGIN_MM, MOST_MARGIN_MM
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.segmentations import MARGIN_TAG, Inputs, SceneSegment, segments_of, tag
from LungReconLib.scene.store import Store

DEFAULT_MM = {"diameter": 10.0, "margin": MARGIN_MM}
LIMITS_MM = {"diameter": (2.0, 80.0), "margin": (0.0, MOST_MARGIN_MM)}


@dataclass(frozen=True)
class Nodule:
    name: str  # unique among the patient's structures
    margin_mm: float
    segment: SceneSegment | None = None
    point_id: str = ""
    diameter_mm: float = 0.0

    @property
    def key(self) -> tuple[str, str]:
        """Which stays when it is renamed."""
        return (self.segment.node.GetID(), self.segment.id) if self.segment else ("", self.point_id)


def checked(size: str, value: float) -> float:
    low, high = LIMITS_MM[size]
    if not low <= value <= high:
        raise InputError(f"A nodule's {size} must be from {low:.0f} to {high:.0f} mm.")
    return float(value)


def _clicked(store: Store) -> dict[str, tuple[str, Array, dict[str, float]]]:
    """Label, position and sizes, by control point."""
    node, found = store.get("clicked nodules"), {}
    for n in range(node.GetNumberOfControlPoints()) if node else ():
        assert node
        if node.GetNthControlPointPositionStatus(n) == node.PositionDefined:
            identifier = node.GetNthControlPointID(n)
            sizes = DEFAULT_MM | store.state.clicked.get(identifier, {})
            found[identifier] = (
                node.GetNthControlPointLabel(n),
                np.array(node.GetNthControlPointPositionWorld(n)),
                sizes,
            )
    return found


def inputs_of(store: Store) -> Inputs:
    spheres = [(label, centre, sizes["diameter"]) for label, centre, sizes in _clicked(store).values()]
    return Inputs(segments_of(store.nodes("segmentation")), spheres)


def nodules_of(store: Store) -> list[Nodule]:
    inputs = inputs_of(store)
    names = iter(inputs.titles.values())  # segments first, then points
    segments = [segment for _, segment in inputs.named if segment.role == "tumor"]
    found = [Nodule(next(names), float(tag(x.segment, MARGIN_TAG) or DEFAULT_MM["margin"]), x) for x in segments]
    for identifier, (_, _, sizes) in _clicked(store).items():
        found.append(Nodule(next(names), sizes["margin"], None, identifier, sizes["diameter"]))
    return found


def margins_for(store: Store, names: list[str]) -> dict[str, float]:
    """The pieces of one segment, `name`, `name-2` and so on, share its margin."""
    margins = {nodule.name: nodule.margin_mm for nodule in nodules_of(store)}
    return {name: margins.get(name, margins.get(name.rpartition("-")[0], MARGIN_MM)) for name in names}


def clicked_node(store: Store) -> Node:
    if (node := store.get("clicked nodules")) is None:
        node = store.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "nodules")
        node.CreateDefaultDisplayNodes()
        node.SetControlPointLabelFormat("nodule %d")
        store.set("clicked nodules", [node])
        store.state.clicked = {}
    return node
