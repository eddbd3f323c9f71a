"""How this lung could collapse, from mechanics alone.

Each lobe is an elastic body that shrinks, is held at the hilum, sags under its weight, stays in the chest and slides
on its neighbours. A lobe's motion is a few dozen smooth functions, and all settings share one stiffness matrix, so
they are solved together (ADMM: rotations and contacts point by point, then one linear solve per lobe).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.core.geometry import Array, smoothstep, unit
from LungReconLib.core.kernels import kernel
from LungReconLib.core.mesh import Mesh
from LungReconLib.deformation.chest import GIVING_WAY_MM, Chest
from LungReconLib.deformation.fissures import across_fissures
from LungReconLib.registration.warp import Basis, smooth_fields, spread_out

VOLUME_LEFT = (0.2, 0.8)
_CENTRES, _INSIDE_POINTS, _SURFACE_POINTS = 70, 160, 220
_ITERATIONS = 30
_PUSHED_DOWN_MM = 15.0  # of the diaphragm, by gas
_SPRING = 1 / 25**2  # of a lobe's surface to its place, per mm², beside a strain of 1


@dataclass(frozen=True)
class Lobe:
    """The functions that move a lobe, with samples of it."""

    basis: Basis
    inside: Array
    surface: Array
    normals: Array
    volume_ml: float

    @classmethod
    def of(cls, mesh: Mesh, inside: Array) -> "Lobe":
        rng = np.random.default_rng(0)
        surface = spread_out(mesh.vertices, _SURFACE_POINTS)
        normals = mesh.vertex_normals()[KDTree(mesh.vertices).query(surface)[1]]
        inside = rng.permutation(inside)
        centres = spread_out(np.vstack([inside[:300], surface]), _CENTRES)
        return cls(Basis(centres, rounding_mm=20.0), inside[:_INSIDE_POINTS], surface, normals, mesh.volume_ml())

    @property
    def samples(self) -> Array:
        return np.vstack([self.inside, self.surface])

    def coefficients(self, displacements: Array) -> Array:
        """(..., functions, 3) for displacements (..., samples, 3)."""
        return np.linalg.pinv(self.basis.values(self.samples), rcond=1e-5) @ displacements


@dataclass(frozen=True)
class Conditions:
    """One row for each collapse."""

    volume_left: Array  # (n, lobes)
    weight: Array  # (n, 3): the strain that 100 mm of tissue causes, along gravity
    hilum: Array
    root_mm: Array  # how much of each lobe the hilum holds
    fused_mm: Array  # (n, lobes, lobes): how far from the hilum a fissure is fused
    adhesion: Array  # a point of the pleura that sticks to the wall, or infinity
    giving_way_mm: Array  # (n, 2): see `Chest.giving_way`


def plausible_conditions(lobes: Sequence[Lobe], chest: Chest, count: int, rng: np.random.Generator) -> Conditions:
    low, high = VOLUME_LEFT
    whole = low + (high - low) * rng.beta(2, 2.5, (count, 1))
    fused = np.triu(rng.uniform(0, 1, (count, len(lobes), len(lobes))) ** 2 * 130, 1)
    pleura = np.vstack([lobe.surface for lobe in lobes])
    pleura = pleura[(chest.ribbed(pleura) > 0.5) & (chest.beyond(pleura)[0] > -3)]
    return Conditions(
        (whole * np.exp(rng.normal(0, 0.18, (count, len(lobes))))).clip(0.15, 0.9),
        unit(rng.normal(0, 0.28, (count, 3)) - chest.up) * rng.uniform(0.1, 0.7, (count, 1)),
        chest.hilum() + rng.normal(0, 7, (count, 3)),
        rng.uniform(12, 30, count),
        fused + fused.swapaxes(1, 2),
        np.where(rng.random((count, 1)) < 0.1, rng.choice(pleura, count), np.inf),
        rng.uniform([0, -_PUSHED_DOWN_MM], GIVING_WAY_MM, (count, 2)),
    )


def collapses(lobes: Sequence[Lobe], chest: Chest, conditions: Conditions, rng: np.random.Generator) -> list[Array]:
    """For each lobe, the coefficients (n, functions, 3) of its displacement."""
    bodies = [_Body(lobe, conditions, n, rng) for n, lobe in enumerate(lobes)]
    limits = _Limits(lobes, chest, conditions)
    ends = np.cumsum([len(lobe.surface) for lobe in lobes])[:-1]
    moved = np.concatenate([body.surface_motion() for body in bodies], axis=1)
    pressure = np.zeros_like(moved)
    for _ in range(_ITERATIONS):
        allowed = limits.nearest_allowed(moved + pressure)
        pressure = 0.9 * (pressure + moved - allowed)  # tissue is soft, so a limit may be passed a little
        for body, goals in zip(bodies, np.split(allowed - pressure, ends, axis=1)):
            body.relax(goals)
        moved = np.concatenate([body.surface_motion() for body in bodies], axis=1)
    results = []
    for lobe, body in zip(lobes, bodies):
        motion = lobe.basis.values(lobe.samples) @ body.coefficients
        ways = chest.giving_way((lobe.samples + motion).reshape(-1, 3)).reshape(2, *motion.shape)
        results.append(lobe.coefficients(motion + np.einsum("nw,wnpx->npx", conditions.giving_way_mm, ways)))
    return results


class _Body:
    """One lobe in every collapse."""

    def __init__(self, lobe: Lobe, conditions: Conditions, index: int, rng: np.random.Generator) -> None:
        points = np.vstack([lobe.inside, lobe.surface[:40]])
        self.gradients = lobe.basis.gradients(points).transpose(1, 0, 2).reshape(3 * len(points), -1)
        self.values = lobe.basis.values(lobe.surface)
        self.volume_left = conditions.volume_left[:, index]
        count, spring = len(self.volume_left), _SPRING / len(self.values)
        stiffness = self.gradients.T @ self.gradients / len(points) + spring * self.values.T @ self.values
        inverse = np.linalg.inv(stiffness + 1e-7 * np.eye(len(stiffness)))
        self.from_strain, self.from_goals = inverse @ self.gradients.T / len(points), inverse @ self.values.T * spring
        self.sag = (inverse @ lobe.basis.values(lobe.inside).mean(axis=0))[:, None] * conditions.weight[:, None] / 100
        # Air leaves unevenly, and some tissue is stiffer.
        fields = smooth_fields(points, 60.0, 12)
        uneven = np.exp(0.05 * rng.standard_normal((count, fields.shape[1])) @ fields.T)
        self.shrink = np.cbrt(self.volume_left)[:, None] * uneven
        self.coefficients = lobe.coefficients(
            (np.cbrt(self.volume_left) - 1)[:, None, None] * (lobe.samples - conditions.hilum[:, None])
        )

    def surface_motion(self) -> Array:
        return _times_each(self.values, self.coefficients)

    def relax(self, goals: Array) -> None:
        strains = _times_each(self.gradients, self.coefficients)
        volumes = _towards_rest(strains.reshape(len(strains), -1, 3, 3), self.shrink)
        self.shrink *= (self.volume_left / volumes.clip(0.05))[:, None] ** 0.15
        self.coefficients = _times_each(self.from_strain, strains) + _times_each(self.from_goals, goals) + self.sag


def _times_each(matrix: Array, stack: Array) -> Array:
    """`matrix @ stack` as one product, which is several times as fast as many narrow ones."""
    return np.ascontiguousarray(np.tensordot(stack, matrix, axes=(1, 1)).swapaxes(1, 2))


@kernel(error_model="numpy", fastmath=True)
def _towards_rest(strains: Array, shrink: Array) -> Array:
    """Replaces each displacement gradient with that of shrunk and turned tissue. Returns the mean volume ratios."""
    volumes, f, cofactors = np.zeros(len(strains)), np.empty((3, 3)), np.empty((3, 3))
    for n in range(strains.shape[0]):
        for p in range(strains.shape[1]):
            for i in range(3):
                for j in range(3):
                    f[i, j] = strains[n, p, i, j] + (i == j)
            for step in range(5):  # Newton's iteration for the polar decomposition
                for i in range(3):
                    for j in range(3):
                        a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
                        cofactors[i, j] = f[a, c] * f[b, d] - f[a, d] * f[b, c]
                determinant = f[0, 0] * cofactors[0, 0] + f[0, 1] * cofactors[0, 1] + f[0, 2] * cofactors[0, 2]
                if step == 0:
                    volumes[n] += determinant / strains.shape[1]
                for i in range(3):
                    for j in range(3):  # tissue that is crushed flat has no direction, and starts afresh
                        f[i, j] = (f[i, j] + cofactors[i, j] / determinant) / 2 if determinant > 0.01 else i == j
            for i in range(3):
                for j in range(3):
                    strains[n, p, i, j] = shrink[n, p] * f[i, j] - (i == j)
    return volumes


class _Limits:
    """Where the surface points of all lobes may go."""

    def __init__(self, lobes: Sequence[Lobe], chest: Chest, conditions: Conditions) -> None:
        self.chest, self.points = chest, np.vstack([lobe.surface for lobe in lobes])
        normals = np.vstack([lobe.normals for lobe in lobes])
        owner = np.repeat(np.arange(len(lobes)), [len(lobe.surface) for lobe in lobes])
        from_hilum = np.linalg.norm(self.points - conditions.hilum[:, None], axis=2)
        nearest = np.stack([from_hilum[:, owner == n].min(axis=1) for n in range(len(lobes))], axis=1)[:, owner]
        self.held = np.maximum(
            0.6 * smoothstep((from_hilum - nearest) / conditions.root_mm[:, None], 1, 0.3),
            0.6 * smoothstep(np.linalg.norm(self.points - conditions.adhesion[:, None], axis=2), 18, 8),
        )[..., None]
        self.ours, self.theirs, self.normals = across_fissures(self.points, normals, owner)
        reach = conditions.fused_mm[:, owner[self.ours], owner[self.theirs]]
        self.fused = (from_hilum[:, self.ours] < reach)[..., None]

    def nearest_allowed(self, motion: Array) -> Array:
        motion, apart = motion.copy(), motion[:, self.ours] - motion[:, self.theirs]
        overlap = (apart * self.normals).sum(axis=2, keepdims=True).clip(0) * self.normals
        motion[:, self.ours] -= np.where(self.fused, apart, overlap) / 2
        beyond, outward = self.chest.beyond(self.points + motion)
        return (motion - beyond.clip(0)[..., None] * outward) * (1 - self.held)
