"""Where instruments are in a frame, so that they can be drawn in front of the overlay."""

import cv2
import numpy as np

from LungReconLib.core.geometry import Array, smoothstep
from LungReconLib.core.roles import IGNORED
from LungReconLib.learning.seeing import Eyes
from LungReconLib.scope.canvas import CANVAS, Picture
from LungReconLib.scope.field import lit_part, shrunk
from LungReconLib.scope.lens import spanning

_SIZE = 320


def instruments_in(frame: Array, mask: Array | None, eyes: Eyes | None) -> Array:
    """From 0 to 255, over the whole frame but smaller. The lens hardly changes what an instrument looks like."""
    if mask is not None and (mask == IGNORED).any():
        return shrunk((mask == IGNORED).view(np.uint8) * np.uint8(255), 2 * _SIZE)
    small = shrunk(frame, _SIZE)
    field, found = lit_part(small).view(np.uint8), np.zeros(small.shape[:2], np.uint8)
    x, y, width, height = cv2.boundingRect(field)
    if eyes and width and height:
        box, reach = np.s_[y : y + height, x : x + width], 0.7 * np.array([1, height / width])
        colour, shown = (cv2.resize(x[box], CANVAS, interpolation=cv2.INTER_AREA) for x in (small, field))
        shown = cv2.erode(shown, None) > 0
        chances = eyes.see(Picture(spanning(-reach, reach, *CANVAS), colour * shown[..., None], shown)).kinds[..., 2]
        found[box] = 255 * smoothstep(cv2.resize(np.ascontiguousarray(chances), (width, height)), 0.35, 0.65)
    return found
