"""Mask propagation: an outline goes from frame to frame, along the dense optical flow."""

import cv2
import numpy as np

from LungReconLib.core.geometry import Array

_MISMATCH = 25.0  # grey levels, from which a pixel is not the one that it seems to have come from


class MaskPropagator:
    """Scores (rows, columns, classes) fade to 0 where the picture shows something new."""

    def __init__(self, picture: Array, scores: Array) -> None:
        self._grey, self.scores = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), scores.astype(np.float32)
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self._flow.setFinestScale(0)
        self._pixels = np.dstack([*np.indices(self._grey.shape, np.float32)[::-1]])

    def propagate(self, picture: Array, fading: float = 1.0) -> Array:
        before, self._grey = self._grey, cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        origins = self._pixels + self._flow.calc(self._grey, before, None)
        misses = cv2.blur(cv2.absdiff(cv2.remap(before, origins, None, cv2.INTER_LINEAR), self._grey), (3, 3))
        trust = fading * np.exp(-((misses / np.float32(_MISMATCH)) ** 4))
        self.scores = cv2.remap(self.scores, origins, None, cv2.INTER_LINEAR) * trust[..., None]
        return self.scores
