"""A frame as the networks see it."""

from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.baseline.contours import BRUSH, PICTURE_SIZE, contour_of, pooled
from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import IGNORED, is_lung
from LungReconLib.scope.field import clear_part
from LungReconLib.scope.lens import to_pinhole


@dataclass(frozen=True)
class Observation:
    """Pictures of PICTURE_SIZE, without lens distortion."""

    colour: Array
    visible: Array  # 255 in the field, clear of its rim and of instruments, whose edges are not the lung's
    lung: Array | None  # 255 on the lung, if a mask was given

    def contour(self) -> Array:
        """Pooled: of the mask if there is one, otherwise plain Canny edges drawn with the same brush."""
        if self.lung is not None:
            return pooled(contour_of(self.lung) & self.visible)
        # The light is at the lens, so edges are compared as ratios of brightness, with the threshold set by the frame.
        logarithm = cv2.GaussianBlur(np.log(self.colour + np.float32(8)), (0, 0), 2.0)
        across, down = (cv2.Sobel(logarithm, cv2.CV_32F, *order) * 1000 for order in ((1, 0), (0, 1)))
        clear = cv2.erode(self.visible, BRUSH)
        across, down = ((slope * (clear[..., None] > 0)).astype(np.int16) for slope in (across, down))
        strength = np.hypot(across, down, dtype=float).max(axis=2)[clear > 0]
        high = np.percentile(strength, 97) if len(strength) else 0.0
        edges = cv2.Canny(across, down, 0.5 * high, high, L2gradient=True)
        return pooled(cv2.dilate(edges, BRUSH) & self.visible)


def observe(frame: Array, mask: Array | None, scope: Scope, pinhole: Scope) -> Observation:
    def shades(region: Array) -> Array:
        return to_pinhole(region.view(np.uint8) * np.uint8(255), scope, pinhole)

    shown = clear_part(frame) if mask is None else clear_part(frame) & (mask < IGNORED)
    visible = cv2.erode(cv2.compare(shades(shown), 250, cv2.CMP_GT), BRUSH)
    lung = None if mask is None else cv2.compare(shades(is_lung(mask)), 127, cv2.CMP_GT)
    return Observation(to_pinhole(frame, scope, pinhole), visible, lung)


def observe_example(frame: Array, mask: Array) -> Observation:
    """An example teaches how lung and wall look, for which its scope's calibration does not matter."""
    height, width = mask.shape
    scope = Scope(width, height, np.array([[width, 0, (width - 1) / 2], [0, width, (height - 1) / 2], [0, 0, 1]]))
    return observe(frame, mask, scope, scope.resized(*PICTURE_SIZE))
