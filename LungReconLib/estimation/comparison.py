"""The inner loops of render and compare. `gradients` are of residuals, with respect to points on the surface."""

import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.kernels import kernel
from LungReconLib.core.roles import WALL
from LungReconLib.rendering.raster import summed_normals

_TOUCHING_MM = 4.0


@kernel(nogil=True)
def drawn_edges(triangle: Array, depth: Array, labels: Array, matrix: Array) -> tuple[Array, ...]:
    """Between neighbouring pixels of different labels.

    For each: its ray, the step from the first pixel to the second, their labels' bits, and the two pixels that
    carry it. Those are both the nearer one, unless the surfaces touch.
    """
    height, width = triangle.shape
    most = 16 * (height + width)
    rays, steps = np.empty((most, 2)), np.zeros((most, 2))
    sides, carriers, count = np.empty((most, 2), np.uint8), np.empty((most, 2), np.int64), 0
    for y in range(height - 1):
        for x in range(width - 1):
            first = triangle[y, x]
            if first < 0:
                continue
            for axis in range(2):
                u, v = x + 1 - axis, y + axis
                second = triangle[v, u]
                if second < 0 or labels[first] == labels[second] or count == most:
                    continue
                rays[count, 0] = ((x + u) / 2 - matrix[0, 2]) / matrix[0, 0]
                rays[count, 1] = ((y + v) / 2 - matrix[1, 2]) / matrix[1, 1]
                steps[count, axis] = 1
                sides[count, 0], sides[count, 1] = 1 << labels[first], 1 << labels[second]
                ahead = depth[v, u] - depth[y, x] + 1e4 * (int(labels[second] == WALL) - int(labels[first] == WALL))
                carriers[count, 0] = y * width + x if ahead > -_TOUCHING_MM else v * width + u
                carriers[count, 1] = y * width + x if ahead > _TOUCHING_MM else v * width + u
                count += 1
    return rays[:count], steps[:count], sides[:count], carriers[:count]


@kernel(nogil=True, fastmath=True)
def nearest_edges(
    rays: Array, normals: Array, sides: Array, drawn_rays: Array, steps: Array, drawn_sides: Array
) -> tuple[Array, Array]:
    """For each seen point the nearest drawn one that can be the same edge, and the other way round; -1 if none."""
    to_drawn, to_seen = np.full(len(rays), -1), np.full(len(drawn_rays), -1)
    least_of_drawn = np.full(len(drawn_rays), 1e9)
    for i in range(len(rays)):
        least, behind, ahead = 1e9, sides[i, 0], sides[i, 1]
        for j in range(len(drawn_rays)):
            distance = (rays[i, 0] - drawn_rays[j, 0]) ** 2 + (rays[i, 1] - drawn_rays[j, 1]) ** 2
            if distance >= least and distance >= least_of_drawn[j]:
                continue
            along = normals[i, 0] * steps[j, 0] + normals[i, 1] * steps[j, 1]
            first, second = drawn_sides[j, 0], drawn_sides[j, 1]
            if (along > -0.3 and behind & first and ahead & second) or (
                along < 0.3 and behind & second and ahead & first
            ):
                if distance < least:
                    least, to_drawn[i] = distance, j
                if distance < least_of_drawn[j]:
                    least_of_drawn[j], to_seen[j] = distance, i
    return to_drawn, to_seen


@kernel(nogil=True, fastmath=True)
def add_gradients(
    rows: Array,
    corners: Array,
    weights: Array,
    gradients: Array,
    vertices: Array,
    lung_modes: Array,
    wall_modes: Array,
    rotation: Array,
    pose_jacobian: Array,
) -> None:
    """Adds to each row the gradient for the camera numbers, then the lung's modes, then the wall's.

    A row's point is its `corners` mixed by `weights`. The gradients are in the camera's frame.
    """
    point, gradient = np.empty(3), np.empty(3, np.float32)
    for n in range(len(rows)):
        on_lung = corners[n, 0] < len(lung_modes)
        modes, first = (lung_modes, 0) if on_lung else (wall_modes, len(lung_modes))
        start = 6 if on_lung else 6 + lung_modes.shape[2]
        row = rows[n, start : start + modes.shape[2]]
        for axis in range(3):
            gradient[axis] = (
                gradients[n, 0] * rotation[0, axis]
                + gradients[n, 1] * rotation[1, axis]
                + gradients[n, 2] * rotation[2, axis]
            )
        point[:] = 0
        for c in range(corners.shape[1]):
            vertex, weight = corners[n, c], weights[n, c]
            for axis in range(3):
                point[axis] += weight * vertices[vertex, axis]
                share, mode = np.float32(weight * gradient[axis]), modes[vertex - first, axis]
                for k in range(len(row)):
                    row[k] += share * mode[k]
        for k in range(6):
            for axis in range(3):
                m = pose_jacobian[k, axis]
                rows[n, k] += gradients[n, axis] * (m[0] * point[0] + m[1] * point[1] + m[2] * point[2] + m[3])


@kernel(nogil=True, fastmath=True)
def smooth_normals(vertices: Array, triangles: Array, corners: Array, weights: Array) -> Array:
    """At points that are `corners` mixed by `weights`; not of unit length."""
    at_vertices, normals = summed_normals(vertices, triangles), np.zeros((len(corners), 3))
    for n in range(len(corners)):
        for c in range(3):
            x, y, z = at_vertices[corners[n, c]]
            share = weights[n, c] / (np.sqrt(x * x + y * y + z * z) + 1e-9)
            normals[n, 0] += share * x
            normals[n, 1] += share * y
            normals[n, 2] += share * z
    return normals
