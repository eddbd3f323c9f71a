"""The pictures that the translation learns to turn into simulated contours.

A real outline differs from every simulated one, because the lung did not collapse as the mean does, and the
field's rim and instruments hide part of it. A few dozen real frames are also too few for a fully connected network.
So each simulated outline is bent and partly hidden, and the example frames are bent until they have that outline.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.baseline.contours import POOLED_SIZE, Simulated, pooled
from LungReconLib.baseline.observation import Observation
from LungReconLib.core.geometry import Array, unit

_WIDTH, _HEIGHT = POOLED_SIZE
_PIXELS = np.stack(np.meshgrid(np.arange(_WIDTH), np.arange(_HEIGHT)), axis=-1).astype(np.float32)
_CENTRED = _PIXELS - _PIXELS.mean(axis=(0, 1))
_KINDS = 1024  # of bends and of fields, which are paired at random
_STRIP_DEPTH = 40


@dataclass(frozen=True)
class Pictures:
    """Pooled inputs (n, height, width[, 3]) with the contours to translate them into, all 0 to 255."""

    inputs: Array
    visible: Array
    targets: Array


def bent_contours(simulated: Simulated, rng: np.random.Generator) -> Pictures:
    bends, visible = _bends(rng), _fields(rng)[rng.integers(_KINDS, size=len(simulated.contours))]
    chosen = rng.integers(_KINDS, size=len(visible))
    inputs = np.array([_bent(contour, bends[kind]) for contour, kind in zip(simulated.contours, chosen)])
    return Pictures(inputs & visible, visible, simulated.contours)


def real_frames(examples: Sequence[Observation]) -> Pictures:
    """The examples as they are, and mirrored, each with its own mask's contour."""
    columns = zip(*((pooled(x.colour), pooled(x.visible), x.contour()) for x in examples))
    return Pictures(*(np.concatenate([column, np.flip(column, axis=2)]) for column in map(np.array, columns)))


def strip_of(example: Observation) -> Array | None:
    """The frame unrolled along its outline: wall in the upper rows, lung in the lower. None if it has no outline."""
    assert example.lung is not None
    lung, shown = pooled(example.lung) > 127, pooled(example.visible) > 250
    if min((lung & shown).sum(), (~lung & shown).sum()) < 20:
        return None
    down = unit(_CENTRED[lung & shown].mean(axis=0) - _CENTRED[~lung & shown].mean(axis=0))
    steps = np.arange(-_WIDTH * 0.6, _WIDTH * 0.6)
    grid = steps[:, None, None] * np.array([down[1], -down[0]]) + steps[:, None] * down + _PIXELS.mean(axis=(0, 1))
    grid = grid.astype(np.float32)
    colours = cv2.remap(pooled(example.colour), grid, None, cv2.INTER_LINEAR)
    kinds = cv2.remap((shown * (1 + lung)).astype(np.uint8), grid, None, cv2.INTER_NEAREST)
    columns = []
    for colour, kind in zip(colours, kinds):
        edges = np.flatnonzero((kind[:-1] == 1) & (kind[1:] == 2))
        if len(edges):
            row = np.arange(len(kind))
            wall, inside = colour[(row <= edges[0]) & (kind == 1)], colour[(row > edges[0]) & (kind == 2)]
            if min(len(wall), len(inside)) >= 3:
                columns.append(np.vstack([_deepened(wall[::-1])[::-1], _deepened(inside)]))
    return np.stack(columns, axis=1) if len(columns) >= 10 else None


def _deepened(run: Array) -> Array:
    """A run of pixels from the outline outwards, continued by going to and fro in its far half."""
    half = len(run) // 2
    return np.vstack([run[:half], np.pad(run[half:], ((0, _STRIP_DEPTH), (0, 0)), "symmetric")])[:_STRIP_DEPTH]


def bent_frames(simulated: Simulated, strips: Sequence[Array], rng: np.random.Generator) -> Pictures:
    count = len(simulated.masks)
    bends, visible = _bends(rng), _fields(rng)[rng.integers(_KINDS, size=count)]
    walls = rng.integers(len(strips), size=count)
    lungs = np.where(rng.random(count) < 0.5, walls, rng.integers(len(strips), size=count))
    along_scales = rng.uniform(0.5, 1.3, count) * rng.choice([-1, 1], count)
    depth_scales, shifts = rng.uniform(0.6, 1.4, count), rng.normal(0, 6, count)
    gains = np.exp(rng.normal(0, 0.12, (count, 2, 1)) + rng.normal(0, 0.05, (count, 2, 3)))
    inputs = np.empty((count, _HEIGHT, _WIDTH, 3), np.uint8)
    for n, kind in enumerate(rng.integers(_KINDS, size=count)):
        cover = _bent(simulated.masks[n], bends[kind])
        lung = cv2.compare(cover, 127, cv2.CMP_GT)
        inward, outward = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (lung, ~lung))
        depth = np.clip((inward - outward) * np.float32(depth_scales[n]), 1 - _STRIP_DEPTH, _STRIP_DEPTH - 1)
        moments = cv2.moments(cover)
        down = unit(np.array([moments["m10"], moments["m01"]]) / (moments["m00"] + 1) - np.array(POOLED_SIZE) / 2)
        along = _CENTRED @ (along_scales[n] * np.array([down[1], -down[0]])).astype(np.float32)
        layers = []
        for strip, gain in zip((strips[lungs[n]], strips[walls[n]]), gains[n]):
            x = along + np.float32(strip.shape[1] / 2 + shifts[n])
            layer = cv2.remap(
                strip, x, depth + np.float32(_STRIP_DEPTH - 0.5), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
            )
            layers.append(cv2.multiply(layer, (*gain, 1)))
        share = cover * np.float32(1 / 255)
        inputs[n] = cv2.blendLinear(*layers, share, 1 - share)
    return Pictures(inputs, visible, simulated.contours)


def _bent(picture: Array, bend: Array) -> Array:
    return cv2.remap(picture, bend, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def _bends(rng: np.random.Generator) -> Array:
    """Smooth maps for `cv2.remap`, from none at all to about a pooled pixel."""

    def smooth(rows: int, columns: int) -> Array:
        knots = rng.standard_normal((_KINDS, rows, columns, 2), np.float32)
        return np.array([cv2.resize(knot, POOLED_SIZE, interpolation=cv2.INTER_CUBIC) for knot in knots])

    amounts = rng.random((_KINDS, 1, 1, 1), np.float32)
    return _PIXELS + amounts * (smooth(3, 4) + 0.4 * smooth(6, 9))


def _fields(rng: np.random.Generator) -> Array:
    """What may be visible: a round field, the picture's edges, and sometimes an instrument."""
    fields = np.zeros((_KINDS, _HEIGHT, _WIDTH), np.uint8)
    for field in fields:
        centre, reach = rng.normal(0.5, 0.015, 2) * POOLED_SIZE, rng.uniform(0.25, 0.7) * _WIDTH
        cv2.ellipse(field, (tuple(centre), (2 * reach, 2 * reach * rng.uniform(0.65, 1.3)), 0), 255, -1)
        bar, margin = rng.integers(1, 4 if rng.random() < 0.7 else 11), rng.integers(1, 3)
        field[:bar] = field[-bar:] = field[:, :margin] = field[:, -margin:] = 0
        if rng.random() < 0.25:
            tip, end = (rng.random((2, 2)) * POOLED_SIZE).astype(int).tolist()
            cv2.line(field, tip, end, 0, int(rng.integers(3, 8)))
    return fields
