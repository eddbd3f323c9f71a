"""Settling what the network is unsure of by this frame's own look, as GrabCut does.

Lobes of one lung resemble each other far more than lungs do. So tissue that has the colour and the grain of what is
surely lung here, and not of what is surely wall, is more likely lung.
"""

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from LungReconLib.core.geometry import Array
from LungReconLib.networks.pretrained import GRID
from LungReconLib.perception.cropped import Cropped, regridded

_SURE, _LEAST_SURE = 0.7, 0.04  # a probability, and the share of the field that each tissue needs of it
_SAMPLES, _BANDWIDTH = 200, 0.5  # of the density estimate, in standard deviations
_MOST_LOG_ODDS = 2.5  # in each pass, so that a look does not overrule a network that is sure


def settled(cropped: Cropped, scores: Array) -> Array:
    """Scores (3, GRID²) are the probabilities of wall, ignored and lung."""
    looks = _looks(cropped)
    for _ in range(2):  # what the first pass has settled is a sample for the second
        scores = _weighed(cropped, looks, scores)
    return scores


def _weighed(cropped: Cropped, looks: Array, scores: Array) -> Array:
    wall, ignored, lung = scores
    sure = [np.flatnonzero((x > _SURE) & cropped.shown) for x in (lung, wall)]
    if min(map(len, sure)) < _LEAST_SURE * cropped.shown.sum():
        return scores
    samples = (looks[x[:: len(x) // _SAMPLES + 1]] for x in sure)
    as_lung, as_wall = (np.exp(-cdist(looks, x, "sqeuclidean") / (2 * _BANDWIDTH**2)).mean(axis=1) for x in samples)
    log_odds = np.log((as_lung + 1e-3) / (as_wall + 1e-3)).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
    log_odds = cv2.GaussianBlur(log_odds.reshape(GRID, GRID), (0, 0), 2).ravel()
    share = expit(logit((lung + 1e-4) / (lung + wall + 2e-4)) + log_odds).astype(np.float32)
    return np.array([(1 - share) * (lung + wall), ignored, share * (lung + wall)])


def _looks(cropped: Cropped) -> Array:
    """(GRID², 3), standardised: two contrasts of hue, and how much fine detail there is. Brightness is only light."""
    logarithm = np.log(cv2.resize(cropped.picture, (2 * GRID,) * 2, interpolation=cv2.INTER_AREA) + np.float32(10))
    hues = cv2.medianBlur(logarithm, 5) @ np.array([[1, 0], [-1, 1], [0, -1]], np.float32)
    detail = np.abs(logarithm[..., 1] - cv2.GaussianBlur(logarithm[..., 1], (0, 0), 2)).clip(0, 0.15)
    looks = regridded(np.dstack([hues, np.log(cv2.GaussianBlur(detail, (0, 0), 4) + 0.005)]), GRID)
    return looks / (looks[cropped.shown].std(axis=0) + 1e-3)
