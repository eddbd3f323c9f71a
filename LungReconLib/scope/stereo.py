"""Pictures that hold both eyes of a stereo scope."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.settings import LAYOUTS
from LungReconLib.scope.field import shrunk
from LungReconLib.scope.lens import pinhole_pixels, to_pinhole, turned, undistorted_scope

_EYE, _TILE, _MOST_DISPARITY = (128, 72), 24, 16  # pixels
_LEAST_LIKENESS = 0.65


def stereo_layout(frame: Array) -> str | None:
    """The one of the `LAYOUTS` in which its halves show nearly the same, if any."""
    step = max(min(frame.shape[:2]) // (4 * _EYE[1]), 1)
    red = frame[::step, ::step, 0].astype(np.float32)
    for axis, layout in zip((1, 0), LAYOUTS):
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
        raise InputError(f"this is a stereo picture. Give --stereo {layout}, and a stereo calibration as --scope.")


def stereo_scope(optics: Optics) -> Scope:
    if not (isinstance(optics, Scope) and optics.right):
        raise InputError("stereo needs a calibration of both eyes. Make one with calibrate, and give it as --scope.")
    return optics


@dataclass(frozen=True)
class Packing:
    """How two eyes share a picture. Sizes are a width and a height."""

    axis: int  # along which they follow each other
    size: tuple[int, int]
    eye: tuple[int, int]  # stretched, if it was squeezed to half

    @classmethod
    def of(cls, layout: str, size: Sequence[int], scope: Scope | None) -> "Packing":
        """The calibration's shape tells a squeezed eye. Without one, it is the shape that is nearer a monitor's."""
        if layout not in LAYOUTS:
            raise InputError(f"{layout!r} is not a stereo layout. Use {' or '.join(LAYOUTS)}.")
        axis, (width, height) = 1 - LAYOUTS.index(layout), size
        shape, half = (
            scope.width / scope.height if scope else 1.5,
            (width // 2, height) if axis else (width, height // 2),
        )
        eye = min(half, (width, height), key=lambda x: abs(np.log(x[0] / x[1] / shape)))
        return cls(axis, (width, height), eye)

    def split(self, picture: Array) -> tuple[Array, Array]:
        """Of a picture of this shape, at any size."""
        size = np.rint(np.multiply(self.eye, len(picture) / self.size[1])).astype(int).tolist()
        left, right = (
            cv2.resize(x, size, interpolation=cv2.INTER_CUBIC) for x in np.array_split(picture, 2, self.axis)
        )
        return left, right

    def joined(self, left: Array, right: Array) -> Array:
        return cv2.resize(np.concatenate([left, right], self.axis), self.size, interpolation=cv2.INTER_AREA)


class Eyes(NamedTuple):
    """A frame. Mono has only the left."""

    left: Array
    right: Array | None = None
    packing: Packing | None = None  # if they came in one picture

    @classmethod
    def of(cls, frame: Array, right: Array | None, layout: str | None, scope: Scope | None) -> "Eyes":
        if layout is None:
            if right is not None and right.shape != frame.shape:
                raise InputError("the two eyes' pictures differ in size. Record both alike.")
            return cls(frame, right)
        if right is not None:
            raise InputError("give the right eye, or the layout of both in one picture; not both.")
        if (found := stereo_layout(frame)) not in (None, layout):
            raise InputError(f"the eyes in this picture are {found}, not {layout}. Give --stereo {found}.")
        return cls(*(packing := Packing.of(layout, frame.shape[1::-1], scope)).split(frame), packing)

    def swapped(self) -> "Eyes":
        return self if self.right is None else Eyes(self.right, self.left, self.packing)

    def shrunk(self, longest: int) -> "Eyes":
        return Eyes(shrunk(self.left, longest), None if self.right is None else shrunk(self.right, longest))


def as_left(right: Array, scope: Scope) -> Array:
    """The right eye's picture through the left one's lens, and facing as that does. Only its position is its own."""
    assert scope.right
    pinhole = undistorted_scope(scope)
    plain = turned(to_pinhole(right, scope.right.lens, pinhole), pinhole, scope.right.from_left[:3, :3].T)
    return cv2.remap(plain, pinhole_pixels(scope, pinhole), None, cv2.INTER_LINEAR)
