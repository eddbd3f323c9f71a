"""The worker's lung: its plan, its trained patient, and the shape that an estimate gives it."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from LungReconLib.anatomy.transforms import identity_beside
from LungReconLib.api.graphics import Style
from LungReconLib.api.planning import LungFiles, Plan, plan_for
from LungReconLib.api.viewer import Viewer
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array
from LungReconLib.core.messages import Drawing, LungSource, OpenedPatient, Planned, Shape, Trained
from LungReconLib.core.settings import LINES, SPACES
from LungReconLib.core.structure import Structure, region_structure
from LungReconLib.deformation.meshes import DeformableMeshes
from LungReconLib.planning.margins import margins_around
from LungReconLib.planning.ribs import port_at, ribs_of
from LungReconLib.worker.latest import latest
from LungReconLib.worker.server import progress

if TYPE_CHECKING:
    from LungReconLib.api.patient import Patient

_SLIDER_MODES = 6  # the mean and five components


def files_of(lung: LungSource) -> LungFiles:
    files = LungFiles([lung.segments], lung.side, lung.model, titles=lung.titles, patient=lung.opened)
    if lung.cone_beam is None:
        return files
    folder = lung.cone_beam.with_suffix("")
    with zipfile.ZipFile(lung.cone_beam) as packed:
        packed.extractall(folder)
    return replace(files, cbct=folder, transform=identity_beside(folder) if lung.aligned else None)


@lru_cache(1)
def loaded_patient(path: Path) -> "Patient":
    from LungReconLib.api.patient import load_patient  # and torch, for which planning need not wait
    from LungReconLib.storage.patient import is_outdated

    patient = load_patient(path, progress)
    if is_outdated(path):  # the file is a temporary copy, and the next worker need not learn it all again
        patient.save(path)
    return patient


def summary_of(patient: "Patient") -> Trained:
    estimator = patient.estimator
    return Trained(needs_masks=estimator.needs_masks, summary=estimator.summary, method=estimator.method)


def open_patient(path: Path, folder: Path) -> OpenedPatient:
    """Writes it into the folder as `patient`, with segmentations that show its anatomy."""
    from LungReconLib.api.importing import segmentations_of
    from LungReconLib.api.patient import load_patient

    patient = load_patient(path, progress)
    patient.save(folder / "patient")
    about = patient.label, patient.side, patient.settings, patient.optics, patient.estimator.views
    return OpenedPatient(*about, patient.deformable.roles, segmentations_of(patient, folder), summary_of(patient))


@latest
def _planned(lung: LungSource) -> Plan:
    return plan_for(files_of(lung))


@latest
def _trained(lung: LungSource, patient: Path) -> Plan:
    """An estimate's coefficients are those of the patient that made it, so then the collapse is that patient's."""
    return replace(_planned(lung), collapse=loaded_patient(patient).estimator.collapse)


def _with_patient(lung: LungSource, patient: Path | None) -> Plan:
    return _trained(lung, patient) if patient else _planned(lung)


@latest
def _margins(lung: LungSource, patient: Path | None, margins_mm: Mapping[str, float]) -> DeformableMeshes:
    plan = _with_patient(lung, patient)
    return margins_around(plan.lung.labels, plan.collapse, plan.meshes, margins_mm)


@latest
def viewer_for(drawing: Drawing) -> Viewer:
    plan = _with_patient(drawing.lung, drawing.patient)
    style = Style(drawing.margins_mm, drawing.limit_mm, drawing.show, drawing.wedge, drawing.hidden)
    viewer = Viewer(drawing.label, plan.lung.side, plan.deformable, plan.further, plan.nodule_centres, {}, style)
    viewer.margins = _margins(drawing.lung, drawing.patient, drawing.margins_mm)
    return viewer


def plan(lung: LungSource) -> Planned:
    found = _planned(lung)
    ports = {f"{space} {line}": port_at(found.chest, space, line) for space in SPACES for line in LINES}
    return Planned(found.deformable.structures(modes=_SLIDER_MODES), found.proposed_view(), ribs_of(found.chest), ports)


def try_plan(lung: LungSource) -> None:
    _planned(lung)


def margins(lung: LungSource, margins_mm: Mapping[str, float]) -> list[Structure]:
    return _margins(lung, None, margins_mm).structures(modes=_SLIDER_MODES)


def shape(drawing: Drawing, estimate: Estimate, moving: bool = True) -> Shape:
    viewer = viewer_for(drawing)
    regions, moves = viewer.regions(estimate), dict[str, dict[str, Array]]()
    if not moving:
        return Shape(regions, {}, [])
    for structure in (x for group in (viewer.anatomy, viewer.margins) for x in group.structures(estimate, 0)):
        assert structure.estimated is not None
        moves.setdefault(structure.role, {})[structure.name] = structure.estimated
    return Shape(regions, moves, [region_structure(name, x, estimate.world_to_camera) for name, x in regions.items()])


def get_ready(lung: LungSource, patient: Path) -> None:
    """Ahead of the first frame."""
    _with_patient(lung, patient).deformable.structures()
