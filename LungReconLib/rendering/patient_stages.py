"""Simulated pictures of one patient, in every look."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import WALL
from LungReconLib.rendering.raster import rasterize
from LungReconLib.rendering.sketches import possible_shots
from LungReconLib.rendering.theatre import Photographer, Stage, random_field
from LungReconLib.scope.canvas import Picture
from LungReconLib.shape.ports import Port
from LungReconLib.shape.thorax import Thorax


class Shot(NamedTuple):
    picture: Picture
    pose: Array
    weights: Array  # of its collapse


def patient_pictures(thorax: Thorax, port: Port, count: int, rng: np.random.Generator) -> Iterator[Shot]:
    """Those that show both lung and wall. There are fewer than `count` if the port seldom does."""
    shots, ribbed = possible_shots(thorax, port, 10 * count, rng), thorax.chest.ribbed(thorax.inflated)
    photographer = Photographer(Stage(thorax.mesh, thorax.labels, thorax.inflated, ribbed[thorax.labels == WALL]))
    for pose, weights in zip(shots.poses, shots.weights):
        (pinhole, field), shape = random_field(rng), thorax.shaped(weights)
        glimpse = rasterize(shape, pose, pinhole.resized(20, 16), thorax.backdrop).triangle[field[4::8, 4::8]]
        if glimpse.min() >= 0 and 0.04 < (glimpse < thorax.backdrop).mean() < 0.96:
            yield Shot(photographer.picture(pose, pinhole, field, rng, shape), pose, weights)
            count -= 1
        if not count:
            return
