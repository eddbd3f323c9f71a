"""A lobe, tree or nodule that follows the collapse."""

from dataclasses import dataclass

import numpy as np

from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.mesh import Mesh, sphere
from LungReconLib.core.roles import REGION
from LungReconLib.core.uncertainty import Region

_REGION_VERTICES = 600


def displaced(points: Array, modes: Array, coefficients: Array) -> Array:
    """v + ω·ū + Σ b·u, for coefficients (ω, b₁, ...). Those left off the end are 0."""
    return points + np.tensordot(coefficients, modes[: len(coefficients)], axes=1)


@dataclass(frozen=True)
class Structure:
    name: str
    role: str
    mesh: Mesh  # in the inflated lung
    modes: Array  # (1 + components, vertices, 3): the mean displacement, then one standard deviation of each component
    estimated: Array | None = None  # the displacement under one estimate at ω = 1, which has too many modes to carry

    def collapsed(self, coefficients: Array) -> Mesh:
        if self.estimated is not None:
            return self.mesh.moved_to(displaced(self.mesh.vertices + self.estimated, self.modes, coefficients[:1] - 1))
        return self.mesh.moved_to(displaced(self.mesh.vertices, self.modes, coefficients))


def region_structure(name: str, region: Region, world_to_camera: Array) -> Structure:
    """Where the estimate has it; it does not follow the collapse."""
    ball = sphere(_REGION_VERTICES)
    vertices = transformed(np.linalg.inv(world_to_camera), region.surface(ball.vertices))
    return Structure(name, REGION, ball.moved_to(vertices), np.zeros((1, *vertices.shape)), np.zeros(vertices.shape))
