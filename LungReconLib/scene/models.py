"""The lung's models. Each carries its inflated vertices, its modes and its estimated displacement.

So a slider is one numpy product, and a saved scene shows its overlay without a worker.
"""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh, joined
from LungReconLib.core.roles import LOBE_LABELS, MARGIN, REGION
from LungReconLib.core.structure import Structure
from LungReconLib.scene import nodes
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.store import Store

_NAME, _ROLE, _MODES = "LungRecon.Name", "LungRecon.Role", "LungRecon.Modes"
_SIMULATED_COLOURS = {"upper": (0.95, 0.6, 0.62), "middle": (0.98, 0.72, 0.6), "lower": (0.82, 0.52, 0.66)}


class Models:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._structures: dict[str, Structure] = {}
        self._coefficients: list[float] | None = None

    def forget(self) -> None:
        """After the scene has changed under us."""
        self._structures, self._coefficients = {}, None

    def nodes(self, *roles: str) -> list[Node]:
        found = [node for group in ("structure", MARGIN, REGION) for node in self._store.nodes(group)]
        return [node for node in found if not roles or node.GetAttribute(_ROLE) in roles]

    def structure(self, node: Node) -> Structure:
        if node.GetID() not in self._structures:
            data = node.GetPolyData()
            stored = vtk_to_numpy(data.GetPointData().GetArray(_MODES)).reshape(data.GetNumberOfPoints(), -1, 3)
            vertices, *modes, estimated = stored.swapaxes(0, 1)
            mesh = Mesh(vertices.copy(), vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3).copy())
            self._structures[node.GetID()] = Structure(
                node.GetAttribute(_NAME), node.GetAttribute(_ROLE), mesh, np.array(modes), estimated.copy()
            )
        return self._structures[node.GetID()]

    def collapsed(self, node: Node) -> Mesh:
        return self.structure(node).mesh.moved_to(vtk_to_numpy(node.GetPolyData().GetPoints().GetData()))

    def lobes(self) -> tuple[Mesh, Mesh]:
        """All lobes as one mesh: inflated, and as now collapsed."""
        lobes = self.nodes(*LOBE_LABELS)
        return joined(self.structure(node).mesh for node in lobes), joined(map(self.collapsed, lobes))

    @property
    def mode_count(self) -> int:
        return next((len(self.structure(node).modes) for node in self.nodes(*LOBE_LABELS)), 0)

    def replace(self, group: str, structures: Sequence[Structure]) -> Generator[None, None, None]:
        """`group` is "structure", MARGIN or REGION. Each keeps the visibility and opacity that the user gave it."""
        store = self._store
        looks = {node.GetName(): node.GetDisplayNode() for node in store.nodes(group)}
        looks = {name: (display.GetVisibility(), display.GetOpacity()) for name, display in looks.items()}
        store.discard(group, *(["inflated"] if group == "structure" else []))
        self.forget()
        for structure in structures:
            yield
            title, mesh = nodes.title_of(structure.name, structure.role), structure.mesh
            # Normals stay those of the mean collapse: they only shade, and would cost more than the slider does.
            data = nodes.surface(structure.collapsed(np.ones(1)))
            yield
            stored = np.concatenate(
                [mesh.vertices[None], structure.modes, structure.modes[:1]], dtype=np.float32
            ).swapaxes(0, 1)
            array = numpy_to_vtk(stored.reshape(len(mesh.vertices), -1), deep=True)
            array.SetName(_MODES)
            data.GetPointData().AddArray(array)
            yield
            node = store.adopt(group, nodes.add_structure(store.scene, title, structure.role, data))
            node.SetAttribute(_NAME, structure.name)
            node.SetAttribute(_ROLE, structure.role)
            node.GetDisplayNode().SetVisibility3D(False)  # until the views say where it belongs
            if title in looks:
                node.GetDisplayNode().SetVisibility(looks[title][0])
                node.GetDisplayNode().SetOpacity(looks[title][1])
            if structure.role in LOBE_LABELS:
                self._add_simulated_look(node, structure.role)
            self._coefficients = None
        if group == "structure":
            data = nodes.surface(joined(x.mesh for x in structures if x.role in LOBE_LABELS))
            display = store.adopt(
                "inflated", nodes.add_structure(store.scene, "inflated lung", "lung", data)
            ).GetDisplayNode()
            display.GetDisplayableNode().SetSelectable(False)  # so that a click reaches the collapsed lung within
            display.SetColor(1, 1, 1)
            display.SetOpacity(0.13)

    def _add_simulated_look(self, node: Node, role: str) -> None:
        """A second display node, which shows a lobe as tissue in the simulated scope picture."""
        display = self._store.scene.AddNewNodeByClass("vtkMRMLModelDisplayNode")
        display.SetColor(*_SIMULATED_COLOURS.get(role, _SIMULATED_COLOURS["upper"]))
        display.SetAmbient(0.35)
        display.SetDiffuse(0.7)
        display.SetBackfaceCulling(True)
        display.SetVisibility3D(False)
        node.AddAndObserveDisplayNodeID(display.GetID())

    def set_estimated(self, moves: Mapping[str, Mapping[str, Array]]) -> Generator[None, None, None]:
        """Each model's displacement under an estimate, by its role and name."""
        for node in self._store.nodes("structure") + self._store.nodes(MARGIN):
            structure, data = self.structure(node), node.GetPolyData()
            assert structure.estimated is not None
            structure.estimated[:] = moves[structure.role][structure.name]
            vtk_to_numpy(data.GetPointData().GetArray(_MODES))[:, -3:] = structure.estimated
            data.Modified()
            self._coefficients = None
            yield

    def deform(self, coefficients: Array, estimated: bool) -> bool:
        """By the sliders' coefficients, or by those of the estimate that was set. Returns whether anything moved."""
        if [estimated, *coefficients] == self._coefficients:
            return False
        self._coefficients = [estimated, *coefficients]
        for node in self.nodes():
            structure, points = self.structure(node), node.GetPolyData().GetPoints()
            structure = structure if estimated else replace(structure, estimated=None)
            weights = coefficients[: len(structure.modes)].astype(np.float32)
            vtk_to_numpy(points.GetData())[:] = structure.collapsed(weights).vertices
            points.Modified()
            node.GetPolyData().Modified()
        return True

    def nodule_centres(self) -> dict[str, Array]:
        return {self.structure(node).name: self.collapsed(node).centroid() for node in self.nodes("tumor")}
