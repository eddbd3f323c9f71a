"""Where the scope may be: around a planned view, at a standard port, or anywhere else."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungReconLib.core.camera import View, positions_of
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import lateral
from LungReconLib.deformation.chest import Chest
from LungReconLib.deformation.interior import Collapse

_LOW_PORT, _HIGH_PORT = 0.35, 0.7  # of the lung's height: about the seventh and the fourth intercostal space
_INSERTED_MM = 6.0
_MOST_DIP = np.radians(14)  # below the lung's edge, which has to stay in the picture
_LEAST_SPREAD = 1.5  # mm or degrees: no hand holds a scope more exactly
_FAR_MM, _FAR_DEGREES = 50.0, 45.0
_STRAYED = np.array([25.0, 25, 20, 30, 30, 35])
_ANYWHERE = np.array([45.0, 25, 30, 50, 40, 50])
_OTHER_PORTS = {0.27: (0, 65, -65, 180), 0.5: (0, 60, -60, 120, -120, 180), 0.73: (0, 115, -115, 180)}


@dataclass(frozen=True)
class Port:
    """A view, with how far each camera number (see `View.strayed`) goes either way."""

    view: View
    reach: Array

    @property
    def spread(self) -> Array:
        """As standard deviations."""
        return np.maximum(self.reach / np.sqrt(3), _LEAST_SPREAD)

    def widened(self) -> "Port":
        """For a scope that has left its range, and is still near."""
        return Port(self.view, np.maximum(1.8 * self.reach, _STRAYED))

    def poses(self, deviations: Array) -> Array:
        """For rows of camera numbers, in standard deviations."""
        return self.view.strayed(deviations * self.spread)


def far_from(ports: Sequence[Port], poses: Array) -> Array:
    """Whether each pose lies well outside the range of every port, whatever its roll."""
    positions, far = positions_of(poses), np.ones(len(poses), bool)
    for view in (port.view for port in ports):
        turned = poses[:, 2, :3] @ unit(view.focal_point - view.position) < np.cos(np.radians(_FAR_DEGREES))
        far &= turned | (np.linalg.norm(positions - view.position, axis=1) > _FAR_MM)
    return far


def other_ports(chest: Chest) -> list[Port]:
    """Together they cover the side of the chest: at three heights, looking down on the lung in each direction."""
    inside, ports = chest.inside, []
    for height, bearings in _OTHER_PORTS.items():
        position = _outermost(inside, height, chest.up) - 15 * chest.up
        for bearing in np.radians(bearings):
            sight = unit(np.array([0, np.sin(bearing), np.cos(bearing)]) - 0.7 * chest.up)
            ports.append(Port(View(position, position + 80 * sight, chest.up), _ANYWHERE))
    return ports


def _outermost(inside: Array, height: float, up: Array) -> Array:
    """The mid-axillary line, at a share of the lung's height."""
    gaps = np.abs((inside[:, 2] - inside[:, 2].min()) / np.ptp(inside[:, 2]) - height)
    level = inside[gaps <= max(0.02, np.quantile(gaps, 0.02))]  # in a small lung, the samples' levels lie further apart
    return level[level @ up > (level @ up).max() - 4].mean(axis=0)


def propose_view(collapse: Collapse, side: str, nodule: Array | None) -> View:
    """From the mid-axillary line, along the collapsed lung towards the nodule or, without one, the apex."""
    up = np.array([lateral(side), 0, 0])  # the patient lies with this lung up
    inflated = collapse.labels.points(2)
    heights = (inflated[:, 2] - inflated[:, 2].min()) / np.ptp(inflated[:, 2])
    if nodule is None:
        nodule = inflated[heights > 0.75].mean(axis=0)
    from_below = nodule[2] > np.median(inflated[:, 2])
    position = _outermost(inflated, _LOW_PORT if from_below else _HIGH_PORT, up) - _INSERTED_MM * up

    sight = nodule + collapse.modes_at(nodule[None])[0, 0] - position
    ahead = unit(sight - (sight @ up) * up + np.array([0, 0, 10 if from_below else -10]))
    rays = collapse.surfaces.mesh.vertices + collapse.modes[0] - position
    bearings = np.arctan2(np.abs(rays @ np.cross(up, ahead)), rays @ ahead)
    in_line = rays[bearings <= max(np.radians(15), bearings.min())]
    edge = np.arcsin(unit(in_line) @ up).max()
    elevation = max((edge + np.arcsin(unit(sight) @ up)) / 2, edge - _MOST_DIP)
    return View(position, position + np.linalg.norm(sight) * (np.cos(elevation) * ahead + np.sin(elevation) * up), up)
