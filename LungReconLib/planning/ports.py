"""Where the scope may be: anywhere on the side of the chest, around a planned view, or at a standard port."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from LungReconLib.core.camera import View, positions_of
from LungReconLib.core.config import CONFIG, SearchConfig
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import lateral
from LungReconLib.core.settings import Settings, parsed_port
from LungReconLib.deformation.chest import Chest
from LungReconLib.deformation.interior import Collapse
from LungReconLib.planning.ribs import implausibility, port_at, scope_places

_LOW_PORT, _HIGH_PORT = 0.35, 0.7  # of the lung's height: about the seventh and the fourth intercostal space
_INSERTED_MM = 6.0
_MOST_DIP = np.radians(14)  # below the lung's edge, which has to stay in the picture
_LEAST_SPREAD = 1.5  # mm or degrees: no hand holds a scope more exactly
_RIVAL_MM, _RIVAL_DEGREES = 40.0, 35.0
_STRAYED = np.array([25.0, 25, 20, 30, 30, 35])
_LOOSE = np.array([60.0, 60, 60, 80, 80, 60])  # of a port that only steadies the steps
_FOCUS_MM = 80.0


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

    def numbers_for(self, pose: Array) -> Array:
        """The opposite of `poses`."""
        return self.view.numbers_for(pose) / self.spread

    def poses(self, deviations: Array) -> Array:
        """For rows of camera numbers, in standard deviations."""
        return self.view.strayed(deviations * self.spread)


def apart(poses: Array, pose: Array) -> Array:
    """From 1 on, two poses are too unlike for one Gaussian to hold both."""
    cosines = (np.einsum("...ij,ij->...", poses[..., :3, :3], pose[:3, :3]) - 1) / 2
    moved = np.linalg.norm(positions_of(poses) - positions_of(pose), axis=-1)
    return np.hypot(moved / _RIVAL_MM, np.degrees(np.arccos(cosines.clip(-1, 1))) / _RIVAL_DEGREES)


def view_from(pose: Array) -> View:
    _, down, forward, position = np.linalg.inv(pose)[:3].T
    return View(position, position + _FOCUS_MM * forward, -down)


@dataclass(frozen=True)
class SearchSpace:
    """The prior on the scope's pose: anywhere on the side of the chest, and likelier near what the user has planned.

    A cost is minus the log of its density, beside that of the likeliest pose if nothing is planned.
    """

    chest: Chest
    planned: Sequence[Port] = ()
    entries: Sequence[Array] = ()  # ports of which only the place is known
    config: SearchConfig = CONFIG.search

    @classmethod
    def of(cls, chest: Chest, views: Sequence[View], settings: Settings) -> "SearchSpace":
        planned = [Port(view, np.array(settings.camera_reach(chest.side))) for view in views]
        return cls(chest, planned, [port_at(chest, *parsed_port(words)) for words in settings.ports])

    def mirrored(self, chest: Chest) -> "SearchSpace":
        """For that chest, so that it is given the same hints."""
        flip = np.array([-1, 1, 1])
        views = (View(x.view.position * flip, x.view.focal_point * flip, x.view.view_up * flip) for x in self.planned)
        return SearchSpace(
            chest,
            [Port(view, x.reach) for view, x in zip(views, self.planned)],
            [x * flip for x in self.entries],
            self.config,
        )

    def poses(self, count: int, rng: np.random.Generator) -> Array:
        """Of the planned views in turn or, without any, from anywhere towards the collapsed lung's edge."""
        if self.planned:
            ports = [self.planned[n % len(self.planned)] for n in range(count)]
            return np.array([x.view.strayed(rng.uniform(-1, 1, (1, 6)) * x.reach)[0] for x in ports])
        places, up = scope_places(self.chest, count, rng), self.chest.up
        bearings, dips = rng.uniform(0, 2 * np.pi, count), rng.uniform(0.2, 1.3, count)
        sights = np.column_stack([0 * dips, np.sin(bearings), np.cos(bearings)]) - np.outer(dips, up)
        rolls = np.outer(rng.normal(0, 25, count), np.eye(6)[5])
        return np.array([View(x, x + _FOCUS_MM * y, up).strayed(z[None])[0] for x, y, z in zip(places, sights, rolls)])

    def port_for(self, pose: Array) -> Port:
        return min(self._choices(pose), key=lambda choice: choice[0])[1]

    def cost_of(self, pose: Array) -> float:
        return min(cost for cost, _ in self._choices(pose))

    def _choices(self, pose: Array) -> Iterator[tuple[float, Port]]:
        own, config = view_from(pose), self.config
        near = min((np.linalg.norm(own.position - x) / config.entry_sigma_mm for x in self.entries), default=0.0)
        yield implausibility(self.chest, own.position) + min(near**2 / 2, config.elsewhere_cost), Port(own, _LOOSE)
        for port in self.planned:
            if pose[2, :3] @ unit(port.view.focal_point - port.view.position) < 0.3:
                continue
            turned = replace(port.view, view_up=own.view_up)
            for cost, x in (
                (0, port),
                (config.strayed_cost, port.widened()),
                (config.strayed_cost, Port(turned, np.append(port.reach[:5], 180))),
            ):
                deviations = x.numbers_for(pose)
                gain = np.log(config.anywhere_volume / np.prod(x.spread)) + config.elsewhere_cost
                yield float(cost + deviations @ deviations / 2 - gain), x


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
