"""A picture of a synthetic scene, with its truth."""

import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array, smoothstep
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import IGNORED, OUTSIDE_FIELD, is_lung
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.canvas import Picture
from LungReconLib.simulation.camera import photographed
from LungReconLib.simulation.instruments import random_instrument
from LungReconLib.simulation.materials import MATERIALS, Material, anything
from LungReconLib.simulation.patterns import Patterns
from LungReconLib.simulation.sampling import Rng, smooth_noise, sometimes
from LungReconLib.simulation.scene import CHEST_WALL, Scene, normals_of
from LungReconLib.simulation.shading import PAINT_CHANNELS, lit, paint

_FARTHEST_MM = 400.0


def glimpsed(scene: Scene, pose: Array, pinhole: Scope, field: Array, shape: Mesh | None = None) -> tuple[float, float]:
    """The shares of the field that lung and the cavity's wall take; NaN if the camera looks out of the scene."""
    step = 16
    coarse = pinhole.resized(pinhole.width // step, pinhole.height // step)
    triangles = rasterize(shape or scene.mesh, pose, coarse, scene.backdrop).triangle
    parts = scene.triangle_parts[triangles[field[step // 2 :: step, step // 2 :: step]]]
    if parts.min() < 0:
        return np.nan, np.nan
    return float(is_lung(scene.labels[parts]).mean()), float((parts == len(scene.parts) - 1).mean())


def render(
    scene: Scene, pose: Array, pinhole: Scope, field: Array, patterns: Patterns, rng: Rng, shape: Mesh | None = None
) -> Picture:
    """Each picture has an appearance of its own, and maybe instruments. `shape` is the scene's mesh, deformed."""
    mesh, normals = (shape, normals_of(shape)) if shape else (scene.mesh, scene.normals)
    raster = rasterize(mesh, pose, pinhole, scene.backdrop)
    parts, depth = scene.triangle_parts[raster.triangle], np.minimum(raster.depth, np.float32(_FARTHEST_MM))
    normals = raster.interpolated(mesh, normals @ pose[:3, :3].T.astype(np.float32))
    attributes, mask = raster.interpolated(mesh, scene.attributes), scene.labels[parts]
    painted = np.zeros((*depth.shape, PAINT_CHANNELS), np.float32)
    if count := rng.choice(4, p=[0.2, 0.35, 0.3, 0.15] if scene.unfamiliar else [0.5, 0.3, 0.15, 0.05]):
        tools = Scene([part for _ in range(count) for part in random_instrument(depth, pinhole, rng)])
        front = rasterize(tools.mesh, np.eye(4), pinhole, tools.backdrop)
        nearer = (front.depth < depth) & (front.depth > 4)
        own = np.where(nearer, tools.triangle_parts[front.triangle], -1)
        _paint_parts(painted, tools, own, front.interpolated(tools.mesh, tools.attributes[:, :2]), patterns, rng)
        normals[nearer] = front.interpolated(tools.mesh, tools.normals)[nearer]
        parts[nearer], mask[nearer], depth[nearer] = -1, IGNORED, front.depth[nearer]
    ribbed = _paint_parts(painted, scene, parts, attributes, patterns, rng)
    _wet_fissures(painted, attributes[..., -1] * (parts >= 0), rng)
    mask[~field] = OUTSIDE_FIELD
    metered = mask < IGNORED if (mask < IGNORED).mean() > 0.2 else field
    colour = photographed(lit(painted, normals, depth, pinhole, rng), depth, field, metered, rng)
    return Picture(pinhole, colour, field, mask, depth * (mask < IGNORED) * raster.covered, ribbed, scene.unfamiliar)


def _paint_parts(painted: Array, scene: Scene, parts: Array, attributes: Array, patterns: Patterns, rng: Rng) -> Array:
    """Returns where ribbed wall was painted."""
    materials: dict[str, Material] = {}

    def material(name: str) -> Material:
        if name not in materials:
            made = anything if name in ("lung", "ribbed_wall") and rng.random() < 0.05 else MATERIALS[name]
            materials[name] = made(patterns, rng)
            if name != "lung" and "lung" in materials and made is not MATERIALS["fat"] and rng.random() < 0.15:
                materials[name].ground = materials["lung"].akin(0.05)  # so that colour alone never tells them apart
        return materials[name]

    uv, ribbed = np.ascontiguousarray(attributes[..., :2]), np.zeros(parts.shape, bool)
    for index in np.flatnonzero(np.bincount(parts[::2, ::2].ravel() + 1)[1:]).tolist():
        part, own = scene.parts[index], parts == index
        if part.material == CHEST_WALL:
            ragged = np.float32(0.12) * smooth_noise(parts.shape, int(rng.integers(4, 24)), rng)
            ribs, dome = (smoothstep(attributes[..., n] + ragged, 0.3, 0.7) * own for n in (2, 3))
            ribs = own.astype(np.float32) if rng.random() < 0.2 else ribs * (1 - dome)
            ribbed, dome = ribs > 0.5, dome * (ribs < 1)
            for name, weights, places in (
                ("ribbed_wall", ribs, uv),
                ("diaphragm", dome, uv if rng.random() < 0.25 else attributes[..., 6:8]),
                ("mediastinum", own - ribs - dome, attributes[..., 4:6]),
            ):
                if (weights > 0.01).any():
                    paint(painted, weights, places, material(name))
        else:
            if part.material == "lung" and "lung" in materials and rng.random() < 0.2:  # one lobe has kept more air
                if rng.random() < 0.3:
                    del materials["lung"]
                else:
                    materials["lung"].ground = materials["lung"].akin()
            paint(painted, own, uv, material(part.material))
    return ribbed


def _wet_fissures(painted: Array, creases: Array, rng: Rng) -> None:
    """Little light reaches into a fissure, and fluid or blood stands in it."""
    shadow, red = sometimes(rng, 0.65, 0.7), sometimes(rng, 0.3, 0.5)
    change = np.array([-shadow, *[(1 - shadow) * (1 - red) - 1] * 2, 0, sometimes(rng, 0.6, 4), 0], np.float32)
    inside = np.nonzero(creases > 0.02)
    painted[inside] *= 1 + creases[inside][:, None] * change
