"""Translucent layers of anatomy, as a pinhole camera sees them. The light is at the lens."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.kernels import eased, kernel
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import COLOURS, LOBE_LABELS, MARGIN, REGION, TREES
from LungReconLib.core.structure import Structure
from LungReconLib.rendering.raster import rasterize, summed_normals

_FADED_MM = 70.0  # this far behind the pleura, a tree is at its faintest


class _Style(NamedTuple):
    opacity: float
    grazing: float = 0.0  # more opacity, where the surface turns away
    rim: int = 0  # its width in pixels
    rim_opacity: float = 1.0
    solid: bool = False  # lit, and dark just behind a nearer branch, which shows what crosses in front
    fading: float = 0.0  # the opacity that it loses with depth behind the layer before it
    dimming: float = 0.0  # and that it loses where that layer is in front


# In the order of painting. The tumor is never hidden: branches in front only dim it, and its outline stays whole.
_STYLES = {
    tuple(LOBE_LABELS): _Style(0.06, grazing=0.4, rim=2, rim_opacity=0.9),
    TREES: _Style(0.92, solid=True, fading=0.62),
    (MARGIN,): _Style(0.1, rim=2, rim_opacity=0.9),
    (REGION,): _Style(0.08, grazing=0.4, rim=3),
    ("tumor",): _Style(0.92, rim=3, solid=True, dimming=0.42),
}


def painted(structures: Sequence[Structure], estimate: Estimate, pinhole: Scope) -> tuple[Array, Array]:
    """Premultiplied RGBA, and where the tumor or, without one, its region is."""
    paint, target = (np.zeros((pinhole.height, pinhole.width, channels), np.uint8) for channels in (4, 1))
    before = np.full(paint.shape[:2], np.inf, np.float32)  # the depth of the lobes, and then of the trees
    lobes_shown = any(structure.role in LOBE_LABELS for structure in structures)
    for roles, style in _STYLES.items():
        if not (chosen := [structure for structure in structures if structure.role in roles]):
            before = np.full_like(before, np.inf) if roles == TREES else before
            continue
        meshes = [structure.collapsed(estimate.coefficients) for structure in chosen]
        mesh = joined(meshes)
        mesh = mesh.moved_to(transformed(estimate.world_to_camera, mesh.vertices))
        window, camera = _window(mesh.vertices, pinhole)
        raster = rasterize(mesh, np.eye(4), camera, len(mesh.triangles) if roles == TREES else None)
        facing = _facing(mesh.vertices, summed_normals(mesh.vertices, mesh.triangles))
        owners = np.repeat(np.arange(len(meshes) + 1, dtype=np.int32), [*(len(x.triangles) for x in meshes), 1])
        nearest = cv2.erode(raster.depth, np.ones((7, 7), np.uint8)) if style.solid else raster.depth
        colours, behind = np.array([COLOURS[x.role] for x in chosen], np.float32), np.ascontiguousarray(before[window])
        surface = raster.triangle, raster.weights, raster.depth, mesh.triangles
        style = style._replace(fading=0.0) if not lobes_shown else style  # there is no pleura to lie behind
        _lay(paint, window[0].start, window[1].start, *surface, facing, owners, colours, nearest, behind, style)
        if roles[0] in (*LOBE_LABELS, *TREES):
            before[:], before[window] = np.inf, raster.depth
        elif roles[0] != MARGIN:
            target[:], target[window] = 0, raster.covered[..., None]
    return paint, target[..., 0]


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
                glint = 50 * faced**24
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
