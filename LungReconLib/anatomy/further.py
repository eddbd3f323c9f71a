"""Whatever else the user has segmented in this lung: its segments, named branches and lymph nodes."""

import logging
from collections.abc import Collection, Sequence

import numpy as np

from LungReconLib.anatomy.segments import UNKNOWN, Segment
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.files import unused_name
from LungReconLib.core.geometry import Array

log = logging.getLogger(__name__)
MOST_FURTHER = 100
_SAMPLES = 2000
_NODE_MM, _BESIDE_MM = 40.0, 15.0  # the most that a node measures, and lies outside the lung


def further_in(segments: Sequence[Segment], lung: Volume, taken: Collection[str]) -> dict[str, Segment]:
    """By a name that is not taken. Ribs, the heart and the like do not follow the lung, and are left out."""
    found: dict[str, Segment] = {}
    for segment in (x for x in segments if x.meaning is UNKNOWN and _follows(x.mask, lung)):
        found[unused_name(segment.title or segment.name, {*taken, *found})] = segment
    if len(found) > MOST_FURTHER:
        log.warning("Only the first %d of %d further structures can be shown.", MOST_FURTHER, len(found))
    return dict(list(found.items())[:MOST_FURTHER])


def _follows(mask: Volume, lung: Volume) -> bool:
    points: Array = mask.points(max(int(np.cbrt(mask.volume_ml() / mask.voxel_ml / _SAMPLES)), 1))
    if not len(points) or mask.volume_ml() > 0.6 * lung.volume_ml():
        return False
    if np.ptp(points, axis=0).max() > _NODE_MM:
        return bool((lung.at(points) > 0).mean() > 0.5)
    steps = _BESIDE_MM * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    return bool(lung.at((points[:, None] + steps).reshape(-1, 3)).any())
