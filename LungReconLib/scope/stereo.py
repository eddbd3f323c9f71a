"""Pictures that hold both eyes of a stereo scope."""

import cv2
import numpy as np

from LungReconLib.core.geometry import Array

_SIZE, _MOST_DISPARITY, _LEAST_LIKENESS = 64, 8, 0.8


def stereo_layout(frame: Array) -> str | None:
    """Whether its halves, "side by side" or "top and bottom", show nearly the same."""
    step = max(min(frame.shape[:2]) // (4 * _SIZE), 1)
    small = cv2.resize(frame[::step, ::step, 0], (2 * _SIZE,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    for layout, axis in (("side by side", 1), ("top and bottom", 0)):
        # Without their shading, and without stripes, both of which the halves of one picture share too.
        halves = (x - cv2.GaussianBlur(x, (0, 0), 8) for x in np.split(cv2.GaussianBlur(small, (0, 0), 1.5), 2, axis))
        first, second = (x - x.mean(axis=axis, keepdims=True) for x in halves)
        inner = second[2:-2, _MOST_DISPARITY:-_MOST_DISPARITY]
        if inner.std() > 1 and cv2.matchTemplate(first, inner, cv2.TM_CCOEFF_NORMED).max() > _LEAST_LIKENESS:
            return layout
    return None
