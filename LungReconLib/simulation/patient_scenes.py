"""Simulated pictures of one patient, in every appearance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from LungReconLib.core.camera import positions_of
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import WALL
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.scope.canvas import Picture
from LungReconLib.simulation.camera import random_field
from LungReconLib.simulation.patterns import standard_patterns
from LungReconLib.simulation.phantom_scenes import wall_of
from LungReconLib.simulation.renderer import glimpsed, render
from LungReconLib.simulation.sampling import Rng
from LungReconLib.simulation.scene import Part, Scene, wrapped

_LEAST_CLEARANCE_MM = 5.0


class Shot(NamedTuple):
    picture: Picture
    pose: Array
    weights: Array  # of its collapse


def patient_pictures(thorax: Thorax, poses: Array, count: int, rng: Rng) -> Iterator[Shot]:
    """From those of the poses that are clear of the lung and show its edge. There may be fewer than `count`."""
    collapses, scene = rng.standard_normal((len(poses), thorax.unknowns), np.float32), _scene_of(thorax, rng)
    positions = positions_of(poses)
    possible = (thorax.chest.beyond(positions)[0] < 4) & (thorax.clearances(positions, collapses) > _LEAST_CLEARANCE_MM)
    for pose, weights in zip(poses[possible], collapses[possible]):
        (pinhole, field), shape = random_field(rng), thorax.shaped(weights)
        if 0.04 < glimpsed(scene, pose, pinhole, field, shape)[0] < 0.96:
            yield Shot(render(scene, pose, pinhole, field, standard_patterns(), rng, shape), pose, weights)
            count -= 1
        if not count:
            return


def _scene_of(thorax: Thorax, rng: Rng) -> Scene:
    """Its vertices are in the thorax's order."""
    parts = []
    for label in dict.fromkeys(thorax.labels.tolist()):
        own = thorax.labels == label
        points, triangles = (
            thorax.mesh.vertices[own],
            thorax.mesh.triangles[thorax.triangle_labels == label] - own.argmax(),
        )
        if label == WALL:
            parts.append(wall_of(thorax.chest, Mesh(thorax.inflated[own], triangles), points, rng))
        else:
            parts.append(Part(Mesh(points, triangles), label, "lung", wrapped(points, thorax.chest.up)))
    return Scene(parts, wall_behind=True)
