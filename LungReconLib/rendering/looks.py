"""How tissue, light and camera look in a simulated picture. Every picture draws its own look, from wide ranges."""

import colorsys
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from scipy import ndimage

from LungReconLib.core.geometry import Array, unit
from LungReconLib.shape.kernels import kernel

_NOISE = 32  # cells along each side of the periodic noise


class Tissue(NamedTuple):
    colours: Array  # rows: ground, patches, stains, lines, ribs
    scales: Array  # noise cells per mm, from coarse to fine
    patches: float
    stain_from: float  # in standard deviations of the noise
    lines: float
    line_width: float
    speckle: float
    mottle: float
    bumps: float
    gloss: float
    shininess: float
    ribs: float
    rib_width: float
    rib_waves: Array  # per mm
    rib_wobble: float


class Light(NamedTuple):
    position: Array
    falloff: float  # the power of distance, after the camera's own curve
    lambert: float
    ambient: float
    cone: float
    fog: float  # per mm


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _sometimes(rng: np.random.Generator, chance: float, most: float) -> float:
    return rng.random() * most if rng.random() < chance else 0.0


def _colour(rng: np.random.Generator, hues: tuple[float, float], saturations: tuple[float, float], low: float) -> Array:
    hue = rng.uniform(*hues) if rng.random() < 0.96 else rng.random()
    return np.array(colorsys.hsv_to_rgb(hue % 1, rng.uniform(*saturations), _log_uniform(rng, low, 1)))


def random_tissue(rng: np.random.Generator, wall: bool) -> Tissue:
    """Lung is pink to purple with a net or speckle of soot. The wall has the same reds, with fat and ribs."""
    ground = _colour(rng, (-0.06, 0.07), (0.3, 0.85), 0.4) if wall else _colour(rng, (-0.13, 0.05), (0.15, 0.7), 0.55)
    akin = ground * np.exp(rng.normal(-0.05, 0.15) + rng.normal(0, 0.15, 3))
    fat, blood = _colour(rng, (0.04, 0.15), (0.3, 0.8), 0.5), _colour(rng, (-0.03, 0.02), (0.7, 0.95), 0.3)
    line = blood if rng.random() < (0.7 if wall else 0.2) else ground * rng.uniform(0.1, 0.6)
    rib = _colour(rng, (0.02, 0.15), (0.05, 0.8), 0.5)
    patch, stain = fat if wall and rng.random() < 0.5 else akin, fat if rng.random() < 0.3 * (1 + wall) else blood
    sizes_mm = [_log_uniform(rng, 12, 60), _log_uniform(rng, 3, 16), _log_uniform(rng, 0.8, 3.5)]
    return Tissue(
        np.array([ground, patch, stain, line, rib]),
        4 / np.array(sizes_mm),
        rng.random(),
        rng.uniform(1, 3) if rng.random() < 0.3 else 9.0,
        _sometimes(rng, 0.8, 1),
        rng.uniform(0.05, 0.4),
        _sometimes(rng, 0.4, 0.9),
        rng.uniform(0, 0.1),
        _log_uniform(rng, 0.01, 0.15),
        _sometimes(rng, 0.9, 3),
        _log_uniform(rng, 25, 900),
        rng.uniform(0.2, 1) if wall and rng.random() < 0.85 else 0.0,
        rng.uniform(-0.6, 0.6),
        unit(np.array([rng.normal(0, 0.2), rng.normal(0.3, 0.3), 1])) * 2 * np.pi / rng.uniform(14, 34),
        rng.uniform(0, 0.7),
    )


def random_light(rng: np.random.Generator) -> Light:
    """Light falls off with the square of distance; bounced light and the camera's curve flatten that."""
    curve = rng.uniform(0.42, 0.75)
    return Light(
        rng.normal(0, [1.5, 1.5, 0.5]),
        curve * rng.uniform(1.1, 2.1),
        curve * rng.uniform(0.8, 1.5),
        _log_uniform(rng, 0.02, 0.35),
        _sometimes(rng, 0.8, 1.5),
        _sometimes(rng, 0.25, 0.008),
    )


@cache
def _noise() -> Array:
    """Four independent smooth fields of unit variance, whose features are about four cells wide."""
    white = np.random.default_rng(0).standard_normal((_NOISE, _NOISE, _NOISE, 4), np.float32)
    smooth = ndimage.gaussian_filter(white, (1.3, 1.3, 1.3, 0), mode="wrap")
    return smooth / smooth.std()


def lit(kinds: Array, surface: Array, pixel_angle: float, rng: np.random.Generator) -> Array:
    """A float RGB picture, before exposure.

    `kinds` is 0 on the wall, 1 on the lung and 2 on an instrument. `surface` holds each pixel's place in the tissue,
    its place and normal in the camera's frame, and how much shows of ribs (0 to 1) or of a fissure's shadow (0 to -1).
    """
    wall, lung, light = random_tissue(rng, wall=True), random_tissue(rng, wall=False), random_light(rng)
    if rng.random() < 0.15:  # so that colour alone never tells them apart
        wall.colours[0] = lung.colours[0] * np.exp(rng.normal(-0.1, 0.1))
    steel = _colour(rng, (0, 1), (0, 0.15 if rng.random() < 0.8 else 0.9), 0.06)
    instrument = lung._replace(
        colours=np.tile(steel, (5, 1)), speckle=0.0, bumps=0.01, mottle=0.02, shininess=_log_uniform(rng, 8, 300)
    )
    picture = np.zeros((*kinds.shape, 4), np.float32)
    picture[..., 3] = 1
    for kind, tissue in enumerate((wall, lung, instrument)):
        _shade(picture, kinds == kind, surface, tissue, light, _noise(), rng.uniform(900, 1000, 3), pixel_angle)
    return picture


@njit(inline="always", fastmath=True)
def _noise_at(noise: Array, x: float, y: float, z: float, into: Array) -> None:
    i, j, k = int(x), int(y), int(z)
    into[:] = 0
    for a in range(2):
        for b in range(2):
            for c in range(2):
                weight = (x - i if a else 1 + i - x) * (y - j if b else 1 + j - y) * (z - k if c else 1 + k - z)
                for n in range(4):
                    into[n] += weight * noise[(i + a) & (_NOISE - 1), (j + b) & (_NOISE - 1), (k + c) & (_NOISE - 1), n]


@njit(inline="always", fastmath=True)
def _step(value: float) -> float:
    t = min(max(value, 0.0), 1.0)
    return t * t * (3 - 2 * t)


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _shade(
    picture: Array, where: Array, surface: Array, t: Tissue, light: Light, noise: Array, shift: Array, pixel: float
) -> None:
    """The fourth channel is how much of the tissue shows through the smoke."""
    coarse, middle, fine = np.empty(4), np.empty(4), np.empty(4)
    colours, (s0, s1, s2), (kx, ky, kz), (ox, oy, oz) = t.colours, t.scales, t.rib_waves, light.position
    for y in range(where.shape[0]):
        for x in range(where.shape[1]):
            if not where[y, x]:
                continue
            u, v, w = surface[y, x, 0] + shift[0], surface[y, x, 1] + shift[1], surface[y, x, 2] + shift[2]
            px, py, pz = surface[y, x, 3] - ox, surface[y, x, 4] - oy, surface[y, x, 5] - oz
            nx, ny, nz, mark = surface[y, x, 6], surface[y, x, 7], surface[y, x, 8], surface[y, x, 9]
            distance = np.sqrt(px * px + py * py + pz * pz) + 1e-3
            slant = abs(nx * px + ny * py + nz * pz) / distance
            footprint = pixel * distance / np.sqrt(max(slant, 0.05))  # detail finer than a pixel averages out
            sharp, grainy = 1 / (1 + (0.5 * footprint * s1) ** 2), 1 / (1 + (0.5 * footprint * s2) ** 2)
            _noise_at(noise, u * s0, v * s0, w * s0, coarse)
            _noise_at(noise, v * s1, w * s1, u * s1, middle)
            _noise_at(noise, w * s2, u * s2, v * s2, fine)
            nx += t.bumps * (sharp * middle[1] + grainy * fine[1])
            ny += t.bumps * (sharp * middle[2] + grainy * fine[2])
            nz += t.bumps * (sharp * middle[3] + grainy * fine[3])
            facing = abs(nx * px + ny * py + nz * pz) / distance / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-9)

            patch = t.patches * _step(0.5 + 0.3 * coarse[0] + 0.12 * sharp * middle[1])
            stain = 0.8 * _step(2 * (coarse[1] + 0.3 * middle[2] - t.stain_from))
            spread = t.line_width + 0.35 * footprint * s1
            line = _step(1 - abs(middle[0] + 0.25 * grainy * fine[0]) / spread) * t.line_width / spread
            line *= t.lines * _step(0.8 + 0.35 * coarse[2])
            line = max(line, t.speckle * grainy * _step(fine[1] + 0.6 * middle[3] - 1.3))
            rib, shadow = 0.0, 1 + min(mark, 0.0)
            if t.ribs:
                wave = np.sin(u * kx + v * ky + w * kz + t.rib_wobble * coarse[3] + 0.1 * middle[3])
                rib = t.ribs * mark * _step(0.5 + (wave - t.rib_width) * (0.5 + t.patches))
            off_axis = 1 - (pz / distance) ** 2
            reach = np.exp(light.falloff * np.log(50 / (distance + 4)) - light.cone * off_axis)
            diffuse = reach * shadow * (light.ambient + (1 - light.ambient) * facing) ** light.lambert
            diffuse *= 1 + t.mottle * (sharp * middle[2] + grainy * fine[3])
            glare = reach * t.gloss * np.exp(t.shininess * (facing - 1)) if t.shininess * (1 - facing) < 7 else 0.0
            for c in range(3):
                albedo = colours[0, c] + patch * (colours[1, c] - colours[0, c])
                albedo += rib * (colours[4, c] - albedo)
                albedo += stain * (colours[2, c] - albedo)
                albedo += line * (colours[3, c] - albedo)
                picture[y, x, c] = albedo * diffuse + glare
            picture[y, x, 3] = 1 / (1 + light.fog * distance)


def photographed(picture: Array, field: Array, rng: np.random.Generator) -> Array:
    """Through smoke and a lens, exposed and recorded as 8-bit RGB."""
    colour, clear = np.ascontiguousarray(picture[..., :3]), picture[..., 3]
    levels = np.sort(colour[::6, ::6][field[::6, ::6]].max(axis=1))
    level = levels[int(len(levels) * rng.uniform(0.75, 0.98))]
    gains = np.exp(rng.normal(0, 0.08, 3)) * rng.uniform(0.5, 1) / (level + 1e-6)
    if rng.random() < 0.3:
        cloud = rng.normal(rng.uniform(0, 0.35), 0.13, rng.integers(2, 7, 2)).astype(np.float32)
        clear = clear * (1 - cv2.resize(cloud, field.shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0, 0.7))
    smoke = (*(rng.uniform(0.3, 0.8) * np.exp(rng.normal(0, 0.05, 3))), 0)
    colour = cv2.subtract(cv2.multiply(colour, (*gains, 0)).clip(0, 1.5), smoke)
    colour = cv2.add(cv2.multiply(colour, cv2.merge([clear] * 3)), smoke)
    colour = cv2.GaussianBlur(colour, (0, 0), 0.5 + _sometimes(rng, 0.3, 1.2), sigmaY=0.5 + _sometimes(rng, 0.2, 1.2))
    grain = rng.standard_normal(field.shape, np.float32) * np.float32(_log_uniform(rng, 0.001, 0.015))
    colour = cv2.add(colour, cv2.merge([grain] * 3)).clip(0)
    return cv2.copyTo(cv2.convertScaleAbs(colour, alpha=255), field.view(np.uint8))
