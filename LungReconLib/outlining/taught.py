"""Outlines from frames that were outlined before: a linear map from descriptors to labels, snapped to segments."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import IGNORED, LOBE_LABELS, WALL, is_lung
from LungReconLib.outlining.borders import mask_from
from LungReconLib.outlining.segments import COARSE, GRID, Parsed, regridded

LABELS = (WALL, IGNORED, LOBE_LABELS["lung"])
_RIDGE = 10.0
_TISSUE, _LEAST_ALIKE = 384, 0.5  # DINOv2's part of the descriptors, and a cosine
_UNDECIDED, _MOST_UNDECIDED, _LEAST_LUNG = 0.35, 1.0, 0.01


@dataclass(frozen=True)
class Outline:
    mask: Array
    scores: Array  # (3, GRID²), from which it was made
    undecided: float  # the area that could be lung or wall, over the area of the lung

    @property
    def doubtful(self) -> bool:
        return self.undecided > _MOST_UNDECIDED


def kinds_in(parsed: Parsed, mask: Array, side: int) -> Array:
    """(side², 3): the shares of the `LABELS`."""
    return regridded(
        (np.dstack([mask == WALL, mask == IGNORED, is_lung(mask)]) & parsed.field[..., None])[parsed.box], side
    )


@dataclass(frozen=True)
class Lesson:
    """Sums of products, so that any number of frames take the room of one."""

    squares: Array
    products: Array  # with the targets: wall, ignored and lung

    @classmethod
    def of(cls, parsed: Parsed, mask: Array) -> "Lesson":
        kinds = kinds_in(parsed, mask, COARSE)
        # Each kind counts alike, however little of the frame it takes.
        areas = kinds.sum(axis=0)
        weights = kinds @ (areas.sum() / 2 / (areas + 0.02 * areas.sum() + 1))
        targets = kinds / kinds.sum(axis=1, keepdims=True).clip(1e-3)
        weighted = parsed.descriptors.T * weights
        return cls((weighted @ parsed.descriptors).astype(float), weighted @ targets)

    def __add__(self, other: "Lesson") -> "Lesson":
        return Lesson(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values())))

    def scaled(self, factor: float) -> "Lesson":
        return Lesson(*(factor * x for x in vars(self).values()))


class Outliner:
    def __init__(self, lesson: Lesson) -> None:
        ridge = _RIDGE * np.eye(len(lesson.squares))
        self._map = linalg.solve(lesson.squares + ridge, lesson.products, assume_a="pos").astype(np.float32)
        self._usual = unit(lesson.squares[-1, :_TISSUE])  # the last descriptor is constant, so this is their mean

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
    lead = (scores[2] - scores[:2].max(axis=0))[parsed.shown]
    undecided = (np.abs(lead) < _UNDECIDED).mean() / max((lead > 0).mean(), _LEAST_LUNG)
    mask = mask_from(parsed, scores, LABELS)
    return Outline(mask, scores, float(undecided) if known and (lead > 0).mean() > _LEAST_LUNG else np.inf)
