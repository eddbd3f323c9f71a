"""The worker's patient and its sessions. Slicer writes changed inputs under new names, so a name's content stays."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from LungReconLib.core.camera import Optics
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress

if TYPE_CHECKING:
    from LungReconLib.api.patient import Patient
    from LungReconLib.api.session import Session


@lru_cache(1)
def loaded_patient(path: Path, progress: Progress) -> "Patient":
    from LungReconLib.api.patient import load_patient
    from LungReconLib.storage.patient import is_outdated

    patient = load_patient(path, progress)
    if is_outdated(path):  # the file is a temporary copy, and the next worker need not learn it all again
        patient.save(path)
    return patient


def new_session(patient: Path, outlined: Path | None, optics: Optics, progress: Progress) -> "Session":
    """It has learned from the outlined frames."""
    from LungReconLib.api.session import Session

    tuned = _fine_tuned(patient, outlined, progress)
    return Session(tuned.estimator, tuned.viewer, optics)


def pairs_in(outlined: Path | None) -> list[tuple[Array, Array]]:
    """This operation's outlined frames travel as one npz file."""
    if outlined is None:
        return []
    with np.load(outlined, allow_pickle=False) as arrays:
        return [(x[..., :3].copy(), x[..., 3].copy()) for x in arrays.values()]


@lru_cache(1)
def _fine_tuned(patient: Path, outlined: Path | None, progress: Progress) -> "Session":
    session = loaded_patient(patient, progress).session(progress=progress)
    session.fine_tune(pairs_in(outlined))
    return session
