"""Which lung is which."""

from collections.abc import Sequence

import numpy as np

from LungReconLib.anatomy.morphology import eroded, pieces, spread
from LungReconLib.anatomy.segments import Segment, masks_of
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import LOBE_LABELS, SIDES

IN_FRONT_MM = 10.0  # an upper lobe's centroid lies at least this far in front of its lower lobe's
_LEAST_BOW = 0.05  # of a lung's width. Lungs have 0.1 to 0.4
_MIN_APART_MM = 70  # between the centroids of two lungs, from left to right; lobes of one lung lie much closer


def split_lungs(lungs: Volume) -> dict[str, Volume] | None:
    """The right and the left lung of a mask that holds both, else None. Airways that join them are dropped."""
    if np.ptp(lungs.points(4)[:, 0]) < 2 * _MIN_APART_MM:
        return None
    for steps in (3, 6, 9, 12):
        labels, sizes = pieces(eroded(lungs.voxels, steps))
        large = np.flatnonzero(sizes > 0.05 * sizes.sum())
        if len(large) < 2:
            continue
        across = np.array([lungs.holding(labels == label).centroid()[0] for label in large])
        if np.ptp(across) > _MIN_APART_MM:
            seeds = np.zeros(len(sizes), np.uint8)
            seeds[large] = np.where(across > (across.min() + across.max()) / 2, 1, 2)
            # Far enough to regain the thin edges, but not to climb the trachea.
            grown = spread(seeds[labels], lungs.voxels, 3 * steps + 8)
            return {"right": lungs.holding(grown == 1), "left": lungs.holding(grown == 2)}
    return None


def side_of(lung: Volume, segments: Sequence[Segment]) -> tuple[str | None, str]:
    """The side on which a lung lies, if anything tells it, and that as a sentence."""
    if side := _side_by_trachea(lung, segments):
        return side, f"the lung lies to the {side} of the trachea"
    return (side := side_by_shape(lung.points(4))), f"the lung curves as a {side} lung does"


def side_by_shape(inside: Array) -> str | None:
    """In axial section a lung is a crescent around the mediastinum: its middle lies further out than its ends."""
    if len(inside) < 100 or not inside.std(axis=0).all():
        return None
    x, y, z = ((inside - inside.mean(axis=0)) / inside.std(axis=0)).T
    bow = -np.linalg.lstsq(np.column_stack([y * y, y * z, z * z, y, z, 1 + 0 * y]), x)[0][0]
    return None if abs(bow) < _LEAST_BOW else SIDES[int(bow < 0)]


def _side_by_trachea(lung: Volume, segments: Sequence[Segment]) -> str | None:
    """Going by the airways beside its upper third."""
    airways = [mask.points(2) for mask in masks_of(segments, ["airways"])]
    if not airways:
        return None
    points, inside = np.concatenate(airways), lung.points(4)
    low, high = inside[:, 2].min(), inside[:, 2].max()
    trachea = points[(points[:, 2] > low + 0.7 * (high - low)) & (lung.at(points) == 0)]
    offset = inside[:, 0].mean() - np.median(trachea[:, 0]) if len(trachea) > 20 else 0.0
    return None if abs(offset) < 25 else SIDES[int(offset < 0)]


def check_named_sides(segments: Sequence[Segment]) -> None:
    across: dict[str | None, list[tuple[float, float]]] = {}
    for segment in segments:
        if segment.meaning.role in LOBE_LABELS and len(points := segment.mask.points(4)):
            across.setdefault(segment.meaning.side, []).append((points[:, 0].mean(), len(points)))
    if across.keys() >= set(SIDES):
        right, left = (np.average([x for x, _ in across[s]], weights=[n for _, n in across[s]]) for s in SIDES)
        if right < left:
            raise InputError(
                "the lung named right lies on the patient's left. Correct the names, or the image's orientation."
            )
