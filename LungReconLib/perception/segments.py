"""A frame as SAM and DINOv2 see it: the segments that it may be made of, and what each place looks like."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.special import expit

from LungReconLib.core.geometry import Array, unit
from LungReconLib.networks.pretrained import GRID, Embedding, Pretrained
from LungReconLib.perception.cropped import Cropped, regridded

COARSE = 48  # the grid of descriptors
_LATTICE, _BATCH = 7, 8


@dataclass(frozen=True)
class Segments:
    chances: Array  # (n, GRID²)
    trust: Array  # high for a segment that SAM thinks good, and whose border is sharp
    areas: Array  # as shares of the field

    def __add__(self, other: "Segments") -> "Segments":
        return Segments(*map(np.concatenate, zip(vars(self).values(), vars(other).values())))


class Parsed(Cropped):
    def __init__(self, frame: Array, networks: Pretrained) -> None:
        super().__init__(frame)
        self._networks = networks

    @cached_property
    def _embedding(self) -> Embedding:
        return self._networks.embedding(self.picture)

    def segments(self, points: Array, inside: Array, several: bool = True) -> Segments:
        batches = (np.s_[n : n + _BATCH] for n in range(0, len(points), _BATCH))  # which stay in the processor's cache
        found = zip(*(self._embedding.segments(points[x], inside[x], several) for x in batches))
        logits, quality = map(np.concatenate, found)
        logits[:, ~self.shown] = -20
        sharpness = (np.count_nonzero(logits > 1, axis=1) + 1) / (np.count_nonzero(logits > -1, axis=1) + 1)
        chances = expit(logits.clip(-20, 20))
        trust = ((quality.clip(0.01) * sharpness) ** 2).astype(np.float32)
        return Segments(chances, trust, chances.sum(axis=1) / np.float32(self.shown.sum()) + np.float32(0.01))

    @cached_property
    def lattice(self) -> Segments:
        """Prompted all over the field."""
        points = (np.indices((_LATTICE, _LATTICE)).reshape(2, -1).T + 0.5) / _LATTICE
        points = points[self.shown[cells_of(points)]]
        return self.segments(points[:, None], np.ones((len(points), 1)))

    def colours(self, side: int) -> Array:
        """Log brightness, and two contrasts of hue, without glints and fine vessels."""
        small = cv2.medianBlur(cv2.resize(self.picture, (2 * GRID,) * 2, interpolation=cv2.INTER_AREA), 5)
        return np.log(regridded(small, side) + 10) @ np.array([[1 / 3, 4, 0], [1 / 3, -4, 5], [1 / 3, 0, -5]], "f4")

    @cached_property
    def descriptors(self) -> Array:
        """(COARSE², n), comparable between frames."""
        maps = self._networks.descriptors(self.picture), self._embedding.descriptors
        constant = np.full((COARSE**2, 1), 3, np.float32)
        return np.hstack([*(unit(regridded(x, COARSE)) for x in maps), 0.3 * self.colours(COARSE), constant])


def cells_of(shares: Array) -> Array:
    return (shares * GRID).astype(int).clip(0, GRID - 1) @ [1, GRID]
