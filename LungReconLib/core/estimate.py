"""What one frame says about the lung and the camera. Everything shown or exported derives from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from LungReconLib.core.geometry import Array, transformed

DISCLAIMER = "Research use only"


@dataclass(frozen=True)
class Estimate:
    coefficients: Array  # ω, then the weights of the components
    world_to_camera: Array
    by_hand: bool = False


@dataclass(frozen=True)
class Refusal:
    reason: str


def caption_for(label: str, side: str) -> str:
    """What every overlay carries."""
    return f"{label}, {side} lung. {DISCLAIMER}"


def state_line(remaining_volume: float, estimate: Estimate) -> str:
    return (
        f"At {remaining_volume:.0%} of its volume. {'Adjusted by hand, error' if estimate.by_hand else 'Error'} unknown"
    )


def frame_record(
    name: str, result: Estimate | Refusal, remaining_volume: float, points: Mapping[str, Array]
) -> dict[str, Any]:
    """A frame's entry in estimates.json. The points are those of the collapsed lung, in the CT's RAS."""
    if isinstance(result, Refusal):
        return {"name": name, "status": "refused", "reason": result.reason}
    return {
        "name": name,
        "status": "ok",
        "adjusted_by_hand": result.by_hand,
        "world_to_camera": result.world_to_camera.tolist(),
        "coefficients": result.coefficients.tolist(),
        "remaining_volume": round(remaining_volume, 4),
        "points": {label: transformed(result.world_to_camera, p).round(3).tolist() for label, p in points.items()},
    }
