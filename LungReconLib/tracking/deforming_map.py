"""A tissue map whose lung is being pulled. The wall still gives the camera.

The displacement is a Gaussian process over the lung as it lay, whose kernel is that of an elastic body.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.handling import Handling, influence
from LungReconLib.perception.texture import Texture
from LungReconLib.registration.warp import spread_out
from LungReconLib.tracking.bundle import Sightings, products
from LungReconLib.tracking.tissue_map import Ground, TissueMap, Tracked, values_at

_CENTRES, _KEYFRAMES = 48, 6
_PULL_MM, _STEP_MM = 8.0, 0.5  # standard deviations: of the displacement, and of its change from frame to frame
_SIDEWAYS = 0.2  # of their variances. A grasper moves all tissue much the same way, which tells one eye the depth
_MISFIT_MM, _MISFIT = 0.15, 0.04  # of the field: at rest, and as a share of the displacement
_NEW_DEPTH, _STEREO_DEPTH = 0.3, 0.03  # a new point's error, beside a guess's; a measured depth's, as a share
_TORN_MM = (12.0, 5.0)  # tissue that lay within the first has stretched by half, and by the second besides


class DeformingMap(TissueMap):
    """`positions` are where the points are now. The rigid map that it starts from stays as it is."""

    def __init__(self, rigid: TissueMap, to_world: Array, hilum: Array, shares_at: Callable[[Array], Array]) -> None:
        """`to_world` scales too. `shares_at` tells the lobes of places on the untouched lung."""
        vars(self).update({name: copy(value) for name, value in vars(rigid).items()})
        self._to_world, self._hilum, self._shares_at = to_world, hilum, shares_at
        self._anchors = transformed(to_world, self.positions)  # where each point lay
        self._shares, self._bases = shares_at(self._anchors), self.positions.copy()
        self._own_spreads, self._depths = self.spreads.copy(), np.zeros((2, len(self.used)))
        self._states: dict[int, Handling] = {}  # of the keyframes that were taken while the lung was held
        self._way = np.eye(3)  # the second moments of the latest steps
        self._weights: Array
        self._centre(None)

    @property
    def handling(self) -> Handling:
        tracked = self.now.points[~self.on_wall[self.now.points]]
        moves = np.linalg.norm(self._basis[tracked] @ self._weights, axis=1)
        loads = self._whitening @ self._weights @ self._to_world[:3, :3].T
        most_mm = float(self.mm * np.quantile(np.append(moves, 0), 0.98))
        return Handling(self._centres, self._parts, loads, self._hilum, most_mm)

    def follow(self, texture: Texture, after_gap: bool = False) -> Tracked:
        self._before, self._step = self._weights.copy(), _STEP_MM * (6 if after_gap else 1)
        tracked = super().follow(texture, after_gap)
        self._way = 0.85 * self._way + (self._weights - self._before).T @ (self._weights - self._before)
        return tracked

    def relocalise(self, texture: Texture, index: int) -> Tracked:
        self.now = self.keyframes[index]
        self._centre(self._states.get(index))
        return super().relocalise(texture, index)

    def locate(self, view: Sightings, noise_scales: tuple[float, ...]) -> Array:
        """The camera and the displacement together."""
        basis, count, own = self._basis[view.points], len(self._weights), view.points
        pull = np.linalg.inv(_mostly(self._weights.T @ self._weights) * (_PULL_MM / self.mm) ** 2)
        step = np.linalg.inv(_mostly(self._way) * (self._step / self.mm) ** 2)
        pull, step = pull * self._noise**2, step * self._noise**2
        for noise_scale in noise_scales:
            squares, gradients, misses = products(
                view, self.positions, self.on_wall, self.spreads, self._noise * noise_scale
            )
            if self._depths[1].any():
                self._add_depths(view, squares, gradients)
            square, gradient = np.zeros((9 + 3 * count,) * 2), np.zeros(9 + 3 * count)
            square[:9, :9] = squares[:, :9, :9].sum(axis=0) + 1e-3 * np.eye(9)
            square[6:9, 6:9] += self._sway
            square[9:, :9] = (basis.T @ squares[:, 9:, :9].reshape(len(own), 27)).reshape(-1, 9)
            blocks = basis.T @ (squares[:, 9:, None, 9:] * basis[:, None, :, None]).reshape(len(own), 9 * count)
            square[9:, 9:] = blocks.reshape(3 * count, -1) + np.kron(np.eye(count), pull + step)
            gradient[:9] = gradients[:, :9].sum(axis=0) + np.append(np.zeros(6), self._sway @ view.shift)
            priors = self._weights @ pull + (self._weights - self._before) @ step
            gradient[9:] = (basis.T @ gradients[:, 9:] + priors).ravel()
            change = -linalg.solve(square, gradient, lower=True, assume_a="sym", check_finite=False)
            view.move(change[:9])
            self._weights = self._weights + change[9:].reshape(-1, 3)
            self._move()
        return np.sqrt(misses)

    def add_points(self, index: int, ground: Ground) -> None:
        """A keyframe, for tissue that has come into view. Stereo corrects the displacement's depth first."""
        if ground.spread is not None and self.size_sigma:
            self._measure(ground.log_depth, ground.spread)
        handling, self.keyframes[index] = self.handling, replace(self.now)
        known, self._states[index] = self.now.points[~self.on_wall[self.now.points]], handling
        for old in list(self._states)[:-_KEYFRAMES]:
            del self._states[old], self.keyframes[old]
        new = self._add_points(index, ground)
        self._remember(index)
        self._own_spreads[new] = self.spreads[new] * np.where(self.settled[new], 1, _NEW_DEPTH**2)[:, None, None]
        # A new point has moved as its neighbour has, and then as the field says.
        now = transformed(self._to_world, self.positions)
        neighbours = known[KDTree(now[known]).query(now[new])[1]]
        anchors = now[new] - (now - self._anchors)[neighbours]
        for _ in range(4):
            anchors = (anchors + now[new] - handling.displacements(anchors, self._shares[neighbours])) / 2
        self._anchors[new], self._shares[new], born = anchors, self._shares_at(anchors), self.positions[new].copy()
        self._centre(handling)
        self._bases[new] = born - self._basis[new] @ self._weights
        self._move()

    def torn(self) -> int:
        """How many points have parted from a neighbour of their own lobe, as whole tissue cannot."""
        own = np.flatnonzero(self._followed & ~self.on_wall)
        seen = transformed(self.now.pose, self.positions[own]) * self.mm
        seen = self.pinhole.back_projected(self._warps[own, :, 2], seen[:, 2])
        first, second = KDTree(self._anchors[own]).query_pairs(_TORN_MM[0], output_type="ndarray").T
        lay = np.linalg.norm(self._anchors[own[first]] - self._anchors[own[second]], axis=1)
        parted = np.linalg.norm(seen[first] - seen[second], axis=1) > 1.5 * lay + _TORN_MM[1]
        parted &= (self._shares[own[first]] == self._shares[own[second]]).all(axis=1)
        # One point that has strayed has parted from all its neighbours, and counts once.
        return min(len(set(x)) for x in np.sort([first[parted], second[parted]], axis=0).tolist())

    def _centre(self, handling: Handling | None) -> None:
        """Spreads the field's centres over the tissue in view, and keeps this displacement."""
        tracked = self.now.points[~self.on_wall[self.now.points]]
        self._centres = spread_out(self._anchors[tracked], _CENTRES)
        shares = self._shares[tracked[KDTree(self._anchors[tracked]).query(self._centres)[1]]]
        self._parts = shares.argmax(axis=1)
        field = self._centres, self._parts, self._hilum
        root = linalg.cholesky(influence(self._centres, shares, *field) + 1e-4 * np.eye(len(shares)))
        self._whitening = linalg.solve_triangular(root, np.eye(len(root)))
        self._basis = influence(self._anchors, self._shares, *field) @ self._whitening * ~self.on_wall[:, None]
        moves = handling.displacements(self._centres, shares) if handling else np.zeros((len(root), 3))
        self._before = self._weights = self._whitening.T @ moves @ np.linalg.inv(self._to_world[:3, :3]).T
        self._move()

    def _move(self) -> None:
        moves = self._basis @ self._weights
        misfits = ((_MISFIT_MM / self.mm) ** 2 + _MISFIT**2 * (moves**2).sum(axis=1)) * ~self.on_wall
        self.positions = self._bases + moves
        self.spreads = self._own_spreads + (misfits / self._noise**2)[:, None, None] * np.eye(3)

    def _measure(self, log_depth: Array, spread: Array) -> None:
        view = self.now
        pixels = self._warps[view.points, :, 2]
        depths = 1 / (np.exp(-values_at(log_depth, pixels)) - self._offset).clip(2e-3)
        spreads = values_at(spread, pixels)
        self._depths[:, view.points] = depths, (spreads < 0.1) / (depths * np.hypot(spreads, _STEREO_DEPTH)) ** 2
        self._before, self._step, way, self._way = self._weights.copy(), 4 * _STEP_MM, self._way, np.eye(3)
        self.locate(view, (1, 1))
        self._depths[:], self._way = 0, way

    def _add_depths(self, view: Sightings, squares: Array, gradients: Array) -> None:
        seen = view.in_camera(self.positions[view.points], self.on_wall[view.points])
        depths, information = self._depths[:, view.points]
        slopes, misses = np.zeros((len(seen), 12)), seen[:, 2] - depths
        slopes[:, 0], slopes[:, 1], slopes[:, 5], slopes[:, 9:] = seen[:, 1], -seen[:, 0], 1, view.pose[2, :3]
        weights = self._noise**2 * information / (1 + information * misses**2 / 4) * ~self.on_wall[view.points]
        squares += weights[:, None, None] * slopes[:, :, None] * slopes[:, None]
        gradients += (weights * misses)[:, None] * slopes


def _mostly(moments: Array) -> Array:
    """A covariance of unit size that favours the directions of these second moments, once they amount to something."""
    return 3 * (1 - _SIDEWAYS) * (moments + 0.03 * np.eye(3)) / (np.trace(moments) + 0.09) + _SIDEWAYS * np.eye(3)
