"""Lobes, trees, nodules and margins as they follow a collapse."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import LOBE_LABELS, ROLES
from LungReconLib.core.structure import Structure
from LungReconLib.deformation.interior import Collapse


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

    def structures(self, coefficients: Array | None = None, modes: int = 1) -> list[Structure]:
        """With their leading modes and, given an estimate's coefficients, their displacement under it."""
        count = len(self.collapse.modes)
        weights = np.eye(min(modes, count), count)
        if coefficients is not None:
            weights = np.vstack([weights, np.pad(np.append(1, coefficients[1:]), (0, count - len(coefficients)))])
        mixed, found = self.collapse.mixed(weights), []
        for name, mesh in self.meshes.items():
            moves = mixed.modes_at(mesh.vertices, self._shares[name]).astype(np.float32)
            parts = (moves, None) if coefficients is None else (moves[:-1], moves[-1])
            found.append(Structure(name, self.roles[name], mesh, *parts))
        return found
