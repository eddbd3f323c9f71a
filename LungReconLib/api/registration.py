"""The step `register`: from a CT to the same patient's cone-beam CT."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from LungReconLib.anatomy.lung import Lung, assemble
from LungReconLib.anatomy.markups import Points, read_points, write_points
from LungReconLib.anatomy.reading import read_segmentation
from LungReconLib.anatomy.segments import Segmentation
from LungReconLib.anatomy.transforms import read_transform
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.geometry import Array
from LungReconLib.registration.alignment import align_on_airways, check_direction
from LungReconLib.registration.ownership import FOLLOWS_MM, STILL_MM, nearest_lobe
from LungReconLib.registration.pairs import Pair, register_pair
from LungReconLib.storage.outputs import is_our_json, writing

log = logging.getLogger(__name__)

_BY_AIRWAYS = "Aligned on the airways. They shift with the mediastinum, so a transform on the spine is better."


@dataclass(frozen=True)
class PairFiles:
    ct: Path
    cbct: Path
    transform: Path | None = None  # without one, the scans are aligned on their airways


def registered(files: PairFiles, side: str, roles: Mapping[str, str], every_role: bool = False) -> Pair:
    """`every_role` demands that each role names a segment; in a cohort, it may be for other pairs."""
    to_ct = read_transform(files.transform) if files.transform else None
    ct, cbct = (read_segmentation([path], roles) for path in (files.ct, files.cbct))
    if every_role and (unmatched := [key for key in ct.unmatched_roles if key in cbct.unmatched_roles]):
        raise InputError(
            f"{files.cbct}: neither scan has a segment with the name or value {unmatched[0]!r}. Check --role."
        )
    with concerning(files.ct):
        inflated = assemble(ct, side)
    with concerning(files.cbct):
        return _pair(inflated, cbct, to_ct)


def collapsed_lung(inflated: Lung, cbct: Segmentation, to_ct: Array | None) -> Lung:
    """In the CT's frame."""
    if to_ct is None:
        collapsed = assemble(cbct, inflated.side, "c-arm")
        return collapsed.moved(align_on_airways(inflated, collapsed))
    return assemble(replace(cbct, segments=[x.moved(to_ct) for x in cbct.segments]), inflated.side, "aligned")


def _pair(inflated: Lung, cbct: Segmentation, to_ct: Array | None) -> Pair:
    collapsed = collapsed_lung(inflated, cbct, to_ct)
    if (rival := None if to_ct is None else check_direction(inflated, collapsed, to_ct)) is not None:
        log.warning(
            "The scans fit the transform either way round. Check in Slicer that it puts the cone-beam CT on the CT."
        )
    return replace(register_pair(inflated, collapsed), rival=rival)


def scan_of(inflated: Lung, cbct: Path, transform: Path | None, roles: Mapping[str, str]) -> Pair:
    """A lung that has been read, registered to its own cone-beam CT."""
    to_ct, segmentation = read_transform(transform) if transform else None, read_segmentation([cbct], roles)
    if to_ct is None:
        log.warning(_BY_AIRWAYS)
    with concerning(cbct):
        return _pair(inflated, segmentation, to_ct)


def check_points(source: object, positions: Array, labels: Volume) -> None:
    distance = nearest_lobe(labels, positions, STILL_MM)[1]
    if np.isinf(distance).all():
        raise InputError(f"{source}: no point lies in or near this lung. Check the side, and that they are of this CT.")
    if outside := int((distance > 2 * FOLLOWS_MM).sum()):
        log.warning(
            "%d of %d points lie outside the lung. They move less than it does, and past %.0f mm not at all.",
            outside,
            len(positions),
            STILL_MM,
        )


def moved_points(
    files: PairFiles, side: str, roles: Mapping[str, str], positions: Array, source: object
) -> tuple[Array, Pair]:
    """`source` names the points in messages."""
    with threadpool_limits(1):  # the matrices are too small to share out
        pair = registered(files, side, roles, every_role=True)
    if files.transform is None:
        log.warning(_BY_AIRWAYS)
    check_points(source, positions, pair.inflated.labels)
    return positions + pair.displacements(positions), pair


def register(files: PairFiles, side: str, roles: Mapping[str, str], points: Path, output: Path) -> Pair:
    """Writes the points of the inflated lung where they lie in the collapsed one, in the CT's coordinates."""
    given = read_points(points)
    if output.suffix.lower() == ".fcsv":
        raise InputError(f"{output}: points are written as JSON. Give a name that ends in .mrk.json.")
    with writing({output: lambda path: is_our_json(path, "markups") and not path.samefile(points)}) as (moved,):
        positions, pair = moved_points(files, side, roles, given.positions, points)
        write_points(moved, Points(given.labels, positions))
    return pair
