"""The pictures from which the shipped network learns: many scenes, each from several ports."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.core.camera import View
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import is_lung
from LungReconLib.scope.canvas import Picture
from LungReconLib.simulation.camera import random_field
from LungReconLib.simulation.freeform_scenes import UP, abdomen, dissection, flush_lobes, heaped_lobes
from LungReconLib.simulation.patterns import Patterns
from LungReconLib.simulation.phantom_scenes import phantom_scenes
from LungReconLib.simulation.renderer import glimpsed, render
from LungReconLib.simulation.sampling import Rng
from LungReconLib.simulation.scene import Scene

_VIEWS = 12  # of each scene
_KEPT = (0, 0.1, 0.6, 1), (0.5, 1, 1, 0.2)  # the chance of a view, by its share of lung
_AIMS = [0.38, 0.11, 0.27, 0.24]  # the shares of views of the lung, the diaphragm, a fissure and the near wall
_FREEFORM = {heaped_lobes: 0.18, flush_lobes: 0.07, abdomen: 0.08, dissection: 0.04}  # of the scenes


def synthetic_pictures(count: int, rng: Rng) -> Iterator[Picture]:
    """About so many, of one new phantom and in new patterns."""
    patterns, scenes = Patterns.random(rng), -(-count // _VIEWS)
    others = [(make(rng), UP) for make, share in _FREEFORM.items() for _ in range(rng.binomial(scenes - 1, share))]
    for scene, up in [*phantom_scenes(max(scenes - len(others), 1), rng), *others]:
        yield from islice(_pictures(scene, up, patterns, rng), min(_VIEWS, count))


def _pictures(scene: Scene, up: Array, patterns: Patterns, rng: Rng) -> Iterator[Picture]:
    """Most show both lung and wall. Some show the wall, the diaphragm or the lung alone."""
    for pose in _poses(scene, up, rng):
        pinhole, field = random_field(rng)
        lung, cavity = glimpsed(scene, pose, pinhole, field)
        # Bare wall looks the same in any part of the body, and lung against it is no longer a close-up.
        chance = (
            cavity < 0.35 and lung + 5 * cavity * (lung > 0) < 0.65 if scene.unfamiliar else np.interp(lung, *_KEPT)
        )
        if np.isfinite(lung) and rng.random() < chance:
            yield render(scene, pose, pinhole, field, patterns, rng)


def _poses(scene: Scene, up: Array, rng: Rng) -> Iterator[Array]:
    """From any port in the upper half of the wall, pushed in by any length; mostly held upright."""
    vertices, normals = scene.mesh.vertices[::5], scene.normals[::5]
    owners = np.repeat(np.arange(len(scene.parts)), [len(part.uv) for part in scene.parts])[::5]
    on_wall = owners == len(scene.parts) - 1
    ports = rng.choice(np.flatnonzero(on_wall & (normals @ up < (-0.8 if scene.unfamiliar else -0.25))), 8 * _VIEWS)
    positions = vertices[ports] + normals[ports] * (3 + 35 * rng.random((len(ports), 1)) ** 2)
    free = np.ones(len(positions), bool)
    for own, least_mm in ((~on_wall, 7), (on_wall, 2)):
        nearest = KDTree(vertices[own], balanced_tree=False).query(positions)[1]
        free &= ((positions - vertices[own][nearest]) * normals[own][nearest]).sum(axis=1) > least_mm
    bodies = vertices[
        ~on_wall & (vertices[:, 1:] ** 2 < 45**2).all(axis=1) if scene.unfamiliar else is_lung(scene.labels[owners])
    ]
    upper, base = bodies[bodies @ up > np.median(bodies @ up)], vertices[on_wall & (normals[:, 2] > 0.5)]
    wall, creased = vertices[on_wall], vertices[(scene.attributes[::5, -1] > 0.5) & (normals @ up > 0.2)]
    creased, shares = creased if len(creased) else upper, [1.0, 0, 0, 0] if scene.unfamiliar else _AIMS
    for position in positions[free]:
        # The wall must be the nearest thing in view as often as the lung is, or nearness would pass for lung.
        near = wall[np.argsort(np.abs(np.linalg.norm(wall - position, axis=1) - rng.uniform(18, 70)))[:40]]
        aims = (upper, base, creased, near)[rng.choice(4, p=shares)]
        targets = (
            rng.choice(aims, 2)
            + rng.normal(0, 8, (2, 3))
            + rng.uniform(-8, 22) * up * (aims is upper and not scene.unfamiliar)
        )
        target = targets[np.linalg.norm(targets - position, axis=1).argmax()]
        if aims is near and rng.random() < 0.5:  # along the wall, at the lung beyond
            target = position + 50 * (unit(target - position) + unit(rng.choice(upper) - position))
        if abs(unit(target - position) @ up) < 0.98:
            roll = rng.normal(0, 22) if rng.random() < 0.75 else rng.uniform(-180, 180)
            yield View(position, target, up).strayed(np.array([[0, 0, 0, 0, 0, roll]]))[0]
