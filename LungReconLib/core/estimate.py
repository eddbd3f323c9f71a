"""What one frame says about the lung and the camera. Everything shown or exported derives from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from textwrap import wrap
from typing import Any

import numpy as np

from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.handling import Handling
from LungReconLib.core.uncertainty import Region, Uncertainty

DISCLAIMER = "Research use only"
UNLABELLED = "Unlabelled case"  # never a file's name, which may be the patient's
UNCHECKED = "The patient is unchecked: one picture cannot tell whose lung it is"
RESECTING = "the resection has started, and the lung is no longer the one that was planned on"
_MOST_LINES = 4


@dataclass(frozen=True)
class Estimate:
    coefficients: Array  # ω, then the weights of the components
    world_to_camera: Array
    by_hand: bool = False
    uncertainty: Uncertainty | None = None  # the published method has none, nor has anything moved by hand
    handling: Handling | None = None  # while an instrument holds the lung

    def seen_from(self, to_camera: Array) -> "Estimate":
        """By another camera, such as the other eye. `to_camera` is rigid, from this one's frame to that one's."""
        uncertainty, turn = self.uncertainty, to_camera[:3, :3]
        if uncertainty:
            change = np.eye(len(uncertainty.covariance))
            change[:3, :3] = change[3:6, 3:6] = turn
            change[3:6, :3] = np.cross(to_camera[:3, 3], turn.T).T
            uncertainty = replace(uncertainty, covariance=change @ uncertainty.covariance @ change.T)
        return replace(self, world_to_camera=to_camera @ self.world_to_camera, uncertainty=uncertainty)


@dataclass(frozen=True)
class Refusal:
    reason: str


def caption_for(label: str, side: str) -> str:
    """What every overlay carries."""
    return f"{label}, {side} lung. {DISCLAIMER}"


def wrapped(captions: Iterable[str], columns: int) -> list[str]:
    return [line for caption in captions for line in wrap(caption, max(columns, 20), subsequent_indent="    ")]


def state_lines(
    remaining_volume: float,
    estimate: Estimate,
    regions: Mapping[str, Region],
    margins_mm: Mapping[str, float],
    limit_mm: float,
) -> list[str]:
    """What an overlay says of its estimate."""
    volume = f"The lung is at {remaining_volume:.0%} of its inflated volume"
    if estimate.uncertainty is None:
        return [f"{volume}. {'Adjusted by hand, error' if estimate.by_hand else 'Error'} unknown"]
    lines = [region.sentence(name, margins_mm.get(name, 0), limit_mm) for name, region in regions.items()][:_MOST_LINES]
    advice = [f"To narrow it, {estimate.uncertainty.advice}"] if too_wide(regions, limit_mm) else []
    return [
        f"{volume}. Regions are calibrated on {estimate.uncertainty.calibrated_on}",
        *[f"The lung is being held: its tissue has moved up to {x.most_mm:.0f} mm" for x in [estimate.handling] if x],
        *lines,
        *[UNCHECKED] * (not estimate.uncertainty.surveyed),
        *advice,
    ]


def too_wide(regions: Mapping[str, Region], limit_mm: float) -> set[str]:
    """The nodules that are not to be drawn."""
    return {name for name, region in regions.items() if region.radius_mm > limit_mm}


def frame_record(
    name: str,
    result: Estimate | Refusal,
    remaining_volume: float,
    points: Mapping[str, Array],
    covariances: Mapping[str, Array],
    wide: bool,
) -> dict[str, Any]:
    """A frame's entry in estimates.json. The points are those of the collapsed lung, in the CT's RAS."""
    if isinstance(result, Refusal):
        return {"name": name, "status": "refused", "reason": result.reason}
    seen = transformed(result.world_to_camera, np.reshape(list(points.values()), (-1, 3)))
    record = {
        "name": name,
        "status": "ok",
        "adjusted_by_hand": result.by_hand,
        "world_to_camera": result.world_to_camera.tolist(),
        "coefficients": result.coefficients.round(5).tolist(),
        "remaining_volume": round(remaining_volume, 4),
        "points": dict(zip(points, seen.round(3).tolist())),
    }
    if result.handling:
        record["handled_mm"] = round(result.handling.most_mm, 1)
    if result.uncertainty:
        stacked = np.reshape(list(covariances.values()), (-1, 3, 3))
        record["covariances"] = dict(zip(covariances, ((stacked + stacked.swapaxes(1, 2)) / 2).round(4).tolist()))
        record |= {
            "calibrated_on": result.uncertainty.calibrated_on,
            "patient_checked": result.uncertainty.surveyed,
            "stereo": result.uncertainty.stereo,
        } | ({"advice": result.uncertainty.advice} if wide else {})
    return record
