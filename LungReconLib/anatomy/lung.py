"""One lung with what is in it, put together from segments."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import ndimage

from LungReconLib.anatomy.further import further_in
from LungReconLib.anatomy.morphology import closed, dilated, pieces, spread, without_holes
from LungReconLib.anatomy.reading import read_segmentation
from LungReconLib.anatomy.segments import Segment, Segmentation, masks_of, tumors_in_lung
from LungReconLib.anatomy.sides import check_named_sides, side_of, split_lungs
from LungReconLib.anatomy.volume import Volume, bounding_box, grid_around, paint, touches, union
from LungReconLib.core.errors import TWO_SCANS, InputError, concerning
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import LOBE_LABELS, ROLES, SIDES, TREES, lobes_of

log = logging.getLogger(__name__)

_WORKING_MM = 1.5
_WIDEST_VESSEL_STEPS = 5  # half the width of the widest vessel or bronchus that counts as inside the lung
_FISSURE_STEPS = 4
_MARGIN = _WIDEST_VESSEL_STEPS + 1
_PLAUSIBLE_ML = (30, 8000)
_MOST_NODULES = 500
_LEAST_SHARED, _FLAT_MM = 0.8, 8.0
_TUMOR_WAY_OUT = "and that it is of this scan; or give it the role ignore."


@dataclass(frozen=True)
class Lung:
    side: str
    labels: Volume  # LOBE_LABELS on a grid of about 1.5 mm, with a margin of background all round
    lobes: tuple[str, ...]
    trees: dict[str, Volume]  # by role, on their own grids and whole: they may reach into the other lung
    nodules: dict[str, Volume]  # "tumor", "tumor-2", ..., largest first
    further: dict[str, Volume] = field(default_factory=dict)  # by their own names

    def mask(self, *lobes: str) -> Volume:
        """Of the given lobes together, or of the whole lung."""
        voxels = self.labels.voxels
        parts = [voxels == LOBE_LABELS[lobe] for lobe in lobes]
        return self.labels.holding(np.logical_or.reduce(parts) if parts else voxels > 0)

    def enclosure(self, *lobes: str) -> Volume:
        """What one surface around these lobes encloses: an open fissure between them is inside it."""
        mask = self.mask(*lobes)
        return mask if len(lobes) == 1 and lobes != ("lung",) else mask.holding(closed(mask.voxels, _FISSURE_STEPS))

    @cached_property
    def surroundings(self) -> Volume:
        """The lung and 6 mm around it."""
        return self.labels.holding(dilated(self.labels.voxels > 0, 4))

    def moved(self, matrix: Array) -> "Lung":
        return replace(
            self,
            labels=self.labels.moved(matrix),
            trees={role: tree.moved(matrix) for role, tree in self.trees.items()},
            nodules={name: nodule.moved(matrix) for name, nodule in self.nodules.items()},
        )


def read_lung(
    paths: Sequence[Path],
    side: str | None,
    roles: Mapping[str, str],
    titles: Mapping[str, str] | None = None,
    operated: bool = False,
) -> tuple[Lung, list[str]]:
    """The lung of a CT, and the names of the segments that were not used.

    `titles` name nodules and further structures, by segment. If there is any tumor, the `operated` lung must have one.
    """
    segmentation = read_segmentation(paths, roles)
    if titles:
        for segments in (segmentation.segments, segmentation.roleless):
            segments[:] = [replace(x, title=titles.get(x.name, "")) for x in segments]
    with concerning(", ".join(map(str, paths))):
        if segmentation.unmatched_roles:
            raise InputError(
                f"no segment has the name or label value {segmentation.unmatched_roles[0]!r} that --role gives."
                + _listing(segmentation.unused)
            )
        lung = assemble(segmentation, side)
        if not lung.nodules and (in_lung := tumors_in_lung(segmentation.segments)):
            if not any(in_lung):
                raise InputError(f"the tumor lies outside the {lung.side} lung. Check --side, {_TUMOR_WAY_OUT}")
            if operated:
                raise InputError(
                    f"the tumor lies in the other lung, not the {lung.side}. Check --side, {_TUMOR_WAY_OUT}"
                )
    further = further_in(segmentation.roleless, lung.labels, {*ROLES, *lung.nodules})
    unused = [name for name in segmentation.unused if all(name != x.name for x in further.values())]
    return replace(lung, further={name: x.mask for name, x in further.items()}), unused


def assemble(segmentation: Segmentation, side: str | None, frame: Literal["ct", "aligned", "c-arm"] = "ct") -> Lung:
    """Only a CT's positions can contradict a name. In the C-arm's own frame, they cannot even part two lungs."""
    segments = segmentation.segments
    if not any(segment.meaning.role in LOBE_LABELS for segment in segments):
        raise InputError(
            "found no lung or lobe. Say which segments they are, such as --role 1=upper or --role Segment_1=lung."
            + _listing(segmentation.unused)
        )
    if frame == "ct":
        check_named_sides(segments)
    if side is None:
        return _only_or_operated(segmentation)
    own = [segment for segment in segments if segment.meaning.side in (None, side)]
    labels = _lobe_labels(own, side, may_split=frame != "c-arm")
    found, sign = side_of(labels, own) if frame == "ct" else (None, "")
    if found not in (None, side):
        raise InputError(
            f"{sign}, so it is not the {side} lung. Correct --side, the names, or the image's orientation."
        )
    trees = {role: union(masks) for role in TREES if (masks := masks_of(own, [role]))}
    nodules = _nodules([segment for segment in own if segment.meaning.role == "tumor"], labels)
    labels = _made_solid(labels, list(trees.values()), list(nodules.values()))
    lobes = tuple(lobe for lobe, label in LOBE_LABELS.items() if (labels.voxels == label).any())
    return Lung(side, labels, lobes, trees, nodules)


def _listing(unused: Sequence[str]) -> str:
    more = f" and {len(unused) - 12} more" if len(unused) > 12 else ""
    return f" Segments without a role: {', '.join(unused[:12])}{more}." if unused else ""


def _only_or_operated(segmentation: Segmentation) -> Lung:
    """With no side given: the one side that has a lung or, of two, the one that has the tumor."""
    segments, candidates, failure = segmentation.segments, {}, None
    for side in SIDES:
        own = [segment for segment in segments if segment.meaning.side in (None, side)]
        try:
            labels = _lobe_labels(own, side)
        except InputError as error:
            failure = failure or error
            continue
        if side_of(labels, own)[0] in (None, side):
            candidates[side] = labels
    if not candidates and failure:
        raise failure
    if len(candidates) == 2:
        tumors = [piece for mask in masks_of(segments, ["tumor"]) for piece in _split(mask)]
        candidates = {side: labels for side, labels in candidates.items() if any(touches(t, labels) for t in tumors)}
    if len(candidates) != 1:
        raise InputError("the segments do not tell which lung is meant. Give --side right or --side left.")
    return assemble(segmentation, next(iter(candidates)))


def _lobe_labels(segments: Sequence[Segment], side: str, may_split: bool = True) -> Volume:
    parts = [segment for segment in segments if segment.meaning.role in LOBE_LABELS]
    if not parts:
        raise InputError(f"there is no {side} lung, only the other one. Check --side.")
    masks = [part.mask for part in parts]
    native = min(masks, key=lambda mask: mask.voxel_ml).spacing
    keep_grid = native.min() >= 1.2 and native.max() <= 2.0
    grid = grid_around(masks, None if keep_grid else np.full(3, _WORKING_MM)).padded(_MARGIN)

    def painted(roles: Sequence[str]) -> Volume:
        labels = grid.holding(np.zeros(grid.voxels.shape, np.uint8))
        chosen = [part for part in parts if part.meaning.role in roles]
        for part in chosen:
            paint(labels, part.mask, LOBE_LABELS[part.meaning.role], bulky=True)
        unsided = may_split and any(part.meaning.side is None for part in chosen)
        if unsided and labels.volume_ml() > 1 and (halves := split_lungs(labels.holding(labels.voxels > 0))):
            return labels.holding(labels.voxels * halves[side].voxels)
        return labels

    # A whole-lung segment serves only where the lobes leave much of it out.
    by_lobe, whole = painted(("upper", "middle", "lower")), painted(("lung",))
    _check_one_scan(by_lobe, whole, side)
    labels = by_lobe if by_lobe.volume_ml() >= 0.85 * whole.volume_ml() else whole
    if _is_sliced(labels):
        log.warning("These lobes are flat slices of the lung, such as its thirds by height. It is taken as one lung.")
        labels = labels.holding((labels.voxels > 0) * np.uint8(LOBE_LABELS["lung"]))
    if not _PLAUSIBLE_ML[0] <= labels.volume_ml() <= _PLAUSIBLE_ML[1]:
        raise InputError(
            f"the {side} lung measures {labels.volume_ml():.0f} ml, and a lung has {_PLAUSIBLE_ML[0]} to "
            f"{_PLAUSIBLE_ML[1]} ml. Check the roles, and that the voxel size is in millimetres."
        )
    if side == "left" and (labels.voxels == LOBE_LABELS["middle"]).any():
        raise InputError("a left lung has no middle lobe. Check --side, or give the lingula the role upper.")
    return labels.cropped().padded(_MARGIN)


def _check_one_scan(by_lobe: Volume, whole: Volume, side: str) -> None:
    """The lobes lie in the whole lung and, if none is missing, fill it."""
    lobes, lung = by_lobe.voxels > 0, whole.voxels > 0
    if not (lobes.any() and lung.any()):
        return
    lobes, lung = closed(lobes, 2), closed(lung, 2)  # either may have its vessels cut out
    complete = all((by_lobe.voxels == LOBE_LABELS[lobe]).any() for lobe in lobes_of(side))
    if (lobes & lung).sum() < _LEAST_SHARED * ((lobes | lung) if complete else lobes).sum():
        raise InputError(f"{TWO_SCANS}. Give the segments of one patient, or give one of the two the role ignore.")


def _is_sliced(labels: Volume) -> bool:
    """Fissures are oblique, so an upper lobe reaches far down beside its lower lobe. Slabs only lie on each other."""
    upper, middle, lower = (labels.holding(labels.voxels == LOBE_LABELS[x]).points(2) for x in lobes_of("right"))
    if not (len(upper) and len(lower)):
        return False
    slabs = [points for points in (upper, middle, lower) if len(points)]
    for axis in (np.array([0, 0, 1]), *unit(np.linalg.inv(labels.index_to_ras)[:3, :3])):
        low, high = np.array(sorted(np.percentile(x @ axis, [0.2, 99.8]).tolist() for x in slabs)).T
        if np.abs(high[:-1] - low[1:]).max() < _FLAT_MM:
            return True
    return False


def _split(mask: Volume) -> list[Volume]:
    labels, sizes = pieces(mask.voxels, diagonal=True)
    if len(sizes) - 1 > _MOST_NODULES:
        raise InputError(
            f"the tumor is in {len(sizes) - 1:,} pieces, and the limit is {_MOST_NODULES}. Remove its islands."
        )
    return [mask.within(box).holding(labels[box] == n) for n, box in enumerate(ndimage.find_objects(labels), 1)]


def _nodules(segments: Sequence[Segment], lung: Volume) -> dict[str, Volume]:
    nodules: dict[str, Volume] = {}
    for title in dict.fromkeys(segment.title for segment in segments):
        found, name = _split(union([segment.mask for segment in segments if segment.title == title])), title or "tumor"
        inside = sorted((nodule for nodule in found if touches(nodule, lung)), key=Volume.volume_ml, reverse=True)
        if len(inside) < len(found):
            log.warning(
                "Left out %d of %d nodules of %s: outside this lung.", len(found) - len(inside), len(found), name
            )
        nodules |= {name if n == 1 else f"{name}-{n}": nodule for n, nodule in enumerate(inside, 1)}
    return nodules


def _made_solid(labels: Volume, trees: Sequence[Volume], nodules: Sequence[Volume]) -> Volume:
    """Drops islands, and gives each lobe back the vessels, bronchi and tumor that were cut out of its label."""
    voxels = labels.voxels.copy()
    for label in LOBE_LABELS.values():
        lobe = voxels == label
        if lobe.any():
            box = bounding_box(lobe)
            parts, sizes = pieces(lobe[box])
            if len(sizes) > 2:
                voxels[box][lobe[box] & (sizes < 0.1 * sizes.max())[parts]] = 0
    lung = voxels > 0
    contents = union(trees, labels).voxels & closed(lung, _WIDEST_VESSEL_STEPS) | union(nodules, labels).voxels
    voxels = spread(voxels, lung | contents, 100)
    # Tunnels that no segment explains are closed lobe by lobe, so that an open fissure stays open.
    solid = voxels > 0
    for label in LOBE_LABELS.values():
        if (lobe := voxels == label).any():
            solid |= closed(lobe, 2)
    solid_labels = labels.holding(spread(voxels, without_holes(solid), 100))
    return solid_labels.cropped().padded(_MARGIN)
