"""Between the scope's distorted frames and the pinhole pictures that are simulated and drawn."""

from functools import lru_cache

import cv2
import numpy as np

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array

FOV_DEGREES = (20.0, 140.0)
_WIDEST = float(np.tan(np.radians(FOV_DEGREES[1] / 2)))
LensKey = tuple[int, int, tuple[float, ...], tuple[float, ...]]


def distorted(scope: Scope, rays: Array) -> Array:
    """The pixels of rays (n, 2), given as x/z and y/z."""
    points = np.column_stack([rays, np.ones(len(rays))])
    return cv2.projectPoints(points, np.zeros(3), np.zeros(3), scope.matrix, scope.distortion)[0].reshape(-1, 2)


def _valid_radius(scope: Scope) -> float:
    """Past the radius where a calibration's polynomial turns back, far rays would land in the picture again."""
    radii = np.linspace(0, _WIDEST, 400)
    turned = np.flatnonzero(np.diff(distorted(scope, np.column_stack([radii, 0 * radii]))[:, 0]) <= 0)
    return float(radii[max(turned[0], 1)]) if len(turned) else _WIDEST


def spanning(low: Array, high: Array, width: int, height: int) -> Scope:
    focal = np.array([width, height]) / (high - low)
    centre = -low * focal - 0.5
    return Scope(width, height, np.array([[focal[0], 0, centre[0]], [0, focal[1], centre[1]], [0, 0, 1]]))


def lens_key(scope: Scope) -> LensKey:
    """As a key for caches: frame after frame has the same lens."""
    return scope.width, scope.height, tuple(scope.matrix.flat), tuple(scope.distortion)


def lens_of(numbers: LensKey) -> Scope:
    return Scope(*numbers[:2], np.reshape(numbers[2], (3, 3)), np.array(numbers[3]))


@lru_cache(8)
def _ray_bounds(numbers: LensKey) -> tuple[Array, Array]:
    scope = lens_of(numbers)
    turn = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    radii = np.linspace(0, _valid_radius(scope), 300)
    rays = (radii[:, None, None] * np.column_stack([np.cos(turn), np.sin(turn)])).reshape(-1, 2)
    pixels = distorted(scope, rays)
    seen = rays[((pixels >= -0.5) & (pixels <= np.array([scope.width, scope.height]) - 0.5)).all(axis=1)]
    return seen.min(axis=0) - radii[1], seen.max(axis=0) + radii[1]


def pinhole_for(optics: Optics, width: int, height: int) -> Scope:
    """A pinhole camera of this size that just takes in what a calibrated scope, or a field of view, can see."""
    if isinstance(optics, Scope):
        return spanning(*_ray_bounds(lens_key(optics)), width, height)
    if not FOV_DEGREES[0] <= optics <= FOV_DEGREES[1]:
        raise InputError(f"the field of view must be from {FOV_DEGREES[0]:.0f} to {FOV_DEGREES[1]:.0f} degrees.")
    reach = np.full(2, np.tan(np.radians(optics / 2)))
    return spanning(-reach, reach, width, height)


def undistorted_scope(scope: Scope) -> Scope:
    """A pinhole camera with square pixels that takes in the whole frame, at about its resolution."""
    low, high = _ray_bounds(lens_key(scope))
    focal = min(scope.matrix[0, 0], 1.5 * scope.width / (high - low)[0])
    width, height = np.ceil((high - low) * focal).astype(int)
    return spanning(low, low + np.array([width, height]) / focal, int(width), int(height))


def to_pinhole(picture: Array, scope: Scope, pinhole: Scope, labels: bool = False) -> Array:
    """The picture as the pinhole camera sees it; black where the scope sees nothing. Labels are not blended."""
    shrink = scope.matrix[0, 0] / max(pinhole.matrix[0, 0], pinhole.matrix[1, 1])
    if shrink > 1.5 and not labels:  # remap does not average, and would alias
        scope = scope.resized(max(round(scope.width / shrink), 1), max(round(scope.height / shrink), 1))
        picture = cv2.resize(picture, (scope.width, scope.height), interpolation=cv2.INTER_AREA)
    return cv2.remap(picture, *frame_pixels(scope, pinhole), cv2.INTER_NEAREST if labels else cv2.INTER_LINEAR)


def frame_pixels(scope: Scope, pinhole: Scope) -> tuple[Array, Array]:
    """For each pixel of the pinhole camera, its x and its y in the scope's frame."""
    return _frame_pixels(lens_key(scope), lens_key(pinhole))


@lru_cache(8)
def _frame_pixels(scopes: LensKey, pinholes: LensKey) -> tuple[Array, Array]:
    scope, pinhole = lens_of(scopes), lens_of(pinholes)
    size = (pinhole.width, pinhole.height)
    x, y = cv2.initUndistortRectifyMap(scope.matrix, scope.distortion, None, pinhole.matrix, size, cv2.CV_32FC1)
    (fx, _, cx), (_, fy, cy), _ = pinhole.matrix
    radii = np.hypot((np.arange(size[0]) - cx) / fx, (np.arange(size[1])[:, None] - cy) / fy)
    x[radii > _valid_radius(scope)] = -2
    return x, y


def _rays(scope: Scope, pixels: Array) -> Array:
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-4)
    rays = cv2.undistortPoints(pixels[:, None], scope.matrix, scope.distortion, R=None, P=None, criteria=criteria)
    return rays.reshape(-1, 2)


def ray_through(scope: Scope, pixel: Array) -> Array:
    """In the camera's frame, at a depth of 1."""
    return np.append(_rays(scope, pixel[None])[0], 1)


def pinhole_pixels(scope: Scope, pinhole: Scope) -> Array:
    """For each pixel of the scope's frame, where the pinhole camera sees it: a map for `cv2.remap`."""
    coarse = scope.resized(scope.width // 8 + 2, scope.height // 8 + 2)
    # One more coarse pixel all round, so that the frame's edge is interpolated too.
    grid = np.stack(np.meshgrid(np.arange(-1.0, coarse.width + 1), np.arange(-1.0, coarse.height + 1)), axis=-1)
    wanted = grid.reshape(-1, 2)
    rays = _rays(coarse, wanted)
    pixels = rays * pinhole.matrix.diagonal()[:2] + pinhole.matrix[:2, 2]
    pixels[~(np.linalg.norm(distorted(coarse, rays) - wanted, axis=1) < 0.1)] = -1e5  # the lens model has no ray there
    to_coarse = (coarse.matrix @ np.linalg.inv(scope.matrix))[:2] + np.array([0, 0, 1])
    return cv2.warpAffine(
        pixels.reshape(grid.shape).astype(np.float32),
        to_coarse,
        (scope.width, scope.height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
    )


def square_pinhole(rays: Array, scope: Scope, most_pixels: int) -> Scope:
    """With square pixels, no finer than the scope's. It just takes in these rays."""
    low, reach = rays.min(axis=0), np.ptp(rays, axis=0)
    focal = min(np.sqrt(most_pixels / reach.prod()), scope.matrix[0, 0])
    width, height = np.ceil(reach * focal).astype(int).tolist()
    return spanning(low, low + np.array([width, height]) / focal, width, height)


def turned(picture: Array, pinhole: Scope, turn: Array) -> Array:
    """As the same pinhole camera sees it once its frame is turned."""
    return cv2.warpPerspective(picture, pinhole.matrix @ turn @ np.linalg.inv(pinhole.matrix), picture.shape[1::-1])
