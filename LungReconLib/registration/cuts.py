"""Where a scan's field of view cuts the lung off.

The image's extent does not tell: Slicer crops segmentations to their content, and a C-arm's field is a cylinder
inside its grid. So a cut is recognised by its shape. A lung tapers towards its ends, and a cut one does not.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import ConvexHull

from LungReconLib.anatomy.morphology import rind_of
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.geometry import Array, unit

_TAPER_MM = 6.0
_BLUNT = 0.6  # the last full section's area over the area _TAPER_MM further in; a ball's is about 0.25
_SMALLEST_MM2 = 250.0


@dataclass(frozen=True)
class Cut:
    """A plane across `axis`, or a cylinder about it, at `limit` from `origin`."""

    origin: Array
    axis: Array
    cylinder: bool
    limit: float = 0.0

    def beyond(self, points: Array) -> Array:
        offsets = points - self.origin
        return (
            np.linalg.norm(np.cross(offsets, self.axis), axis=1) if self.cylinder else offsets @ self.axis
        ) - self.limit


@dataclass(frozen=True)
class Coverage:
    """The part of space that a scan shows."""

    cuts: tuple[Cut, ...] = ()

    def shows(self, points: Array, margin: float = 0.0) -> Array:
        shown = np.ones(len(points), bool)
        for cut in self.cuts:
            shown &= cut.beyond(points) < -margin
        return shown


def coverage_of(lung: Volume) -> Coverage:
    rind = lung.holding(rind_of(lung.voxels)).points()
    step = float(lung.spacing.max())
    axes = unit(np.linalg.inv(lung.index_to_ras)[:3, :3])
    candidates = [Cut(lung.scan_centre, sign * axis, False) for axis in axes for sign in (1, -1)]
    candidates += [Cut(lung.scan_centre, axis, True) for axis in axes]
    candidates += [Cut(lung.scan_centre, axis, False) for axis in _flattest_ends(rind, step)]
    cuts: list[Cut] = []
    for cut in candidates:
        if any(not cut.cylinder and not found.cylinder and cut.axis @ found.axis > 0.9 for found in cuts):
            continue
        reach = cut.beyond(rind)
        end = reach.max()
        if np.count_nonzero(reach > end - 1.5 * step) * lung.voxel_ml * 1000 / step < _SMALLEST_MM2:
            continue
        tip = rind[reach > end - _TAPER_MM - 2 * step]
        sections = np.bincount(np.rint((end - cut.beyond(lung.around(tip).points())).clip(0) / step).astype(int))
        # A cut along the grid is exactly flat; any other is ragged by a voxel.
        ragged = cut.cylinder or np.abs(axes @ cut.axis).max() < 1 - 1e-9
        if sections[: 2 if ragged else 1].max() > _BLUNT * sections[: round(_TAPER_MM / step) + 2].max():
            cuts.append(replace(cut, limit=end + step / 2))
    return Coverage(tuple(cuts))


def widest_end(lung: Volume) -> float:
    """The larger of the sections at which a scan ends above and below, as a share of the lung's largest; or 0."""
    ends = [cut for cut in coverage_of(lung).cuts if not cut.cylinder and abs(cut.axis[2]) > 0.9]
    depths = (-cut.beyond(lung.points()) / (2 * lung.spacing.max()) for cut in ends)
    sections = (np.bincount(x.clip(0).astype(int)) for x in depths)
    return max((float(x[:2].max() / x.max()) for x in sections), default=0.0)


def _flattest_ends(rind: Array, step: float) -> list[Array]:
    """Normals of the flattest faces towards head and foot. Once a scan is resampled, its cuts are oblique."""
    points = rind[:: len(rind) // 5000 + 1]
    planes = ConvexHull(points, qhull_options="QJ").equations
    normals = []
    for sign in (1, -1):
        facing = planes[sign * planes[:, 2] > np.cos(np.radians(25))]
        if not len(facing):
            continue
        plane = facing[(points @ facing[:, :3].T + facing[:, 3] > -step).sum(axis=0).argmax()]
        normal, offset = plane[:3], plane[3] + step / 2
        for _ in range(4):
            face = rind[np.abs(rind @ normal + offset) < step]
            fitted = np.linalg.eigh(np.cov(face.T, bias=True))[1][:, 0]
            normal = fitted * np.copysign(1, fitted @ normal)
            offset = -face.mean(axis=0) @ normal
        normals.append(normal)
    return normals
