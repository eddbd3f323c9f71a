"""Simulated thoracoscope pictures with their truth: a collapsed lung in its chest, instruments and a scope's field."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.spatial import KDTree

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array, smoothstep, transformed, unit
from LungReconLib.core.mesh import Mesh, joined
from LungReconLib.core.roles import IGNORED, OUTSIDE_FIELD, WALL, is_lung
from LungReconLib.rendering.looks import lit, photographed
from LungReconLib.rendering.raster import rasterize, summed_normals
from LungReconLib.scope.canvas import CANVAS, Picture, rays_of
from LungReconLib.scope.lens import spanning

_ROD_SIDES = 10


@dataclass(frozen=True)
class Stage:
    """One collapse, in the CT's RAS. The wall's vertices and triangles come last."""

    mesh: Mesh
    labels: Array  # of each vertex
    inflated: Array  # where each vertex was, which carries its texture
    ribbed: Array  # of each of the wall's vertices

    @property
    def backdrop(self) -> int:
        return int(np.count_nonzero(self.labels[self.mesh.triangles[:, 0]] != WALL))


class Photographer:
    def __init__(self, stage: Stage) -> None:
        self.stage, self._backdrop, self._normals = stage, stage.backdrop, stage.mesh.vertex_normals()
        self._creases, vertices = np.zeros(len(stage.labels)), stage.mesh.vertices
        for label in set(stage.labels.tolist()) - {WALL}:
            own, others = stage.labels == label, (stage.labels != label) & (stage.labels != WALL)
            gaps = KDTree(vertices[others]).query(vertices[own], eps=0.5, distance_upper_bound=10)[0]
            self._creases[own] = smoothstep(gaps, 7, 1.5)

    def picture(
        self, world_to_camera: Array, pinhole: Scope, field: Array, rng: np.random.Generator, shape: Mesh | None = None
    ) -> Picture:
        """`shape` is the stage's mesh in another collapse."""
        stage = self.stage
        mesh, normals = (
            (shape, unit(summed_normals(shape.vertices, shape.triangles))) if shape else (stage.mesh, self._normals)
        )
        seen = mesh.moved_to(transformed(world_to_camera, mesh.vertices))
        marks = self._creases * min(rng.uniform(-0.6, 0.4), 0)
        marks[stage.labels == WALL] = np.maximum(stage.ribbed, rng.random() ** 4)
        raster = rasterize(seen, np.eye(4), pinhole, self._backdrop)
        per_vertex = np.column_stack([stage.inflated, seen.vertices, normals @ world_to_camera[:3, :3].T, marks])
        surface = raster.interpolated(seen, per_vertex)
        mask = np.append(stage.labels[seen.triangles[:, 0]], OUTSIDE_FIELD).astype(np.uint8)[raster.triangle]
        kinds = np.where(raster.covered, mask != WALL, -1)
        if count := rng.choice(3, p=[0.55, 0.33, 0.12]):
            rods = joined(_instrument(raster.depth, pinhole, rng) for _ in range(count))
            front = rasterize(rods, np.eye(4), pinhole, len(rods.triangles))
            per_vertex = np.column_stack([rods.vertices, rods.vertices, rods.vertex_normals(), 0 * rods.vertices[:, 0]])
            nearer = front.depth < raster.depth
            surface[nearer] = front.interpolated(rods, per_vertex)[nearer]
            mask[nearer], kinds[nearer] = IGNORED, 2
        mask[~field] = OUTSIDE_FIELD
        kinds[~field] = -1
        colour = photographed(lit(kinds, surface, 1 / pinhole.matrix[0, 0], rng), field, rng)
        return Picture(pinhole, colour, field, mask, np.where(mask < IGNORED, raster.depth, 0))


def random_field(rng: np.random.Generator) -> tuple[Scope, Array]:
    """A canvas for some scope, and its field: a circle, a rectangle, or a circle that the picture cuts off."""
    radius = np.tan(np.radians(rng.uniform(24, 52)))
    half = radius * np.minimum(rng.uniform(0.45, 1.15) * np.array([rng.uniform(1.25, 1.8), 1]), 1)
    centre = rng.normal(0, 0.02, 2)
    pinhole = spanning(centre - half, centre + half, *CANVAS)
    x, y = rays_of(pinhole)
    return pinhole, np.hypot(x - centre[0], y - centre[1]) < radius


def fissures_of(mask: Array) -> Array:
    """The pixels on either side of a border between two lobes."""
    lobe = is_lung(mask)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return lobe & (cv2.dilate(mask * lobe, cross) != cv2.erode(np.where(lobe, mask, np.uint8(255)), cross))


@cache
def _rod_triangles(rings: int) -> Array:
    ring, side = np.indices((rings - 1, _ROD_SIDES)).reshape(2, -1)
    a, b = ring * _ROD_SIDES + side, ring * _ROD_SIDES + (side + 1) % _ROD_SIDES
    return np.column_stack([a, b, b + _ROD_SIDES, a, b + _ROD_SIDES, a + _ROD_SIDES]).reshape(-1, 3)


def _instrument(depth: Array, pinhole: Scope, rng: np.random.Generator) -> Mesh:
    """A shaft with a tip that may be thinner or thicker, as jaws, hooks and swabs are. In the camera's frame."""
    x, y = rng.integers(CANVAS)
    tip = pinhole.back_projected(np.array([x, y], float), max(min(depth[y, x], 130) * rng.uniform(0.35, 1), 25))
    along = unit(rng.normal(0, 1, 3) * [1, 1, 0.6] - [0, 0.3, 0.3])
    first = unit(np.cross(along, [0.1, 0.2, 1]))
    turn = np.linspace(0, 2 * np.pi, _ROD_SIDES, endpoint=False)[:, None]
    circle = np.cos(turn) * first + np.sin(turn) * np.cross(along, first)
    head, width = rng.uniform(5, 25), np.exp(rng.normal(-0.1, 0.35))
    lengths = np.array([0, 0.5, 3, head, head + 3, 40, 80, 200])
    radii = rng.uniform(2, 5.5) * np.array([0, 0.4 * width, 0.8 * width, width, 1, 1, 1, 1])
    vertices = tip + lengths[:, None, None] * along + radii[:, None, None] * circle
    return Mesh(vertices.reshape(-1, 3), _rod_triangles(len(lengths)))
