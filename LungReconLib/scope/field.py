"""The scope's field: the part of a frame that shows the patient."""

from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.scope.burnt_in import burnt_in_boxes
from LungReconLib.scope.circle import Circle, circle_in, lit_outline

_WORKING_SIZE = 320
_NOISE, _MOST_BLACK = 12, 24  # of 255: above video black, and how grey a recorder may have made that
_BITS = 4  # of OpenCV's fixed-point drawing


@dataclass(frozen=True)
class Field:
    """Within the circle and between any black bars. Shadows count."""

    circle: Circle | None  # None if the rim is not in the picture
    outline: Array  # a convex polygon (n, 2); empty if the frame is dark
    between_bars: Array  # the first and last column and row, (2, 2)
    shape: tuple[int, int]

    def region(self) -> Array:
        inside, ((left, top), (right, bottom)) = np.zeros(self.shape, np.uint8), self.between_bars
        if len(self.outline):
            cv2.fillConvexPoly(inside, np.rint(self.outline * 2**_BITS).astype(np.int32), 1, cv2.LINE_8, _BITS)
        inside[:top] = inside[bottom + 1 :] = inside[:, :left] = inside[:, right + 1 :] = 0
        return inside.view(bool)


def shrunk(picture: Array, longest: int) -> Array:
    scale = max(max(picture.shape[:2]) / longest, 1)
    size = np.maximum(np.rint(np.array(picture.shape[1::-1]) / scale), 1).astype(int)
    return cv2.resize(picture, size.tolist(), interpolation=cv2.INTER_AREA)


def field_of(frame: Array) -> Field:
    red, green, blue = cv2.split(frame)
    brightness = cv2.max(cv2.max(red, green), blue)
    small, size = shrunk(brightness, _WORKING_SIZE), np.array(frame.shape[1::-1])
    outline, scale = lit_outline(small, _black(small) + _NOISE), size / small.shape[::-1]
    if not len(outline):
        return Field(None, outline, np.zeros((2, 2), int), brightness.shape)
    lit = cv2.fillPoly(np.zeros_like(small), [outline], 1)
    counts = lit.sum(axis=0, dtype=int), lit.sum(axis=1, dtype=int)
    widths = np.rint(scale * [[_bar(x[::way]) for x in counts] for way in (1, -1)]).astype(int)
    bars = np.array([widths[0], size - 1 - widths[1]])
    if circle := circle_in(small, brightness):
        return Field(circle, circle.points(180), bars, brightness.shape)
    # The first and last pixel map onto the frame's first and last, so a field that fills the frame loses none.
    hull = cv2.convexHull(outline).reshape(-1, 2) * (size - 1) / np.maximum(np.array(small.shape[::-1]) - 1, 1)
    return Field(None, hull, bars, brightness.shape)


def _bar(counts: Array) -> int:
    """From the lit pixels of each line, going inwards. A bar ends at once; a shadow, a rim or a logo does not."""
    first = int((counts >= counts.max() / 4).argmax())
    return first if counts[min(first + 1, len(counts) - 1)] - counts[max(first - 2, 0)] > 0.3 * counts.max() else 0


def _black(small: Array) -> float:
    """The level of a side that is one even dark grey."""
    sides = (np.percentile(side, [20, 80]) for side in (small[0], small[-1], small[:, 0], small[:, -1]))
    return min((high for low, high in sides if high - low <= 1 and high <= _MOST_BLACK), default=0.0)


def lit_part(frame: Array) -> Array:
    return field_of(frame).region()


def clear_part(frame: Array, field: Field | None = None) -> Array:
    """The field without burnt-in text and logos."""
    inside = (field or field_of(frame)).region()
    for left, top, right, bottom in burnt_in_boxes(frame):
        inside[top:bottom, left:right] = False
    return inside


def rim_of(region: Array) -> Array:
    """A polygon (n, 2) around a region of one piece; the picture's corners if it is empty."""
    outlines, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * region.shape[::-1]
    return cv2.approxPolyDP(max(outlines, key=cv2.contourArea), 1.0, closed=True).reshape(-1, 2)
