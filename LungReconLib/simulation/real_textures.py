"""Simulated pictures in the look of a real frame: its lung and its wall, as textures under the simulation's shading."""

from dataclasses import replace

import cv2
import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import IGNORED, OUTSIDE_FIELD, WALL, is_lung
from LungReconLib.scope.canvas import CANVAS, Picture

_SHADING_PX = 28  # what varies more slowly is light, and what varies faster is tissue
_PATCHES = 14


class RealTextures:
    def __init__(self, outlined: Picture) -> None:
        self._textures = []
        for region in _regions(outlined):
            inner = cv2.erode(region.view(np.uint8), None).astype(np.float32)
            grey = outlined.colour.mean(axis=2, dtype=np.float32) * inner
            light, weight = (cv2.stackBlur(x, (5 * _SHADING_PX + 1,) * 2) for x in (grey, inner))
            texture = outlined.colour * ((weight + 1e-6) / (light + 8 * weight + 1e-6))[..., None]
            self._textures.append((texture, np.argwhere(inner > 0)[:, ::-1], inner.astype(np.uint8)))

    def painted(self, simulated: Picture, rng: np.random.Generator) -> Picture:
        colour = simulated.colour.astype(np.float32)
        shading = cv2.GaussianBlur(colour.mean(axis=2), (0, 0), rng.uniform(1, 2.5))[..., None]
        for region, (texture, pixels, inner) in zip(_regions(simulated), self._textures):
            if len(pixels) > 400 and region.any():
                colour[region] = (shading * _quilt(texture, pixels, inner, region, rng))[region]
        return replace(simulated, colour=cv2.GaussianBlur(colour, (0, 0), 0.4).clip(0, 255).astype(np.uint8))


def _regions(picture: Picture) -> list[Array]:
    assert picture.mask is not None
    return [picture.mask == WALL, is_lung(picture.mask), picture.mask == IGNORED]


def _quilt(texture: Array, pixels: Array, inner: Array, region: Array, rng: np.random.Generator) -> Array:
    """Turned and scaled copies of the texture, laid until the region is covered."""
    quilt, bare = np.tile(texture[tuple(pixels[0, ::-1])], (*region.shape, 1)), region.astype(np.uint8)
    for _ in range(_PATCHES):
        if (gaps := cv2.findNonZero(bare)) is None:
            break
        source = pixels[rng.integers(len(pixels))].astype(float)
        move = cv2.getRotationMatrix2D(source, rng.uniform(0, 360), np.exp(rng.uniform(-0.3, 0.5)))
        move[:, 2] += gaps[rng.integers(len(gaps))].ravel() - source
        laid = cv2.warpAffine(inner, move, CANVAS, flags=cv2.INTER_NEAREST) & bare
        cv2.copyTo(cv2.warpAffine(texture, move, CANVAS), laid, quilt)
        bare ^= laid
    return quilt


def varied(outlined: Picture, rng: np.random.Generator) -> Picture:
    """Turned, nearer, shifted and lit from another side, so that the look is learned and not the place."""
    assert outlined.mask is not None
    move = cv2.getRotationMatrix2D(rng.uniform(0.3, 0.7, 2) * CANVAS, rng.normal(0, 20), np.exp(rng.uniform(-0.2, 0.4)))
    move[:, 2] += rng.normal(0, 0.1, 2) * CANVAS
    mask = cv2.warpAffine(outlined.mask, move, CANVAS, flags=cv2.INTER_NEAREST, borderValue=OUTSIDE_FIELD)
    light = np.exp(cv2.resize(rng.normal(-0.1, 0.2, (3, 3)), CANVAS, interpolation=cv2.INTER_CUBIC))
    colour = cv2.warpAffine(outlined.colour, move, CANVAS) * (light * (mask != OUTSIDE_FIELD))[..., None]
    return Picture(outlined.pinhole, colour.clip(0, 255).astype(np.uint8), mask != OUTSIDE_FIELD, mask)
