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
from LungReconLib.core.uncertainty import Region, RegionCalibration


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
    show: Sequence[str] = ()
    wedge: Sequence[float] = (0, 0, 0)


@dataclass(frozen=True)
class SessionSource:
    """What estimates are made with."""

    key: str  # changes when any of the rest does
    patient: Path
    outlined: Path | None  # this operation's outlined frames
    optics: Optics
    study: RegionCalibration | None = None


@dataclass(frozen=True)
class VideoSource:
    """A file, a capture card or a stream or, with neither, pictures that Slicer sends."""

    key: str  # one for each time that it is opened
    optics: Optics
    path: Path | None = None
    device: str | None = None
    right: Path | str | None = None  # the right eye's, of the same kind
    stereo: str | None = None  # or the layout of both eyes in one picture


@dataclass(frozen=True)
class Planned:
    structures: Sequence[Structure]
    view: View
    ribs: Mapping[str, Array]
    ports: Mapping[str, Array]


@dataclass(frozen=True)
class Shape:
    """The lung under an estimate. Unless the models are to be moved, only the regions come."""

    regions: Mapping[str, Region]
    moves: Mapping[str, Mapping[str, Array]]  # each model's displacement, by role and name
    ellipsoids: Sequence[Structure]


class PinView(TypedDict):
    ray: list[float] | None
    line: str
    parted: bool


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
    pins: Sequence[PinView] = ()
    frame: Array | None = None  # if the worker decoded it, or took it for the left eye
    right: Array | None = None
    packing: Sequence[Any] | None = None  # if both eyes came in one picture
    drawn: Array | None = None  # the picture with its overlay, as it is saved
    captions: Sequence[str] = ()
    nodules: Mapping[str, Mapping[str, Any]] | None = None  # as estimates.json has them
    age_s: float = 0.0  # of a frame that the worker has captured


@dataclass(frozen=True)
class ShownFrame:
    """What the scene has kept of a frame."""

    name: str
    pixels: Array
    optics: Optics
    scope: Scope | None  # its own lens, which has followed any zoom. Scenes of the first release lack it
    in_front: Sequence[Sequence[float]]
    right: Array | None = None
    packing: Sequence[Any] | None = None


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
