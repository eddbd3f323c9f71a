"""The pleural cavity that a lung leaves behind. The ribs stay where the inflated lung was; the rest gives way."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from LungReconLib.anatomy.isosurfaces import level_surface
from LungReconLib.anatomy.morphology import closed
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.geometry import Array, smoothstep, transformed, unit
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import lateral

GIVING_WAY_MM = np.array([15.0, 20.0])  # the most that the mediastinum sinks, and the diaphragm rises
_GRID_MM = 3.0
_MARGIN = 12


@dataclass(frozen=True)
class Chest:
    side: str
    distance: Volume  # from the inflated lung's surface in mm, negative inside

    @classmethod
    def around(cls, labels: Volume, side: str) -> "Chest":
        strides = np.maximum(np.rint(_GRID_MM / labels.spacing), 1).astype(int)
        voxels = labels.voxels[tuple(slice(None, None, stride) for stride in strides)] > 0
        grid = Volume(voxels, labels.index_to_ras @ np.diag([*strides, 1]), labels.scan_centre).padded(_MARGIN)
        inside = closed(grid.voxels, 3)
        outward, inward = (ndimage.distance_transform_edt(x, grid.spacing) for x in (~inside, inside))
        half = grid.spacing.mean() / 2
        distance = ndimage.gaussian_filter(np.where(inside, half - inward, outward - half).astype(np.float32), 1.0)
        return cls(side, grid.holding(distance))

    @property
    def up(self) -> Array:
        """The patient lies with this lung up."""
        return np.array([lateral(self.side), 0, 0])

    def wall(self, gap_mm: float = 0.0) -> Mesh:
        """Facing inwards, where the scope is."""
        mesh = level_surface(self.distance, gap_mm, stride=2)
        return Mesh(mesh.vertices, np.ascontiguousarray(mesh.triangles[:, ::-1]))

    def beyond(self, points: Array) -> tuple[Array, Array]:
        """How far points (..., 3) lie outside the cavity, and the way out."""
        to_index, voxels = np.linalg.inv(self.distance.index_to_ras), self.distance.voxels
        index = transformed(to_index, points).clip(1, np.array(voxels.shape) - 2)
        nearest = np.rint(index).astype(np.intp)
        strides = np.array([voxels.shape[1] * voxels.shape[2], voxels.shape[2], 1])
        flat, values = (nearest @ strides)[..., None], voxels.ravel()
        slopes = (values[flat + strides] - values[flat - strides]) / 2
        return values[flat[..., 0]] + (slopes * (index - nearest)).sum(axis=-1), unit(slopes @ to_index[:3, :3])

    @cached_property
    def inside(self) -> Array:
        return self.distance.holding(self.distance.voxels < 0).points(2)

    @cached_property
    def extent(self) -> Array:
        return np.percentile(self.inside, [0.2, 99.8], axis=0)

    @cached_property
    def axis(self) -> Array:
        """A point of the line from head to foot about which the side of the chest curves."""
        low, high = self.extent
        return (low + high) / 2 - 0.25 * (high - low) * self.up

    def hilum(self) -> Array:
        """Where the lung's middle meets the mediastinum."""
        inside = self.inside
        low, high = np.percentile(inside, [1, 99], axis=0)
        middle = low + (high - low) * np.array([0.5, 0.45, 0.55])
        row = inside[np.argsort(np.linalg.norm((inside - middle)[:, 1:], axis=1))[: len(inside) // 40 + 1]]
        return middle + (np.percentile(row @ self.up, 3) - middle @ self.up) * self.up

    def giving_way(self, points: Array) -> Array:
        """How points (n, 3) move as the mediastinum sinks by 1 mm, and as the diaphragm rises by 1 mm.

        Both fade across the chest and run along the ribs, which so keep their place.
        """
        inside = self.inside
        (medial, outer), (base, apex) = (np.percentile(x, [5, 99]) for x in (inside @ self.up, inside[:, 2]))
        sinking = smoothstep(points @ self.up, outer - 0.2 * (outer - medial), medial + 0.2 * (outer - medial))
        rising = smoothstep(points[:, 2], base + 0.7 * (apex - base), base + 0.1 * (apex - base))
        return np.stack([-sinking[:, None] * self.up, rising[:, None] * np.array([0, 0, 1])])

    def ribbed(self, points: Array) -> Array:
        """From 0 to 1: whether the wall nearest each point bears ribs, as mediastinum and diaphragm do not."""
        outward = self.beyond(points)[1]
        return smoothstep(outward @ self.up, -0.6, -0.1) * smoothstep(outward[..., 2], -0.6, -0.2)
