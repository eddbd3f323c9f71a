"""A point of the lung that the user has found both in the CT and in a frame."""

from dataclasses import dataclass

from LungReconLib.core.geometry import Array

MOST_LANDMARKS = 50


@dataclass(frozen=True)
class Landmark:
    name: str
    position: Array  # in the inflated lung
    pixel: Array

    def scaled(self, factors: Array) -> "Landmark":
        """For a frame that has been resized by these."""
        return Landmark(self.name, self.position, (self.pixel + 0.5) * factors - 0.5)
