"""Scenes that owe nothing to the phantom or to mechanics: soft bodies that are heaped in a cavity.

As lobes, they keep the network from learning one family of shapes. As an abdomen or a dissection, they show it
what is not a wide view of a chest.
"""

from dataclasses import replace

import numpy as np

from LungReconLib.core.geometry import Array, smoothstep
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import LOBE_LABELS, WALL
from LungReconLib.simulation.phantom_scenes import adhesions, blebs_on, folded
from LungReconLib.simulation.sampling import Rng, sometimes, waves
from LungReconLib.simulation.scene import Part, Scene, blob, chest_wall, normals_of, tube, wrapped

UP = np.array([1.0, 0, 0])
_BULGES = ("diaphragm", "diaphragm", "mediastinum", "ribbed_wall", "fat")


def heaped_lobes(rng: Rng) -> Scene:
    wall, parts = _cavity(rng, ribs=True), []
    for label, along in zip(rng.permutation(list(LOBE_LABELS.values())[:3]), (-45, 0, 45)):
        centre = rng.normal([-30, 0, along], [9, 22, 12])
        radii = np.array([rng.uniform(40, 75), rng.uniform(35, 60), rng.uniform(14, 36)])
        mesh = folded(blob(centre, radii, UP + rng.normal(0, 0.2, 3), rng.uniform(0.04, 0.15), rng, rng.random()), rng)
        parts.append(Part(mesh, int(label), "lung", wrapped(mesh.vertices, UP)))
    # A bulge of the wall can be as near and as round as a lobe.
    decoys = [
        replace(parts.pop(rng.integers(len(parts))), label=WALL, material=rng.choice(_BULGES))
        for _ in range(rng.integers(3))
    ]
    dome = _organs(str(rng.choice(["diaphragm", "mediastinum"])), rng.integers(2), (45, 85), 0.04, [-30, 0, -125], rng)
    pads = _organs("fat", rng.integers(3), (8, 25), 0.2, [-45, 0, 0], rng)
    return Scene([*parts, *blebs_on(parts, UP, rng), *adhesions(parts[0], wall, rng), *decoys, *dome, *pads, wall])


def flush_lobes(rng: Rng) -> Scene:
    """Thin lobes that line the cavity, so that neither depth nor shading says where they end."""
    wall, parts = _cavity(rng, ribs=True), []
    points, inward = wall.mesh.vertices, normals_of(wall.mesh)
    region = waves(points, rng.uniform(35, 70), rng)[:, 0] - points @ UP / 45
    for label in rng.permutation(list(LOBE_LABELS.values())[:3])[: rng.integers(1, 3)]:
        ragged, swelling = waves(points, 25, rng)[:, 0], waves(points, 50, rng)[:, 0].clip(-0.7)
        heights = rng.uniform(2, 9) * np.tanh(2 * region + 0.5 * ragged) * (1 + swelling)
        mesh = folded(wall.mesh.moved_to(points + heights[:, None] * inward), rng)
        parts.append(Part(mesh, int(label), "lung", wrapped(points, -UP)))
    return Scene([*parts, wall])


def abdomen(rng: Rng) -> Scene:
    parts = _organs("liver", rng.integers(1, 4), (40, 85), 0.06, [-25, 0, 35], rng)
    parts += _organs("fat", rng.integers(4, 9), (20, 60), 0.2, [-35, 0, -10], rng)
    parts += _organs(str(rng.choice(["mediastinum", "bleb"])), rng.integers(3), (12, 35), 0.07, [-10, 0, 10], rng)
    if rng.random() < 0.6:
        parts += _debris(["fat", "fat", "mediastinum"], 14, [-12, 0, 10], rng)
    return Scene([*parts, *_tubes(rng.integers(3), (7, 14), -25, rng), _cavity(rng, ribs=False)], unfamiliar=True)


def dissection(rng: Rng) -> Scene:
    """A close-up of the hilum: torn tissue, bared vessels and blood, with no free edge of the lung to go by."""
    beds = [_organs(x, 3, (35, 70), 0.15, [-40, 0, 0], rng) for x in rng.choice(["lung", "mediastinum", "clot"], 3)]
    parts = [*(x for bed in beds for x in bed), *_debris(["fat", "clot", "clot", "mediastinum"], 40, [-10, 0, 0], rng)]
    parts += _tubes(rng.integers(2, 7), (1, 7), -8, rng)
    parts = [replace(x, label=LOBE_LABELS["lung"]) if x.material == "lung" else x for x in parts]
    return Scene([*parts, _cavity(rng, ribs=False)], unfamiliar=True)


def _debris(materials: list[str], count: int, around: list[float], rng: Rng) -> list[Part]:
    return [part for x in rng.choice(materials, count) for part in _organs(x, 1, (4, 18), 0.3, around, rng)]


def _tubes(count: int | np.integer, radii_mm: tuple[float, float], height: float, rng: Rng) -> list[Part]:
    """Bowel, or vessels."""
    paths = (
        np.linspace(start, end, 24) for start, end in rng.normal([height, 0, -10], [5, 50, 40], (int(count), 2, 3))
    )
    radii = rng.uniform(*radii_mm, int(count))
    return [tube(x + 9 * waves(x, 25, rng), np.full(24, r), WALL, "mediastinum") for x, r in zip(paths, radii)]


def _organs(
    material: str, count: int | np.integer, sizes_mm: tuple[float, float], lumps: float, around: list[float], rng: Rng
) -> list[Part]:
    parts = []
    for _ in range(count):
        radii, centre = rng.uniform(*sizes_mm, 3) * [1, 1, 0.6], rng.normal(around, [8, 35, 25])
        mesh = blob(centre, radii, UP + rng.normal(0, 0.3, 3), lumps, rng, sometimes(rng, 0.5, 1))
        parts.append(Part(mesh, WALL, str(material), wrapped(mesh.vertices, UP)))
    return parts


def _cavity(rng: Rng, ribs: bool) -> Part:
    ball = blob(np.zeros(3), np.array([85.0, 85, 85]), UP, 0.035, rng)
    rest: Array = ball.vertices * rng.uniform([0.5, 0.7, 1.0], [1, 1.15, 1.6])
    mesh = Mesh(rest, np.ascontiguousarray(ball.triangles[:, ::-1]))
    inward = normals_of(mesh)
    ribbed, diaphragm = smoothstep(inward @ UP, 0.8, 0.4), smoothstep(inward[:, 2], 0.5, 0.9)
    return chest_wall(mesh, rest, ribbed * ribs, diaphragm if ribs else ribbed, rng.uniform(0, 0.6))
