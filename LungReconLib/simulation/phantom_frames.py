"""What a thoracoscope would show of a collapsed phantom."""

import cv2
import numpy as np
from scipy import ndimage

from LungReconLib.anatomy.isosurfaces import lobe_surface
from LungReconLib.anatomy.morphology import dilated
from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array, smoothstep, transformed, unit
from LungReconLib.core.kernels import kernel
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import IGNORED, LOBE_LABELS, OUTSIDE_FIELD, WALL
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.lens import pinhole_pixels, undistorted_scope
from LungReconLib.simulation.phantom import Phantom

_MUSCLE, _FAT, _RIB = np.array([[165, 62, 58], [215, 165, 95], [228, 200, 180]])
_PINK, _PURPLE, _SOOT = np.array([[232, 140, 146], [178, 104, 140], [60, 45, 62]])
_GRASPER = np.array([[0.0, 0, 0], [50, -110, -15]])  # from its tip


def _mixed(first: Array, second: Array, share: Array) -> Array:
    return first + (second - first) * share[:, None]


@kernel(nogil=True, fastmath=True)
def _sampled(noise: Array, points: Array) -> Array:
    """Trilinear, in a cube of 64 that repeats. It is several times as fast as `ndimage.map_coordinates`."""
    values = np.zeros(len(points))
    for n in range(len(points)):
        i, j, k = int(np.floor(points[n, 0])), int(np.floor(points[n, 1])), int(np.floor(points[n, 2]))
        for corner in range(8):
            a, b, c = i + (corner & 1), j + (corner >> 1 & 1), k + (corner >> 2)
            share = (1 - abs(points[n, 0] - a)) * (1 - abs(points[n, 1] - b)) * (1 - abs(points[n, 2] - c))
            values[n] += share * noise[a & 63, b & 63, c & 63]
    return values


class PhantomScope:
    def __init__(self, phantom: Phantom, scope: Scope, field_radius: float) -> None:
        self.phantom, self.pinhole = phantom, undistorted_scope(scope)
        self._pixels = pinhole_pixels(scope, self.pinhole)
        self._field = smoothstep(field_radius - np.linalg.norm(scope.pixels() - scope.matrix[:2, 2], axis=2), 0, 2)
        chest = phantom.lobes.padded(8)
        stride = max(round(3 / phantom.spacing), 1)
        wall = lobe_surface(chest.holding(dilated(chest.voxels > 0, round(5 / phantom.spacing))), stride)
        lobes = {name: lobe_surface(phantom.lobe(name), stride) for name in phantom.lobe_names}
        self._inflated = joined([wall, *lobes.values()])
        self._mesh = joined([wall, *(m.moved_to(phantom.collapsed(m.vertices, name)) for name, m in lobes.items())])
        self._walls = len(wall.vertices)
        sizes = [len(mesh.triangles) for mesh in (wall, *lobes.values())]
        self._labels = np.repeat([WALL, *(LOBE_LABELS[name] for name in lobes)], sizes).astype(np.uint8)
        rng = np.random.default_rng(phantom.seed)
        self._noise = ndimage.gaussian_filter(rng.standard_normal((64, 64, 64), np.float32), 2, mode="wrap")
        self._noise /= self._noise.std()
        self._tint = np.exp(rng.normal(0, 0.04, 3))

    def picture(self, world_to_camera: Array, pull: Array | None = None) -> tuple[Array, Array]:
        """The frame and its mask. A grasper may `pull` the lung; see `Phantom.pulled`."""
        vertices = self._mesh.vertices
        if pull is not None:
            vertices = np.vstack([vertices[: self._walls], self.phantom.pulled(vertices[self._walls :], pull)])
        seen = self._mesh.moved_to(transformed(world_to_camera, vertices))
        raster = rasterize(seen, np.eye(4), self.pinhole)
        per_vertex = np.hstack([self._inflated.vertices, seen.vertices, seen.vertex_normals()])
        origins, points, normals = np.split(raster.interpolated(seen, per_vertex)[raster.covered], 3, axis=1)
        labels = np.where(raster.covered, self._labels[raster.triangle], WALL).astype(np.uint8)
        lung = labels[raster.covered] != WALL
        albedo = np.empty((len(lung), 3))
        albedo[lung], albedo[~lung] = self._lung_colour(origins[lung]), self._wall_colour(origins[~lung])

        ripple = 0.05 * self._pattern(origins, 2.0)
        facing = np.clip(np.abs((unit(normals) * unit(points)).sum(axis=1)) + ripple * 0.4, 0, 1)
        light = (0.25 + 0.75 * facing) / np.linalg.norm(points, axis=1) ** 0.9
        light = (light / np.percentile(light, 92)) ** 0.6  # the camera sets its own exposure
        frame = np.zeros((*labels.shape, 3), np.float32)
        frame[raster.covered] = (albedo * self._tint + 70 * facing[:, None] ** 90) * light[:, None]
        if pull is not None:
            self._draw_grasper(frame, labels, transformed(world_to_camera, self.phantom.grip + pull + _GRASPER))
        frame = cv2.remap(cv2.GaussianBlur(frame, (3, 3), 0.7), self._pixels, None, cv2.INTER_LINEAR)
        mask = cv2.remap(labels, self._pixels, None, cv2.INTER_NEAREST)
        mask[self._field < 0.5] = OUTSIDE_FIELD
        return (frame * self._field[..., None]).clip(0, 255).astype(np.uint8), mask

    def _draw_grasper(self, frame: Array, labels: Array, ends: Array) -> None:
        """A steel rod, with a glint along it."""
        pixels = (ends @ self.pinhole.matrix.T)[:, :2] / ends[:, 2:]
        width = 4 * self.pinhole.matrix[0, 0] / ends[0, 2]
        rod = cv2.line(np.zeros_like(labels), *np.rint(pixels).astype(int).tolist(), 1, max(round(width), 1))
        height = cv2.distanceTransform(rod, cv2.DIST_L2, 3)[rod > 0, None] / (width / 2)
        frame[rod > 0], labels[rod > 0] = 45 + 70 * height + 110 * height**6, IGNORED

    def _pattern(self, points: Array, size_mm: float) -> Array:
        return _sampled(self._noise, points * (4 / size_mm) + 7 * size_mm)

    def _lung_colour(self, points: Array) -> Array:
        colour = _mixed(
            _PINK, _PURPLE, smoothstep(self._pattern(points, 22) + 0.4 * self._pattern(points, 4), -1.5, 2.5)
        )
        soot = smoothstep(self._pattern(points, 1.1) + 0.7 * self._pattern(points, 9), 1.6, 3.2)
        return _mixed(colour, _SOOT, 0.65 * soot)

    def _wall_colour(self, points: Array) -> Array:
        fat = smoothstep(self._pattern(points, 16) + 0.4 * self._pattern(points, 3), 0.2, 2.2)
        return _mixed(_mixed(_MUSCLE, _FAT, 0.7 * fat), _RIB, 0.75 * self.phantom.rib_cover(points))
