"""A segmentation, drawn over its frame so that a person can judge it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import COLOURS, IGNORED, LOBE_LABELS, WALL, is_lung, role_title
from LungReconLib.rendering.captions import write_captions
from LungReconLib.scope.field import shrunk

_PREVIEW_SIZE = 960
_DOUBT, _INSTRUMENT, _RIBS, _FISSURE, _OCCLUSION = "doubt", "instrument", "ribbed wall", "fissure", "lobe's edge"
_COLOURS = {
    **{role_title(role): COLOURS[role] for role in LOBE_LABELS},
    _RIBS: (235, 235, 235),
    _INSTRUMENT: (40, 200, 150),
    _FISSURE: (255, 255, 255),
    _OCCLUSION: (30, 70, 255),
    _DOUBT: (255, 235, 0),
}


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Each map covers the whole frame, at any size. All but the mask run from 0 to 255, and may be unknown."""

    mask: Array
    doubt: Array | None = None
    ribbed: Array | None = None
    borders: Array | None = None  # between lobes
    occlusion: Array | None = None  # that one lobe hides the other there


def tinted(frame: Array, segmentation: Segmentation) -> tuple[Array, dict[str, tuple[int, int, int]]]:
    """Also returns the legend of what it shows. Doubt is hatched, so that the tissue stays in sight."""
    colour, kept, legend = _tint(segmentation, *frame.shape[1::-1])
    return cv2.add(cv2.multiply(frame, kept, scale=1 / 255), colour), legend


@lru_cache(2)  # several frames of a video share a segmentation
def _tint(segmentation: Segmentation, across: int, down: int) -> tuple[Array, Array, dict[str, tuple[int, int, int]]]:
    """The colour that is added, how much of the frame is kept, and the legend."""
    size = tuple(max(round(x * min(_PREVIEW_SIZE / max(across, down), 1)), 1) for x in (across, down))
    picture, legend = np.zeros((*size[::-1], 4), np.uint8), {}
    width = max(round(max(size) / 480), 1)

    def over(values: Array | None) -> Array:
        return np.zeros(size[::-1], bool) if values is None else cv2.resize(values, size) > 127

    def paint(name: str, region: Array, opacity: float, outlined: bool = False) -> None:
        if region.any():
            legend[name], colour = _COLOURS[name], (*_COLOURS[name], 255)
            mixed = cv2.transform(picture, np.column_stack([(1 - opacity) * np.eye(4), opacity * np.array(colour)]))
            cv2.copyTo(mixed, region.view(np.uint8), picture)
            if outlined:
                rims = cv2.findContours(region.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
                cv2.drawContours(picture, rims, -1, colour, width, cv2.LINE_AA)

    mask = cv2.resize(segmentation.mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    borders, hiding = over(segmentation.borders) & is_lung(mask), over(segmentation.occlusion)
    x, y = np.arange(size[0]) // width, np.arange(size[1])[:, None] // width
    paint(_RIBS, (mask == WALL) & over(segmentation.ribbed) & (x % 8 == 0) & (y % 8 == 0), 0.8)
    for role, label in LOBE_LABELS.items():
        paint(role_title(role), mask == label, 0.3, outlined=True)
    paint(_INSTRUMENT, mask == IGNORED, 0.3, outlined=True)
    paint(_FISSURE, borders & ~hiding, 0.7)
    paint(_OCCLUSION, borders & hiding, 0.7)
    paint(_DOUBT, over(segmentation.doubt) & ((x + y).astype(np.uint8) % 8 == 0), 0.8)
    *colour, opacity = cv2.split(picture)
    added, kept = (cv2.resize(cv2.merge(x), (across, down)) for x in (colour, [~opacity] * 3))
    return added, kept, legend


def preview(frame: Array, segmentation: Segmentation | None, lines: Sequence[str], whole_size: bool = False) -> Array:
    """With the lines and a legend. Unless it has to keep its `whole_size`, a large frame is shrunk."""
    frame = frame if whole_size else shrunk(frame, _PREVIEW_SIZE)
    picture, legend = tinted(frame, segmentation) if segmentation else (frame.copy(), {})
    write_captions(picture, lines, legend)
    return picture
