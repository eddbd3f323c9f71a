"""A patient's lung under a collapse model: all that can be shown before training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from LungReconLib.anatomy.lung import Lung, read_lung
from LungReconLib.core.camera import View
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import LOBE_LABELS, MARGIN, ROLES
from LungReconLib.core.structure import Structure
from LungReconLib.shape.interior import Collapse, collapse_of
from LungReconLib.shape.isosurfaces import surfaces_of
from LungReconLib.shape.margins import margin_surface
from LungReconLib.shape.ports import propose_view
from LungReconLib.workflow.model import load_model


@dataclass(frozen=True)
class LungFiles:
    segmentations: Sequence[Path]
    side: str
    model: Path
    roles: Mapping[str, str] = field(default_factory=dict)
    titles: Mapping[str, str] = field(default_factory=dict)  # nodules' own names, by segment


@dataclass(frozen=True)
class Plan:
    lung: Lung
    collapse: Collapse

    @cached_property
    def nodule_centres(self) -> dict[str, Array]:
        return {name: nodule.centroid() for name, nodule in self.lung.nodules.items()}

    @cached_property
    def structures(self) -> list[Structure]:
        return structures_of(surfaces_of(self.lung), self.collapse)

    def proposed_view(self) -> View:
        return propose_view(self.collapse, self.lung.side, next(iter(self.nodule_centres.values()), None))

    def margins(self, margins_mm: Mapping[str, float]) -> list[Structure]:
        """Measured in the inflated lung, and collapsing with it. Each has its nodule's name."""
        nodules = (structure for structure in self.structures if structure.role == "tumor")
        meshes = {
            x.name: margin_surface(self.lung, x.mesh, margins_mm[x.name]) for x in nodules if x.name in margins_mm
        }
        return [_following(name, MARGIN, mesh, self.collapse) for name, mesh in meshes.items() if len(mesh.triangles)]


def plan_for(files: LungFiles) -> Plan:
    model = load_model(files.model)
    if model.side != files.side:
        raise InputError(f"{files.model}: is a model of {model.side} lungs. Give one of {files.side} lungs.")
    lung, _ = read_lung(files.segmentations, files.side, files.roles, files.titles)
    with concerning(", ".join(map(str, files.segmentations))), threadpool_limits(1, "blas"):
        return Plan(lung, collapse_of(lung, model.layouts, finest="paper"))


def structures_of(meshes: Mapping[str, Mesh], collapse: Collapse) -> list[Structure]:
    """Lobes and trees are named for their role; any other name is a nodule's."""
    return [_following(name, name if name in ROLES else "tumor", mesh, collapse) for name, mesh in meshes.items()]


def _following(name: str, role: str, mesh: Mesh, collapse: Collapse) -> Structure:
    shares = collapse.shares_of_lobe(role, len(mesh.vertices)) if role in LOBE_LABELS else collapse.shares_along(mesh)
    return Structure(name, role, mesh, collapse.modes_at(mesh.vertices, shares).astype(np.float32))
