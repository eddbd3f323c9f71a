"""A synthetic scene, and the plain shapes from which its parts are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.core.geometry import Array, smoothstep, unit
from LungReconLib.core.mesh import Mesh, joined, sphere
from LungReconLib.core.roles import WALL, is_lung
from LungReconLib.rendering.raster import summed_normals
from LungReconLib.simulation.sampling import Rng, waves

CHEST_WALL = "chest wall"  # in place of a material: ribbed wall, diaphragm and mediastinum, which merge
_SIDES = 12


@dataclass(frozen=True)
class Part:
    mesh: Mesh
    label: int  # as in a mask
    material: str
    uv: Array  # each vertex's place in the texture, in mm
    # Of the chest wall: how far each vertex is ribbed and is diaphragm, and its places in two textures that lie flat on
    # the mediastinum and on the diaphragm.
    regions: Array | None = None


@dataclass(frozen=True)
class Scene:
    parts: Sequence[Part]
    unfamiliar: bool = False  # it is not a wide view of a chest
    wall_behind: bool = False  # the last part is drawn behind the others, as the fit draws the wall

    @cached_property
    def mesh(self) -> Mesh:
        return joined(part.mesh for part in self.parts)

    @cached_property
    def triangle_parts(self) -> Array:
        """With one more, of -1, for pixels that show no triangle."""
        sizes = [len(part.mesh.triangles) for part in self.parts]
        return np.append(np.repeat(np.arange(len(sizes)), sizes), -1).astype(np.int16)

    @cached_property
    def labels(self) -> Array:
        """Of the parts, and one for no part."""
        return np.array([*(part.label for part in self.parts), WALL], np.uint8)

    @property
    def backdrop(self) -> int:
        return len(self.mesh.triangles) - self.wall_behind * len(self.parts[-1].mesh.triangles)

    @cached_property
    def attributes(self) -> Array:
        """For each vertex: its place in the texture, its regions, and how deep it lies in a fissure."""
        regions = [np.zeros((len(x.uv), 6)) if x.regions is None else x.regions for x in self.parts]
        labels, vertices = np.repeat(self.labels[:-1], [len(x.uv) for x in self.parts]), self.mesh.vertices
        creases = np.zeros(len(labels))
        for label in set(labels[is_lung(labels)].tolist()):
            own, others = labels == label, (labels != label) & is_lung(labels)
            tree = KDTree(vertices[others], balanced_tree=False)
            creases[own] = smoothstep(tree.query(vertices[own], eps=1, distance_upper_bound=8)[0], 7, 1.5)
        return np.column_stack([np.vstack([x.uv for x in self.parts]), np.vstack(regions), creases]).astype(np.float32)

    @cached_property
    def normals(self) -> Array:
        return normals_of(self.mesh)


def normals_of(mesh: Mesh) -> Array:
    return unit(summed_normals(mesh.vertices.astype(float), mesh.triangles.astype(np.int32))).astype(np.float32)


def frame_along(axis: Array) -> Array:
    """Rows: two directions across the axis, then the axis."""
    first = unit(np.cross(axis, [0.13, 0.29, 0.95]))
    return np.array([first, np.cross(unit(axis), first), unit(axis)])


def wrapped(points: Array, up: Array) -> Array:
    """Texture coordinates for a rounded body, without a seam on its upper side: a stereographic projection."""
    offsets = (points - points.mean(axis=0)) @ frame_along(up).T
    spreads = offsets.std(axis=0)
    heights = offsets[:, 2] * spreads[:2].mean() / spreads[2]
    radii = np.hypot(np.linalg.norm(offsets[:, :2], axis=1), heights)
    return offsets[:, :2] * (1.7 * radii.mean() / (1.1 * radii + heights + 1e-6))[:, None]


def blob(centre: Array, radii: Array, up: Array, lumps: float, rng: Rng, thin: float = 0.0) -> Mesh:
    """An uneven ellipsoid, whose last radius is along `up`. The more `thin`, to 1, the sharper its edge."""
    ball = sphere(400 if radii.max() < 20 else 3000)
    points, turn = ball.vertices.copy(), rng.uniform(0, 2 * np.pi)
    points[:, 2] *= 1 - thin + thin * np.abs(points[:, 2])
    points = (points + lumps * (waves(points, 0.7, rng) + 0.3 * waves(points, 0.2, rng))) * radii
    cos, sin = np.cos(turn), np.sin(turn)
    return ball.moved_to(centre + points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ frame_along(up))


def tube(path: Array, radii: Array, label: int, material: str, flat: float = 1.0) -> Part:
    """Along the points of a path. A radius of 0 closes an end."""
    along = unit(np.gradient(path, axis=0))
    first = unit(np.cross(along, np.linalg.svd(along)[2][-1] + 1e-3))
    turn = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)[:, None]
    rings = flat * np.cos(turn) * first[:, None] + np.sin(turn) * np.cross(along, first)[:, None]
    lengths = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
    uv = np.column_stack([lengths.repeat(_SIDES), np.tile(np.abs(turn[:, 0] - np.pi) * radii.max(), len(path))])
    vertices = (path[:, None] + radii[:, None, None] * rings).reshape(-1, 3)
    return Part(Mesh(vertices, _tube_triangles(len(path))), label, material, uv)


@cache
def _tube_triangles(rings: int) -> Array:
    ring, side = np.indices((rings - 1, _SIDES)).reshape(2, -1)
    a, b = ring * _SIDES + side, ring * _SIDES + (side + 1) % _SIDES
    return np.column_stack([a, b, b + _SIDES, a, b + _SIDES, a + _SIDES]).reshape(-1, 3)


def chest_wall(mesh: Mesh, rest: Array, ribbed: Array, diaphragm: Array, slope: float) -> Part:
    """Ribs fall towards the front by the slope, and become rings under the apex. Space is RAS."""
    x, y, z = (rest - (rest.min(axis=0) + rest.max(axis=0)) / 2).T
    radius = np.hypot(x, y)
    around = radius * np.arctan2(y, np.abs(x))  # to and fro, so that there is no seam
    uv = np.column_stack([around, z + slope * y - 0.8 * radius * np.tanh(z / 60)])
    return Part(
        mesh, WALL, CHEST_WALL, uv, np.column_stack([ribbed, diaphragm, z + 0.5 * x, y + 0.5 * x, y, x + 0.3 * z])
    )
