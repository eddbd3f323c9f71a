"""Which part of a lung a point moves with."""

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.anatomy.morphology import rind_of
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.geometry import Array, smoothstep
from LungReconLib.core.roles import LOBE_LABELS
from LungReconLib.registration.layouts import Parts

# Outside the lung, motion fades over these distances: a bronchus bends between the lobe and the still trachea.
FOLLOWS_MM, STILL_MM = 4.0, 40.0


def nearest_lobe(labels: Volume, points: Array, reach_mm: float = np.inf) -> tuple[Array, Array]:
    """Each point's lobe label and its distance from the lung. Beyond reach they are 0 and infinity."""
    found, distance = labels.at(points), np.zeros(len(points))
    if (outside := found == 0).any():
        rind = labels.holding(rind_of(labels.voxels > 0)).points()
        tree = KDTree(rind, balanced_tree=False, compact_nodes=False)
        distance[outside], index = tree.query(points[outside], distance_upper_bound=reach_mm, eps=0.02)
        found[outside] = np.append(labels.at(rind), 0)[index]
    return found, distance


def owners(found: Array, parts: Parts) -> Array:
    """Whether each lobe label belongs to each part, of shape (labels, parts)."""
    return np.column_stack([np.isin(found, [LOBE_LABELS[lobe] for lobe in lobes]) for lobes in parts.values()])


def shares(labels: Volume, parts: Parts, points: Array) -> Array:
    """How much of each part's motion each point takes, of shape (points, parts)."""
    found, distance = nearest_lobe(labels, points, STILL_MM)
    return owners(found, parts) * (1 - smoothstep(distance, FOLLOWS_MM, STILL_MM))[:, None]
