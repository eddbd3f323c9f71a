"""A lung that an instrument has taken hold of, after a survey has placed it."""

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.core.camera import positions_of
from LungReconLib.core.geometry import Array
from LungReconLib.estimation.estimator import FitEstimator
from LungReconLib.estimation.multi_view_solver import Solution
from LungReconLib.tracking.deforming_map import DeformingMap
from LungReconLib.tracking.tissue_map import TissueMap


def tied_to(tissue: TissueMap, solution: Solution, estimator: FitEstimator) -> DeformingMap:
    """Each point belongs to the lobe whose surface is nearest it, of those that face the scope."""
    thorax, placement = estimator.thorax, solution.placement
    mesh, count = thorax.shaped(placement.weights), len(thorax.lung_modes)
    sights = positions_of(placement.pose_of(tissue.now.pose)) - mesh.vertices
    facing = np.flatnonzero((sights * mesh.vertex_normals()).sum(axis=1)[:count] > 0)
    sizes = [len(x.vertices) for x in estimator.collapse.surfaces.meshes.values()]
    shares, tree = np.repeat(np.eye(len(sizes)), sizes, axis=0)[facing], KDTree(mesh.vertices[facing])

    def shares_at(points: Array) -> Array:
        return shares[tree.query(points)[1]]

    to_world = np.linalg.inv(placement.world_to_map) @ np.diag([*[placement.mm] * 3, 1])
    return DeformingMap(tissue, to_world, thorax.chest.hilum(), shares_at)
