"""Outlines from frames that were outlined before: a linear map from descriptors to labels, snapped to segments."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import IGNORED, WALL, is_lung
from LungReconLib.perception.cropped import regridded
from LungReconLib.perception.outline import LABELS, Outline, mask_from
from LungReconLib.perception.segments import COARSE, GRID, Parsed
from LungReconLib.rendering.previews import Segmentation

_RIDGE = 10.0
_TISSUE, _LEAST_ALIKE = 384, 0.5  # DINOv2's part of the descriptors, and a cosine
_UNDECIDED, _LEAST_LUNG = 0.35, 0.01


def shares_in(parsed: Parsed, mask: Array, side: int) -> Array:
    """(side², 3): the shares of the `LABELS`."""
    return regridded(
        (np.dstack([mask == WALL, mask == IGNORED, is_lung(mask)]) & parsed.field[..., None])[parsed.box], side
    )


@dataclass(frozen=True)
class Moments:
    """Sums of products, so that any number of frames take the room of one."""

    squares: Array
    products: Array  # with the targets: wall, ignored and lung

    @classmethod
    def of(cls, parsed: Parsed, mask: Array) -> "Moments":
        kinds = shares_in(parsed, mask, COARSE)
        # Each kind counts alike, however little of the frame it takes.
        areas = kinds.sum(axis=0)
        weights = kinds @ (areas.sum() / 2 / (areas + 0.02 * areas.sum() + 1))
        targets = kinds / kinds.sum(axis=1, keepdims=True).clip(1e-3)
        weighted = parsed.descriptors.T * weights
        return cls((weighted @ parsed.descriptors).astype(float), weighted @ targets)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values())))

    def scaled(self, factor: float) -> "Moments":
        return Moments(*(factor * x for x in vars(self).values()))


class Outliner:
    def __init__(self, moments: Moments) -> None:
        ridge = _RIDGE * np.eye(len(moments.squares))
        self._map = linalg.solve(moments.squares + ridge, moments.products, assume_a="pos").astype(np.float32)
        self._usual = unit(moments.squares[-1, :_TISSUE])  # the last descriptor is constant, so this is their mean

    def outline(self, parsed: Parsed) -> Outline:
        """Lobes are not named: they look alike, and a wrong name misleads the fit where no name does not."""
        return snapped(parsed, self.scores(parsed), self.knows(parsed))

    def scores(self, parsed: Parsed) -> Array:
        scores = regridded((parsed.descriptors @ self._map).reshape(COARSE, COARSE, -1), GRID).T
        return scores + np.array([[0], [0], [0.1]], np.float32)

    def knows(self, parsed: Parsed) -> bool:
        """A linear map is as sure of what it has never seen as of the rest."""
        return bool(unit(parsed.descriptors[:, :_TISSUE].mean(axis=0)) @ self._usual > _LEAST_ALIKE)


def snapped(parsed: Parsed, scores: Array, known: bool) -> Outline:
    """For rough scores (3, GRID²) of wall, ignored and lung. Each segment votes for what most of it is."""
    lattice, votes = parsed.lattice, np.exp(6 * scores)
    members, votes = lattice.chances**2, votes / votes.sum(axis=0)
    means = votes @ members.T / (members.sum(axis=1) + 1)
    weights = lattice.trust**1.5 * ((2 * means.max(axis=0) - 0.95).clip(0) / (lattice.areas + 0.01)) ** 2
    weights = weights / (weights.mean() + 1e-12)
    scores = scores + 0.5 * (means * weights) @ members / (weights @ members + 0.05)
    lead = scores[2] - scores[:2].max(axis=0)
    doubt, lung = np.abs(lead) < _UNDECIDED, (lead > 0)[parsed.shown].mean()
    found = Segmentation(mask_from(parsed, scores, LABELS), parsed.pasted(doubt.reshape(GRID, GRID).view(np.uint8)))
    return Outline(found, scores, doubt[parsed.shown].mean() / lung if known and lung > _LEAST_LUNG else np.inf)
