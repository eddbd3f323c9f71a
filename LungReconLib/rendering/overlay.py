"""Overlay pictures: the estimated anatomy, drawn over the frame as the scope took it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import REGION
from LungReconLib.core.structure import Structure
from LungReconLib.rendering.captions import legend_of, write_captions, write_label
from LungReconLib.rendering.layers import painted
from LungReconLib.scope.field import lit_part
from LungReconLib.scope.lens import LensKey, lens_key, lens_of, pinhole_pixels, undistorted_scope

_DRAWN_WIDTH = 1440  # whatever the frame's size, so that lines are equally bold
_MOST_LABELS = 12


class Overlay:
    """Draws the frames of one calibration."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.pinhole = undistorted_scope(scope.resized(_DRAWN_WIDTH, round(_DRAWN_WIDTH * scope.height / scope.width)))
        self._pixels = pinhole_pixels(scope, self.pinhole)

    def drawn(
        self,
        frame: Array,
        structures: Sequence[Structure],
        estimate: Estimate,
        points: Mapping[str, Array],
        captions: Sequence[str],
        in_front: Array | None = None,
    ) -> Array:
        """`points` are in the camera's frame. Nothing is drawn over what is `in_front`, from 0 to 255."""
        paint, tumor = painted(structures, estimate, self.pinhole)
        for point in points.values():
            if (pixel := self._projected(point)) is not None:
                cv2.circle(paint, pixel, 7, (0, 0, 0, 255), -1, cv2.LINE_AA)
                cv2.circle(paint, pixel, 5, (255, 255, 255, 255), -1, cv2.LINE_AA)
        for name, point in points.items() if len(points) <= _MOST_LABELS else ():
            if (pixel := self._projected(point)) is not None:
                write_label(paint, name, (pixel[0] + 12, pixel[1] + 8))
        field = lit_part(frame)
        paint = cv2.remap(cv2.GaussianBlur(paint, (3, 3), 0.7), self._pixels, None, cv2.INTER_LINEAR)
        paint = cv2.copyTo(paint, field.view(np.uint8))
        if in_front is not None:
            paint = cv2.multiply(paint, cv2.merge([~cv2.resize(in_front, field.shape[::-1])] * 4), scale=1 / 255)
        clear = cv2.cvtColor(~paint[..., 3], cv2.COLOR_GRAY2RGB)
        picture = cv2.add(cv2.multiply(frame, clear, scale=1 / 255), cv2.cvtColor(paint, cv2.COLOR_RGBA2RGB))
        roles = list(dict.fromkeys(structure.role for structure in structures))
        hidden = {"tumor", REGION} & set(roles) and not self._shows(tumor, field)
        write_captions(picture, [*captions, "The tumor is out of view"] if hidden else captions, legend_of(roles))
        return picture

    def _shows(self, region: Array, field: Array) -> bool:
        return bool((cv2.remap(region, self._pixels, None, cv2.INTER_NEAREST).view(bool) & field).any())

    def _projected(self, point: Array) -> tuple[int, int] | None:
        x, y, z = self.pinhole.matrix @ point
        return (
            (round(x / z), round(y / z)) if 0 < x < z * self.pinhole.width and 0 < y < z * self.pinhole.height else None
        )


def overlay_for(scope: Scope) -> Overlay:
    return _overlay(lens_key(scope))


@lru_cache(4)
def _overlay(key: LensKey) -> Overlay:
    return Overlay(lens_of(key))
