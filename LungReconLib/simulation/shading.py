"""From surfaces to light: materials are painted on, and lit by a lamp at the lens and by what bounces in the cavity."""

from typing import Any

import cv2
import numpy as np
from numba import njit

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array
from LungReconLib.core.kernels import eased, kernel
from LungReconLib.scope.canvas import rays_of
from LungReconLib.simulation.materials import Material
from LungReconLib.simulation.patterns import FEATURES, LEVELS, SIZE
from LungReconLib.simulation.sampling import Rng, log_uniform, sometimes

PAINT_CHANNELS = 6  # linear RGB, relief in mm, gloss and shininess
_LEVEL_STARTS = np.cumsum([0, *((SIZE >> level) ** 2 for level in range(LEVELS - 1))])
_F: Any = np.float32  # keeps the kernels in single precision


def paint(painted: Array, weights: Array, uv: Array, material: Material) -> None:
    """Adds the material to each pixel by its weight. `uv` is the pixel's place on the surface, in mm."""
    ground = np.array([*material.ground, 0, material.gloss, material.shininess], _F)
    regions = np.append(SIZE / FEATURES / material.regions_mm, material.rng.uniform(0, SIZE, 4)).astype(_F)
    layers = np.array(material.layers, _F).reshape(-1, 17)
    _paint(painted, weights.astype(_F), np.ascontiguousarray(uv), ground, layers, regions, material.patterns.mipmaps)


@njit(inline="always", fastmath=True)
def _sampled(mipmaps: Array, pattern: int, level: int, x: float, y: float) -> float:
    size, scale = SIZE >> level, _F(SIZE >> level) * _F(1 / SIZE)
    x, y = x * scale - _F(0.5), y * scale - _F(0.5)
    left, top = np.floor(x), np.floor(y)
    i, j, start = int(left), int(top), _LEVEL_STARTS[level]
    upper, lower = start + (j & (size - 1)) * size, start + ((j + 1) & (size - 1)) * size
    i, k, row = i & (size - 1), (i + 1) & (size - 1), np.uint64(pattern)
    a, b = _F(mipmaps[row, np.uint64(upper + i)]), _F(mipmaps[row, np.uint64(upper + k)])
    c, d = _F(mipmaps[row, np.uint64(lower + i)]), _F(mipmaps[row, np.uint64(lower + k)])
    a, c = a + (b - a) * (x - left), c + (d - c) * (x - left)
    return (a + (c - a) * (y - top)) * _F(1 / 65535)


@njit(inline="always", fastmath=True)
def _step_squared(uv: Array, y: int, x: int, dy: int, dx: int) -> float:
    """To the nearer neighbour on the surface; the other may lie across an edge."""
    ahead = (uv[y + dy, x + dx, 0] - uv[y, x, 0]) ** 2 + (uv[y + dy, x + dx, 1] - uv[y, x, 1]) ** 2
    return min(ahead, (uv[y - dy, x - dx, 0] - uv[y, x, 0]) ** 2 + (uv[y - dy, x - dx, 1] - uv[y, x, 1]) ** 2)


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _paint(
    painted: Array, weights: Array, uv: Array, ground: Array, layers: Array, regions: Array, maps: Array
) -> None:
    height, width = weights.shape
    shows = np.empty(4, _F)
    for y in range(height):
        for x in range(width):
            weight = weights[y, x]
            if weight <= 0:
                continue
            row, column = min(max(y, 1), height - 2), min(max(x, 1), width - 2)
            steps = _step_squared(uv, row, column, 0, 1) * _step_squared(uv, row, column, 1, 0)
            u, v, detail = uv[y, x, 0], uv[y, x, 1], _F(0.25) * np.log2(steps + _F(1e-16)) + _F(0.2)
            first = _sampled(maps, 0, 0, u * regions[0] + regions[1], v * regions[0] + regions[2])
            second = _sampled(maps, 0, 0, v * regions[0] + regions[3], u * regions[0] + regions[4])
            shows[0], shows[1], shows[2], shows[3] = first, second, _F(1) - first, _F(1) - second
            red, green, blue, relief = ground[0], ground[1], ground[2], _F(0)
            for n in range(len(layers)):
                present = eased((shows[int(layers[n, 14])] - layers[n, 15]) * _F(4) + _F(0.4))
                if present <= 0:
                    continue
                level = min(max(int(detail + layers[n, 7]), 0), LEVELS - 1)
                s = layers[n, 1] * u + layers[n, 2] * v + layers[n, 5]
                t = layers[n, 3] * u + layers[n, 4] * v + layers[n, 6]
                amount = present * eased((_sampled(maps, int(layers[n, 0]), level, s, t) - layers[n, 8]) * layers[n, 9])
                cover, tints = min(amount * abs(layers[n, 10]), _F(1)), layers[n, 10] < 0
                red += cover * (layers[n, 11] * (red if tints else _F(1)) - red)
                green += cover * (layers[n, 12] * (green if tints else _F(1)) - green)
                blue += cover * (layers[n, 13] * (blue if tints else _F(1)) - blue)
                relief += amount * layers[n, 16]
            painted[y, x, 0] += weight * red
            painted[y, x, 1] += weight * green
            painted[y, x, 2] += weight * blue
            painted[y, x, 3] += weight * relief
            painted[y, x, 4] += weight * ground[4] * eased(_F(0.6) + _F(3) * (first - second))  # wet and dry places
            painted[y, x, 5] += weight * ground[5]


def lit(painted: Array, normals: Array, depth: Array, pinhole: Scope, rng: Rng) -> Array:
    """Linear RGB, before exposure. Normals are in the camera's frame."""
    x, y = (rays.ravel().astype(_F) for rays in rays_of(pinhole))
    relief = cv2.GaussianBlur(np.ascontiguousarray(painted[..., 3]), (3, 3), 0.7)
    lamp = [*rng.normal(0, [2, 2, 0.5]), rng.uniform(1.2, 2.1), sometimes(rng, 0.8, 2.5)]
    # Tissue scatters light under its surface, which softens shading, and reddens it where light grazes.
    surface = [log_uniform(rng, 0.02, 0.4), rng.uniform(0.5, 1), rng.uniform(0, 0.4), log_uniform(rng, 50, 800)]
    highlights = [log_uniform(rng, 0.7, 12) * (rng.random() < 0.93), sometimes(rng, 0.7, 0.1)]
    picture = _direct(painted, relief, normals, depth, x, y, np.array([*lamp, *surface, *highlights], _F))

    size = depth.shape[::-1]
    small = cv2.resize(picture, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_NEAREST)
    small = np.minimum(small, np.percentile(small[::2, ::2], 85))
    near, overall = cv2.GaussianBlur(small, (0, 0), rng.uniform(1.5, 5)), np.median(small[::2, ::2], axis=(0, 1))
    bounced = _F(sometimes(rng, 0.7, 1.2)) * near + _F(log_uniform(rng, 0.03, 1.2)) * overall
    bounced += _F(rng.uniform(0.3, 1)) * (bounced.mean(axis=2, keepdims=True) - bounced)
    picture += cv2.resize(bounced, size) * painted[..., :3]
    if strength := sometimes(rng, 0.6, 6):  # ambient occlusion: folds and gaps get less light
        logarithm = np.log(depth)
        sunk = (logarithm - cv2.blur(logarithm, (int(rng.integers(3, 14)) * 2 + 1,) * 2)).clip(0, 0.12)
        picture *= np.exp(_F(-strength) * sunk)[..., None]
    return picture


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _direct(painted: Array, relief: Array, normals: Array, depth: Array, xs: Array, ys: Array, light: Array) -> Array:
    height, width = depth.shape
    picture = np.empty((height, width, 3), _F)
    lamp_x, lamp_y, lamp_z, falloff, cone, ambient, matte_relief, reddening, shininess, glints, sheen = light
    for y in range(height):
        for x in range(width):
            z = depth[y, x]
            px, py, pz = xs[x] * z - lamp_x, ys[y] * z - lamp_y, z - lamp_z
            distance = np.sqrt(px * px + py * py + pz * pz) + _F(1e-3)
            nx, ny, nz = normals[y, x, 0], normals[y, x, 1], normals[y, x, 2]
            scale = _F(1) / np.sqrt(nx * nx + ny * ny + nz * nz + _F(1e-9))
            px, py, pz, nx, ny, nz = px / distance, py / distance, pz / distance, nx * scale, ny * scale, nz * scale
            smooth = max(-(nx * px + ny * py + nz * pz), _F(0))
            # The relief's slope, from the neighbouring pixels.
            scale = (_F(0.25) + _F(0.75) * smooth) / (_F(2) * z)
            across = (relief[y, min(x + 1, width - 1)] - relief[y, max(x - 1, 0)]) * scale / (xs[1] - xs[0])
            down = (relief[min(y + 1, height - 1), x] - relief[max(y - 1, 0), x]) * scale / (ys[1] - ys[0])
            nx, ny = nx - min(max(across, _F(-0.8)), _F(0.8)), ny - min(max(down, _F(-0.8)), _F(0.8))
            rough = max(-(nx * px + ny * py + nz * pz) / np.sqrt(nx * nx + ny * ny + nz * nz + _F(1e-9)), _F(0))
            facing = ambient + (_F(1) - ambient) * (smooth + matte_relief * (rough - smooth))
            reach = np.exp(falloff * np.log(_F(50) / (distance + _F(4))) - cone * (_F(1) - pz * pz))
            off = shininess * painted[y, x, 5] * (_F(1) - rough)
            glare = sheen * rough**8 + (glints * np.exp(-off) if off < 8 else _F(0))
            glare *= reach * painted[y, x, 4]
            dimmed = _F(1) - reddening * (_F(1) - facing)
            picture[y, x, 0] = painted[y, x, 0] * reach * facing + glare
            picture[y, x, 1] = painted[y, x, 1] * reach * facing * dimmed + glare
            picture[y, x, 2] = painted[y, x, 2] * reach * facing * dimmed + glare
    return picture
