"""All that the scope can see, as one mesh that is linear in its unknowns: the lobes first, then the chest wall."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LungReconLib.anatomy.isosurfaces import decimated
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh, joined
from LungReconLib.core.roles import LOBE_LABELS, SIDES, WALL
from LungReconLib.deformation.chest import GIVING_WAY_MM, Chest
from LungReconLib.deformation.interior import Collapse
from LungReconLib.registration.warp import smooth_fields

# Standard deviations: the ribs lie a few millimetres outside the inflated lung; the rest of the wall is soft.
_GAP_MM, _GAP_SPREAD_MM, _RIBS_MM, _SOFT_MM = 3.0, 1.5, 1.5, 6.0
# In halves of the most that they give way. The diaphragm rises, or gas pushes it down.
_USUAL_RISE, _WAYS_SPREAD = 0.3, np.array([0.7, 1.1])
_WALL_TRIANGLES, _WALL_FIELDS = 1600, 18


@dataclass(frozen=True)
class Thorax:
    """The unknowns are the weights of the lung's components and then of the wall's, each of unit variance."""

    chest: Chest
    mesh: Mesh  # at the mean collapse
    inflated: Array
    labels: Array  # of each vertex
    lung_modes: Array  # (the lung's vertices, 3, components)
    wall_modes: Array

    bulges = _WALL_FIELDS  # the last of the wall's modes

    @classmethod
    def of(cls, collapse: Collapse, chest: Chest) -> "Thorax":
        wall = decimated(chest.wall(_GAP_MM), _WALL_TRIANGLES)
        normals, ways = wall.vertex_normals(), chest.giving_way(wall.vertices) * GIVING_WAY_MM[:, None, None] / 2
        ribbed = chest.ribbed(wall.vertices)[:, None]
        bulges = smooth_fields(wall.vertices, 55, _WALL_FIELDS) * (_RIBS_MM * ribbed + _SOFT_MM * (1 - ribbed))
        along_normals = np.column_stack([np.full(len(bulges), _GAP_SPREAD_MM), bulges])[:, None] * normals[..., None]
        inflated, meshes = joined([collapse.surfaces.mesh, wall]), collapse.surfaces.meshes
        labels = [*(LOBE_LABELS[name] for name in meshes), WALL]
        return cls(
            chest,
            inflated.moved_to(inflated.vertices + np.vstack([collapse.modes[0], ways[0] + _USUAL_RISE * ways[1]])),
            inflated.vertices,
            np.repeat(labels, [len(mesh.vertices) for mesh in (*meshes.values(), wall)]).astype(np.uint8),
            np.ascontiguousarray(collapse.modes[1:].transpose(1, 2, 0), np.float32),
            np.concatenate([_WAYS_SPREAD * ways.transpose(1, 2, 0), along_normals], axis=2, dtype=np.float32).copy(),
        )

    def mirrored(self) -> "Thorax":
        """A chest of the other side, which a mirrored picture would fit."""
        flip = np.array([-1, 1, 1], np.float32)
        chest = Chest(SIDES[self.chest.side == "right"], self.chest.distance.moved(np.diag([*flip, 1.0])))
        mesh = Mesh(self.mesh.vertices * flip, np.ascontiguousarray(self.mesh.triangles[:, ::-1]))
        modes = (x * flip[:, None] for x in (self.lung_modes, self.wall_modes))
        return Thorax(chest, mesh, self.inflated * flip, self.labels, *modes)

    @property
    def components(self) -> int:
        return self.lung_modes.shape[2]

    @property
    def unknowns(self) -> int:
        return self.components + self.wall_modes.shape[2]

    @cached_property
    def triangle_labels(self) -> Array:
        return self.labels[self.mesh.triangles[:, 0]]

    @cached_property
    def backdrop(self) -> int:
        """The wall's first triangle."""
        return int(np.count_nonzero(self.triangle_labels != WALL))

    def vertices_for(self, weights: Array) -> Array:
        """(..., vertices, 3) for weights (..., unknowns)."""
        lung, wall = np.split(weights.astype(np.float32), [self.components], axis=-1)
        moves = [
            x @ modes.reshape(-1, x.shape[-1]).T for modes, x in ((self.lung_modes, lung), (self.wall_modes, wall))
        ]
        return self.mesh.vertices.astype(np.float32) + np.concatenate(moves, axis=-1).reshape(
            *weights.shape[:-1], -1, 3
        )

    def shaped(self, weights: Array) -> Mesh:
        return self.mesh.moved_to(self.vertices_for(weights).astype(float))

    def clearances(self, positions: Array, weights: Array) -> Array:
        """Roughly how far each position (n, 3) lies outside the lung that has the same row of weights."""
        points, normals, modes = self._lung_samples
        offsets = positions[:, None].astype(np.float32) - points
        offsets -= (weights[:, : self.components].astype(np.float32) @ modes).reshape(offsets.shape)
        nearest = np.einsum("npx,npx->np", offsets, offsets).argmin(axis=1)
        gaps = offsets[np.arange(len(nearest)), nearest]
        return np.linalg.norm(gaps, axis=1) * np.sign((gaps * normals[nearest]).sum(axis=1))

    @cached_property
    def _lung_samples(self) -> tuple[Array, Array, Array]:
        """Of the side that faces the ribs."""
        count = len(self.lung_modes)
        chosen = np.flatnonzero(self.chest.beyond(self.inflated[:count])[0] > -4)[::3]
        modes = np.ascontiguousarray(self.lung_modes[chosen].reshape(-1, self.components).T)
        return self.mesh.vertices[chosen].astype(np.float32), self.mesh.vertex_normals()[chosen], modes
