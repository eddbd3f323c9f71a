"""A trained patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from LungReconLib.anatomy.markups import read_points
from LungReconLib.api.arguments import as_scope
from LungReconLib.api.graphics import Style
from LungReconLib.api.registration import check_points
from LungReconLib.api.session import Session
from LungReconLib.api.viewer import Viewer
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import PathLike
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, silent
from LungReconLib.core.settings import MARGIN_MM, MOST_MARGIN_MM, REGION_LIMIT_MM, checked_limit
from LungReconLib.core.uncertainty import RegionCalibration
from LungReconLib.deformation.meshes import DeformableMeshes
from LungReconLib.storage.archive import is_archive
from LungReconLib.storage.outputs import writing
from LungReconLib.storage.patient import PatientData, read_patient, write_patient

is_patient = partial(is_archive, kind="patient")


@dataclass(frozen=True, repr=False)
class Patient(PatientData):
    """One lung, with all that was learned of it before surgery. `train` and `load_patient` make it."""

    def __repr__(self) -> str:
        return f"<Patient {self.label!r}, {self.side} lung>"

    @cached_property
    def deformable(self) -> DeformableMeshes:
        return DeformableMeshes(self.meshes, self.estimator.collapse)

    def save(self, path: PathLike) -> None:
        """Writes the file that the command line reads. It replaces an earlier patient there, and no other file."""
        with writing({Path(path): is_patient}) as (file,):
            write_patient(file, self)

    def session(
        self,
        points: PathLike | Mapping[str, ArrayLike] | None = None,
        scope: PathLike | Scope | None = None,
        margin: float = MARGIN_MM,
        progress: Progress = silent,
        region_limit: float = REGION_LIMIT_MM,
        show: str | Sequence[str] = (),
        wedge: Sequence[float] | None = None,
        regions: PathLike | None = None,
    ) -> Session:
        """Starts estimating frames of one operation.

        Args:
            points: Points of the CT that are to follow the lung: a markups file, or positions in RAS by name.
            scope: A calibration, in place of the one that the patient was trained with.
            margin: The resection margin to draw around each nodule, in mm.
            progress: Is called with each step of any long work.
            region_limit: In mm. A nodule whose 95% confidence region is wider is not drawn.
            show: A preset, such as "wedge" or "anatomy", and any layers or further structures to add.
            wedge: Shows the wedge, with the largest nodule's moved out (mm), turned and tilted (degrees) by these.
            regions: The .regions.json of a study, by which the 95% regions are recalibrated.
        """
        if not 0 <= margin <= MOST_MARGIN_MM:
            raise InputError(f"--margin must be from 0 to {MOST_MARGIN_MM:g} mm.")
        nodules, named = self.nodule_centres, {} if points is None else self._named(points)
        layers = [*([show] if isinstance(show, str) else show), *["staples"] * (wedge is not None)]
        style = Style(dict.fromkeys(nodules, margin), checked_limit(region_limit), layers, wedge or Style.wedge)
        viewer = Viewer(self.label, self.side, self.deformable, self.further, nodules, named, style)
        _ = viewer.wedges  # so that a wrong move is refused before the work
        session = Session(self.estimator, viewer, self.optics if scope is None else as_scope(scope), progress)
        session.study = None if regions is None else RegionCalibration.read(Path(regions))
        return session

    def _named(self, points: PathLike | Mapping[str, ArrayLike]) -> dict[str, Array]:
        if isinstance(points, Mapping):
            named = {name: np.asarray(position, float) for name, position in points.items()}
            if not all(x.shape == (3,) and np.isfinite(x).all() for x in named.values()):
                raise InputError("each point must be three finite numbers, in the CT's RAS.")
        else:
            named = read_points(Path(points)).by_name()
        if named:
            source = "points" if isinstance(points, Mapping) else points
            check_points(source, np.array(list(named.values())), self.estimator.collapse.labels)
        return named


def load_patient(path: PathLike, progress: Progress = silent) -> Patient:
    """Opens a patient that `train`, `Patient.save` or the panel wrote.

    Args:
        path: Its file. If an earlier version wrote it, what it had learned is learned again, with a logged notice.
        progress: Is called with each step of that.
    """
    return Patient(**vars(read_patient(Path(path), progress)))
