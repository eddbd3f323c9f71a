"""One answered frame, with all that a scene needs to show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array
from LungReconLib.core.structure import Structure


@dataclass(frozen=True)
class Snapshot:
    name: str
    captions: Sequence[str]
    picture: Array  # the frame without its lens distortion
    pinhole: Scope  # the camera of that picture, with square pixels
    estimate: Estimate
    structures: Sequence[Structure]
    points: Mapping[str, Array]  # in the collapsed lung, in the CT's RAS
