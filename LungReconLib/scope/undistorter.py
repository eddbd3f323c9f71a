"""The lens and field of a video, worked out once for as long as they stay the same."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.scope.canvas import Canvas, field_rays
from LungReconLib.scope.field import clear_part, field_of, shrunk
from LungReconLib.scope.lens import frame_pixels, square_pinhole
from LungReconLib.scope.optics import scope_for

WORKING_SIZE = 960  # larger frames are shrunk first
_TRACKED_PIXELS = 260_000
_MOST_ZOOM, _MOST_WOBBLE = (
    0.015,
    0.04,
)  # in the field's radii. A camera's coupler wobbles, which passes for a small turn


def at_working_size(
    frame: Array, mask: Array | None, scope: Scope, landmarks: Sequence[Landmark]
) -> tuple[Array, Array | None, Scope, list[Landmark]]:
    """So that a larger copy of a picture has the same field and the same edges."""
    size = (small := shrunk(frame, WORKING_SIZE)).shape[1::-1]
    labels = None if mask is None else cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return small, labels, scope.resized(*size), [x.scaled(np.divide(size, frame.shape[1::-1])) for x in landmarks]


class Undistorter:
    def __init__(self, frame: Array, optics: Optics) -> None:
        self.field = field_of(frame)
        self.scope, self.clear = scope_for(frame, optics, self.field), clear_part(frame, self.field)

    def holds_for(self, frame: Array, measuring: bool) -> bool:
        """Without `measuring` the field, only the frame's size is compared."""
        if frame.shape[:2] != self.field.shape or not measuring:
            return frame.shape[:2] == self.field.shape
        before, now = self.field.circle, field_of(frame).circle
        if before is None or now is None:
            return before is now
        moved, grown = np.abs([now.centre - before.centre, now.radii - before.radii] / before.radii).max(axis=1)
        return bool(moved < _MOST_WOBBLE and grown < _MOST_ZOOM)

    @cached_property
    def canvas(self) -> Canvas | None:
        return Canvas.of(self.clear, self.scope)

    @cached_property
    def pinhole(self) -> Scope:
        """Of the tracked picture, whose pixels are square."""
        return square_pinhole(field_rays(self.clear, self.scope), self.scope, _TRACKED_PIXELS)

    @cached_property
    def _pixels(self) -> tuple[Array, Array]:
        return cv2.convertMaps(*frame_pixels(self.scope, self.pinhole), cv2.CV_16SC2)

    def tracked(self, frame: Array) -> Array:
        return cv2.remap(frame, *self._pixels, cv2.INTER_LINEAR)

    @cached_property
    def tracked_field(self) -> Array:
        """1 or 0, clear of the rim however it wobbles."""
        return cv2.erode(self.tracked(self.clear.view(np.uint8)), None, iterations=6)

    def from_canvas(self, values: Array, grid: Scope) -> Array:
        """A map of the network's, as the tracked picture has it."""
        to_grid, size = grid.matrix @ np.linalg.inv(self.pinhole.matrix), self.pinhole
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            values, to_grid[:2], (size.width, size.height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
