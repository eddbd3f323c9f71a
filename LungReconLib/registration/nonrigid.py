"""Deformable registration of one body onto another.

Symmetric point-to-plane ICP moves the surface. A surface says nothing about sliding along itself, nor about the
inside, nor about what the scan cut off, so all three come from an elastic energy over the body's volume, under
which shrinking evenly and turning cost nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from LungReconLib.core.geometry import Array, unit
from LungReconLib.registration.body import Body, nearest_in, oriented_tree
from LungReconLib.registration.warp import Basis, Warp, spread_out


@dataclass(frozen=True)
class Stage:
    centres: int
    samples: int
    iterations: int
    stiffness: float  # mm² of surface distance that a strain of 1 is worth
    robust_mm: float  # pairs further apart than this count for less


# The same tissue in two states, and the lobes of two patients, which differ in detail and so stay stiff.
SAME_PATIENT = (Stage(0, 250, 4, 25, 10), Stage(16, 300, 4, 25, 5), Stage(40, 500, 4, 8, 3), Stage(70, 900, 4, 2, 2))
BETWEEN_PATIENTS = (Stage(0, 250, 4, 100, 20), Stage(16, 300, 4, 50, 10), Stage(40, 500, 5, 15, 5))


@dataclass(frozen=True)
class Registration:
    warp: Warp
    distance_mm: float  # mean distance between the surfaces afterwards, both ways
    volume_ratio: float
    distortion: float  # the mean log ratio of the most to the least stretched direction
    folds: bool


def register(source: Body, target: Body, schedule: tuple[Stage, ...]) -> Registration:
    inside = source.inside[:400]
    basis = Basis(spread_out(np.vstack([inside, source.points[:400]]), schedule[-1].centres), rounding_mm=20.0)
    gradients = basis.gradients(np.vstack([inside, source.points[:100]]))
    energy, mean_gradient = _elastic_energy(gradients), gradients.mean(axis=1)
    most = 2 * schedule[-1].samples
    values = basis.values(source.points[:most])
    coefficients = np.zeros((values.shape[1], 3))
    coefficients[:4] = np.linalg.lstsq(basis.values(inside)[:, :4], _scaled_onto(source, target)[:400] - inside)[0]
    for stage in schedule:
        size, count = 4 + min(stage.centres, len(basis.centres)), 2 * stage.samples
        stiffness = stage.stiffness * energy[:, :size, :, :size].reshape(3 * size, -1) + 1e-6 * np.eye(3 * size)
        for _ in range(stage.iterations):
            moved = source.points[:count] + values[:count, :size] @ coefficients[:size]
            normals = unit(source.normals[:count] @ np.linalg.inv(np.eye(3) + (mean_gradient @ coefficients).T))
            ours, misses, across = _pairs(moved, normals, target, stage.samples)
            gaps = (misses * across).sum(axis=1)
            weights = 1 / (1 + (gaps / stage.robust_mm) ** 2) / (2 * stage.samples)
            rows = (across[:, :, None] * values[ours, None, :size]).reshape(len(ours), -1) * np.sqrt(weights)[:, None]
            current = coefficients[:size].T.ravel()
            pull = rows.T @ (gaps * np.sqrt(weights)) - stiffness @ current
            step = linalg.cho_solve(linalg.cho_factor(rows.T @ rows + stiffness, check_finite=False), pull)
            coefficients[:size] += step.reshape(3, size).T
    warp = Warp(basis, coefficients)
    jacobians = warp.jacobians(inside)
    growth, stretches = np.linalg.det(jacobians), np.linalg.svd(jacobians, compute_uv=False)
    distortion = np.log(stretches[:, 0] / stretches[:, 2]).mean()
    return Registration(warp, float(np.abs(gaps).mean()), float(growth.mean()), float(distortion), growth.min() <= 0)


def _pairs(moved: Array, normals: Array, target: Body, count: int) -> tuple[Array, Array, Array]:
    """For matches both ways: the source sample, the way to its partner, and the normal to measure along."""
    shown = np.flatnonzero(target.coverage.shows(moved[:count], 3.0))
    theirs = np.concatenate([target.nearest(moved[shown], normals[shown]), np.arange(min(count, len(target.points)))])
    back = nearest_in(oriented_tree(moved, normals), target.points[:count], target.normals[:count])
    ours = np.concatenate([shown, back])
    return ours, target.points[theirs] - moved[ours], unit(normals[ours] + target.normals[theirs])


def _scaled_onto(source: Body, target: Body) -> Array:
    """The source's inside, scaled and shifted until the part in view has the target's volume and centroid."""
    centre, scale = source.inside.mean(axis=0), np.cbrt(target.volume_ml / source.volume_ml)
    position = target.inside.mean(axis=0)
    for _ in range(8 if target.coverage.cuts else 0):
        moved = position + scale * (source.inside - centre)
        shown = target.coverage.shows(moved)
        position = position + target.inside.mean(axis=0) - moved[shown].mean(axis=0)
        scale = min(np.cbrt(target.volume_ml / source.volume_ml / shown.mean()), max(scale, 1.0))
    return position + scale * (source.inside - centre)


def _elastic_energy(gradients: Array) -> Array:
    """The quadratic form (axis, function, axis, function) of shear, and of strain that varies over the body."""

    def products(g: Array) -> Array:
        flat = g.transpose(1, 0, 2).reshape(g.shape[1], -1)
        return (flat.T @ flat / len(flat)).reshape(3, g.shape[2], 3, g.shape[2])

    def squares(p: Array) -> Array:
        return np.einsum("ab,cicj->aibj", np.eye(3), p)

    whole, uneven = products(gradients), products(gradients - gradients.mean(axis=1, keepdims=True))
    shear = (squares(whole) + whole.transpose(2, 1, 0, 3)) / 2 - whole / 3
    return shear + 2 * squares(uneven)
