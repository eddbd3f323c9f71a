"""A lobe, tree or nodule that follows the collapse."""

from dataclasses import dataclass

import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh


def displaced(points: Array, modes: Array, coefficients: Array) -> Array:
    """v + ω·ū + Σ b·u, for coefficients (ω, b₁, ...). Those left off the end are 0."""
    return points + np.tensordot(coefficients, modes[: len(coefficients)], axes=1)


@dataclass(frozen=True)
class Structure:
    name: str
    role: str
    mesh: Mesh  # in the inflated lung
    modes: Array  # (1 + components, vertices, 3): the mean displacement, then one standard deviation of each component

    def collapsed(self, coefficients: Array) -> Mesh:
        return self.mesh.moved_to(displaced(self.mesh.vertices, self.modes, coefficients))
