"""Phantom chests of many builds, with the lung collapsed by mechanics and then folded, layered and flattened."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from LungReconLib.anatomy.isosurfaces import level_surface
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.geometry import Array, smoothstep, unit
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import LOBE_LABELS, SIDES, WALL
from LungReconLib.deformation.chest import Chest
from LungReconLib.deformation.mechanics import Lobe, collapses, plausible_conditions
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.sampling import Rng, log_uniform, sometimes, waves
from LungReconLib.simulation.scene import Part, Scene, blob, chest_wall, normals_of, tube, wrapped


def phantom_scenes(count: int, rng: Rng) -> Iterator[tuple[Scene, Array]]:
    """Of one new phantom, each with the direction that is up."""
    phantom = Phantom(int(rng.integers(10**6, 2**31)), SIDES[rng.integers(2)], spacing=3.5)
    labels = _other_build(phantom, rng)
    chest, rounding = Chest.around(labels, phantom.side), rng.uniform(0.5, 1.3)
    masks = [labels.holding(labels.voxels == LOBE_LABELS[name]) for name in phantom.lobe_names]
    meshes = [
        level_surface(x.holding(ndimage.gaussian_filter(x.voxels.astype(np.float32), rounding)), 0.5, 1) for x in masks
    ]
    lobes = [Lobe.of(mesh, mask.points(2)) for mesh, mask in zip(meshes, masks)]
    conditions = plausible_conditions(lobes, chest, count, rng)
    motions = [
        lobe.basis.values(mesh.vertices) @ coefficients
        for lobe, mesh, coefficients in zip(lobes, meshes, collapses(lobes, chest, conditions, rng))
    ]
    wall, hilum, up = chest.wall(rng.uniform(1, 5)), chest.hilum(), chest.up
    ways = chest.giving_way(wall.vertices)
    for n, amounts in enumerate(conditions.giving_way_mm):
        unruly, risen = rng.random() < 0.55, np.array([0, sometimes(rng, 0.4, 35)])
        parts = []
        for name, mesh, motion in zip(phantom.lobe_names, meshes, motions):
            points = mesh.vertices + motion[n] + rng.uniform(0, 2) * waves(mesh.vertices, 30, rng)
            if unruly:
                points = folded(mesh.moved_to(_flopped(points, hilum, up, rng)), rng).vertices
            points = points + 0.6 * rng.random() ** 2 * waves(points, 9, rng)
            points += np.tensordot(0.7 * risen, chest.giving_way(points), axes=1)
            parts.append(Part(mesh.moved_to(points), LOBE_LABELS[name], "lung", wrapped(points, up)))
        moved = (
            wall.vertices + np.tensordot(amounts + risen, ways, axes=1) + rng.random() * waves(wall.vertices, 18, rng)
        )
        around = wall_of(chest, wall, moved, rng)
        others = adhesions(parts[0], around, rng) + (_mediastinal(around, up, rng) if rng.random() < 0.55 else [])
        yield Scene([*parts, *blebs_on(parts, up, rng), *others, around], wall_behind=not (unruly or others)), up


def wall_of(chest: Chest, wall: Mesh, vertices: Array, rng: Rng) -> Part:
    """The chest's wall, moved to the vertices."""
    diaphragm = smoothstep(chest.beyond(wall.vertices)[1][:, 2], -0.2, -0.6)
    ribbed = chest.ribbed(wall.vertices)
    return chest_wall(wall.moved_to(vertices), wall.vertices, ribbed, diaphragm, rng.uniform(0, 0.6))


def _other_build(phantom: Phantom, rng: Rng) -> Volume:
    """The phantom's lobes, in a chest that is bent and stretched, with fissures that are bent further."""
    labels = phantom.lobes.padded(8)
    points = labels.centres()
    origins = points + rng.uniform(2, 7) * waves(points, 70, rng) + rng.uniform(0, 1.1) * waves(points, 18, rng)
    nearest = ndimage.distance_transform_edt(labels.voxels == 0, return_distances=False, return_indices=True)
    everywhere = labels.holding(labels.voxels[tuple(nearest)])
    lobes = everywhere.at(origins + 9 * waves(points, 70, rng) + rng.uniform(0.5, 2) * waves(points, 20, rng))
    lung = labels.holding((lobes * (labels.at(origins) > 0)).reshape(labels.voxels.shape))
    return lung.moved(np.diag([*np.exp(rng.normal(0.02, 0.08, 3)), 1]))


def _flopped(points: Array, hilum: Array, up: Array, rng: Rng) -> Array:
    """Flatter and wider, so that it lies flush on the wall with a thin edge; and turned over its neighbours."""
    offsets, flattening = points - hilum, sometimes(rng, 0.6, 0.4)
    offsets = offsets * (1 + 0.35 * flattening) - 1.35 * flattening * np.outer(offsets @ up, up)
    return hilum + Rotation.from_rotvec(rng.normal(0, sometimes(rng, 0.8, 0.12), 3)).apply(offsets)


def folded(mesh: Mesh, rng: Rng) -> Mesh:
    """With creases, or swollen between them, as a lobe is that has half emptied."""
    lines, region, _ = waves(mesh.vertices * np.exp(rng.normal(0, 0.5, 3)), log_uniform(rng, 12, 40), rng).T
    creases = np.exp(-np.abs(lines) / log_uniform(rng, 0.12, 0.7)) * smoothstep(region, -0.7, 1)
    return mesh.moved_to(mesh.vertices - (sometimes(rng, 0.7, 4.5) * creases)[:, None] * normals_of(mesh))


def blebs_on(lobes: list[Part], up: Array, rng: Rng) -> list[Part]:
    found = []
    for _ in range(rng.integers(1, 5) if rng.random() < 0.25 else 0):
        lobe = lobes[rng.integers(len(lobes))]
        places = rng.choice(lobe.mesh.vertices, 4)
        mesh = blob(places[(places @ up).argmax()], log_uniform(rng, 4, 20) * rng.uniform(0.7, 1.1, 3), up, 0.06, rng)
        found.append(Part(mesh, lobe.label, "bleb", wrapped(mesh.vertices, up)))
    return found


def adhesions(lobe: Part, wall: Part, rng: Rng) -> list[Part]:
    """Strands from the lung to the wall."""
    found, shares = [], np.linspace(0, 1, 9)[:, None]
    for start in rng.choice(lobe.mesh.vertices, rng.integers(1, 6) if rng.random() < 0.15 else 0):
        ends = rng.choice(wall.mesh.vertices, 30)
        end = ends[np.linalg.norm(ends - start, axis=1).argmin()]
        radii = log_uniform(rng, 0.4, 3) * (1 + 12 * (shares[:, 0] - 0.5) ** 2)
        path = start + 1.1 * shares * (end - start)
        found.append(tube(path, radii, WALL, str(rng.choice(["diaphragm", "mediastinum"])), rng.uniform(0.3, 1)))
    return found


def _mediastinal(wall: Part, up: Array, rng: Rng) -> list[Part]:
    """The heart, pads of fat, great vessels and a pool of blood, on the floor of the cavity."""
    assert wall.regions is not None
    floor = wall.mesh.vertices[(wall.regions[:, 0] < 0.3) & (wall.regions[:, 1] < 0.5)]
    found = []
    for material, radii, lumps in [("mediastinum", (45, 40, 25), 0.04), *[("fat", (22, 13, 8), 0.2)] * 3]:
        if rng.random() < 0.6:
            mesh = blob(rng.choice(floor), np.array(radii) * rng.uniform(0.5, 1.3, 3), up, lumps, rng)
            found.append(Part(mesh, WALL, material, wrapped(mesh.vertices, up)))
    for _ in range(rng.integers(3)):
        path = rng.choice(floor) + np.linspace(-130, 130, 20)[:, None] * unit(rng.normal([0, 0, 1], [0.05, 0.2, 0]))
        found.append(tube(path + 3 * waves(path, 40, rng), np.full(20, log_uniform(rng, 2, 14)), WALL, "mediastinum"))
    if rng.random() < 0.25:
        level = floor.mean(axis=0) + (np.quantile(floor @ up, rng.uniform(0.1, 0.5)) - floor.mean(axis=0) @ up) * up
        mesh = blob(level, np.array([200, 200, 1.0]), up, 0, rng)
        found.append(Part(mesh, WALL, "blood", mesh.vertices[:, 1:]))
    return found
