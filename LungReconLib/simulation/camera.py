"""What lies between the light and the recorded picture: smoke, the lens, its field, and the camera's processing."""

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array
from LungReconLib.scope.canvas import CANVAS, rays_of
from LungReconLib.scope.lens import spanning
from LungReconLib.simulation.sampling import Rng, log_uniform, smooth_noise, sometimes

_F = np.float32
_LUMINANCE = np.array([[0.4, 0.45, 0.15]], _F)


def random_field(rng: Rng) -> tuple[Scope, Array]:
    """A canvas for some scope of 48° to 120°, and its field: a circle or an octagon, which the picture may cut off."""
    radius = np.tan(np.radians(rng.uniform(24, 48) if rng.random() < 0.75 else rng.uniform(45, 60)))
    half = radius * np.minimum(rng.uniform(0.45, 1.15) * np.array([rng.uniform(1.0, 1.8), 1]), 1)
    centre = rng.normal(0, 0.02, 2)
    pinhole = spanning(centre - half, centre + half, *CANVAS)
    x, y = (np.abs(rays - middle).astype(_F) for rays, middle in zip(rays_of(pinhole), centre))
    if rng.random() < 0.12:
        return pinhole, x / half[0] + y / half[1] < rng.uniform(1.4, 1.8)
    return pinhole, x * x + y * y < radius**2


def photographed(light: Array, depth: Array, field: Array, metered: Array, rng: Rng) -> Array:
    """From linear RGB to 8 bits, exposed for the part of the field that is `metered`."""
    picture = _exposed(_smoky(_flattened(light, depth, rng), depth, metered, rng), metered, rng)
    return cv2.copyTo(_recorded(_blurred(picture, depth, rng), rng), field.view(np.uint8))


def _flattened(light: Array, depth: Array, rng: Rng) -> Array:
    """Local tone mapping lifts the dark distance, and so hides depth. The sharper kind leaves no step at an edge."""
    way, strength = rng.random(), _F(rng.uniform(0.2, 0.9))
    if way < 0.25:
        small = cv2.resize(cv2.transform(light, _LUMINANCE), None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
        around = cv2.GaussianBlur(np.log(small + _F(1e-4)), (0, 0), log_uniform(rng, 1, 6))
        gain = cv2.resize(np.exp(-strength * around), depth.shape[::-1])
    elif way < 0.5:
        gain = cv2.pow(cv2.blur(depth, (int(rng.integers(1, 5)) ** 2,) * 2) / _F(50), 2 * float(strength))
    elif way < 0.62:  # a second lamp, or a shadow
        gain = np.exp(_F(0.6) * strength * smooth_noise(depth.shape, int(rng.integers(2, 6)), rng))
    else:
        return light
    return light * gain[..., None]


def _level(light: Array, field: Array, share: float) -> float:
    return float(np.quantile(light[::8, ::8][field[::8, ::8]].max(axis=1), share)) + 1e-6


def _smoky(light: Array, depth: Array, field: Array, rng: Rng) -> Array:
    if rng.random() > 0.22:
        return light
    cloud = _F(log_uniform(rng, 0.02, 0.25)) + _F(0.05) * smooth_noise(depth.shape, int(rng.integers(2, 8)), rng)
    clear = (1 - cloud.clip(0, 0.7)) / (1 + _F(sometimes(rng, 0.5, 0.003)) * depth)
    smoke = (*(_level(light, field, 0.6) * rng.uniform(0.2, 1) * np.exp(rng.normal(0, 0.08, 3))), 0)
    return cv2.add(cv2.subtract(light, smoke) * clear[..., None], smoke)


def _exposed(light: Array, field: Array, rng: Rng) -> Array:
    """White balance from orange to violet, a colour matrix, and an exposure that may burn the near tissue out."""
    warmth, tint = rng.normal(0, [0.15, 0.07]) * (2.3 if rng.random() < 0.2 else 1)
    saturation = np.exp(rng.normal(-0.05, 0.13))
    matrix = (saturation * np.eye(3) + (1 - saturation) * _LUMINANCE) * np.exp([warmth, tint, -warmth])
    exposure = log_uniform(rng, 0.3, 1) if rng.random() < 0.85 else log_uniform(rng, 1, 3)
    light = cv2.transform(light, matrix * exposure / _level(light, field, rng.uniform(0.75, 0.97)))
    # Light spreads in the lens before the sensor clips it, which rounds the glints.
    light = cv2.GaussianBlur(cv2.min(light, (6, 6, 6, 0)), (3, 3), rng.uniform(0.45, 0.8))
    if bloom := sometimes(rng, 0.3, 0.25):
        small = cv2.resize(light, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
        light = cv2.addWeighted(light, 1 - bloom, cv2.resize(cv2.blur(small, (5, 5)), field.shape[::-1]), bloom, 0)
    # The camera's curve, as a table over the square root.
    linear, knee = (np.arange(256) / 160) ** 2, rng.uniform(2, 10)
    curve = (linear / (1 + linear**knee) ** (1 / knee)) ** rng.uniform(0.4, 0.7)
    black = rng.normal(0, 0.03)
    table = (262 * (black + (1 - black) * curve)).clip(0, 255).astype(np.uint8)
    return cv2.LUT(cv2.convertScaleAbs(cv2.sqrt(cv2.max(light, (0, 0, 0, 0))), alpha=160), table)


def _blurred(picture: Array, depth: Array, rng: Rng) -> Array:
    if rng.random() < 0.2:  # out of focus, near or far, or behind a smear
        away = np.abs(np.log(depth / rng.choice(depth[::16, ::16].ravel())))
        blur = (away if rng.random() < 0.7 else smooth_noise(depth.shape, 4, rng)).clip(0, 1)
        picture = cv2.blendLinear(cv2.GaussianBlur(picture, (0, 0), rng.uniform(1, 2.5)), picture, blur, 1 - blur)
    if rng.random() < 0.15:  # in motion
        trail, (x, y) = np.zeros((9, 9), _F), np.rint(rng.normal(0, 2, 2).clip(-4, 4)).astype(int).tolist()
        cv2.line(trail, (4 - x, 4 - y), (4 + x, 4 + y), 1)
        picture = cv2.filter2D(picture, -1, trail / trail.sum())
    if rng.random() < 0.2:  # a coarser sensor
        scale = rng.uniform(0.4, 0.9)
        small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        picture = cv2.resize(small, depth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return picture


def _recorded(picture: Array, rng: Rng) -> Array:
    """With noise, sharpening, burnt-in text and compression."""
    grain = rng.integers(256, size=(*picture.shape[:2], 3 if rng.random() < 0.4 else 1), dtype=np.uint8)
    noise = log_uniform(rng, 0.004, 0.06)
    picture = cv2.addWeighted(picture, 1, grain if grain.shape[2] == 3 else cv2.merge([grain] * 3), noise, -128 * noise)
    if sharpening := sometimes(rng, 0.5, 1.6):
        soft = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.7, 2))
        picture = cv2.addWeighted(picture, 1 + sharpening, soft, -sharpening, 0)
    if rng.random() < 0.08:
        text = "".join(map(chr, rng.integers(48, 91, rng.integers(1, 12))))
        colour = (255, 255, int(rng.choice([0, 255]))) if rng.random() < 0.7 else (0, 0, 0)
        cv2.putText(picture, text, rng.integers(CANVAS).tolist(), 0, rng.uniform(0.3, 0.9), colour, 1, cv2.LINE_AA)
    if rng.random() < 0.6:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 96))]
        picture = cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_COLOR)
    return picture
