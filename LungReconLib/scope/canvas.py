"""A frame on the canvas: the small pinhole picture that just takes in the scope's field."""

from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import OUTSIDE_FIELD, is_lung
from LungReconLib.scope.field import clear_part
from LungReconLib.scope.lens import pinhole_for, spanning, to_pinhole
from LungReconLib.scope.optics import USUAL_FOV, plain_scope

CANVAS, GRID = (320, 256), (80, 64)  # the network reads the first, and answers on the second
_WIDEST = 1.4  # x/z and y/z. Further out, a pinhole picture spends its pixels on what the lens shows worst


@dataclass(frozen=True)
class Picture:
    pinhole: Scope
    colour: Array
    field: Array
    mask: Array | None = None
    # Known of simulated pictures only:
    depth: Array | None = None  # along the camera's z, and 0 where unknown
    ribbed: Array | None = None  # where the wall bears ribs
    unfamiliar: bool = False  # it is not a wide view of a chest


def rays_of(pinhole: Scope) -> tuple[Array, Array]:
    """x/z of each column and y/z of each row, shaped to broadcast."""
    (fx, _, cx), (_, fy, cy), _ = pinhole.matrix
    return (np.arange(pinhole.width) - cx)[None] / fx, (np.arange(pinhole.height) - cy)[:, None] / fy


def halved(picture: Array) -> Array:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def on_grid(values: Array) -> Array:
    """A map of the canvas's size, as shares of the grid's pixels."""
    return cv2.resize(values.astype(np.float32), GRID, interpolation=cv2.INTER_AREA)


def fissures_of(mask: Array, reach: int = 1) -> Array:
    """The pixels within `reach` of a border between two lobes."""
    lobe, cross = is_lung(mask), cv2.getStructuringElement(cv2.MORPH_CROSS, (2 * reach + 1,) * 2)
    return lobe & (cv2.dilate(mask * lobe, cross) != cv2.erode(np.where(lobe, mask, np.uint8(255)), cross))


def field_rays(shown: Array, scope: Scope) -> Array:
    """x/z and y/z of the field's pixels on a coarse grid."""
    whole = pinhole_for(scope, CANVAS[0] // 2, CANVAS[1] // 2)
    pixels = np.argwhere(to_pinhole(shown.view(np.uint8) * np.uint8(255), scope, whole) > 127)[:, ::-1]
    return whole.back_projected(pixels.astype(float), 1.0)[:, :2].clip(-_WIDEST, _WIDEST)


@dataclass(frozen=True)
class Canvas:
    scope: Scope
    pinhole: Scope
    field: Array

    @classmethod
    def of(cls, shown: Array, scope: Scope) -> "Canvas | None":
        """None if there is no field to speak of."""
        if len(rays := field_rays(shown, scope)) < 200:
            return None
        pinhole = spanning(rays.min(axis=0) - 0.005, rays.max(axis=0) + 0.005, *CANVAS)
        shades = to_pinhole(shown.view(np.uint8) * np.uint8(255), scope, pinhole)
        field = cv2.erode(shades, None, iterations=2) > 250  # clear of its rim
        return cls(scope, pinhole, field) if field.mean() >= 0.2 else None

    def picture(self, frame: Array, mask: Array | None) -> Picture:
        if mask is not None:
            mask = to_pinhole(mask, self.scope, self.pinhole, labels=True)
            mask = np.where(self.field, mask, np.uint8(OUTSIDE_FIELD))
        colour = to_pinhole(frame, self.scope, self.pinhole)
        return Picture(self.pinhole, cv2.copyTo(colour, self.field.view(np.uint8)), self.field, mask)


def on_canvas(frame: Array, mask: Array | None, scope: Scope) -> Picture | None:
    canvas = Canvas.of(clear_part(frame) if mask is None else clear_part(frame) & (mask != OUTSIDE_FIELD), scope)
    return canvas.picture(frame, mask) if canvas else None


def example_on_canvas(frame: Array, mask: Array) -> Picture | None:
    """An example teaches how lung and wall look, for which its scope's calibration hardly matters."""
    return on_canvas(frame, mask, plain_scope(frame, USUAL_FOV))
