"""Masks with a role."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from LungReconLib.anatomy.volume import Volume, touches
from LungReconLib.core.geometry import Array
from LungReconLib.core.names import Meaning
from LungReconLib.core.roles import IGNORE, LOBE_LABELS

UNKNOWN = Meaning(IGNORE)  # of a name that says nothing. It is told by identity from one that the user set aside


@dataclass(frozen=True)
class Segment:
    name: str
    meaning: Meaning
    mask: Volume
    source: tuple[Path, int]  # its file and layer
    title: str = ""  # a nodule that has one is kept apart from the others, under that name

    def moved(self, matrix: Array) -> "Segment":
        return replace(self, mask=self.mask.moved(matrix))


@dataclass
class Segmentation:
    segments: list[Segment] = field(default_factory=list)
    roleless: list[Segment] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)  # their names, and those of the files that were passed over
    passed_over: list[Path] = field(default_factory=list)  # files that gave no segment
    unmatched_roles: list[str] = field(default_factory=list)  # what the user gave a role, and no segment is


def masks_of(segments: Iterable[Segment], roles: Container[str]) -> list[Volume]:
    return [segment.mask for segment in segments if segment.meaning.role in roles]


def tumors_in_lung(segments: Sequence[Segment]) -> list[bool]:
    """For each tumor, whether it touches any lobe."""
    lobes = masks_of(segments, LOBE_LABELS)
    return [any(touches(tumor, lobe) for lobe in lobes) for tumor in masks_of(segments, ["tumor"])]
