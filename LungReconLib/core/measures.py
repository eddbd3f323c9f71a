"""What the surgeon needs to know of a nodule, and where a line of sight meets the lung."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import role_title

RULER = "The two points are {:.1f} mm apart, give or take {:.1f} mm"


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


@dataclass(frozen=True)
class Site:
    """Where a nodule lies in the lung as it is now, and what stands between it and the scope."""

    lobe: str
    face: str  # of that lobe, over the nodule: costal, mediastinal, diaphragmatic or fissural
    mark: Mark
    behind: str | None  # another lobe
    turned_away: bool  # that face, from the scope
    segment: str | None = None
    plane_mm: float | None = None  # to the nearest plane between segments, in the inflated lung

    @property
    def advice(self) -> str | None:
        if self.behind:
            return f"Behind the {self.behind} lobe: lift that lobe"
        return f"Its {self.face} face is turned away: turn it to the scope" if self.turned_away else None

    def sentence(self, name: str) -> str:
        words = f"{name}: {role_title(self.lobe)}, {self.mark.depth_mm:.0f} mm under the {self.face} face"
        plane = "" if self.plane_mm is None else f", {self.plane_mm:.0f} mm from its nearest plane"
        return f"{words}; in {self.segment}{plane}" if self.segment else words

    def record(self, world_to_camera: Array) -> dict[str, Any]:
        mark = transformed(world_to_camera, self.mark.position).round(2).tolist()
        return vars(self) | {"mark": mark, "depth_mm": round(self.mark.depth_mm, 1)}


@dataclass(frozen=True)
class CutMargin:
    """What a cut would leave around a nodule, in mm. It is 0 if the cut goes through the nodule."""

    mm: float  # in the inflated lung, as margins are planned
    least_mm: float  # it lies between these two 95 times in 100
    most_mm: float
    collapsed_mm: float  # in the lung as it is now

    def sentence(self, name: str) -> str:
        return (
            f"This cut would leave {self.mm:.0f} mm around {name} in the inflated lung: between "
            f"{np.floor(self.least_mm):.0f} and {np.ceil(self.most_mm):.0f} mm, 95 times in 100"
        )


def nearest_pleura(lobes: Mesh, nodule: Mesh) -> Mark:
    inner = nodule.vertices.mean(axis=0)
    near = np.flatnonzero(np.abs(lobes.vertices - inner).max(axis=1) < 150)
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
