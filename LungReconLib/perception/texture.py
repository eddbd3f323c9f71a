"""The tissue's own fine pattern, by which it is matched between frames and between eyes."""

from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.geometry import Array

_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 12)
_GLARE = 175  # in green and blue, which tissue has little of


@dataclass(frozen=True)
class Texture:
    """Detail about 128. The light moves with the lens, so shading and glints are taken out."""

    fine: Array
    coarse: Array  # at half the size, for following quick motion
    own: Array  # 1 where it is the tissue's own

    @classmethod
    def of(cls, picture: Array, field: Array) -> "Texture":
        glare = cv2.dilate(cv2.inRange(picture, (0, _GLARE, _GLARE), (255, 255, 255)), None, iterations=3)
        own, grey = cv2.copyTo(field, ~glare), cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        logarithm = cv2.GaussianBlur(cv2.LUT(grey, _LOGARITHM), (3, 3), 0)
        return cls(_detail(logarithm, own, 15, 700), _detail(logarithm[::2, ::2], own[::2, ::2], 31, 300), own)


def _detail(logarithm: Array, own: Array, window: int, gain: float) -> Array:
    total, weight = (cv2.blur(x, (window, window)) for x in (cv2.copyTo(logarithm, own), own.astype(np.float32)))
    detail = cv2.addWeighted(logarithm, gain, cv2.divide(total, weight + np.float32(1e-4)), -gain, 128, dtype=cv2.CV_8U)
    return cv2.copyTo(detail, own, np.full_like(detail, 128))
