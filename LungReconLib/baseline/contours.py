"""The published method's simulated pictures: the lung's outline, from many cameras around the planned view."""

from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.camera import Scope, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.progress import Progress, counted
from LungReconLib.core.settings import OMEGA_REACH
from LungReconLib.rendering.raster import silhouettes

PICTURE_SIZE = (180, 120)
POOLED_SIZE = (60, 40)  # what the networks read; averaging keeps where a line lies within a pooled pixel
BRUSH = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
LEAST_CONTOUR = 0.01  # of a picture's area: an outline some 35 pixels long
_BATCH = 500


@dataclass(frozen=True)
class Sampling:
    """What varies between simulated pictures. Parameters are six camera numbers and ω, each scaled to [-1, 1]."""

    view: View
    camera_reach: Array

    @property
    def reach(self) -> Array:
        return np.append(self.camera_reach, OMEGA_REACH)

    def poses(self, parameters: Array) -> Array:
        return self.view.strayed(parameters[:, :6] * self.camera_reach)

    def omegas(self, parameters: Array) -> Array:
        return 1 + parameters[:, 6] * OMEGA_REACH


@dataclass(frozen=True)
class Simulated:
    parameters: Array
    masks: Array  # pooled, 0 to 255
    contours: Array


def pooled(picture: Array) -> Array:
    return cv2.resize(picture, POOLED_SIZE, interpolation=cv2.INTER_AREA)


def contour_of(mask: Array) -> Array:
    return cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, BRUSH)


def simulate(
    mesh: Mesh,
    displacement: Array,
    sampling: Sampling,
    pinhole: Scope,
    count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Simulated:
    """Pictures that show no outline say nothing, and are drawn again from another camera."""
    result = Simulated(np.empty((count, 7)), *np.empty((2, count, *POOLED_SIZE[::-1]), np.uint8))
    for start in counted(range(0, count, _BATCH), -(-count // _BATCH), "Simulating pictures", progress):
        missing = np.arange(start, min(start + _BATCH, count))
        drawn = 0
        while len(missing):
            drawn += len(missing)
            if drawn > 5 * min(_BATCH, count):
                raise InputError(
                    "the collapsed lung's outline does not show from the planned view. Check that the view is in the "
                    "CT's RAS, that its position is at the chest wall, and that it faces the lung's edge."
                )
            parameters = rng.uniform(-1, 1, (len(missing), 7)) * (sampling.reach > 0)
            masks = silhouettes(mesh, displacement, sampling.omegas(parameters), sampling.poses(parameters), pinhole)
            result.parameters[missing] = parameters
            result.masks[missing], result.contours[missing] = pooled_with_contours(masks)
            missing = missing[result.contours[missing].mean(axis=(1, 2)) < 255 * LEAST_CONTOUR]
    return result


def pooled_with_contours(masks: Array) -> tuple[Array, Array]:
    """All masks as one tall picture, each with a margin that is as high as the brush reaches and pools to one row."""
    tall = np.pad(masks, ((0, 0), (3, 3), (0, 0)), "edge").reshape(-1, masks.shape[2])
    small = (cv2.resize(x, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA) for x in (tall, contour_of(tall)))
    pooled_masks, contours = (x.reshape(len(masks), -1, POOLED_SIZE[0])[:, 1:-1] for x in small)
    return pooled_masks, contours
