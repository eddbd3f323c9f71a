"""Triangle meshes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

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

    def first_hit(self, origin: Array, direction: Array) -> tuple[int, Array] | None:
        """The first triangle that a ray meets, and the weights of its corners there."""
        offsets, forward = self.vertices - origin, unit(direction)
        across = offsets @ np.linalg.svd(forward[None])[2][1:].T
        sides = (across > 0) @ [1, 2] + (across < 0) @ [4, 8]
        near = np.flatnonzero(np.bitwise_and.reduce(sides[self.triangles.T]) == 0)  # not wholly to one side of the ray
        x, y = across[self.triangles[near]].transpose(2, 0, 1)
        areas = np.cross(x, y)
        inside = ((areas >= 0).all(axis=1) | (areas <= 0).all(axis=1)) & (areas.sum(axis=1) != 0)
        near, weights = near[inside], areas[inside] / areas[inside].sum(axis=1, keepdims=True)
        distances = (offsets[self.triangles[near]] @ forward * weights).sum(axis=1)
        if not (distances > 0).any():
            return None
        first = np.where(distances > 0, distances, np.inf).argmin()
        return int(near[first]), weights[first]

    def part(self, kept: Array) -> tuple["Mesh", Array]:
        """The triangles whose corners are all kept, and the indices that its vertices had."""
        used, corners = np.unique(self.triangles[kept[self.triangles].all(axis=1)], return_inverse=True)
        return Mesh(self.vertices[used], corners.reshape(-1, 3).astype(np.int32)), used

    def isoline(self, values: Array) -> Array:
        """Where values at the vertices pass through 0, as line segments (n, 2, 3) in no order."""
        edges = self.edges()
        first, second = edges[np.not_equal(*(values[edges.T] > 0))].T  # a triangle has two of those, or none
        along = (values[first] / (values[first] - values[second]))[:, None]
        return ((1 - along) * self.vertices[first] + along * self.vertices[second]).reshape(-1, 2, 3)

    def centroid(self) -> Array:
        """Of the volume that it encloses."""
        middle = self.vertices.mean(axis=0, dtype=float)
        corners = self.vertices[self.triangles] - middle
        return middle + np.average(corners.sum(axis=1) / 4, axis=0, weights=np.linalg.det(corners))

    def volume_ml(self) -> float:
        return float((self.vertices[self.triangles[:, 0]] * self.area_vectors()).sum() / 3000)


def joined(meshes: Iterable[Mesh]) -> Mesh:
    parts = list(meshes)
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    return Mesh(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.triangles + start for part, start in zip(parts, starts)]),
    )


@lru_cache(4)
def sphere(count: int) -> Mesh:
    from scipy.spatial import ConvexHull  # which takes longer to load than the rest of the module does

    height = 1 - (2 * np.arange(count) + 1) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    vertices = np.column_stack([np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height])
    triangles = ConvexHull(vertices).simplices
    inward = np.linalg.det(vertices[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    return Mesh(vertices, triangles)
