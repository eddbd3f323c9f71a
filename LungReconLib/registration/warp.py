"""Smooth maps of space: an affine part plus radial basis functions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from LungReconLib.core.geometry import Array

_UNIT_MM = 50.0  # keeps the basis near 1, and so the equations well conditioned
_CHUNK = 4096


@dataclass(frozen=True)
class Basis:
    """1, x, y, z, and a multiquadric about each centre: the thin-plate spline of three dimensions, rounded off."""

    centres: Array
    rounding_mm: float

    def values(self, points: Array) -> Array:
        offsets = points - self.centres.mean(axis=0)
        return np.hstack([np.full((len(points), 1), _UNIT_MM), offsets, self._radii(points)]) / _UNIT_MM

    def gradients(self, points: Array) -> Array:
        """Of shape (3, points, functions)."""
        linear = np.broadcast_to(np.eye(3, 4, 1)[:, None], (3, len(points), 4))
        radial = (points.T[:, :, None] - self.centres.T[:, None]) / self._radii(points)
        return np.concatenate([linear, radial], axis=2) / _UNIT_MM

    def _radii(self, points: Array) -> Array:
        return np.sqrt(cdist(points, self.centres, "sqeuclidean") + self.rounding_mm**2)


@dataclass(frozen=True)
class Warp:
    basis: Basis
    coefficients: Array  # (functions, 3), or more columns for several displacement fields at once

    def displacements(self, points: Array) -> Array:
        chunks = np.array_split(points, len(points) // _CHUNK + 1)
        return np.concatenate([self.basis.values(chunk) @ self.coefficients for chunk in chunks])

    def __call__(self, points: Array) -> Array:
        return points + self.displacements(points)

    def jacobians(self, points: Array) -> Array:
        return np.eye(3) + (self.basis.gradients(points) @ self.coefficients).transpose(1, 2, 0)


def blended(warps: Sequence[Warp], shares: Array, points: Array) -> Array:
    """The warps' displacements, weighted by each point's shares (points, warps)."""
    total = np.zeros((len(points), warps[0].coefficients.shape[1]))
    for warp, share in zip(warps, shares.T):
        moved = share > 0
        total[moved] += share[moved, None] * warp.displacements(points[moved])
    return total


def spline_through(points: Array, displacements: Array, smoothing_mm: float) -> Warp:
    """The least bent field that has these displacements at these points, or with smoothing, nearly has them."""
    basis = Basis(points, rounding_mm=1.0)
    values = basis.values(points)
    # The kernel is conditionally negative definite, so smoothing is taken from its diagonal.
    values[:, 4:] -= smoothing_mm / _UNIT_MM * np.eye(len(points))
    system = np.vstack([values, np.hstack([np.zeros((4, 4)), values[:, :4].T])])
    return Warp(basis, np.linalg.solve(system, np.pad(displacements, ((0, 4), (0, 0)))))


def spread_out(points: Array, count: int) -> Array:
    """Farthest-point sampling: any first few of the result are evenly spread too."""
    distances = np.full(len(points), np.inf)
    chosen = [int(np.argmax(((points - points.mean(axis=0)) ** 2).sum(axis=1)))]
    for _ in range(min(count, len(points)) - 1):
        distances = np.minimum(distances, cdist(points[chosen[-1:]], points, "sqeuclidean")[0])
        chosen.append(int(distances.argmax()))
    return points[chosen]


def smooth_fields(points: Array, length_mm: float, count: int) -> Array:
    """The leading modes (points, count) of a random field of unit variance that varies over this length."""
    knots = spread_out(points, 4 * count)
    across, among = (np.exp(-cdist(x, knots, "sqeuclidean") / (2 * length_mm**2)) for x in (points, knots))
    variances, modes = (x[..., ::-1][..., :count] for x in np.linalg.eigh(among))
    return across @ modes / np.sqrt(variances.clip(1e-9))
