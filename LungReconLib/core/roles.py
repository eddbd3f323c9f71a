"""The names of sides, structures and mask values."""

from typing import Any, NamedTuple

SIDES = ("right", "left")

# Label volumes and frame masks use the same values.
LOBE_LABELS = {"upper": 1, "middle": 2, "lower": 3, "lung": 4}
WALL, IGNORED, OUTSIDE_FIELD = 0, 254, 255

# What a click can say. Gauze, retractors and the diaphragm are to be ignored, as instruments are.
CLICK_LABELS = {**LOBE_LABELS, "wall": WALL, "instrument": IGNORED, "ignore": IGNORED}

TREES = ("vessels", "arteries", "veins", "airways")
ROLES = (*LOBE_LABELS, *TREES, "tumor")
IGNORE = "ignore"  # in place of a role
MARGIN = "margin"  # the role of the tissue to be cut out around a nodule
REGION = "region"  # and of the ellipsoid in which a nodule lies 95 times in 100
MARK, STAPLES, BORDER, FURTHER = "× pleura over it", "staple line", "segments' border", "further structure"

COLOURS = {
    "upper": (120, 205, 255),
    "middle": (255, 215, 130),
    "lower": (195, 160, 255),
    "lung": (120, 205, 255),
    "vessels": (60, 120, 255),
    "arteries": (60, 120, 255),
    "veins": (255, 125, 30),
    "airways": (250, 245, 215),
    "tumor": (70, 255, 90),
    MARGIN: (255, 255, 80),
    REGION: (255, 255, 255),  # and dashed: form tells it from the tumor, where colour does not
    MARK: (255, 255, 255),
    STAPLES: (0, 225, 255),
    BORDER: (235, 235, 235),
    FURTHER: (200, 120, 255),
}


class Click(NamedTuple):
    role: str
    x: float
    y: float


def is_lung(mask: Any) -> Any:
    return (mask != WALL) & (mask < IGNORED)


def lateral(side: str) -> float:
    """The sign of R that points from the midline to this side."""
    return 1.0 if side == "right" else -1.0


def lobes_of(side: str) -> tuple[str, ...]:
    return ("upper", "middle", "lower") if side == "right" else ("upper", "lower")


def role_title(role: str) -> str:
    return f"{role} lobe" if role in lobes_of("right") else "95% region" if role == REGION else role
