"""Where lobes touch."""

import numpy as np
from scipy.spatial.distance import cdist

from LungReconLib.core.geometry import Array, unit

_TOUCHING_MM, _ALONG_MM = 5.0, 20.0


def across_fissures(points: Array, normals: Array, lobes: Array) -> tuple[Array, Array, Array]:
    """Of samples of the lobes' surfaces: those that face another lobe, their partners, and the way to them."""
    distances = np.where(lobes == lobes[:, None], np.inf, cdist(points, points))
    partner = distances.argmin(axis=1)
    gaps = np.abs(((points[partner] - points) * normals).sum(axis=1))
    facing = (normals * normals[partner]).sum(axis=1) < -0.5
    ours = np.flatnonzero(facing & (gaps < _TOUCHING_MM) & (distances.min(axis=1) < _ALONG_MM))
    return ours, partner[ours], unit(normals[ours] - normals[partner[ours]])
