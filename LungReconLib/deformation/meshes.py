"""Lobes, trees, nodules and margins as they follow a collapse."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from LungReconLib.anatomy.isosurfaces import decimated
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import LOBE_LABELS, ROLES
from LungReconLib.core.structure import Structure, displaced
from LungReconLib.deformation.interior import Collapse
from LungReconLib.registration.ownership import shares


class DeformablePoints:
    """They keep every mode, so that following a video costs one product for each frame."""

    def __init__(self, points: Array, collapse: Collapse, point_shares: Array | None = None) -> None:
        self.points = points
        self.shares = shares(collapse.labels, collapse.parts, points) if point_shares is None else point_shares
        self.modes = np.ascontiguousarray(collapse.modes_at(points, self.shares), np.float32)

    @classmethod
    def on_lobe(cls, points: Array, collapse: Collapse, lobe: str) -> "DeformablePoints":
        return cls(points, collapse, collapse.shares_of_lobe(lobe, len(points)))

    def untouched(self, estimate: Estimate) -> Array:
        return displaced(self.points, self.modes, estimate.coefficients.astype(np.float32))

    def under(self, estimate: Estimate) -> Array:
        """In the CT's frame."""
        lying, held = self.untouched(estimate), estimate.handling
        return lying + held.displacements(lying, self.shares) if held else lying

    def covariances(self, estimate: Estimate, count: int | None = None) -> Array:
        """In the camera's frame, of the first so many."""
        assert estimate.uncertainty
        pose, held = estimate.world_to_camera, estimate.handling
        seen = transformed(pose, self.under(estimate)[:count])
        covariances = estimate.uncertainty.covariances(seen, self.modes[1:, :count] @ pose[:3, :3].T)
        pulled = held.variances(self.untouched(estimate)[:count], self.shares[:count]) if held else np.zeros(len(seen))
        return covariances + pulled[:, None, None] * np.eye(3)


class DeformableMeshes:
    """Without a `role`, lobes and trees are named for theirs, and any other name is a nodule's."""

    def __init__(self, meshes: Mapping[str, Mesh], collapse: Collapse, role: str | None = None) -> None:
        self.meshes, self.collapse = meshes, collapse
        self.roles = {name: role or (name if name in ROLES else "tumor") for name in meshes}

    @cached_property
    def _shares(self) -> dict[str, Array]:
        return {
            name: self.collapse.shares_of_lobe(name, len(mesh.vertices))
            if self.roles[name] in LOBE_LABELS
            else self.collapse.shares_along(mesh)
            for name, mesh in self.meshes.items()
        }

    def structures(self, estimate: Estimate | None = None, modes: int = 1) -> list[Structure]:
        """With their leading modes and, given an estimate, their displacement under it."""
        count = len(self.collapse.modes)
        weights = np.eye(min(modes, count), count)
        if estimate:
            own = np.append(1, estimate.coefficients[1:])
            weights = np.vstack([weights, np.pad(own, (0, count - len(own)))])
        mixed, found = self.collapse.mixed(weights), []
        for name, mesh in self.meshes.items():
            moves = mixed.modes_at(mesh.vertices, self._shares[name]).astype(np.float32)
            if estimate and estimate.handling:
                moves[-1] += estimate.handling.displacements(mesh.vertices + moves[-1], self._shares[name])
            parts = (moves[:-1], moves[-1]) if estimate else (moves, None)
            found.append(Structure(name, self.roles[name], mesh, *parts))
        return found

    @cached_property
    def _coarse(self) -> dict[str, tuple[Mesh, DeformablePoints]]:
        parts = self.collapse.surfaces.meshes
        # The published method's meshes may hold several lobes, and are too coarse to draw.
        own = all(lobes == (name,) for name, lobes in self.collapse.parts.items())
        lobes = {
            name: parts[name] if own and len(parts[name].triangles) > 1000 else decimated(mesh, 1500)
            for name, mesh in self.meshes.items()
            if name in LOBE_LABELS
        }
        return {name: (x, DeformablePoints.on_lobe(x.vertices, self.collapse, name)) for name, x in lobes.items()}

    def lobes(self, estimate: Estimate) -> dict[str, Mesh]:
        """Coarse, and so quick to draw."""
        return {name: mesh.moved_to(points.under(estimate)) for name, (mesh, points) in self._coarse.items()}
