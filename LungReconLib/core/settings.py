"""What a patient is trained and shown with. It loads no library, because --help lists these."""

from dataclasses import dataclass

from LungReconLib.core.errors import InputError

METHODS = ("fit", "paper")
RANGES = ("wide", "narrow")
TRANSLATIONS = ("vae", "canny")
MOST_VIEWS = 6
MARGIN_MM, MOST_MARGIN_MM = 20.0, 50.0
REGION_LIMIT_MM, MOST_REGION_LIMIT_MM = 20.0, 100.0  # a nodule whose 95% region is wider is not drawn
PICTURES = (100, 100_000)
OMEGA_REACH = 0.05  # ω varies over a width of 0.1 around 1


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

    def __post_init__(self) -> None:
        for value, allowed in ((self.method, METHODS), (self.camera_range, RANGES), (self.translation, TRANSLATIONS)):
            if value not in allowed:
                raise InputError(f"{value!r} is not a setting. Use {' or '.join(allowed)}.")
        if not PICTURES[0] <= self.pictures <= PICTURES[1]:
            raise InputError(f"--pictures must be from {PICTURES[0]} to {PICTURES[1]:,}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}.")

    def camera_reach(self, side: str) -> tuple[float, ...]:
        """How far each camera number (see `View.strayed`) goes either way."""
        if self.camera_range == "wide":
            return 20.0, 20, 15, 25, 25, 25
        return (12.5, 12.5, 7.5, 7.5, 7.5, 0) if side == "right" else (5.0, 5, 5, 5, 5, 0)
