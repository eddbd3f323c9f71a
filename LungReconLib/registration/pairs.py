"""One patient's inflated lung, registered to the same lung collapsed."""

from dataclasses import dataclass

import numpy as np

from LungReconLib.anatomy.lung import Lung
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.registration.alignment import share_inside
from LungReconLib.registration.body import body_of
from LungReconLib.registration.cuts import coverage_of
from LungReconLib.registration.layouts import VERTICES, Parts, parts_of, unlike_lobes
from LungReconLib.registration.nonrigid import SAME_PATIENT, Registration, register
from LungReconLib.registration.ownership import nearest_lobe, owners, shares
from LungReconLib.registration.warp import blended

MOST_DISTANCE_MM = 2.5
_MOST_DISTORTION = np.log(2.5)
_LEAST_INSIDE = 0.8
_LEAST_PART_ML = 3.0


@dataclass(frozen=True)
class Pair:
    inflated: Lung
    parts: Parts
    registrations: dict[str, Registration]
    remaining_volume: float  # as a share of the inflated lung's, what the scan cut off included
    cut_off: bool
    rival: Array | None = None  # the further move of the collapsed lung, if its transform may be the wrong way round

    @property
    def distance_mm(self) -> float:
        """Between the fitted and the scanned surface, for the worst part."""
        return max(registration.distance_mm for registration in self.registrations.values())

    @property
    def misfit(self) -> float:
        """Enough distortion makes any two lobes meet, so a wrong pair shows in distance and distortion together."""
        return max(fit.distance_mm * fit.distortion for fit in self.registrations.values())

    def displacements(self, points: Array, lobes: tuple[str, ...] | None = None) -> Array:
        """Points on a fissure touch two lobes that slide apart; `lobes` says whose they are."""
        labels, warps = self.inflated.labels, [registration.warp for registration in self.registrations.values()]
        if lobes is None:
            return blended(warps, shares(labels, self.parts, points), points)
        own = np.array([bool(set(lobes) & set(part)) for part in self.parts.values()])
        if own.sum() == 1:
            return warps[own.argmax()].displacements(points)
        found, _ = nearest_lobe(labels.holding(labels.voxels * self.inflated.mask(*lobes).voxels), points)
        return blended(warps, owners(found, self.parts), points)


def register_pair(inflated: Lung, collapsed: Lung) -> Pair:
    """Both lungs are in the CT's frame. A pair that cannot be trusted is refused."""
    inside = share_inside(inflated, collapsed.labels.points(4))
    if inside < _LEAST_INSIDE:
        raise InputError(
            f"only {inside:.0%} of the collapsed lung lies within the inflated one. Check that the CT comes first, "
            "that both scans are of one patient, and that the transform moves the cone-beam CT onto the CT."
        )
    if fault := unlike_lobes(inflated, collapsed):
        raise InputError(f"{fault}. Give both scans the same lobes, or give all of one scan's lobes the role lung.")
    parts, collapsed_parts = _shared_parts(inflated, collapsed)
    coverage, collapsed_coverage = coverage_of(inflated.mask()), coverage_of(collapsed.mask())
    registrations, before, after = {}, 0.0, 0.0
    for name, lobes in parts.items():
        source = body_of(inflated.enclosure(*lobes), coverage)
        target = body_of(collapsed.enclosure(*collapsed_parts[name]), collapsed_coverage)
        fit = registrations[name] = register(source, target, SAME_PATIENT)
        if fault := _fault(fit):
            subject = "lung" if name == "lung" else f"{name} lobe"
            raise InputError(f"the {subject} fits badly: {fault}. Check its segmentation in both scans.")
        before, after = before + source.volume_ml, after + source.volume_ml * fit.volume_ratio
    return Pair(inflated, parts, registrations, after / before, bool(collapsed_coverage.cuts))


def _fault(fit: Registration) -> str | None:
    if fit.distance_mm > MOST_DISTANCE_MM:
        return f"the surfaces stay {fit.distance_mm:.1f} mm apart"
    if fit.folds:
        return "it would have to fold"
    return "it would have to be distorted beyond what collapse does" if fit.distortion > _MOST_DISTORTION else None


def _shared_parts(inflated: Lung, collapsed: Lung) -> tuple[Parts, Parts]:
    """The finest division that both scans have: fissures often do not show on cone-beam CT."""
    for layout in VERTICES:
        ours, theirs = parts_of(inflated, layout), parts_of(collapsed, layout)
        if ours and theirs and all(collapsed.mask(*lobes).volume_ml() > _LEAST_PART_ML for lobes in theirs.values()):
            return ours, theirs
    raise AssertionError("every lung has the one-surface layout")
