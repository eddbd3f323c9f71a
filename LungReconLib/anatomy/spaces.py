"""Whether meshes that do not say so are in LPS or in RAS. The two differ by half a turn about the body's axis."""

from collections.abc import Sequence

import numpy as np

from LungReconLib.anatomy.segments import Segment, masks_of, tumors_in_lung
from LungReconLib.anatomy.sides import IN_FRONT_MM, side_by_shape
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import LPS_TO_RAS, Array
from LungReconLib.core.roles import IGNORE, LOBE_LABELS, SIDES, TREES


def in_their_space(untagged: Sequence[Segment], known: Sequence[Segment]) -> list[Segment]:
    """They come placed as if in LPS, and are taken to share one space.

    Only lobes and trees can speak for RAS: swapped names, or a tumor of the other lung, would look just like it.
    """
    lps, ras = list(untagged), [segment.moved(LPS_TO_RAS) for segment in untagged]
    upper, lower = (_points(masks_of(lps, [lobe])) for lobe in ("upper", "lower"))
    if len(upper) and len(lower) and abs(ahead := upper[:, 1].mean() - lower[:, 1].mean()) > IN_FRONT_MM:
        return lps if ahead > 0 else ras
    shares = [_share_of_trees_in_lung([*known, *segments]) for segments in (lps, ras)]
    if max(shares) > 2 * min(shares) + 0.1:
        return lps if shares[0] > shares[1] else ras
    if _possible([*known, *lps]) and not _possible([*known, *ras]):
        return lps
    path = next(x for x in untagged if x.meaning.role != IGNORE).source[0]
    raise InputError(
        f"{path}: does not say whether it is in LPS or RAS, and the anatomy does not settle it. Put that in each "
        f"mesh's name, as in {path.stem}_LPS{path.suffix}, or save it from Slicer."
    )


def _points(masks: Sequence[Volume]) -> Array:
    return np.vstack([np.zeros((0, 3)), *(mask.points(max(round(3 / mask.spacing.mean()), 1)) for mask in masks)])


def _share_of_trees_in_lung(segments: Sequence[Segment]) -> float:
    """A few millimetres aside, since trees are often cut out of the lobes."""
    points, lobes = _points(masks_of(segments, TREES)) + 3, masks_of(segments, LOBE_LABELS)
    return float(np.any([lobe.at(points) for lobe in lobes], axis=0).mean()) if len(points) and lobes else 0.0


def _possible(segments: Sequence[Segment]) -> bool:
    for side in SIDES:
        lung = _points(masks_of((x for x in segments if x.meaning.side == side), LOBE_LABELS))
        if side_by_shape(lung) not in (None, side):
            return False
    return all(tumors_in_lung(segments))
