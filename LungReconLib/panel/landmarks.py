"""The user's landmarks: points in the CT, each paired by its label with a point on the outlined frame."""

import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.panel.display import Display
from LungReconLib.scene import nodes
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.outline import LANDMARK_PIXELS
from LungReconLib.scene.store import Store

PLACES, ON_MODEL = "landmarks", "landmark on the model"
COLOUR = (255, 120, 255)


def places_node(store: Store, role: str = PLACES) -> Node:
    node = store.own(role, "vtkMRMLMarkupsFiducialNode", role)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSelectedColor(*np.divide(COLOUR, 255))
    return node


def places(store: Store) -> dict[str, Array]:
    return dict(nodes.placed(store.get(PLACES)))


def pixels(store: Store) -> dict[str, Array]:
    return {name: -position[:2] for name, position in nodes.placed(store.get(LANDMARK_PIXELS))}


def paired(store: Store) -> list[Landmark]:
    seen = pixels(store)
    return [Landmark(name, position, seen[name]) for name, position in places(store).items() if name in seen]


def remove_point(node: Node | None, name: str) -> None:
    while node and (index := node.GetControlPointIndexByLabel(name)) >= 0:
        node.RemoveNthControlPoint(index)


def take_from_model(store: Store, display: Display) -> None:
    """A point that was placed on the collapsed lung goes to where that tissue lies in the CT."""
    for name, position in nodes.placed(store.get(ON_MODEL)):
        inflated, collapsed = display.models.lobes()
        nearest = np.linalg.norm(collapsed.vertices - position, axis=1).argmin()
        remove_point(store.get(ON_MODEL), name)
        remove_point(places_node(store), name)
        places_node(store).AddControlPointWorld(inflated.vertices[nearest].tolist(), name)
