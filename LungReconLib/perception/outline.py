"""An outline: from coarse scores to a mask whose borders follow the picture's own edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import IGNORED, LOBE_LABELS, OUTSIDE_FIELD, WALL
from LungReconLib.networks.pretrained import GRID
from LungReconLib.perception.cropped import Cropped
from LungReconLib.rendering.previews import Segmentation
from LungReconLib.scope.field import shrunk

LABELS = (WALL, IGNORED, LOBE_LABELS["lung"])
_WORKING_SIZE, _WINDOW = 512, (9, 9)
_FAINT_EDGE = 0.04  # in log brightness
_SPECK = 0.002  # of the picture


@dataclass(frozen=True)
class Outline:
    segmentation: Segmentation
    scores: Array  # (3, GRID²), for the LABELS, from which it was made
    undecided: float  # the area that could be lung or wall, over the area of the lung

    @property
    def mask(self) -> Array:
        return self.segmentation.mask

    @property
    def doubtful(self) -> bool:
        return bool(self.undecided > 1)


def mask_from(cropped: Cropped, scores: Array, labels: Sequence[int], kept: Array | None = None) -> Array:
    """For scores (labels, GRID²). Specks go, unless they hold a point of `kept`, in shares of the box."""
    guide = np.log(shrunk(cropped.picture, _WORKING_SIZE)[..., :2].mean(axis=2, dtype=np.float32) + 10)
    size, mean = np.array(guide.shape[::-1]), cv2.blur(guide, _WINDOW)
    variance = cv2.blur(guide * guide, _WINDOW) - mean * mean + _FAINT_EDGE**2
    x, y = (np.zeros((0, 2)) if kept is None else kept * size).astype(int).clip(0, size - 1).T
    sharp = []
    for n, score in enumerate(scores.astype(np.float32)):
        lead = score - np.delete(scores, n, axis=0).max(axis=0, initial=-9).astype(np.float32)
        coarse = cv2.resize(lead.clip(-0.5, 0.5).reshape(GRID, GRID), size.tolist())
        # The guided filter: in each window, the score becomes a linear function of the brightness.
        level = cv2.blur(coarse, _WINDOW)
        slope = (cv2.blur(coarse * guide, _WINDOW) - level * mean) / variance
        sharp.append(cv2.blur(slope, _WINDOW) * guide + cv2.blur(level - slope * mean, _WINDOW))
        _, pieces, stats, _ = cv2.connectedComponentsWithStats((sharp[-1] > 0).view(np.uint8))
        specks = stats[:, 4] < _SPECK * guide.size
        specks[[0, *pieces[y, x]]] = False
        if specks.any():
            sharp[-1][cv2.dilate(specks[pieces].view(np.uint8), None, iterations=2) > 0] = -1
    mask = np.full(cropped.field.shape, OUTSIDE_FIELD, np.uint8)
    inner, best = mask[cropped.box], np.full(cropped.picture.shape[:2], -9, np.float32)
    for label, score in zip(labels, sharp):
        score = cv2.resize(score, best.shape[::-1])
        np.copyto(inner, label, where=score > best)
        np.maximum(best, score, out=best)
    mask[~cropped.field] = OUTSIDE_FIELD
    return mask
