"""The rim of the scope's field: a sharp step down to darkness, along a circle."""

from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.geometry import Array

_LEVELS = (12, 24, 44)  # of 255. Outside is black, or lit by flare up to the last of these
_LEAST_STEP = 1.3  # the ratio of brightness across the rim
_TRIALS, _ANGLES = 240, 160


@dataclass(frozen=True)
class Circle:
    centre: Array
    radii: Array  # across and down; they differ if pixels are not square

    def points(self, count: int) -> Array:
        return self.centre + self.radii * _ring(count)


def _ring(count: int) -> Array:
    turn = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(turn), np.sin(turn)])


def lit_outline(brightness: Array, level: float) -> Array:
    """Of the largest lit region, without thin strokes."""
    lit = cv2.morphologyEx((brightness > level).view(np.uint8), cv2.MORPH_OPEN, None)
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(outlines, key=cv2.contourArea).reshape(-1, 2) if outlines else np.zeros((0, 2), np.int32)


def circle_in(small: Array, brightness: Array) -> Circle | None:
    """Found in the shrunk brightness, and refined in the whole."""
    size, rng = np.array(small.shape[::-1]), np.random.default_rng(0)
    rims = (x[((x > 2) & (x < size - 3)).all(axis=1)] for x in (lit_outline(small, level) for level in _LEVELS))
    draws = [rim[rng.integers(len(rim), size=(_TRIALS // 3, 4))] for rim in rims if len(rim) >= 30]
    if not draws:
        return None
    (plain, length), (oval, oval_length) = (_best(small, *_through(np.vstack(draws), oval)) for oval in (False, True))
    # A short arc says little about a second radius, and an oval fits many a shadow.
    is_oval = oval_length > max(1.25 * length, 0.6 * size.min())
    if not max(length, oval_length * is_oval):
        return None
    found, scale = oval if is_oval else plain, np.array(brightness.shape[::-1]) / size
    circle = Circle((found.centre + 0.5) * scale - 0.5, found.radii * scale)
    for _ in range(2):
        circle = _refined(brightness, circle, scale.max(), is_oval)
    return circle


def _through(points: Array, oval: bool) -> tuple[Array, Array]:
    """Centres and radii, by least squares, for each set of points (sets, n, 2)."""
    middle = points.mean(axis=1)
    x, y = (points - middle[:, None]).transpose(2, 0, 1)
    terms = np.stack([2 * x, 2 * y, 1 + 0 * x, *([-y * y] if oval else [])], axis=2)
    products = terms.swapaxes(1, 2) @ terms + 1e-6 * np.eye(terms.shape[2])
    solved = np.linalg.solve(products, terms.swapaxes(1, 2) @ (x * x + y * y)[..., None])[..., 0].T
    squash = (1 + solved[3]).clip(0.25, 4) if oval else np.ones(len(points))
    across = np.sqrt((solved[2] + solved[0] ** 2 + solved[1] ** 2 / squash).clip(1))
    return middle + np.column_stack([solved[0], solved[1] / squash]), np.column_stack([across, across / squash**0.5])


def _sampled(picture: Array, points: Array) -> Array:
    """For points (rows, columns, 2). NaN outside the picture."""
    x, y = (points[..., axis].astype(np.float32) for axis in (0, 1))
    inside = (x >= 1) & (y >= 1) & (x <= picture.shape[1] - 2) & (y <= picture.shape[0] - 2)
    return np.where(inside, cv2.remap(picture, x, y, cv2.INTER_LINEAR), np.nan)


def _is_rim(inner: Array, outer: Array) -> Array:
    return (inner + 6 > _LEAST_STEP * (outer + 6)) & (inner > outer + 6) & (outer < _LEVELS[-1])


def _best(small: Array, centres: Array, radii: Array) -> tuple[Circle, float]:
    """With the length of rim that it has, or 0 if none is plausible."""
    size, ring = np.array(small.shape[::-1]), np.asfortranarray(_ring(_ANGLES))
    # With x and y as planes, which numpy works through several times as fast as pairs.
    rings = (centres.T[..., None] + (radii.T[..., None] + step) * ring.T[:, None] for step in (-1.5, 1.5))
    inner, outer = (_sampled(small, np.moveaxis(planes, 0, -1)) for planes in rings)
    found, lit_outside = _is_rim(inner, outer).sum(axis=1), (outer > 2 * _LEVELS[-1]).sum(axis=1)
    lengths = found * radii.mean(axis=1) * 2 * np.pi / _ANGLES
    plausible = (found > 0.35 * np.isfinite(inner + outer).sum(axis=1)) & (lit_outside < 0.2 * found)
    plausible &= (np.abs(centres / size - 0.5) < 0.3).all(axis=1) & (radii.min(axis=1) > 0.2 * size.min())
    lengths *= plausible & (lengths > 0.2 * size.max()) & (radii.max(axis=1) < 1.5 * radii.min(axis=1))
    best = lengths.argmax()
    return Circle(centres[best], radii[best]), float(lengths[best])


def _refined(brightness: Array, circle: Circle, coarse_pixel: float, oval: bool) -> Circle:
    """Through the points where the brightness is half way down."""
    ring, steps = _ring(3 * _ANGLES), np.linspace(-2.5, 2.5, 21) * coarse_pixel
    profiles = _sampled(brightness, circle.centre + (circle.radii + steps[:, None, None]) * ring)
    inner, outer = profiles[:3].mean(axis=0), profiles[-3:].mean(axis=0)
    kept = _is_rim(inner, outer)
    if kept.sum() < 8:
        return circle
    lit = ((profiles[:, kept] - outer[kept]) / (inner - outer)[kept]).clip(0, 1).mean(axis=0)
    points = circle.centre + (circle.radii + (2 * lit[:, None] - 1) * steps[-1] * 21 / 20) * ring[kept]
    for _ in range(3):
        misses = np.abs(np.linalg.norm((points - circle.centre) / circle.radii, axis=1) - 1)
        centres, radii = _through(points[None, misses <= 2 * np.median(misses)], oval)
        circle = Circle(centres[0], radii[0])
    return circle
