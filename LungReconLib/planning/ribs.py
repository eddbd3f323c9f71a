"""Ports in a surgeon's words. No ribs are segmented, so they are estimated from the height of the inflated lung."""

import numpy as np

from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.settings import LINES, SPACES
from LungReconLib.deformation.chest import Chest

# In the mid-axillary line at full inspiration, the second space lies near the apex and the tenth in the recess.
_TOP_SPACE, _BOTTOM_SPACE = 1.5, 10.0
_FALL_PER_DEGREE = 0.022  # in spaces: ribs run downwards to the front
_MOST_DEGREES = 60


def place_of(chest: Chest, points: Array) -> tuple[Array, Array]:
    """The intercostal space nearest each point, and its degrees to the front of the mid-axillary line."""
    low, high = chest.extent
    across, ahead = (points - chest.axis) @ chest.up, points[..., 1] - chest.axis[1]
    degrees, height = np.degrees(np.arctan2(ahead, across)), (points[..., 2] - low[2]) / (high[2] - low[2])
    return _BOTTOM_SPACE + (_TOP_SPACE - _BOTTOM_SPACE) * height - _FALL_PER_DEGREE * degrees, degrees


def on_wall(chest: Chest, spaces: Array, degrees: Array) -> Array:
    """The opposite of `place_of`, on the pleura."""
    low, high = chest.extent
    height = (spaces + _FALL_PER_DEGREE * degrees - _BOTTOM_SPACE) / (_TOP_SPACE - _BOTTOM_SPACE)
    start = np.column_stack([np.tile(chest.axis[:2], (len(height), 1)), low[2] + height * (high[2] - low[2])])
    ways = np.outer(np.cos(np.radians(degrees)), chest.up) + np.outer(np.sin(np.radians(degrees)), [0, 1, 0])
    steps = start[:, None] + np.arange(0, 180, 2.0)[:, None] * ways[:, None]
    beyond = chest.beyond(steps)[0]
    # The last step inside; where the lung has ended, the step that comes nearest it.
    last = np.where(
        (beyond < 0).any(axis=1), (np.arange(beyond.shape[1]) * (beyond < 0)).argmax(axis=1), beyond.argmin(axis=1)
    )
    return steps[np.arange(len(steps)), last]


def port_at(chest: Chest, space: int, line: str) -> Array:
    return on_wall(chest, np.array([float(space)]), np.array([LINES[line]]))[0]


def ribs_of(chest: Chest) -> dict[str, Array]:
    """Each rib that borders a space in which there may be a port, as points along it."""
    degrees = np.linspace(-_MOST_DEGREES, _MOST_DEGREES, 25)
    return {f"rib {n}": on_wall(chest, np.full(25, n - 0.5), degrees) for n in range(SPACES[0], SPACES[-1] + 1)}


def scope_places(chest: Chest, count: int, rng: np.random.Generator) -> Array:
    """Where the scope's tip may be: some way in from a port."""
    spaces = rng.uniform(SPACES[0] - 0.5, SPACES[-1] + 0.3, count)
    ports = on_wall(chest, spaces, rng.normal(0, 0.45 * _MOST_DEGREES, count).clip(-_MOST_DEGREES, _MOST_DEGREES))
    ways = unit(rng.normal(0, 0.5, (count, 3)) - chest.beyond(ports)[1])
    return ports + ways * rng.exponential(12, (count, 1))


def implausibility(chest: Chest, position: Array) -> float:
    """Minus the log of the chance that the scope's tip is there, roughly, beside that of the likeliest place."""
    (space, degrees), beyond = place_of(chest, position), float(chest.beyond(position)[0])
    astray = max(SPACES[0] - 0.5 - float(space), float(space) - SPACES[-1] - 0.5, 0)
    return (
        float((astray / 0.5) ** 2 + (degrees / 35) ** 2 + (max(beyond - 3, 0) / 2) ** 2 + max(-beyond - 10, 0) / 6) / 2
    )
