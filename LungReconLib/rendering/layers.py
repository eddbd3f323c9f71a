"""Translucent layers of anatomy, as a pinhole camera sees them. The light is at the lens."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array
from LungReconLib.core.kernels import eased, kernel
from LungReconLib.core.mesh import Mesh, joined
from LungReconLib.core.roles import COLOURS, FURTHER, LOBE_LABELS, MARGIN, TREES
from LungReconLib.rendering.raster import rasterize, summed_normals

_FADED_MM = 70.0  # this far behind the pleura, a tree is at its faintest


class _Style(NamedTuple):
    opacity: float
    grazing: float = 0.0  # more opacity, where the surface turns away
    rim: int = 0  # its width in pixels
    rim_opacity: float = 1.0
    solid: bool = False  # lit, and dark just behind a nearer branch, which shows what crosses in front
    fading: float = 0.0  # the opacity that it loses with depth behind the pleura
    dimming: float = 0.0  # and that it loses where a tree is in front


# In the order of painting. The tumor is never hidden: branches in front only dim it, and its outline stays whole.
_STYLES = {
    tuple(LOBE_LABELS): _Style(0.06, grazing=0.4),
    TREES: _Style(0.8, solid=True, fading=0.55),
    (MARGIN,): _Style(0.12),
    (FURTHER,): _Style(0.6, rim=2, solid=True),
    ("tumor",): _Style(0.9, solid=True, dimming=0.35),
}


def paint_solids(paint: Array, solids: Sequence[tuple[str, Mesh]], pleura: Array, pinhole: Scope) -> None:
    """Onto premultiplied RGBA, by role. The meshes are in the camera's frame; `pleura` is the lobes' depth, coarser."""
    before = cv2.resize(pleura, paint.shape[1::-1], interpolation=cv2.INTER_NEAREST)  # and then that of the trees
    for roles, style in _STYLES.items():
        if not (chosen := [(role, mesh) for role, mesh in solids if role in roles]):
            if roles == TREES:
                before[:] = np.inf
            continue
        meshes = [mesh for _, mesh in chosen]
        mesh = joined(meshes)
        window, camera = _window(mesh.vertices, pinhole)
        raster = rasterize(mesh, np.eye(4), camera, len(mesh.triangles) if style.solid else None)
        facing = _facing(mesh.vertices, summed_normals(mesh.vertices, mesh.triangles))
        owners = np.repeat(np.arange(len(meshes) + 1, dtype=np.int32), [*(len(x.triangles) for x in meshes), 1])
        nearest = cv2.erode(raster.depth, np.ones((7, 7), np.uint8)) if roles == TREES else raster.depth
        colours, behind = np.array([COLOURS[x] for x, _ in chosen], np.float32), np.ascontiguousarray(before[window])
        surface = raster.triangle, raster.weights, raster.depth, mesh.triangles
        _lay(paint, window[0].start, window[1].start, *surface, facing, owners, colours, nearest, behind, style)
        if roles == TREES:
            before[:], before[window] = np.inf, raster.depth


def _window(vertices: Array, pinhole: Scope) -> tuple[tuple[slice, slice], Scope]:
    """The part of the picture that they can cover, with a margin, and its camera."""
    size = np.array([pinhole.width, pinhole.height])
    low, high = 0 * size, size
    if vertices[:, 2].min() > 1:
        x, y, z = pinhole.matrix @ vertices.T
        low = np.clip([(x / z).min() - 5, (y / z).min() - 5], 0, size - 1).astype(int)
        high = np.clip([(x / z).max() + 6, (y / z).max() + 6], low + 1, size).astype(int)
    matrix = pinhole.matrix - np.outer([*low, 0], [0, 0, 1])
    return (slice(low[1], high[1]), slice(low[0], high[0])), Scope(high[0] - low[0], high[1] - low[1], matrix)


def _facing(vertices: Array, normals: Array) -> Array:
    along, sight, normal = (np.einsum("nx,nx->n", *x) for x in ((vertices, normals), (vertices,) * 2, (normals,) * 2))
    return (np.abs(along) / np.sqrt(sight * normal + 1e-24)).astype(np.float32)


@kernel(nogil=True, error_model="numpy")
def _lay(
    paint: Array,
    top: int,
    left: int,
    triangle: Array,
    weights: Array,
    depth: Array,
    triangles: Array,
    facing: Array,
    owners: Array,
    colours: Array,
    nearest: Array,
    before: Array,
    style: _Style,
) -> None:
    height, width = triangle.shape
    for y in range(height):
        up, down = max(y - style.rim, 0), min(y + style.rim, height - 1)
        for x in range(width):
            t = triangle[y, x]
            if t < 0:
                continue
            own, faced, light, glint = owners[t], 0.0, 1.0, 0.0
            for corner in range(3):
                faced += weights[y, x, corner] * facing[triangles[t, corner]]
            opacity = style.opacity + style.grazing * (1 - faced) ** 3
            if style.solid:
                light = (0.3 + 0.7 * faced) * (1 - 0.6 * eased((depth[y, x] - nearest[y, x] - 2) / 6))
                glint = 50 * faced**24 if faced > 0.8 else 0.0
            if style.fading:  # beyond the lung's outline, trees lie in the mediastinum or behind the wall: deep, too
                deep = eased((depth[y, x] - before[y, x]) / _FADED_MM) if before[y, x] < np.inf else 1.0
                light, opacity = light * (1 - 0.35 * deep), opacity - style.fading * deep
            opacity -= style.dimming * (before[y, x] < depth[y, x])
            if style.rim:
                back, on = max(x - style.rim, 0), min(x + style.rim, width - 1)
                for other in (triangle[up, x], triangle[down, x], triangle[y, back], triangle[y, on]):
                    if owners[other] != own:
                        light, glint, opacity = 1.0, 0.0, style.rim_opacity
            for channel in range(4):
                value = min(colours[own, channel] * light + glint, 255.0) if channel < 3 else 255.0
                below = paint[top + y, left + x, channel]
                paint[top + y, left + x, channel] = np.uint8(below + (value - below) * opacity + 0.5)
