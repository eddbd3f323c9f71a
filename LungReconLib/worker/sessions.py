"""The worker's patient and its sessions. Slicer writes changed inputs under new names, so a name's content stays."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from LungReconLib.core.camera import Optics
from LungReconLib.core.geometry import Array

if TYPE_CHECKING:
    from LungReconLib.api.patient import Patient
    from LungReconLib.api.session import Session


@lru_cache(1)
def loaded_patient(path: Path) -> "Patient":
    from LungReconLib.api.patient import load_patient

    return load_patient(path)


def new_session(patient: Path, outlined: Path | None, optics: Optics) -> "Session":
    """It has learned from the outlined frames."""
    from LungReconLib.api.session import Session

    tuned = _fine_tuned(patient, outlined)
    return Session(tuned.estimator, tuned.viewer, optics)


def pairs_in(outlined: Path | None) -> list[tuple[Array, Array]]:
    """This operation's outlined frames travel as one npz file."""
    if outlined is None:
        return []
    with np.load(outlined, allow_pickle=False) as arrays:
        return [(x[..., :3].copy(), x[..., 3].copy()) for x in arrays.values()]


@lru_cache(1)
def _fine_tuned(patient: Path, outlined: Path | None) -> "Session":
    session = loaded_patient(patient).session()
    session.fine_tune(pairs_in(outlined))
    return session
