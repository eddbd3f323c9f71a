"""Phantom chests of many builds, collapsed and seen from any port: what the shipped network learns from."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from LungReconLib.anatomy.phantom import Phantom
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.camera import View
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import LOBE_LABELS, SIDES, WALL
from LungReconLib.rendering.theatre import Photographer, Stage, random_field
from LungReconLib.scope.canvas import Picture
from LungReconLib.shape.chest import Chest
from LungReconLib.shape.isosurfaces import level_surface
from LungReconLib.shape.mechanics import Lobe, collapses, plausible_conditions

_COLLAPSES, _VIEWS = 20, 50


def phantom_pictures(rng: np.random.Generator) -> Iterator[Picture]:
    """About a thousand pictures of one new phantom."""
    for stage, chest in _stages(rng):
        photographer = Photographer(stage)
        for pose in _poses(stage, chest, rng):
            yield photographer.picture(pose, *random_field(rng), rng)


def _waves(points: Array, length_mm: float, rng: np.random.Generator) -> Array:
    """A smooth random displacement of about 1 mm."""
    phases = points.astype(np.float32) @ rng.normal(0, 1 / length_mm, (3, 16)).astype(np.float32)
    phases += rng.uniform(0, 2 * np.pi, 16).astype(np.float32)
    return np.sin(phases) @ rng.normal(0, np.sqrt(2 / 16), (16, 3)).astype(np.float32)


def _other_build(phantom: Phantom, rng: np.random.Generator) -> Volume:
    """The phantom's lobes, in a chest that is bent and stretched, with fissures that are bent further."""
    labels = phantom.lobes.padded(8)
    points = labels.centres()
    origins = points + rng.uniform(2, 7) * _waves(points, 70, rng) + rng.uniform(0, 1.1) * _waves(points, 18, rng)
    nearest = ndimage.distance_transform_edt(labels.voxels == 0, return_distances=False, return_indices=True)
    everywhere = labels.holding(labels.voxels[tuple(nearest)])
    lobes = everywhere.at(origins + 9 * _waves(points, 70, rng) + rng.uniform(0.5, 2) * _waves(points, 20, rng))
    lung = labels.holding((lobes * (labels.at(origins) > 0)).reshape(labels.voxels.shape))
    return lung.moved(np.diag([*np.exp(rng.normal(0.02, 0.08, 3)), 1]))


def _stages(rng: np.random.Generator) -> Iterator[tuple[Stage, Chest]]:
    phantom = Phantom(int(rng.integers(10**6, 2**31)), SIDES[rng.integers(2)], spacing=3.5)
    labels = _other_build(phantom, rng)
    chest, rounding = Chest.around(labels, phantom.side), rng.uniform(0.6, 1.3)
    masks = [labels.holding(labels.voxels == LOBE_LABELS[name]) for name in phantom.lobe_names]
    meshes = [
        level_surface(x.holding(ndimage.gaussian_filter(x.voxels.astype(np.float32), rounding)), 0.5, 1) for x in masks
    ]
    lobes = [Lobe.of(mesh, mask.points(2)) for mesh, mask in zip(meshes, masks)]
    conditions = plausible_conditions(lobes, chest, _COLLAPSES, rng)
    motions = [
        lobe.basis.values(mesh.vertices) @ coefficients
        for lobe, mesh, coefficients in zip(lobes, meshes, collapses(lobes, chest, conditions, rng))
    ]
    wall = chest.wall(rng.uniform(1, 5))
    ways, ribbed, inflated = chest.giving_way(wall.vertices), chest.ribbed(wall.vertices), joined([*meshes, wall])
    values = [*(LOBE_LABELS[name] for name in phantom.lobe_names), WALL]
    vertex_labels = np.repeat(values, [len(mesh.vertices) for mesh in (*meshes, wall)])
    for n, amounts in enumerate(conditions.giving_way_mm):
        parts = [motion[n] + rng.uniform(0, 2) * _waves(x.vertices, 30, rng) for motion, x in zip(motions, meshes)]
        vertices = inflated.vertices + np.vstack([*parts, np.tensordot(amounts, ways, axes=1)])
        vertices += 0.6 * rng.random() ** 2 * _waves(vertices, 9, rng)
        yield Stage(inflated.moved_to(vertices), vertex_labels, inflated.vertices, ribbed), chest


def _poses(stage: Stage, chest: Chest, rng: np.random.Generator) -> Iterator[Array]:
    """From a port in the side of the chest, at some part of the lung's upper side; mostly held upright."""
    lung, wall = stage.mesh.vertices[stage.labels != WALL][::7], stage.mesh.vertices[stage.labels == WALL]
    ports = rng.choice(wall[chest.beyond(wall)[1] @ chest.up > 0.45], 4 * _VIEWS)
    positions = ports - chest.beyond(ports)[1] * rng.uniform(4, 30, (len(ports), 1))
    points, normals = stage.mesh.vertices[::7], stage.mesh.vertex_normals()[::7]
    free = np.ones(len(positions), bool)
    for own, least_mm in ((stage.labels[::7] != WALL, 8), (stage.labels[::7] == WALL, 2)):
        nearest = KDTree(points[own]).query(positions)[1]
        free &= ((positions - points[own][nearest]) * normals[own][nearest]).sum(axis=1) > least_mm
    upper = lung[lung @ chest.up > np.median(lung @ chest.up)]
    for position in positions[free][:_VIEWS]:
        targets = rng.choice(upper, 3) + rng.normal(0, 8, (3, 3)) + rng.uniform(-5, 20) * chest.up
        target = targets[np.linalg.norm(targets - position, axis=1).argmax()]
        if abs(unit(target - position) @ chest.up) < 0.98:
            roll = rng.normal(0, 20) if rng.random() < 0.75 else rng.uniform(-180, 180)
            yield View(position, target, chest.up).strayed(np.array([[0, 0, 0, 0, 0, roll]]))[0]
