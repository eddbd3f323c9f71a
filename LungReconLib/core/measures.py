"""What the surgeon needs to know of a nodule, and where a line of sight meets the lung."""

from dataclasses import dataclass

import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.core.mesh import Mesh


@dataclass(frozen=True)
class Mark:
    """The point of the pleura, fissures included, that lies nearest a nodule."""

    position: Array
    normal: Array
    depth_mm: float  # of the nodule's surface under it

    def sight(self, lobes: Mesh, world_to_camera: Array, pinhole: Scope) -> str:
        """Whether the scope can see it, in words."""
        camera = np.linalg.inv(world_to_camera)[:3, 3]
        if self.normal @ (camera - self.position) <= 0:
            return "faces away from the scope"
        x, y, z = pinhole.matrix @ transformed(world_to_camera, self.position)
        if not (0 <= x <= z * pinhole.width and 0 <= y <= z * pinhole.height):
            return "is outside the picture"
        first = met(lobes, lobes, camera, self.position - camera)
        # A grazing line of sight meets the same surface a little early, so the miss is measured across it.
        hidden = first is not None and (first - self.position) @ self.normal > 1.5
        return "is hidden behind the lung" if hidden else "is in view"


def nearest_pleura(lobes: Mesh, nodule: Mesh) -> Mark:
    inner = nodule.vertices.mean(axis=0)
    near = np.flatnonzero(np.abs(lobes.vertices - inner).max(axis=1) < 100)
    for _ in range(3):  # each surface's nearest point to the other's
        vertex = near[((lobes.vertices[near] - inner) ** 2).sum(axis=1).argmin()]
        inner = nodule.vertices[((nodule.vertices - lobes.vertices[vertex]) ** 2).sum(axis=1).argmin()]
    around = lobes.triangles[np.flatnonzero(lobes.triangles.ravel() == vertex) // 3]
    normal = unit(Mesh(lobes.vertices, around).area_vectors().sum(axis=0))
    # The foot of the perpendicular, which lies between vertices.
    depth = (lobes.vertices[vertex] - inner) @ normal
    return Mark(inner + depth * normal, normal, max(float(depth), 0.0))


def met(seen: Mesh, origins: Mesh, camera: Array, direction: Array) -> Array | None:
    """Where a ray first meets `seen`, as the same place on `origins`: a mesh with the same triangles."""
    hit = seen.first_hit(camera, direction)
    return None if hit is None else hit[1] @ origins.vertices[seen.triangles[hit[0]]]
