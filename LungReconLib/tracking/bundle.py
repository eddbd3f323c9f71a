"""Bundle adjustment of tissue points and cameras, in the frame of the lung.

The lung rises and falls with the mediastinum, so in its frame the chest wall has a shift of its own in each view.
A camera's nine unknowns are a small turn and move in its own frame, and that shift.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numba import njit
from scipy import linalg

from LungReconLib.core.geometry import Array, affine
from LungReconLib.core.kernels import kernel

_FOCAL_STEP, _CLEARLY = 1.1, 0.94


@dataclass
class Sightings:
    """The points that one frame shows, and the camera that explains them."""

    points: Array  # indices
    rays: Array  # (n, 2): x/z and y/z
    information: Array  # (n, 2, 2), of the rays
    pose: Array
    shift: Array

    def only(self, kept: Array) -> "Sightings":
        return Sightings(self.points[kept], self.rays[kept], self.information[kept], self.pose, self.shift)

    def move(self, step: Array) -> None:
        self.pose, self.shift = affine(cv2.Rodrigues(step[:3])[0], step[3:6]) @ self.pose, self.shift + step[6:]

    def in_camera(self, positions: Array, on_wall: Array) -> Array:
        return (positions + on_wall[:, None] * self.shift) @ self.pose[:3, :3].T + self.pose[:3, 3]


@njit(inline="always", fastmath=True)
def _linearised(
    pose: Array, shift: Array, position: Array, on_wall: bool, ray: Array, jacobian: Array
) -> tuple[float, float]:
    """The miss, and into `jacobian` (2, 12) its derivatives for the camera's nine unknowns and the point's three."""
    p, q, r = position[0] + on_wall * shift[0], position[1] + on_wall * shift[1], position[2] + on_wall * shift[2]
    z = max(pose[2, 0] * p + pose[2, 1] * q + pose[2, 2] * r + pose[2, 3], 1.0)
    x = (pose[0, 0] * p + pose[0, 1] * q + pose[0, 2] * r + pose[0, 3]) / z
    y = (pose[1, 0] * p + pose[1, 1] * q + pose[1, 2] * r + pose[1, 3]) / z
    jacobian[0, 0], jacobian[0, 1], jacobian[0, 2] = -x * y, 1 + x * x, -y
    jacobian[1, 0], jacobian[1, 1], jacobian[1, 2] = -1 - y * y, x * y, x
    jacobian[0, 3], jacobian[0, 4], jacobian[0, 5] = 1 / z, 0, -x / z
    jacobian[1, 3], jacobian[1, 4], jacobian[1, 5] = 0, 1 / z, -y / z
    for k in range(3):
        jacobian[0, 9 + k], jacobian[1, 9 + k] = (pose[0, k] - x * pose[2, k]) / z, (pose[1, k] - y * pose[2, k]) / z
        jacobian[0, 6 + k], jacobian[1, 6 + k] = on_wall * jacobian[0, 9 + k], on_wall * jacobian[1, 9 + k]
    return x - ray[0], y - ray[1]


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _products(
    pose: Array,
    shift: Array,
    positions: Array,
    on_wall: Array,
    spreads: Array,
    rays: Array,
    information: Array,
    noise_scale: float,
) -> tuple[Array, Array, Array]:
    """For each sighting: robust JᵀJ (12, 12) and Jᵀr, and its squared miss in standard deviations and in units.

    `spreads` are covariances of the points, which widen those of their sightings.
    """
    count, jacobian = len(rays), np.empty((2, 12))
    squares, gradients, misses = np.empty((count, 12, 12)), np.empty((count, 12)), np.empty((count, 2))
    for n in range(count):
        u, v = _linearised(pose, shift, positions[n], on_wall[n], rays[n], jacobian)
        w = information[n]
        determinant = w[0, 0] * w[1, 1] - w[0, 1] ** 2
        xx, xy, yy = w[1, 1] / determinant, -w[0, 1] / determinant, w[0, 0] / determinant
        for i in range(3):
            for j in range(3):
                xx += jacobian[0, 9 + i] * spreads[n, i, j] * jacobian[0, 9 + j]
                xy += jacobian[0, 9 + i] * spreads[n, i, j] * jacobian[1, 9 + j]
                yy += jacobian[1, 9 + i] * spreads[n, i, j] * jacobian[1, 9 + j]
        determinant = xx * yy - xy * xy
        a, b, c = yy / determinant, -xy / determinant, xx / determinant
        misses[n, 0], misses[n, 1] = a * u * u + 2 * b * u * v + c * v * v, (u * u + v * v) / jacobian[0, 3] ** 2
        weight = 1 / (1 + misses[n, 0] / (4 * noise_scale**2))  # Cauchy's
        for i in range(12):
            across, down = (
                weight * (a * jacobian[0, i] + b * jacobian[1, i]),
                weight * (b * jacobian[0, i] + c * jacobian[1, i]),
            )
            gradients[n, i] = across * u + down * v
            for j in range(12):
                squares[n, i, j] = across * jacobian[0, j] + down * jacobian[1, j]
    return squares, gradients, misses


def products(
    view: Sightings, positions: Array, on_wall: Array, spreads: Array | None, noise_scale: float
) -> tuple[Array, Array, Array]:
    own = view.points
    spread = np.zeros((len(own), 3, 3)) if spreads is None else spreads[own]
    return _products(
        view.pose, view.shift, positions[own], on_wall[own], spread, view.rays, view.information, noise_scale
    )


def locate(
    view: Sightings, positions: Array, on_wall: Array, spreads: Array, sway: Array, noise_scales: Sequence[float]
) -> Array:
    """Moves the camera onto the points. `sway` is the inverse covariance of the shift. Returns the misses (n, 2)."""
    for noise_scale in noise_scales:
        squares, gradients, misses = products(view, positions, on_wall, spreads, noise_scale)
        square, gradient = squares.sum(axis=0)[:9, :9] + 1e-3 * np.eye(9), gradients.sum(axis=0)[:9]
        square[6:, 6:] += sway
        gradient[6:] += sway @ view.shift
        view.move(-np.linalg.solve(square, gradient))
    return np.sqrt(misses)


def adjust(
    views: Sequence[Sightings],
    positions: Array,
    on_wall: Array,
    guesses: Array,
    guessed: Array,
    sway: Array,
    noise_scale: float,
) -> tuple[Array, list[Array]]:
    """One step, in place; the first camera stays. `guessed` is the inverse covariance of the points' `guesses`.

    Returns the points' covariances, and each view's misses in standard deviations.
    """
    count, size = len(positions), 9 * len(views)
    of_points, on_points = guessed.copy(), (guessed @ (positions - guesses)[..., None])[..., 0]
    between, square, gradient, misses = np.zeros((count, 3, size)), 1e-3 * np.eye(size), np.zeros(size), []
    for n, view in enumerate(views):
        squares, gradients, missed = products(view, positions, on_wall, None, noise_scale)
        own, shift = slice(9 * n, 9 * n + 9), slice(9 * n + 6, 9 * n + 9)
        of_points[view.points] += squares[:, 9:, 9:]
        on_points[view.points] += gradients[:, 9:]
        between[view.points, :, own] = squares[:, 9:, :9]
        square[own, own] += squares.sum(axis=0)[:9, :9]
        square[shift, shift] += sway
        gradient[own] = gradients.sum(axis=0)[:9]
        gradient[shift] += sway @ view.shift
        misses.append(np.sqrt(missed[:, 0]))
    spreads = np.linalg.inv(of_points)
    roots = np.linalg.cholesky(spreads).swapaxes(1, 2)
    whitened = (roots @ between).reshape(-1, size)
    square -= whitened.T @ whitened
    gradient -= (roots @ on_points[..., None]).ravel() @ whitened
    step = np.zeros(size)
    step[6:] = -linalg.solve(square[6:, 6:], gradient[6:], assume_a="sym", check_finite=False)
    positions -= (spreads @ (on_points + between @ step)[..., None])[..., 0]
    for view, part in zip(views, step.reshape(-1, 9)):
        view.move(part)
    return spreads, misses


def focal_ratio(views: Sequence[Sightings], positions: Array, on_wall: Array, sway: Array, noise_scale: float) -> float:
    """Self-calibration: the scale of the focal length at which the adjustment fits best, if that is clearly better."""
    steady = np.tile(1e-3 * np.eye(3), (len(positions), 1, 1))

    def costs_along(step: float) -> Iterator[tuple[float, float]]:
        """Each ratio starts where the last has ended."""
        trial, moved = list(views), positions.copy()
        for ratio in step ** np.arange(1, 5):
            trial = [replace(x, rays=x.rays / step, information=x.information * step**2) for x in trial]
            for scale in (10, 5, 2, 1, 1):
                misses = adjust(trial, moved, on_wall, moved.copy(), steady, sway, scale * noise_scale)[1]
            yield float(np.log1p((np.concatenate(misses) / noise_scale) ** 2 / 4).mean()), float(ratio)

    least, best = next(costs_along(1.0))
    for step in (_FOCAL_STEP, 1 / _FOCAL_STEP):
        for cost, ratio in costs_along(step):
            if not cost < _CLEARLY * least:
                break
            least, best = cost, ratio
    return best
