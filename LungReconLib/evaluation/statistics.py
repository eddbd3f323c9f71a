"""A study's statistics. Frames of one patient err together, so patients are what is counted."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from LungReconLib.core.uncertainty import RegionCalibration

CHI2_95_ACROSS = 5.991  # for the two directions across a line of sight
LEAST_PATIENTS = 5  # to recalibrate
ByPatient = Mapping[str, Mapping[str, float]]  # and then by frame


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    patients: int

    def as_percent(self) -> "Interval":
        return Interval(100 * self.mean, 100 * max(self.low, 0), 100 * min(self.high, 1), self.patients)

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + (f" ({self.low:.1f} to {self.high:.1f})" if self.patients > 1 else "")


def interval_of(values: ByPatient) -> Interval | None:
    """The mean of the patients' means, with Student's 95% confidence interval."""
    if not (means := [np.mean(list(x.values())) for x in values.values() if x]):
        return None
    mean, count = float(np.mean(means)), len(means)
    reach = float(stats.t.ppf(0.975, count - 1) * stats.sem(means)) if count > 1 else np.inf
    return Interval(mean, mean - reach, mean + reach, count)


def paired(ours: ByPatient, theirs: ByPatient) -> Interval | None:
    """Ours less theirs, on the frames that both have answered."""
    return interval_of(
        {name: {x: own[x] - theirs[name][x] for x in own if x in theirs[name]} for name, own in ours.items()}
    )


def recalibration(chi2: Sequence[Sequence[float]]) -> RegionCalibration | None:
    """From each patient's misses of a mark, by split conformal prediction over patients.

    It never narrows the regions, because a mark tells nothing of the error in depth.
    """
    if len(worst := sorted(float(np.quantile(x, 0.95)) for x in chi2 if len(x))) < LEAST_PATIENTS:
        return None
    rank = min(int(np.ceil(0.95 * (len(worst) + 1))), len(worst))
    return RegionCalibration(max(worst[rank - 1] / CHI2_95_ACROSS, 1.0), len(worst))
