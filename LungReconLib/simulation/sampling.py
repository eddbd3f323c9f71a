"""Random draws that the simulator shares."""

import colorsys

import cv2
import numpy as np

from LungReconLib.core.geometry import Array

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def sometimes(rng: Rng, chance: float, most: float) -> float:
    return rng.random() * most if rng.random() < chance else 0.0


def random_colour(rng: Rng, hues: tuple[float, float], saturations: tuple[float, float], darkest: float) -> Array:
    """Chosen as it looks on a screen, and returned as linear RGB."""
    hue = rng.uniform(*hues) % 1
    return np.array(colorsys.hsv_to_rgb(hue, rng.uniform(*saturations), rng.uniform(darkest, 0.95))) ** 2.2


def waves(points: Array, length_mm: float, rng: Rng) -> Array:
    """Three smooth random fields of unit variance, at points (n, 3)."""
    phases = points.astype(np.float32) @ rng.normal(0, 1 / length_mm, (3, 16)).astype(np.float32)
    phases += rng.uniform(0, 2 * np.pi, 16).astype(np.float32)
    return np.sin(phases) @ rng.normal(0, np.sqrt(2 / 16), (16, 3)).astype(np.float32)


def smooth_noise(shape: tuple[int, ...], knots: int, rng: Rng) -> Array:
    """A picture of about unit variance, with so many bumps across."""
    values = rng.standard_normal((knots, knots), np.float32)
    return cv2.resize(values, shape[1::-1], interpolation=cv2.INTER_CUBIC)
