"""A nodule within its lobe: the pleura over it, and how the scope sees the two."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.core.camera import positions_of
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.measures import Mark, Site, nearest_pleura
from LungReconLib.core.mesh import Mesh, joined
from LungReconLib.core.roles import LOBE_LABELS, WALL, lateral
from LungReconLib.deformation.meshes import DeformableMeshes, DeformablePoints
from LungReconLib.planning.segments import segment_of
from LungReconLib.registration.ownership import nearest_lobe

_NEARLY_MM = 12.0  # pleura that is so much further in the inflated lung may be the nearest in the collapsed one
_ACROSS_MM, _GRAZING = 5.0, -0.05
_MOST_VERTICES = 400


class Nodule:
    def __init__(self, name: str, anatomy: DeformableMeshes, side: str, further: Mapping[str, Mesh]) -> None:
        self.mesh, self.collapse, self._side = anatomy.meshes[name], anatomy.collapse, side
        self.surface = self.mesh.vertices[:: len(self.mesh.vertices) // _MOST_VERTICES + 1]
        label = np.bincount(nearest_lobe(self.collapse.labels, self.surface)[0]).argmax()
        self.lobe = next(lobe for lobe, value in LOBE_LABELS.items() if value == label)
        self.pleura, self._tree = anatomy.meshes[self.lobe], KDTree(self.surface)
        self._segment = segment_of(self.surface, self.pleura, further)
        distances = self.distances(self.pleura.vertices)
        self._patch, own = self.pleura.part(distances < distances.min() + _NEARLY_MM)
        self._normals = self.pleura.vertex_normals()[own]
        self._moving = DeformablePoints.on_lobe(
            np.vstack([self._patch.vertices, self.surface]), self.collapse, self.lobe
        )

    def distances(self, points: Array) -> Array:
        """From its surface, in the inflated lung."""
        return self._tree.query(points, eps=0.01)[0]

    @cached_property
    def mark(self) -> Mark:
        """In the inflated lung."""
        return nearest_pleura(self._patch, self.mesh)

    def ring(self, margin_mm: float) -> Array:
        """On the inflated pleura. A cut that goes straight down from it clears the margin."""
        lift = self.mark.position - self.surface.mean(axis=0)
        column = np.vstack([self.surface + share * lift for share in np.linspace(0, 1, 8)])
        distances = KDTree(column).query(self.pleura.vertices, eps=0.01, distance_upper_bound=margin_mm + 10)[0]
        return self.pleura.isoline(np.minimum(distances - margin_mm, 10))

    def site(self, estimate: Estimate, lobes: Mapping[str, Mesh]) -> Site:
        """The lobes are those under this estimate."""
        patch, surface = np.split(self._moving.under(estimate), [len(self._patch.vertices)])
        mark = nearest_pleura(self._patch.moved_to(patch), self.mesh.moved_to(surface))
        camera, centre = positions_of(estimate.world_to_camera), surface.mean(axis=0)
        behind = next(filter(None, (_in_front(lobes, self.lobe, camera, x) for x in (centre, mark.position))), None)
        away = bool(mark.normal @ unit(camera - mark.position) < _GRAZING)
        if away and behind:  # then only what covers the nodule itself is in the way
            behind = _in_front(lobes, self.lobe, camera, centre)
        face = self._face(int(np.linalg.norm(patch - mark.position, axis=1).argmin()))
        return Site(self.lobe, face, mark, behind, away, *self._segment)

    def _face(self, vertex: int) -> str:
        normal = self._normals[vertex]
        (beyond,) = self.collapse.labels.at(self._patch.vertices[[vertex]] + _ACROSS_MM * normal)
        if beyond not in (WALL, LOBE_LABELS[self.lobe]):
            return "fissural"
        if normal[2] < -0.5:
            return "diaphragmatic"
        return "mediastinal" if normal[0] * lateral(self._side) < -0.45 else "costal"


def _in_front(lobes: Mapping[str, Mesh], own: str, camera: Array, point: Array) -> str | None:
    """The lobe that the line of sight to a point meets first, unless that is its own."""
    mesh = joined(lobes.values())
    if (hit := mesh.first_hit(camera, point - camera)) is None:
        return None
    if np.linalg.norm(hit[1] @ mesh.vertices[mesh.triangles[hit[0]]] - camera) > np.linalg.norm(point - camera):
        return None
    first = list(lobes)[np.searchsorted(np.cumsum([len(x.triangles) for x in lobes.values()]), hit[0], "right")]
    return None if first == own else first
