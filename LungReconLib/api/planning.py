"""A patient's lung and how it may collapse: all that can be shown before training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from threadpoolctl import threadpool_limits

from LungReconLib.anatomy.isosurfaces import further_surfaces, surfaces_of
from LungReconLib.anatomy.lung import Lung, read_lung
from LungReconLib.api.registration import scan_of
from LungReconLib.core.camera import View
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import LOBE_LABELS
from LungReconLib.core.settings import Settings
from LungReconLib.deformation.chest import Chest
from LungReconLib.deformation.interior import Collapse, check_lobes, collapse_of
from LungReconLib.deformation.meshes import DeformableMeshes
from LungReconLib.deformation.model import ShapeModel
from LungReconLib.deformation.prior import prior_collapse
from LungReconLib.planning.ports import propose_view
from LungReconLib.registration.pairs import Pair
from LungReconLib.storage.model import load_model


@dataclass(frozen=True)
class LungFiles:
    segmentations: Sequence[Path]
    side: str
    model: Path | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    titles: Mapping[str, str] = field(default_factory=dict)  # nodules' own names, by segment
    cbct: Path | None = None  # this patient's own
    transform: Path | None = None  # from it to the CT; without one, the scans are aligned on their airways
    patient: Path | None = None  # trained before, whose meshes and collapse are taken as they are


@dataclass(frozen=True)
class Plan:
    lung: Lung
    meshes: dict[str, Mesh]  # lobes, trees and nodules as users see them, inflated
    collapse: Collapse
    chest: Chest
    nodule_centres: dict[str, Array]
    further: dict[str, Mesh]

    @cached_property
    def deformable(self) -> DeformableMeshes:
        return DeformableMeshes(self.meshes, self.collapse)

    def proposed_view(self) -> View:
        return propose_view(self.collapse, self.lung.side, next(iter(self.nodule_centres.values()), None))


def plan_for(files: LungFiles, method: str = Settings.method) -> Plan:
    if files.patient:
        from LungReconLib.storage.patient import read_patient  # and torch, for which other plans need not wait

        patient = read_patient(files.patient)
        collapse, meshes = patient.estimator.collapse, patient.meshes
        lung = Lung(patient.side, collapse.labels, tuple(x for x in meshes if x in LOBE_LABELS), {}, {})
        return Plan(
            lung, meshes, collapse, Chest.around(lung.labels, lung.side), patient.nodule_centres, patient.further
        )
    model = load_model(files.model) if files.model else None
    if model and model.side != files.side:
        raise InputError(f"{files.model}: is a model of {model.side} lungs. Give one of {files.side} lungs.")
    if method == "paper" and (files.cbct or not model):
        raise InputError("the published method needs a cohort's model, and takes no cone-beam CT. Check the options.")
    lung, _ = read_lung(files.segmentations, files.side, files.roles, files.titles, operated=True)
    with threadpool_limits(1, "blas"):
        scan = scan_of(lung, files.cbct, files.transform, files.roles) if files.cbct else None
    with concerning(", ".join(map(str, files.segmentations))):
        return plan_of(lung, model.layouts if model else None, scan, method)


def plan_of(lung: Lung, models: Mapping[str, ShapeModel] | None, scan: Pair | None, method: str) -> Plan:
    check_lobes(lung)
    with threadpool_limits(1, "blas"):
        cohort = collapse_of(lung, models, "paper" if method == "paper" else "lobes") if models else None
        meshes, chest = surfaces_of(lung), Chest.around(lung.labels, lung.side)
        collapse = cohort if cohort and method == "paper" else prior_collapse(lung, meshes, chest, cohort, scan)
        centres = {name: x.centroid() for name, x in lung.nodules.items()}
        return Plan(lung, meshes, collapse, chest, centres, further_surfaces(lung))
