"""What a patient is trained and shown with. It loads no library, because --help lists these."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from LungReconLib.core.errors import InputError

METHODS = ("fit", "paper")
RANGES = ("wide", "narrow")
TRANSLATIONS = ("vae", "canny")
LAYOUTS = ("side-by-side", "top-bottom")  # of both eyes in one picture, the left one first
MOST_VIEWS = 6
SPACES = range(3, 10)  # between the ribs, in which there may be a port
LINES = {"anterior axillary": 32.0, "mid-axillary": 0.0, "posterior axillary": -32.0}  # degrees to the front
_LINE_WORDS = dict(zip(LINES, ("anterior ant aal", "mid middle midaxillary mal", "posterior post pal")))
MOST_SCOPE_ANGLE = 120
MARGIN_MM, MOST_MARGIN_MM = 20.0, 50.0
REGION_LIMIT_MM, MOST_REGION_LIMIT_MM = 20.0, 100.0  # a nodule whose 95% region is wider is not drawn
WEDGE_MOVES = {"out": 30.0, "turn": 180.0, "tilt": 60.0}  # the most, in mm and degrees
PICTURES = (100, 100_000)
OMEGA_REACH = 0.05  # ω varies over a width of 0.1 around 1


def check_scope_angle(degrees: float) -> None:
    if not 0 <= degrees <= MOST_SCOPE_ANGLE:
        raise InputError(f"the scope's angle must be from 0 to {MOST_SCOPE_ANGLE} degrees.")


def parsed_port(text: str) -> tuple[int, str]:
    """The intercostal space and the line, from words such as "7 mid-axillary" or "5th ICS, anterior axillary line"."""
    words = set(re.findall(r"\d+|[a-z]+", text.casefold()))
    spaces = [int(word) for word in words if word.isdecimal()]
    lines = [line for line, names in _LINE_WORDS.items() if words & set(names.split())]
    if len(spaces) != 1 or spaces[0] not in SPACES or len(lines) != 1 or words & {"clavicular", "scapular"}:
        raise InputError(
            f"{text!r} is not a port. Give an intercostal space from {SPACES[0]} to {SPACES[-1]} and a line, "
            f'as in "7 mid-axillary". The lines are {", ".join(LINES)}.'
        )
    return spaces[0], lines[0]


def checked_limit(limit_mm: float) -> float:
    if not 1 <= limit_mm <= MOST_REGION_LIMIT_MM:
        raise InputError(f"the region limit must be from 1 to {MOST_REGION_LIMIT_MM:g} mm.")
    return float(limit_mm)


@dataclass(frozen=True)
class Settings:
    method: str = METHODS[0]
    camera_range: str = RANGES[0]
    translation: str = TRANSLATIONS[0]
    pictures: int = 10_000
    seed: int = 0
    ports: Sequence[str] = ()  # in a surgeon's words
    scope_angle: float | None = None  # degrees that the line of sight tips down from the shaft

    def __post_init__(self) -> None:
        for value, allowed in ((self.method, METHODS), (self.camera_range, RANGES), (self.translation, TRANSLATIONS)):
            if value not in allowed:
                raise InputError(f"{value!r} is not a setting. Use {' or '.join(allowed)}.")
        if not PICTURES[0] <= self.pictures <= PICTURES[1]:
            raise InputError(f"--pictures must be from {PICTURES[0]} to {PICTURES[1]:,}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}.")
        if self.scope_angle is not None:
            check_scope_angle(self.scope_angle)
        if len([parsed_port(port) for port in self.ports]) > MOST_VIEWS:
            raise InputError(f"there are {len(self.ports)} ports. Give at most {MOST_VIEWS}, or none.")

    def camera_reach(self, side: str) -> tuple[float, ...]:
        """How far each camera number (see `View.strayed`) goes either way."""
        if self.camera_range == "wide":
            return 20.0, 20, 15, 25, 25, 25
        return (12.5, 12.5, 7.5, 7.5, 7.5, 0) if side == "right" else (5.0, 5, 5, 5, 5, 0)
