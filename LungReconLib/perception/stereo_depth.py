"""Depth from a rectified pair, with its own uncertainty."""

from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.config import StereoConfig
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.perception.rectification import Rectified

BASELINE_SIGMA = 0.015  # of a calibration, as a share
_BLOCK, _WINDOW = 5, (9, 9)  # pixels
_LEAST_LIKENESS, _LEAST_CONTRAST = 0.45, 2.5
_REACHES_PX, _LEAST_SIGMA_PX = (1.5, 3.5, 8.0), 0.08
_ALIKE_PX = 12.0  # that share their noise
_OF_SCATTER = 0.3  # is the error of a mean: the rest is an even slope, which cancels


@dataclass(frozen=True)
class StereoDepth:
    """Disparity is what has an even error, so depths are given as their inverses, in 1/mm."""

    pair: Rectified
    disparity: Array  # in pixels; NaN where there is none
    sigma: Array
    config: StereoConfig

    @classmethod
    def of(cls, pair: Rectified, config: StereoConfig) -> "StereoDepth":
        return cls(pair, *_filled(*_verified(pair, _semi_global(pair))), config)

    @property
    def offset_sigma(self) -> float:
        """Of the error that all inverse depths share."""
        return float(np.hypot(self.config.offset_sigma_rad, self.pair.eye.drift_rad) / self.pair.eye.baseline_mm)

    def inverse_depths(self, rays: Array) -> tuple[Array, Array]:
        """Along the left camera's z, for its rays (..., 3) at a depth of 1, and their own errors. NaN if unmeasured."""
        matrix, turned = self.pair.pinhole.matrix, rays.reshape(1, -1, 3) @ self.pair.turn.T
        pixels = (turned[..., :2] / turned[..., 2:] * matrix[0, 0] + matrix[:2, 2]).astype(np.float32)
        scale = turned[..., 2] / (matrix[0, 0] * self.pair.eye.baseline_mm)
        values, sigmas = (
            (scale * cv2.remap(x, pixels, None, cv2.INTER_NEAREST, borderValue=np.nan)).reshape(rays.shape[:-1])
            for x in (self.disparity, self.sigma)
        )
        return values, sigmas

    def distance(self, rays: Array) -> tuple[float, float]:
        """Between the tissue along two rays, in mm, and how far off that may be 95 times in 100."""
        inverses, sigmas = self.inverse_depths(rays)
        if not (inverses > 3 * np.hypot(sigmas, self.offset_sigma)).all():
            raise InputError(
                "one of the two points has no depth. Click on tissue that both eyes show, clear of glints."
            )
        between = rays[1] / inverses[1] - rays[0] / inverses[0]
        length = float(np.linalg.norm(between))
        slopes = rays @ between / max(length, 1e-9) / inverses**2 * [1, -1]
        errors = [*slopes * sigmas, slopes.sum() * self.offset_sigma, length * BASELINE_SIGMA]
        return length, 1.96 * float(np.linalg.norm(errors))


def _semi_global(pair: Rectified) -> Array:
    count, area = 16 * (pair.most_disparity // 16 + 1), _BLOCK**2
    matcher = cv2.StereoSGBM.create(
        0, count, _BLOCK, 16 * area, 96 * area, 1, 31, 5, 80, 1, cv2.StereoSGBM_MODE_SGBM_3WAY
    )
    # OpenCV leaves out as many columns as it tries disparities.
    left, right = (
        cv2.copyMakeBorder(x.fine, 0, 0, count, 0, cv2.BORDER_CONSTANT, value=128) for x in (pair.left, pair.right)
    )
    return matcher.compute(left, right)[:, count:].astype(np.float32) / 16


def _verified(pair: Rectified, disparity: Array) -> tuple[Array, Array]:
    """Refined to a fraction of a pixel, with what each pixel knows of it, in 1/px².

    A glint moves with the eye and smoke has no pattern, so only tissue that looks the same in both eyes counts.
    """
    found = disparity > 0
    left, right = (x.fine.astype(np.float32) - 128 for x in (pair.left, pair.right))
    x, y = np.moveaxis(pair.pinhole.pixels().astype(np.float32), 2, 0)
    disparity, slope = cv2.medianBlur(disparity, 5), cv2.Sobel(left, cv2.CV_32F, 1, 0, scale=1 / 8)
    steps = cv2.morphologyEx(disparity, cv2.MORPH_GRADIENT, None)

    def mean(values: Array) -> Array:
        return cv2.blur(values, _WINDOW)

    disparity = cv2.bilateralFilter(disparity, 7, 1.5, 3)  # matching prefers whole pixels, which leaves terraces
    for _ in range(2):
        seen = cv2.remap(right, x - disparity, y, cv2.INTER_LINEAR)
        disparity += (mean(slope * (seen - left)) / (mean(slope * slope) + 2)).clip(-0.5, 0.5)
    contrast = np.sqrt(np.sqrt((mean(left * left) * mean(seen * seen)).clip(1e-6)))
    likeness = mean(left * seen) / contrast**2
    own = (pair.left.own & cv2.remap(pair.right.own, x - disparity, y, cv2.INTER_NEAREST)) > 0
    good = found & own & (disparity > 0.5) & (steps < 2.5) & (contrast > _LEAST_CONTRAST)
    return disparity, good * (likeness > _LEAST_LIKENESS) * mean(slope * slope) / (mean((seen - left) ** 2) + 9)


def _filled(disparity: Array, information: Array) -> tuple[Array, Array]:
    """Each pixel is the mean of as much around it as it takes to be sure. Small holes close, and large ones stay."""
    filled, variance = np.zeros_like(disparity), np.full_like(disparity, np.inf)
    known = (information > 0).astype(np.float32)
    moments = np.dstack([known, information, information * disparity, information * disparity**2])
    for reach in _REACHES_PX:
        support, total, first, second = cv2.split(cv2.GaussianBlur(moments, (0, 0), reach) + np.float32(1e-9))
        mean, noise = first / total, _ALIKE_PX / (4 * np.pi * reach**2 * total)
        own = np.where(support > 0.12, noise + _OF_SCATTER * (second / total - mean**2).clip(0), np.inf)
        filled, variance = np.where(own < variance, mean, filled), np.minimum(own, variance)
    unknown = np.where(np.isinf(variance), np.float32(np.nan), np.float32(0))
    return filled + unknown, np.sqrt(variance + _LEAST_SIGMA_PX**2).astype(np.float32) + unknown
