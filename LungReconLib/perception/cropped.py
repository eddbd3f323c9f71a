"""A frame cut down to the box around the scope's field. Maps of it are flat, on a square grid over that box."""

import cv2
import numpy as np

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.networks.pretrained import GRID
from LungReconLib.scope.field import clear_part


class DarkFrame(InputError):
    """There is nothing to outline."""


def regridded(maps: Array, side: int) -> Array:
    """From (rows, columns, channels) to (side², channels)."""
    how = cv2.INTER_AREA if min(maps.shape[:2]) > side else cv2.INTER_LINEAR
    parts = (maps[..., n : n + 4].astype(np.float32) for n in range(0, maps.shape[2], 4))  # OpenCV's most
    return np.hstack([cv2.resize(part, (side, side), interpolation=how).reshape(side**2, -1) for part in parts])


class Cropped:
    def __init__(self, frame: Array, field: Array | None = None) -> None:
        self.field = clear_part(frame) if field is None else field
        x, y, width, height = cv2.boundingRect(self.field.view(np.uint8))
        if min(width, height) < 16:
            raise DarkFrame("the frame is dark. Choose one that shows the lung.")
        self.box, self._corner, self._size = np.s_[y : y + height, x : x + width], (x, y), (width, height)
        self.picture = frame[self.box]
        self.shown = regridded(self.field[self.box][..., None], GRID)[:, 0] > 0.5

    def shares(self, pixels: Array) -> Array:
        """Of the box, for the frame's pixels."""
        return (pixels - self._corner + 0.5) / self._size

    def pasted(self, values: Array) -> Array:
        """A map (rows, columns) of the box, from 0 to 1, as 8 bits over the whole frame."""
        whole = np.zeros(self.field.shape, np.uint8)
        whole[self.box] = cv2.resize(cv2.convertScaleAbs(values, alpha=255), self._size) * self.field[self.box]
        return whole
