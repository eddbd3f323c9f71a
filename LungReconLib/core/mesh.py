"""Triangle meshes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from LungReconLib.core.geometry import Array, unit


@dataclass(frozen=True)
class Mesh:
    vertices: Array  # (n, 3)
    triangles: Array  # (m, 3), anticlockwise seen from outside

    def moved_to(self, vertices: Array) -> "Mesh":
        return Mesh(vertices, self.triangles)

    def area_vectors(self) -> Array:
        """Each triangle's outward normal times its area."""
        a, b, c = self.vertices[self.triangles.T]
        return np.cross(b - a, c - a) / 2

    def vertex_normals(self) -> Array:
        corners, vectors = self.triangles.ravel(), self.area_vectors().repeat(3, axis=0)
        return unit(np.stack([np.bincount(corners, axis, len(self.vertices)) for axis in vectors.T], axis=1))

    def edges(self) -> Array:
        """Directed edges (3m, 2). A closed mesh has each edge once in each direction."""
        return self.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)

    def volume_ml(self) -> float:
        return float((self.vertices[self.triangles[:, 0]] * self.area_vectors()).sum() / 3000)


def joined(meshes: Iterable[Mesh]) -> Mesh:
    parts = list(meshes)
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    return Mesh(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.triangles + start for part, start in zip(parts, starts)]),
    )
