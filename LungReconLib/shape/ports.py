"""A standard port, for when the surgeon has planned no view."""

import numpy as np

from LungReconLib.core.camera import View
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import lateral
from LungReconLib.shape.interior import Collapse

_LOW_PORT, _HIGH_PORT = 0.35, 0.7  # of the lung's height: about the seventh and the fourth intercostal space
_INSERTED_MM = 6.0
_MOST_DIP = np.radians(14)  # below the lung's edge, which has to stay in the picture


def propose_view(collapse: Collapse, side: str, nodule: Array | None) -> View:
    """From the mid-axillary line, along the collapsed lung towards the nodule or, without one, the apex."""
    up = np.array([lateral(side), 0, 0])  # the patient lies with this lung up
    inflated = collapse.labels.points(2)
    heights = (inflated[:, 2] - inflated[:, 2].min()) / np.ptp(inflated[:, 2])
    if nodule is None:
        nodule = inflated[heights > 0.75].mean(axis=0)
    from_below = nodule[2] > np.median(inflated[:, 2])
    level = inflated[np.abs(heights - (_LOW_PORT if from_below else _HIGH_PORT)) < 0.02]
    outermost = level[level @ up > (level @ up).max() - 4]
    position = outermost.mean(axis=0) - _INSERTED_MM * up

    sight = nodule + collapse.modes_at(nodule[None])[0, 0] - position
    ahead = unit(sight - (sight @ up) * up + np.array([0, 0, 10 if from_below else -10]))
    rays = collapse.surfaces.mesh.vertices + collapse.modes[0] - position
    bearings = np.arctan2(np.abs(rays @ np.cross(up, ahead)), rays @ ahead)
    in_line = rays[bearings <= max(np.radians(15), bearings.min())]
    edge = np.arcsin(unit(in_line) @ up).max()
    elevation = max((edge + np.arcsin(unit(sight) @ up)) / 2, edge - _MOST_DIP)
    return View(position, position + np.linalg.norm(sight) * (np.cos(elevation) * ahead + np.sin(elevation) * up), up)
