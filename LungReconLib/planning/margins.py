"""The tissue to be cut out around a nodule."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.anatomy.isosurfaces import fine_surface
from LungReconLib.anatomy.volume import Volume, grid_spanning
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import MARGIN
from LungReconLib.deformation.interior import Collapse
from LungReconLib.deformation.meshes import DeformableMeshes


def margins_around(
    lung: Volume, collapse: Collapse, meshes: Mapping[str, Mesh], margins_mm: Mapping[str, float]
) -> DeformableMeshes:
    """Measured in the inflated lung, and collapsing with it. Each has its nodule's name."""
    found = {x: margin_surface(lung, meshes[x], mm) for x, mm in margins_mm.items() if mm and x in meshes}
    return DeformableMeshes({name: mesh for name, mesh in found.items() if len(mesh.triangles)}, collapse, MARGIN)


def margin_surface(lung: Volume, nodule: Mesh, margin_mm: float) -> Mesh:
    """Encloses the inflated lung that lies within the margin of the nodule's surface."""
    low, high = nodule.vertices.min(axis=0) - margin_mm - 2, nodule.vertices.max(axis=0) + margin_mm + 2
    grid = grid_spanning(np.array([low, high]), max((high - low).max() / 56, 1.0))
    points = grid.centres()
    step = len(nodule.vertices) // 1500 + 1
    surface, normals = nodule.vertices[::step], nodule.vertex_normals()[::step]
    distance, nearest = KDTree(surface).query(points, eps=0.02)
    within = (distance <= margin_mm) | (((points - surface[nearest]) * normals[nearest]).sum(axis=1) < 0)
    return fine_surface(grid.holding((within & (lung.at(points) > 0)).reshape(grid.voxels.shape)))
