"""Everything that the module remembers lives in the scene, so a saved scene reopens whole."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from LungReconLib.core.errors import InputError
from LungReconLib.core.presets import DEFAULT_PRESET
from LungReconLib.core.settings import REGION_LIMIT_MM, Settings
from LungReconLib.scene.nodes import Node

MODULE = "LungRecon"
OWNED = "LungRecon.Owned"  # an attribute of the nodes that the module makes for itself
STATE_VERSION = 2

TWO_PICTURES = "two pictures"
Content = dict[str, Any]


@dataclass
class State:
    """Plain JSON. Each result records, as `for`, a digest of the inputs that it was made from."""

    version: int = STATE_VERSION
    has_patient: bool = False
    sample: Content = field(default_factory=dict)  # if the patient is the phantom: the user's settings, and its own
    label: str = ""
    side: str = ""  # as the user chose it; empty to have it found
    clicked: dict[str, Content] = field(default_factory=dict)  # diameter and margin, by control point
    anatomy: list[Any] = field(default_factory=list)  # the segments' fingerprint
    further: list[Any] = field(default_factory=list)  # and that of those without a role, on which no training depends
    found: Content = field(default_factory=dict)  # what `inspect` said, or its error
    cohort: str = ""
    model: Content = field(default_factory=dict)
    cone_beam: Content = field(default_factory=dict)  # this patient's own
    opened: Content = field(default_factory=dict)  # if the anatomy and the collapse are those of a trained patient
    plan: Content = field(default_factory=dict)
    margins: Content = field(default_factory=dict)
    coefficients: list[float] = field(default_factory=lambda: [1.0])
    view: Content = field(default_factory=dict)
    more_views: list[Content] = field(default_factory=list)  # kept beside the one that is being planned
    ports: list[str] = field(default_factory=list)  # in a surgeon's words
    scope_angle: float | None = None
    eyes: str = ""  # of a stereo scope: a layout, or TWO_PICTURES
    optics: Content = field(default_factory=dict)
    examples: str = ""
    camera_range: str = Settings.camera_range
    trained: Content = field(default_factory=dict)
    outline: Content = field(default_factory=dict)  # which frame it is of, and the clicks that it follows
    outlined: Content = field(default_factory=dict)  # the frames that have been learned from
    overlay: Content = field(default_factory=dict)
    region_limit_mm: float = REGION_LIMIT_MM
    preset: str = DEFAULT_PRESET
    wedge: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    study: Content = field(default_factory=dict)  # by which the regions are recalibrated
    resecting: bool = False  # so no feed gets an overlay any more
    showing: str = "plan"  # or "overlay"
    section: int = 0


class Store:
    """The state, and references to nodes by role. A scene that never uses LungRecon gets no node from it."""

    def __init__(self, scene: Any) -> None:
        self.scene, self.state, self._newer = scene, State(), False

    @property
    def node(self) -> Node | None:
        return self.scene.GetSingletonNode(MODULE, "vtkMRMLScriptedModuleNode")

    def _writable(self) -> Node:
        if self.node is None:
            node = self.scene.CreateNodeByClass("vtkMRMLScriptedModuleNode")
            node.UnRegister(None)
            node.SetSingletonTag(MODULE)
            node.SetName(MODULE)
            node.SetModuleName(MODULE)
            self.scene.AddNode(node)
        return self.node

    def load(self) -> None:
        content = json.loads(self.node.GetParameter("State") or "{}") if self.node else {}
        self._newer = content.get("version", STATE_VERSION) > STATE_VERSION
        self.state = State() if self._newer else State(**content | {"version": STATE_VERSION})

    def check_version(self) -> None:
        if self._newer:
            raise InputError("This scene was saved by a newer LungRecon. Update the extension.")

    def save(self) -> None:
        if not self._newer and (self.node or self.state != State()):
            self._writable().SetParameter("State", json.dumps(vars(self.state)))

    def reset(self) -> None:
        if self.node:
            self.scene.RemoveNode(self.node)
        self.load()

    def nodes(self, role: str) -> list[Node]:
        node = self.node
        found = (node.GetNthNodeReference(role, n) for n in range(node.GetNumberOfNodeReferences(role))) if node else ()
        return [x for x in found if x is not None]

    def get(self, role: str) -> Node | None:
        return next(iter(self.nodes(role)), None)

    def set(self, role: str, nodes: Sequence[Node | None]) -> None:
        store = self._writable()
        store.RemoveNodeReferenceIDs(role)
        for node in filter(None, nodes):
            store.AddNodeReferenceID(role, node.GetID())

    def adopt(self, role: str, node: Node) -> Node:
        node.SetAttribute(OWNED, role)
        self._writable().AddNodeReferenceID(role, node.GetID())
        return node

    def own(self, role: str, node_class: str, name: str) -> Node:
        return self.get(role) or self.adopt(role, self.scene.AddNewNodeByClass(node_class, name))

    def remove(self, node: Node) -> None:
        """With its display and storage nodes."""
        helpers = [node.GetStorageNode()] if node.IsA("vtkMRMLStorableNode") else []
        if node.IsA("vtkMRMLDisplayableNode"):
            helpers += [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())]
        for each in (*filter(None, helpers), node):
            self.scene.RemoveNode(each)

    def discard(self, *roles: str) -> None:
        for node in (node for role in roles for node in self.nodes(role)):
            self.remove(node)

    def keep_file(self, role: str, name: str, path: Path) -> None:
        """As text, which is the one kind of node that takes any content into a scene's bundle."""
        node = self.own(role, "vtkMRMLTextNode", name)
        node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
        node.SetText(base64.b64encode(path.read_bytes()).decode())

    def file_content(self, role: str) -> bytes:
        node = self.get(role)
        return base64.b64decode(node.GetText()) if node else b""
