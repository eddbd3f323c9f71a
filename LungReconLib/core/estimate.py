"""What one frame says about the lung and the camera. Everything shown or exported derives from it."""

from dataclasses import dataclass

from LungReconLib.core.geometry import Array

DISCLAIMER = "Research use only"


@dataclass(frozen=True)
class Estimate:
    coefficients: Array  # ω, then the weights of the components
    world_to_camera: Array


@dataclass(frozen=True)
class Refusal:
    reason: str
