"""Bronchopulmonary segments, in the inflated lung."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.names import is_segment

_ON_PLEURA_MM = 4.0


def _heights(mesh: Mesh, points: Array) -> Array:
    """Over the surface; negative inside."""
    distances, nearest = KDTree(mesh.vertices).query(points)
    return distances * np.sign(((points - mesh.vertices[nearest]) * mesh.vertex_normals()[nearest]).sum(axis=1))


def segment_of(nodule: Array, pleura: Mesh, further: Mapping[str, Mesh]) -> tuple[str | None, float | None]:
    """The segment that holds most of a nodule's surface, and the distance to its nearest plane: 0 if it crosses one."""
    shares = {name: (_heights(mesh, nodule) < 0).mean() for name, mesh in further.items() if is_segment(name)}
    if max(shares.values(), default=0) < 0.25:
        return None, None
    own = further[name := max(shares, key=shares.__getitem__)]
    planes = own.vertices[KDTree(pleura.vertices).query(own.vertices)[0] > _ON_PLEURA_MM]
    if not len(planes):
        return name, None
    distances = KDTree(planes).query(nodule)[0]
    crosses = ((_heights(own, nodule) > 0) & (distances < KDTree(own.vertices).query(nodule)[0] + 1e-6)).any()
    return name, 0.0 if crosses else round(float(distances.min()), 1)


def borders_on(pleura: Mesh, further: Mapping[str, Mesh]) -> Array:
    """Line segments (n, 2, 3), where one segment's pleura ends."""
    trees = [KDTree(mesh.vertices) for name, mesh in further.items() if is_segment(name)]
    distances = [x.query(pleura.vertices, distance_upper_bound=3 * _ON_PLEURA_MM)[0] for x in trees]
    table = np.minimum([*distances, np.full(len(pleura.vertices), _ON_PLEURA_MM)], 3 * _ON_PLEURA_MM)
    lines = [pleura.isoline(table[n] - np.delete(table, n, axis=0).min(axis=0)) for n in range(len(trees))]
    return np.concatenate([np.zeros((0, 2, 3)), *lines])
