"""A lobe, or several together, as the point samples that meshing and registration work on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.anatomy.morphology import rind_of
from LungReconLib.anatomy.volume import Volume, indices_of
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.core.mesh import Mesh
from LungReconLib.registration.cuts import Coverage

_STENCIL = indices_of(np.ones((5, 5, 5))) - 2
_GAUSSIAN = np.exp(-0.5 * (_STENCIL**2).sum(axis=1) / 1.1**2)
_GAUSSIAN /= _GAUSSIAN.sum()
_FILTERS = np.column_stack([_GAUSSIAN, _STENCIL * _GAUSSIAN[:, None] / 1.1**2]).astype(np.float32)
_SURFACE_SAMPLES, _INSIDE_SAMPLES = 4000, 1000

# Opposite normals count as twice this distance apart, so the two faces of a thin edge never pair up.
NORMAL_MM = 10.0


@dataclass(frozen=True)
class Body:
    """Samples are in random order, so any first few of them cover the whole."""

    points: Array  # on the surface, cuts left out
    normals: Array
    inside: Array
    volume_ml: float
    coverage: Coverage = Coverage()  # noqa: RUF009 (frozen)

    @cached_property
    def _tree(self) -> KDTree:
        return oriented_tree(self.points, self.normals)

    def nearest(self, points: Array, normals: Array) -> Array:
        """Indices of the surface samples that lie nearest and face the same way."""
        return nearest_in(self._tree, points, normals)


def oriented_tree(points: Array, normals: Array) -> KDTree:
    return KDTree(np.hstack([points, NORMAL_MM * normals]), balanced_tree=False)


def nearest_in(tree: KDTree, points: Array, normals: Array) -> Array:
    return tree.query(np.hstack([points, NORMAL_MM * normals]), eps=0.2)[1]


def body_of(mask: Volume, coverage: Coverage) -> Body:
    mask = mask.cropped().padded(3)
    voxels, rng = mask.voxels, np.random.default_rng(0)

    def sample(chosen: Array, count: int) -> Array:
        # Even steps through the voxels leave no clumps or gaps, as random draws would.
        flat = np.flatnonzero(chosen)
        return rng.permutation(flat[np.linspace(0, len(flat) - 1, min(count, len(flat))).astype(int)])

    def positions(flat: Array) -> Array:
        return transformed(mask.index_to_ras, np.column_stack(np.unravel_index(flat, voxels.shape)))

    # The surface is where the blurred mask is one half: finer than a voxel, and with a smooth normal.
    rind = sample(rind_of(voxels), _SURFACE_SAMPLES)
    blurred = voxels.ravel()[rind[:, None] + _STENCIL @ voxels.strides].astype(np.float32) @ _FILTERS
    gradients = blurred[:, 1:] @ np.linalg.inv(mask.index_to_ras)[:3, :3]
    slopes = np.linalg.norm(gradients, axis=1)
    normals = -unit(gradients)
    step = mask.spacing.max()
    points = positions(rind) + normals * np.clip((blurred[:, 0] - 0.5) / (slopes + 1e-6), 0, step)[:, None]
    usable = coverage.shows(points, 2 * step) & (slopes * step > 0.05)
    return Body(points[usable], normals[usable], positions(sample(voxels, _INSIDE_SAMPLES)), mask.volume_ml(), coverage)


def body_within(mesh: Mesh) -> Body:
    rng, vectors = np.random.default_rng(0), mesh.area_vectors()
    areas = np.linalg.norm(vectors, axis=1)
    faces = rng.choice(len(areas), _SURFACE_SAMPLES, p=areas / areas.sum())
    points = np.einsum("nc,ncx->nx", rng.dirichlet(np.ones(3), len(faces)), mesh.vertices[mesh.triangles[faces]])
    normals = unit(vectors[faces])
    trials = rng.uniform(points.min(axis=0), points.max(axis=0), (4 * _INSIDE_SAMPLES, 3))
    near = KDTree(points).query(trials, k=4, eps=0.5)[1]
    behind = (((trials[:, None] - points[near]) * normals[near]).sum(axis=2) < 0).all(axis=1)
    return Body(points, normals, trials[behind], mesh.volume_ml())
