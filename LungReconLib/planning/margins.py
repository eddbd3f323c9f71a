"""The tissue to be cut out around a nodule."""

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.anatomy.isosurfaces import fine_surface
from LungReconLib.anatomy.lung import Lung
from LungReconLib.anatomy.volume import grid_spanning
from LungReconLib.core.mesh import Mesh


def margin_surface(lung: Lung, nodule: Mesh, margin_mm: float) -> Mesh:
    """Encloses the inflated lung that lies within the margin of the nodule's surface."""
    low, high = nodule.vertices.min(axis=0) - margin_mm - 2, nodule.vertices.max(axis=0) + margin_mm + 2
    grid = grid_spanning(np.array([low, high]), max((high - low).max() / 56, 1.0))
    points = grid.centres()
    step = len(nodule.vertices) // 1500 + 1
    surface, normals = nodule.vertices[::step], nodule.vertex_normals()[::step]
    distance, nearest = KDTree(surface).query(points, eps=0.02)
    within = (distance <= margin_mm) | (((points - surface[nearest]) * normals[nearest]).sum(axis=1) < 0)
    return fine_surface(grid.holding((within & (lung.labels.at(points) > 0)).reshape(grid.voxels.shape)))
