"""What Slicer and a worker tell each other. Slicer writes changed inputs under new names, so a path's content stays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from LungReconLib.core.camera import Optics, Scope, View
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.settings import Settings
from LungReconLib.core.structure import Structure
from LungReconLib.core.uncertainty import Region


@dataclass(frozen=True)
class LungSource:
    """What a plan is made from."""

    segments: Path
    side: str
    titles: Mapping[str, str]  # the nodules' own names
    model: Path | None = None
    cone_beam: Path | None = None  # a zip of its segments
    aligned: bool = False
    opened: Path | None = None  # a patient whose meshes and collapse are taken as they are


@dataclass(frozen=True)
class ScanPair:
    ct: Path
    cbct: Path
    aligned: bool


@dataclass(frozen=True)
class Drawing:
    """What the views draw, and how."""

    lung: LungSource
    patient: Path | None  # whose coefficients an estimate has; none for an overlay that is aligned by hand
    label: str
    margins_mm: Mapping[str, float]
    limit_mm: float
    hidden: Sequence[Sequence[str]]  # roles and names


@dataclass(frozen=True)
class SessionSource:
    """What estimates are made with."""

    key: str  # changes when any of the rest does
    patient: Path
    outlined: Path | None  # this operation's outlined frames
    optics: Optics


@dataclass(frozen=True)
class Planned:
    structures: Sequence[Structure]
    view: View
    ribs: Mapping[str, Array]
    ports: Mapping[str, Array]


@dataclass(frozen=True)
class Shape:
    """The lung under an estimate. If its shape is the one that the models have already, only the regions come."""

    regions: Mapping[str, Region]
    moves: Mapping[str, Mapping[str, Array]]  # each model's displacement, by role and name
    ellipsoids: Sequence[Structure]


class PinView(TypedDict):
    ray: list[float] | None
    line: str


@dataclass(frozen=True)
class FrameView:
    """A frame as the scope view shows it."""

    scope: Scope
    pinhole: Scope
    picture: Array  # without its distortion
    rim: Array
    outcome: Estimate | Refusal | None = None
    shape: Shape | None = None
    seen: bool = False  # the picture is tinted with what was taken for lung
    in_front: Sequence[Sequence[float]] = ()  # instruments, as strips in shares of the picture
    pin: PinView | None = None
    frame: Array | None = None  # as it was decoded, if the worker read it


@dataclass(frozen=True)
class ShownFrame:
    """What the scene has kept of a frame."""

    name: str
    pixels: Array
    optics: Optics
    scope: Scope | None  # its own lens, which has followed any zoom. Scenes of the first release lack it
    in_front: Sequence[Sequence[float]]


@dataclass(frozen=True)
class Estimated:
    view: FrameView
    outlined: int  # how many frames have been learned from, if this one's mask was added


@dataclass(frozen=True)
class OpenedVideo:
    seconds: Array
    frame: Array


@dataclass(frozen=True)
class OpenedPatient:
    label: str
    side: str
    settings: Settings
    optics: Optics
    views: Sequence[View]
    roles: Mapping[str, str]  # of its segments, by name
    segmentations: Sequence[Path]
    trained: "Trained"


class Trained(TypedDict):
    needs_masks: bool
    summary: str
    method: str


class ModelSummary(TypedDict):
    side: str
    pairs: int
    digest: str
    variance: list[float]


class Outlined(TypedDict):
    mask: Array
    doubtful: bool


class Readiness(TypedDict):
    ready: bool
    findings: list[str]


Report = dict[str, Any]  # as docs/files.md gives it
