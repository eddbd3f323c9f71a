"""Which eyes of a stereo scope can be used, and in which order."""

import logging
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.config import RejectionConfig
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array, affine
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.progress import even_share
from LungReconLib.estimation.estimator import FitEstimator
from LungReconLib.estimation.rejection import picture_fault
from LungReconLib.perception.rectification import QUICK, Rectifier, StereoFault
from LungReconLib.scope.field import clear_part, lit_part, shrunk
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.optics import rescaled
from LungReconLib.scope.stereo import Eyes, as_left, stereo_scope
from LungReconLib.scope.stereo_video import StereoVideo
from LungReconLib.scope.undistorter import WORKING_SIZE

log = logging.getLogger(__name__)

_SAMPLED = 8  # frames


class Usable(NamedTuple):
    picture: Array  # through the left lens
    right: Array | None = None  # unless an eye is blinded
    to_left: Array | None = None  # from the picture's camera, if it is the right eye's


def blinded(eyes: Eyes, config: RejectionConfig) -> tuple[bool, bool]:
    """Whether the left eye is, and the right one. It is quick enough for every frame."""
    if eyes.right is None:
        return False, True
    small = [shrunk(x[::2, ::2], 160) for x in (eyes.left, eyes.right)]
    faults = [bool(picture_fault(x, lit_part(x), config)) for x in small]
    return faults[0], faults[1]


def usable(eyes: Eyes, scope: Scope, config: RejectionConfig) -> Usable:
    left, right = blinded(eyes, config)
    if right or eyes.right is None or not scope.right:
        return Usable(eyes.left)
    if left:
        return Usable(as_left(eyes.right, scope), None, affine(np.eye(3), scope.right.position))
    return Usable(eyes.left, eyes.right)


class EyeOrder:
    """Of one source. It is judged on the first pair that can tell."""

    def __init__(self) -> None:
        self.swapped: bool | None = None

    def ordered(self, eyes: Eyes, scope: Scope, config: RejectionConfig, annotated: bool = False) -> Eyes:
        """Raises `StereoFault` for pictures that are no pair in either order."""
        if self.swapped is None:
            left, right, _ = small = eyes.shrunk(WORKING_SIZE)
            faults, scope = blinded(small, config), stereo_scope(rescaled(scope, *left.shape[1::-1]))
            if right is None or any(faults):
                return eyes
            self.swapped = Rectifier(scope, clear_part(left), clear_part(right), QUICK).are_swapped(left, right)
            if self.swapped and annotated:
                raise StereoFault(
                    "the eyes are swapped, so the mask or the landmarks are of the right eye: swap them all"
                )
            if self.swapped:
                log.warning("The eyes came swapped. They are put right, in the results too.")
        return eyes.swapped() if self.swapped else eyes


def put_in_order(footage: Footage, scope: Scope, config: RejectionConfig, annotated: bool) -> None:
    """A video's eyes, by a few of its frames."""
    video = footage.video
    assert isinstance(video, StereoVideo)
    order, faults = EyeOrder(), []
    for start in even_share(list(range(len(video))), _SAMPLED):
        for frame in islice(video.frames(start, WORKING_SIZE), 1):
            try:
                order.ordered(Eyes(frame.picture, frame.right), scope, config, annotated)
            except StereoFault as error:
                faults.append(error)
        if order.swapped is not None:
            break
    if faults and (order.swapped is None or (order.swapped and annotated)):
        raise InputError(f"{faults[-1]}.")
    video.swapped ^= bool(order.swapped)


def estimate_pair(
    estimator: FitEstimator, eyes: Eyes, mask: Array | None, scope: Scope, landmarks: Sequence[Landmark]
) -> tuple[Estimate | Refusal, Eyes, Scope]:
    """Also returns the eyes in their true order, and their corrected calibration."""
    config, size = estimator.config.rejection, (scope.width, scope.height)
    eyes = EyeOrder().ordered(eyes, scope, config, mask is not None or bool(landmarks))
    small = eyes.shrunk(WORKING_SIZE)
    picture, right, to_left = usable(small, lens := scope.resized(*small.left.shape[1::-1]), config)
    if to_left is not None:
        found = estimator.estimate(picture, None, lens)
        return found.seen_from(to_left) if isinstance(found, Estimate) else found, eyes, scope
    pair = None if right is None else Rectifier(lens, clear_part(picture), clear_part(right)).rectified(picture, right)
    return (
        estimator.estimate(eyes.left, mask, scope, landmarks, pair),
        eyes,
        pair.scope.resized(*size) if pair else scope,
    )
