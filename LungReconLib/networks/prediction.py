"""Using the segmentation and depth network, which is the same for every patient."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from LungReconLib.core.files import file_digest
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import IGNORED, WALL, is_lung
from LungReconLib.networks.segmentation import (
    CLASSES,
    FISSURE,
    LOG_DEPTH,
    LOG_SPREAD,
    OCCLUSION,
    UNFAMILIAR,
    SegmentationNetwork,
)
from LungReconLib.networks.training_set import corners_of, mirrored_corners
from LungReconLib.networks.weights import load_weights
from LungReconLib.scope.canvas import Picture, on_grid

SHIPPED = Path(__file__).with_name("segmentation.safetensors")
_FAINT_FISSURE, _STRONG_FISSURE, _LEAST_STRONG_PIXELS = 0.08, 0.3, 8


@dataclass(frozen=True)
class Prediction:
    """Maps on the grid."""

    probabilities: Array  # of wall, lung and instrument
    ribbed: Array  # the probability that wall, if it is wall, bears ribs
    fissure: Array  # the share of a pixel that a border between lobes covers, drawn one pixel wide
    occlusion: Array  # the probability that one lobe hides the other at such a border
    unfamiliar: Array  # the probability that this is not a wide view of a chest
    log_depth: Array  # up to a constant
    spread: Array  # its expected error

    @property
    def doubt(self) -> Array:
        """From 0 to 1: that tissue could as well be lung as wall, or is of neither."""
        wall, lung, _ = self.probabilities.transpose(2, 0, 1)
        return np.maximum(2 * np.minimum(wall, lung), self.unfamiliar * (wall + lung))


@dataclass(frozen=True)
class Predictor:
    network: SegmentationNetwork
    fine_tuned: bool = False
    mirroring: bool = True  # it looks at the mirror image too, which errs less and shows doubt, in twice the time

    def predict(self, picture: Picture, propagated: Array | None = None) -> Prediction:
        """A mask takes the place of its outline. So do probabilities that were `propagated` here, until they fade."""
        found = self._unaided(picture)
        given = probabilities_of(picture.mask) if picture.mask is not None else propagated
        if given is None:
            return found
        rest = 1 - given.sum(axis=2) if picture.mask is None else 0 * found.unfamiliar
        probabilities = given + found.probabilities * rest[..., None]
        return replace(found, probabilities=probabilities, unfamiliar=found.unfamiliar * rest)

    def missed(self, picture: Picture) -> float:
        """The share of the tissue that it outlines otherwise than the mask does, or does not know."""
        assert picture.mask is not None
        true, found = probabilities_of(picture.mask)[..., :2], self._unaided(picture)
        misses, tissue = np.abs(found.probabilities[..., :2] - true).max(axis=2), true.sum(axis=2)
        return float((np.maximum(misses, found.unfamiliar > 0.5) * tissue).sum() / (tissue.sum() + 1e-6))

    def _unaided(self, picture: Picture) -> Prediction:
        parts = picture.colour, picture.field, corners_of(picture.pinhole)
        colour, field, corners = (torch.as_tensor(x)[None] for x in parts)
        with torch.inference_mode():
            outputs = self.network(colour, field, corners)
            if self.mirroring:
                mirrored = self.network(colour.flip(2), field.flip(2), mirrored_corners(corners))
                outputs = torch.cat([outputs, mirrored.flip(3)])
            ribbed, other, lung, instrument = outputs[:, CLASSES].softmax(dim=1).mean(dim=0).numpy()
            chances = outputs[:, [FISSURE, OCCLUSION, UNFAMILIAR]].sigmoid().mean(dim=0).numpy()
            log_depth, log_spread = outputs[:, [LOG_DEPTH, LOG_SPREAD]].mean(dim=0).numpy()
        wall = ribbed + other
        fissure, occlusion, unfamiliar = chances
        probabilities = np.dstack([wall, lung, instrument])
        return Prediction(
            probabilities,
            ribbed / (wall + 1e-6),
            _long_lines(fissure),
            occlusion,
            unfamiliar,
            log_depth,
            np.exp(log_spread),
        )


def _long_lines(fissure: Array) -> Array:
    """Hysteresis: a line counts, with its faint ends, if enough of it is strong. Soot and creases give short ones."""
    count, lines = cv2.connectedComponents((fissure > _FAINT_FISSURE).view(np.uint8))
    kept = np.bincount(lines[fissure > _STRONG_FISSURE], minlength=count) >= _LEAST_STRONG_PIXELS
    return fissure * cv2.dilate(kept[lines].view(np.uint8), None)


def probabilities_of(mask: Array) -> Array:
    """As `Prediction` has them, for a mask on the canvas."""
    return on_grid(np.dstack([mask == WALL, is_lung(mask), mask == IGNORED]))


@cache
def shipped_predictor() -> Predictor:
    with torch.random.fork_rng([]):  # so that a seeded training does not depend on whether it was loaded before
        network = SegmentationNetwork().fused()
    load_weights(network, SHIPPED.read_bytes())
    return Predictor(network.requires_grad_(False))


@cache
def shipped_digest() -> str:
    """A patient's calibration holds for these weights only."""
    return file_digest(SHIPPED)
