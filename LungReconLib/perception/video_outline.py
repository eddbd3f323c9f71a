"""Outlining a video: the outline flows from frame to frame, and what was learned keeps it from drifting."""

from dataclasses import replace

import cv2

from LungReconLib.core.geometry import Array
from LungReconLib.perception.linear_probe import Outliner, shares_in, snapped
from LungReconLib.perception.outline import LABELS, Outline, mask_from
from LungReconLib.perception.propagation import MaskPropagator
from LungReconLib.perception.segments import GRID, Parsed
from LungReconLib.rendering.previews import Segmentation

_EVERY = 8  # frames, between two looks of the networks
_CARRIED_SHARE = 0.4


class VideoOutliner:
    def __init__(self, outliner: Outliner) -> None:
        self._outliner, self._age = outliner, _EVERY
        self._propagator: MaskPropagator | None = None

    def given(self, parsed: Parsed, mask: Array) -> Outline:
        return self._keep(parsed, Outline(Segmentation(mask), shares_in(parsed, mask, GRID).T, 0.0))

    def outline(self, parsed: Parsed) -> Outline:
        self._age += 1
        scores = self._propagator.propagate(_on_grid(parsed)).reshape(-1, 3).T if self._propagator else None
        if scores is None:
            return self._keep(parsed, self._outliner.outline(parsed))
        # What has newly come into view has no score.
        if self._age < _EVERY and (scores.sum(axis=0) < 0.3)[parsed.shown].mean() < 0.08:
            return replace(self._latest, segmentation=Segmentation(mask_from(parsed, scores, LABELS)), scores=scores)
        learned = self._outliner.scores(parsed)
        mixed = learned + _CARRIED_SHARE * (scores - learned * scores.sum(axis=0))
        return self._keep(parsed, snapped(parsed, mixed, self._outliner.knows(parsed)))

    def _keep(self, parsed: Parsed, outline: Outline) -> Outline:
        scores = outline.scores.clip(0) / outline.scores.clip(0).sum(axis=0).clip(1e-3)
        self._propagator, self._latest, self._age = (
            MaskPropagator(_on_grid(parsed), scores.T.reshape(GRID, GRID, 3)),
            outline,
            0,
        )
        return outline


def _on_grid(parsed: Parsed) -> Array:
    return cv2.resize(parsed.picture, (GRID, GRID), interpolation=cv2.INTER_AREA)
