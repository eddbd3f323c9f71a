"""Pictures that hold both eyes of a stereo scope."""

import cv2
import numpy as np

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array

_EYE, _TILE, _MOST_DISPARITY = (128, 72), 24, 16  # pixels
_LEAST_LIKENESS = 0.65


def stereo_layout(frame: Array) -> str | None:
    """Whether its halves, "side by side" or "top and bottom", show nearly the same."""
    step = max(min(frame.shape[:2]) // (4 * _EYE[1]), 1)
    red = frame[::step, ::step, 0].astype(np.float32)
    for axis, layout in ((1, "side by side"), (0, "top and bottom")):
        if min(red.shape) > 1 and _likeness(*np.array_split(red, 2, axis)) > _LEAST_LIKENESS:
            return layout
    return None


def _likeness(*halves: Array) -> float:
    """Of the typical tile's texture, at its best disparity."""
    small = (cv2.resize(x, _EYE, interpolation=cv2.INTER_AREA) for x in halves)
    first, second = (cv2.Sobel(cv2.GaussianBlur(np.log(x + 10), (0, 0), 1), cv2.CV_32F, 1, 0) for x in small)
    found = []
    for top in range(0, _EYE[1], _TILE):
        for left in range(_MOST_DISPARITY, _EYE[0] - _MOST_DISPARITY, _TILE):
            tile = second[top + 1 : top + _TILE - 1, left : left + _TILE]
            band = first[top : top + _TILE, left - _MOST_DISPARITY : left + _TILE + _MOST_DISPARITY]
            found.append(cv2.matchTemplate(band, tile, cv2.TM_CCOEFF_NORMED).max() if tile.std() > 0.01 else 0.0)
    return float(np.median(found))


def check_mono(*frames: Array) -> None:
    if len(layouts := set(map(stereo_layout, frames))) == 1 and (layout := layouts.pop()):
        raise InputError(f"this is a stereo picture, with its two eyes {layout}. Give one eye alone.")
