"""What an overlay is drawn from. Positions are in the CT's frame, so both eyes of a stereo scope share them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh


@dataclass(frozen=True)
class Target:
    """A nodule."""

    name: str
    region: Array | None  # points on its 95% ellipsoid
    mesh: Mesh | None = None  # unless it is too unsure to be drawn
    mark: Array | None = None
    advice: str | None = None  # if something hides it
    way: Array | None = None  # in which to lift that, or from which to look


@dataclass(frozen=True)
class Graphics:
    lobes: Mapping[str, Mesh]  # they hide lines, whether or not they are `outlined`
    outlined: Sequence[str] = ()
    targets: Sequence[Target] = ()
    solids: Sequence[tuple[str, Mesh]] = ()  # with their roles
    lines: Sequence[tuple[str, Array]] = ()  # on the pleura: each role's line segments (n, 2, 3)
    points: Mapping[str, Array] = field(default_factory=dict)
