"""Grey, tiling textures from which materials are made. Each kind is made in several unlike ways.

A pattern runs from 0 to 1, and has about `FEATURES` of its features across.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy import fft

from LungReconLib.core.geometry import Array
from LungReconLib.simulation.sampling import Rng, log_uniform

SIZE, FEATURES, LEVELS = 512, 16, 7
_PIXELS = np.indices((SIZE, SIZE), np.float32)[::-1]


@dataclass(frozen=True)
class Patterns:
    mipmaps: Array  # (patterns, texels), 16-bit: each pattern, then its halves
    by_kind: dict[str, range]  # "net", "tone" and "dome" belong together, in order

    @classmethod
    def random(cls, rng: Rng) -> "Patterns":
        nets, tones, domes = zip(*(_cells(way, rng) for way in range(3)))
        made = {kind: [make(way, rng) for way in range(ways)] for kind, (make, ways) in _MAKERS.items()}
        rows: list[Array] = []
        by_kind = {}
        for kind, patterns in (made | {"net": nets, "tone": tones, "dome": domes}).items():
            by_kind[kind] = range(len(rows), len(rows) + len(patterns))
            rows += map(_mipmap, patterns)
        return cls(np.array(rows), by_kind)

    def pick(self, kind: str, rng: Rng) -> int:
        return self.by_kind[kind][rng.integers(len(self.by_kind[kind]))]


@cache
def standard_patterns() -> Patterns:
    return Patterns.random(np.random.default_rng(0))


def _mipmap(pattern: Array) -> Array:
    levels = [(pattern.clip(0, 1) * 65535).astype(np.uint16)]
    for _ in range(LEVELS - 1):
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return np.concatenate([level.ravel() for level in levels])


def _noise(rng: Rng, features: float, slope: float, stretch: float = 1.0) -> Array:
    """Of unit variance. The smaller the slope, the more fine detail; it is stretched along x."""
    across, down = np.arange(SIZE // 2 + 1, dtype=np.float32), fft.fftfreq(SIZE, 1 / SIZE).astype(np.float32)
    spectrum = (1 + ((across * stretch) ** 2 + down[:, None] ** 2) / np.float32(features / 2) ** 2) ** (-slope / 2)
    noise = fft.irfft2(spectrum * rng.standard_normal((SIZE, SIZE + 2), np.float32).view(np.complex64))
    return (noise - noise.mean()) / noise.std()


def _warped(pattern: Array, pixels: float, features: float, rng: Rng) -> Array:
    x, y = (axis + pixels * _noise(rng, features, 2.6) for axis in _PIXELS)
    return cv2.remap(pattern.astype(np.float32), x, y, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)


def _folded(canvas: Array, blur: float) -> Array:
    """From an 8-bit drawing that is twice as large each way, so that what leaves one side enters the other."""
    return cv2.GaussianBlur(canvas, (0, 0), blur).reshape(2, SIZE, 2, SIZE).max(axis=(0, 2)) / np.float32(255)


def _clouds(way: int, rng: Rng) -> Array:
    noise = _noise(rng, FEATURES, (3.5, 2.2, 1.6, 2.0)[way])
    return 0.5 + 0.16 * (_warped(noise, 9, 12, rng) if way == 3 else noise)


def _cells(way: int, rng: Rng) -> tuple[Array, Array, Array]:
    """Lobules: the lines between them, a shade for each, and their height."""
    seeds = rng.integers(SIZE, size=(FEATURES**2 * (3 if way == 1 else 1), 2))
    if way == 1:  # crowded in places, and sparse in others
        seeds = seeds[_noise(rng, 8, 3)[tuple(seeds.T)] + rng.normal(0, 0.7, len(seeds)) > 0.5]
    numbers, pad = np.zeros((SIZE, SIZE), np.uint16), 64
    numbers[tuple(seeds.T)] = rng.integers(1, 65535, len(seeds))
    numbers = np.pad(numbers, pad, "wrap")
    empty = (numbers == 0).view(np.uint8)
    nearest = cv2.distanceTransformWithLabels(empty, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    owner = numbers[numbers > 0][nearest - 1]
    inner = (cv2.morphologyEx(owner, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) == 0).view(np.uint8)
    maps = np.dstack([cv2.distanceTransform(inner, cv2.DIST_L2, 5), owner / np.float32(65535)])[pad:-pad, pad:-pad]
    distance, tone = _warped(cv2.GaussianBlur(maps, (0, 0), 0.7), (1.0, 2.0, 4.5)[way], 40, rng).transpose(2, 0, 1)
    width = (1.6, 2.2, 1.4)[way] * np.exp((0.3, 0.7, 0.5)[way] * _noise(rng, 50, 2.2))
    return np.exp(-distance / width) * 1.15, tone, 1 - np.exp(-distance / 6)


def _speckle(way: int, rng: Rng) -> Array:
    if way == 0:
        return 0.25 + 0.25 * _noise(rng, 70, 2.4) + 0.08 * _noise(rng, 12, 2.5)
    canvas = np.zeros((2 * SIZE, 2 * SIZE), np.uint8)
    centres = rng.uniform(0.5, 1.5, (700 if way == 1 else 150, 1, 2)) * SIZE
    for x, y in (centres + rng.normal(0, 7, (len(centres), 1 if way == 1 else 9, 2))).reshape(-1, 2):
        axes = np.exp(rng.normal(1.9 - 0.4 * way, 0.55) + rng.normal(0, 0.3, 2))
        cv2.ellipse(canvas, ((x, y), axes.tolist(), rng.uniform(0, 180)), int(rng.integers(110, 256)), -1)
    return _warped(_folded(canvas, 0.9), 1.5, 90, rng)


def _vessels(way: int, rng: Rng) -> Array:
    """Trees that run side by side, trees that run anywhere, tortuous ones, and a capillary mesh."""
    if way == 3:
        return np.exp(-((_noise(rng, 24, 2.6) / 0.09) ** 2)) * (0.7 + 0.2 * _noise(rng, 20, 3))
    canvas, segments = np.zeros((2 * SIZE, 2 * SIZE), np.uint8), []
    count = 34
    tips, widths = rng.uniform(0.5, 1.5, (count, 2)) * SIZE, np.exp(rng.uniform(0.2, 1.6, count))
    angles = rng.normal(np.pi / 2, 0.25 if way == 0 else 3, count)
    while len(tips):
        angles = angles + rng.normal(0, 0.2 + 0.13 * way, len(tips))
        ends = tips + 6 * np.column_stack([np.cos(angles), np.sin(angles)])
        segments.append(np.column_stack([tips, ends, widths]))
        forks = rng.random(len(tips)) < 0.17
        turns = rng.choice([-1, 1], forks.sum()) * rng.uniform(0.5, 1.4, forks.sum())
        tips, angles = np.vstack([ends, ends[forks]]), np.append(angles, angles[forks] + turns)
        widths = np.append(0.955 * widths, widths[forks] * rng.uniform(0.35, 0.8, forks.sum()))
        tips, angles, widths = (x[widths > 0.5] for x in (tips, angles, widths))
    for x0, y0, x1, y1, width in np.vstack(segments)[::-1].tolist():
        ends_of, shade = ((int(8 * x0), int(8 * y0)), (int(8 * x1), int(8 * y1))), min(int(170 * width), 255)
        cv2.line(canvas, *ends_of, shade, max(round(width - 0.5), 1), cv2.LINE_AA, 3)
    return _folded(canvas, 0.6)


def _fibres(way: int, rng: Rng) -> Array:
    noise = _noise(rng, 3 * FEATURES, (1.3, 2.0, 2.5)[way], log_uniform(rng, 6, 25))
    return 0.5 + 0.16 * _warped(noise, (1.5, 4, 8)[way], 6, rng)


def _wrinkles(way: int, rng: Rng) -> Array:
    """High in the creases."""
    noise = _noise(rng, FEATURES, 3.5, (1.3, 3, 6)[way])
    return np.exp(-np.abs(_warped(noise, (2, 7, 5)[way], 8, rng)) * (2.5, 2, 1.2)[way])


def _bands(way: int, rng: Rng) -> Array:
    """Ribs, along x."""
    phase = 2 * np.pi * FEATURES * _PIXELS[1] / SIZE + (0.15, 0.35, 0.3)[way] * _noise(rng, 16, 3, 3)
    return 0.5 + 0.42 * np.sin(phase) + (0.01, 0.03, 0.08)[way] * _noise(rng, 60, 2, 2)


def _weave(way: int, rng: Rng) -> Array:
    x, y = np.sin(2 * np.pi * 2 * FEATURES * _PIXELS / SIZE)
    return _warped(0.5 + 0.5 * (np.maximum(x, y) if way else y), 2, 14, rng)


_MAKERS: dict[str, tuple[Callable[[int, Rng], Array], int]] = {
    "clouds": (_clouds, 4),  # the first, which is smooth, also says where each layer of a material shows
    "speckle": (_speckle, 3),
    "vessels": (_vessels, 4),
    "fibres": (_fibres, 3),
    "wrinkles": (_wrinkles, 3),
    "bands": (_bands, 3),
    "weave": (_weave, 2),
}
