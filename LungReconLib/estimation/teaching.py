"""Teaching a trained patient this operation's look, from a few outlined frames, in seconds.

The frames teach only the outline. Simulated pictures that borrow their textures teach depth and fissures too.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from LungReconLib.core.progress import Progress, silent
from LungReconLib.estimation.fitted import FitEstimator
from LungReconLib.learning.lessons import Lessons, lessons_of
from LungReconLib.learning.seeing import taught_sight
from LungReconLib.rendering.borrowed_looks import BorrowedLook, varied
from LungReconLib.rendering.patient_stages import patient_pictures
from LungReconLib.scope.canvas import Picture
from LungReconLib.shape.ports import Port, far_from, other_ports

_PLANNED, _FAR, _VARIANTS = 240, 80, 64
_MOST_MISSED = 0.03  # of the tissue, by networks that know the look


def taught(estimator: FitEstimator, outlined: Sequence[Picture], progress: Progress = silent) -> FitEstimator:
    """It stays as it is if it outlines them well already."""
    if sum(map(estimator.eyes.missed, outlined)) <= _MOST_MISSED * len(outlined):
        return estimator
    rng, looks, thorax = np.random.default_rng(0), list(map(BorrowedLook, outlined)), estimator.thorax

    def lessons(ports: Sequence[Port], count: int) -> Lessons:
        shots = [x for port in ports for x in patient_pictures(thorax, port, -(-count // len(ports)), rng)]
        pictures = (looks[n % len(looks)].painted(shot.picture, rng) for n, shot in enumerate(shots))
        return lessons_of(pictures, far_from(estimator.ports, np.array([shot.pose for shot in shots])))

    planned, far = lessons(estimator.ports, _PLANNED), lessons(other_ports(thorax.chest), _FAR)
    real = lessons_of(varied(outlined[n % len(outlined)], rng) for n in range(_VARIANTS))
    return replace(estimator, eyes=taught_sight(estimator.eyes, planned, far, real, progress))
