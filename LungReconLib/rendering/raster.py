"""The rasterizer.

It works on homogeneous pixels (x·z, y·z, z). A pixel's ray meets a triangle when it lies on the inner side of the
three planes through the camera and an edge. That holds for triangles that reach behind the camera too, so nothing
is clipped, and neighbours share an edge's plane exactly, so there are no cracks.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit, prange

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array
from LungReconLib.core.kernels import kernel
from LungReconLib.core.mesh import Mesh

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Raster:
    """The nearest triangle at each pixel."""

    triangle: Array  # -1 where there is none
    depth: Array  # along the camera's z; infinite where there is none
    weights: Array  # of the triangle's corners

    @property
    def covered(self) -> Array:
        return self.triangle >= 0

    def interpolated(self, mesh: Mesh, values: Array) -> Array:
        """Values per vertex (vertices, channels), at each pixel; 0 where none is covered."""
        return _interpolate(self.triangle, self.weights, mesh.triangles, values.astype(np.float32))


def rasterize(mesh: Mesh, world_to_camera: Array, pinhole: Scope, backdrop: int | None = None) -> Raster:
    """Triangles from `backdrop` on show only where no earlier one does. With a backdrop, no back face is drawn."""
    size = (pinhole.height, pinhole.width)
    raster = Raster(np.full(size, -1, np.int32), np.full(size, np.inf, np.float32), np.zeros((*size, 3), np.float32))
    projection = pinhole.matrix @ world_to_camera[:3]
    points = mesh.vertices @ projection[:, :3].T + projection[:, 3]
    triangles = np.ascontiguousarray(mesh.triangles, np.int32)
    _draw_nearest(points, triangles, backdrop or 0, raster.triangle, raster.depth, raster.weights)
    return raster


def silhouettes(mesh: Mesh, displacement: Array, amounts: Array, world_to_camera: Array, pinhole: Scope) -> Array:
    """Masks (n, height, width), 255 or 0, of a closed mesh that is moved by each amount and seen from each pose."""
    masks = np.zeros((len(amounts), pinhole.height, pinhole.width), np.uint8)
    projections = pinhole.matrix @ world_to_camera[:, :3]
    _draw_silhouettes(mesh.vertices, displacement, amounts, mesh.triangles.astype(np.int32), projections, masks)
    return masks


def nearest_triangles(
    vertices: Array, triangles: Array, backdrop: int, world_to_camera: Array, pinhole: Scope
) -> tuple[Array, Array]:
    """`rasterize` for many shapes (n, vertices, 3), each from its own pose: the triangles and the depths."""
    size = (len(vertices), pinhole.height, pinhole.width)
    nearest, depth = np.full(size, -1, np.int32), np.full(size, np.inf, np.float32)
    _draw_each(vertices, triangles, backdrop, pinhole.matrix @ world_to_camera[:, :3], nearest, depth)
    return nearest, depth


@njit(inline="always")
def _cross(p: Array, a: int, b: int) -> Triple:
    return (
        p[a, 1] * p[b, 2] - p[a, 2] * p[b, 1],
        p[a, 2] * p[b, 0] - p[a, 0] * p[b, 2],
        p[a, 0] * p[b, 1] - p[a, 1] * p[b, 0],
    )


@njit(inline="always")
def _facing(p: Array, a: int, b: int, c: int) -> float:
    """Positive if the camera sees the triangle's inner side."""
    plane = _cross(p, b, c)
    return p[a, 0] * plane[0] + p[a, 1] * plane[1] + p[a, 2] * plane[2]


@njit(inline="always")
def _outcode(p: Array, v: int, width: int, height: int) -> int:
    """One bit for each side of the view that the vertex lies beyond."""
    x, y, z = p[v, 0], p[v, 1], p[v, 2]
    return int(x < 0) | int(x > (width - 1) * z) << 1 | int(y < 0) << 2 | int(y > (height - 1) * z) << 3


@njit(inline="always")
def _rows(p: Array, a: int, b: int, c: int, height: int) -> tuple[int, int]:
    if min(p[a, 2], p[b, 2], p[c, 2]) < 1e-6:
        return 0, height
    ya, yb, yc = p[a, 1] / p[a, 2], p[b, 1] / p[b, 2], p[c, 1] / p[c, 2]
    return int(np.ceil(min(max(min(ya, yb, yc), 0.0), height))), int(max(min(max(ya, yb, yc) + 1, height), 0.0))


@njit(inline="always")
def _boundary(plane: Triple) -> Triple:
    """Where the plane crosses row y, as slope·y + offset, and which side is inside (1 right, -1 left)."""
    across = plane[0] if plane[0] != 0 else 1e-30
    return -plane[1] / across, -plane[2] / across, 1.0 if across > 0 else -1.0


@njit(inline="always")
def _span(first: Triple, second: Triple, third: Triple, y: int, width: int) -> tuple[int, int]:
    low, high = 0.0, width - 1.0
    for slope, offset, side in (first, second, third):
        x = slope * y + offset
        low, high = max(low, x) if side > 0 else low, high if side > 0 else min(high, x)
    return (int(np.ceil(low)), int(high) + 1) if low <= high else (0, 0)


@kernel(parallel=True, error_model="numpy")
def _draw_silhouettes(
    vertices: Array, displacement: Array, amounts: Array, triangles: Array, projections: Array, masks: Array
) -> None:
    count, height, width = masks.shape
    for n in prange(count):
        p, codes = np.empty((len(vertices), 3)), np.empty(len(vertices), np.uint8)
        for v in range(len(vertices)):
            x = vertices[v, 0] + amounts[n] * displacement[v, 0]
            y = vertices[v, 1] + amounts[n] * displacement[v, 1]
            z = vertices[v, 2] + amounts[n] * displacement[v, 2]
            for k in range(3):
                m = projections[n, k]
                p[v, k] = m[0] * x + m[1] * y + m[2] * z + m[3]
            codes[v] = _outcode(p, v, width, height)
        for t in range(len(triangles)):
            a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
            # Inner sides alone cover a closed mesh; they are the farther and smaller ones.
            if codes[a] & codes[b] & codes[c] or _facing(p, a, b, c) <= 0:
                continue
            first, second, third = _boundary(_cross(p, b, c)), _boundary(_cross(p, c, a)), _boundary(_cross(p, a, b))
            top, bottom = _rows(p, a, b, c, height)
            for row in range(top, bottom):
                left, right = _span(first, second, third, row, width)
                for column in range(np.uint32(left), np.uint32(right)):
                    masks[n, row, column] = 255


@kernel(nogil=True, error_model="numpy")
def _draw_nearest(p: Array, triangles: Array, backdrop: int, nearest: Array, depth: Array, weights: Array) -> None:
    height, width = nearest.shape
    codes = np.empty(len(p), np.uint8)
    for v in range(len(p)):
        codes[v] = _outcode(p, v, width, height)
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        if codes[a] & codes[b] & codes[c]:
            continue
        facing = _facing(p, a, b, c)
        if facing == 0 or (backdrop and facing > 0):
            continue
        hidden_by = backdrop if t >= backdrop else 0
        i, j = (1, 2) if facing > 0 else (2, 1)
        b, c = triangles[t, i], triangles[t, j]
        pa, pb, pc = _cross(p, b, c), _cross(p, c, a), _cross(p, a, b)
        first, second, third = _boundary(pa), _boundary(pb), _boundary(pc)
        top, bottom = _rows(p, a, b, c, height)
        for y in range(top, bottom):
            left, right = _span(first, second, third, y, width)
            for x in range(left, right):
                if 0 <= nearest[y, x] < hidden_by:
                    continue
                wa, wb = pa[0] * x + pa[1] * y + pa[2], pb[0] * x + pb[1] * y + pb[2]
                wc = pc[0] * x + pc[1] * y + pc[2]
                scale = 1 / (wa + wb + wc)
                z = abs(facing) * scale
                if 0 < z < depth[y, x]:
                    nearest[y, x], depth[y, x] = t, z
                    weights[y, x, 0], weights[y, x, i], weights[y, x, j] = wa * scale, wb * scale, wc * scale


@kernel(nogil=True)
def _draw_each(
    vertices: Array, triangles: Array, backdrop: int, projections: Array, nearest: Array, depth: Array
) -> None:
    p, weights = np.empty((vertices.shape[1], 3)), np.empty((nearest.shape[1], nearest.shape[2], 3), np.float32)
    for n in range(len(vertices)):
        for v in range(len(p)):
            for k in range(3):
                m = projections[n, k]
                p[v, k] = m[0] * vertices[n, v, 0] + m[1] * vertices[n, v, 1] + m[2] * vertices[n, v, 2] + m[3]
        _draw_nearest(p, triangles, backdrop, nearest[n], depth[n], weights)


@kernel(nogil=True)
def _interpolate(nearest: Array, weights: Array, triangles: Array, values: Array) -> Array:
    result = np.zeros((nearest.shape[0], nearest.shape[1], values.shape[1]), np.float32)
    for y in range(nearest.shape[0]):
        for x in range(nearest.shape[1]):
            t = nearest[y, x]
            if t >= 0:
                a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
                wa, wb, wc = weights[y, x, 0], weights[y, x, 1], weights[y, x, 2]
                for k in range(values.shape[1]):
                    result[y, x, k] = wa * values[a, k] + wb * values[b, k] + wc * values[c, k]
    return result


@kernel(nogil=True, fastmath=True)
def summed_normals(vertices: Array, triangles: Array) -> Array:
    """`Mesh.vertex_normals` for hot loops, and not of unit length."""
    normals = np.zeros_like(vertices)
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            area = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            area -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            normals[a, axis] += area
            normals[b, axis] += area
            normals[c, axis] += area
    return normals
