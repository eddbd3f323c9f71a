"""Voxel arrays placed in space."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from LungReconLib.anatomy.morphology import dilated
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array, affine, transformed

MAX_VOXELS = 2**30
_MOST_MM3 = 600 * 600 * 2000
Box = tuple[slice, ...]


@dataclass(frozen=True)
class Volume:
    voxels: Array
    index_to_ras: Array  # takes indices in the array's own order
    scan_centre: Array  # of the grid as scanned; cropping keeps it, because a round field of view lies about it

    @property
    def spacing(self) -> Array:
        return np.linalg.norm(self.index_to_ras[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.index_to_ras))) / 1000

    def holding(self, voxels: Array) -> "Volume":
        return replace(self, voxels=voxels)

    def moved(self, matrix: Array) -> "Volume":
        return Volume(self.voxels, matrix @ self.index_to_ras, transformed(matrix, self.scan_centre))

    def within(self, box: Box) -> "Volume":
        return self._from_corner(self.voxels[box], np.array([side.start for side in box]))

    def cropped(self) -> "Volume":
        return self.within(bounding_box(self.voxels))

    def around(self, points: Array, margin: int = 0) -> "Volume":
        """The part whose voxel centres lie in the box that the points span, and a margin of voxels."""
        index = transformed(np.linalg.inv(self.index_to_ras), points)
        low = np.clip(np.ceil(index.min(axis=0) - 1e-6) - margin, 0, self.voxels.shape).astype(int)
        high = np.clip(np.floor(index.max(axis=0) + 1e-6) + 1 + margin, low, self.voxels.shape).astype(int)
        return self.within(tuple(map(slice, low, high)))

    def padded(self, width: int) -> "Volume":
        return self._from_corner(np.pad(self.voxels, width), np.full(3, -width))

    def _from_corner(self, voxels: Array, corner: Array) -> "Volume":
        return Volume(voxels, self.index_to_ras @ affine(np.eye(3), corner), self.scan_centre)

    def volume_ml(self) -> float:
        return int(np.count_nonzero(self.voxels)) * self.voxel_ml

    def centroid(self) -> Array:
        totals = [np.count_nonzero(self.voxels, axis=others) for others in ((1, 2), (0, 2), (0, 1))]
        return transformed(self.index_to_ras, np.array([t @ np.arange(len(t)) / t.sum() for t in totals]))

    def points(self, stride: int = 1) -> Array:
        """The centres of the set voxels, taking every `stride`-th along each axis."""
        return transformed(self.index_to_ras, indices_of(self.voxels[::stride, ::stride, ::stride]) * stride)

    def centres(self) -> Array:
        """Of every voxel, set or not, in the array's order."""
        return self.holding(np.ones(self.voxels.shape, bool)).points()

    def at(self, points: Array) -> Array:
        """The value of the voxel that holds each point; 0 beyond the grid."""
        index = np.rint(transformed(np.linalg.inv(self.index_to_ras), points)).astype(np.intp)
        within = ((index >= 0) & (index < self.voxels.shape)).all(axis=-1)
        values = np.zeros(within.shape, self.voxels.dtype)
        values[within] = self.voxels[tuple(index[within].T)]
        return values

    def corners(self) -> Array:
        sides = [(-0.5, size - 0.5) for size in self.voxels.shape]
        return transformed(self.index_to_ras, np.array(list(itertools.product(*sides))))


def indices_of(voxels: Array) -> Array:
    """`np.argwhere`, which is several times slower in three dimensions than this."""
    return np.stack(np.unravel_index(np.flatnonzero(voxels), voxels.shape), axis=1)


def bounding_box(voxels: Array) -> Box:
    plane = np.asarray(voxels.any(axis=0))
    spans = [np.flatnonzero(line) for line in (voxels.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0))]
    return tuple(slice(span[0], span[-1] + 1) if len(span) else slice(0, 0) for span in spans)


def grid_spanning(points: Array, spacing: float) -> Volume:
    """An empty volume of axial slices."""
    low, high = points.min(axis=0), points.max(axis=0)
    shape = ((high - low) // spacing).astype(int)[::-1] + 1
    return Volume(np.zeros(shape, bool), affine(spacing * np.eye(3)[::-1], low), (low + high) / 2)


def grid_around(masks: Sequence[Volume], spacing: Array | None = None) -> Volume:
    """An empty volume that holds all the masks, along the axes of the finest."""
    finest = min(masks, key=lambda mask: mask.voxel_ml)
    scale = np.ones(3) if spacing is None else spacing / finest.spacing
    lattice = finest.index_to_ras @ affine(np.diag(scale), (scale - 1) / 2)  # the voxels' edges line up
    corners = transformed(np.linalg.inv(lattice), np.concatenate([mask.corners() for mask in masks]))
    low, high = np.ceil(corners.min(axis=0)), np.floor(corners.max(axis=0))
    shape = np.maximum(high - low + 1, 1)
    if shape.prod() > MAX_VOXELS or shape.prod() * abs(np.linalg.det(lattice)) > _MOST_MM3:
        raise InputError("the segments span too much for one body. Give segments of one scan, in millimetres.")
    return Volume(np.zeros(shape.astype(int), bool), lattice @ affine(np.eye(3), low), finest.scan_centre)


def paint(grid: Volume, mask: Volume, value: int = 1, bulky: bool = False) -> None:
    """Sets the grid's voxels that the mask covers. A `bulky` mask can bear blurring, as a branch cannot."""
    part = grid.around(mask.corners())
    if not part.voxels.size:
        return
    to_mask = np.linalg.inv(mask.index_to_ras) @ part.index_to_ras
    offset = np.rint(to_mask[:3, 3]).astype(int)
    if np.allclose(to_mask, affine(np.eye(3), offset), atol=1e-4):
        covered = mask.voxels[tuple(map(slice, offset, offset + part.voxels.shape))]
    else:
        # Thick slices are interpolated, or their steps would become the lung's shape.
        order = int(mask.spacing.max() > 1.2 * grid.spacing.max())
        shades = mask.voxels.view(np.uint8) * np.uint8(255)
        if bulky and mask.spacing.max() > 4 * grid.spacing.max():  # so that its edge slopes from slice to slice
            widths = 2 * (0.75 * mask.spacing.max() / mask.spacing).astype(int) + 1
            shades = ndimage.uniform_filter(shades, widths, mode="constant")
        sampled = ndimage.affine_transform(
            shades, to_mask, output_shape=part.voxels.shape, order=order, mode="grid-constant"
        )
        covered = sampled > 127
    np.copyto(part.voxels, part.voxels.dtype.type(value), where=covered)


def touches(nodule: Volume, lung: Volume) -> bool:
    """To within 3 mm."""
    steps = int(np.ceil(3 / nodule.spacing.min()))
    near = nodule.padded(steps)
    return bool(lung.at(near.holding(dilated(near.voxels, steps)).points()).any())


def union(masks: Sequence[Volume], grid: Volume | None = None) -> Volume:
    grid = grid_around(masks) if grid is None else grid.holding(np.zeros(grid.voxels.shape, bool))
    for mask in masks:
        paint(grid, mask)
    return grid
