"""A trained patient, and how it is stored."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.camera import Scope, View
from LungReconLib.core.estimate import DISCLAIMER
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import LOBE_LABELS
from LungReconLib.core.settings import Settings
from LungReconLib.core.structure import Structure
from LungReconLib.estimation.paper import PaperEstimator
from LungReconLib.learning.paper import PaperNetworks
from LungReconLib.rendering.contours import Sampling
from LungReconLib.shape.interior import Collapse
from LungReconLib.workflow.archive import Archive, loading, save


@dataclass(frozen=True)
class Patient:
    label: str
    side: str
    settings: Settings
    optics: Scope | float  # a calibration, or a field of view in degrees
    estimator: PaperEstimator
    meshes: dict[str, Mesh]  # lobes, trees and nodules as users see them, inflated
    nodule_centres: dict[str, Array]
    digests: dict[str, str]

    @property
    def caption(self) -> str:
        return f"{self.label}, {self.side} lung. {DISCLAIMER}"

    @cached_property
    def structures(self) -> list[Structure]:
        return structures_of(self.meshes, self.estimator.collapse)


def structures_of(meshes: dict[str, Mesh], collapse: Collapse) -> list[Structure]:
    structures = []
    for name, mesh in meshes.items():
        shares = (
            collapse.shares_of_lobe(name, len(mesh.vertices)) if name in LOBE_LABELS else collapse.shares_along(mesh)
        )
        modes = collapse.modes_at(mesh.vertices, shares).astype(np.float32)
        structures.append(Structure(name, name.split("-")[0], mesh, modes))
    return structures


def save_patient(path: Path, patient: Patient) -> None:
    estimator = patient.estimator
    collapse, optics = estimator.collapse, patient.optics
    manifest = {
        "label": patient.label,
        "side": patient.side,
        "settings": asdict(patient.settings),
        "digests": patient.digests,
        "optics": optics.to_json() if isinstance(optics, Scope) else optics,
        "pinhole": estimator.pinhole.to_json(),
        "view": estimator.sampling.view.to_json(),
        "camera_reach": estimator.sampling.camera_reach.tolist(),
        "lung_colour": None if estimator.lung_colour is None else estimator.lung_colour.tolist(),
        "parts": collapse.parts,
        "smoothing_mm": collapse.smoothing_mm,
        "meshes": list(patient.meshes),
        "nodule_centres": {name: centre.tolist() for name, centre in patient.nodule_centres.items()},
    }
    arrays = {"modes": collapse.modes, **{f"labels.{name}": value for name, value in vars(collapse.labels).items()}}
    archive = Archive(manifest, arrays, estimator.networks.to_bytes())
    archive.put_surfaces("surfaces", collapse.surfaces)
    for name, mesh in patient.meshes.items():
        archive.put_mesh(f"meshes.{name}", mesh.moved_to(mesh.vertices.astype(np.float32)))
    save(path, "patient", archive)


def load_patient(path: Path) -> Patient:
    with loading(path, "patient") as archive:
        manifest, arrays = archive.manifest, archive.arrays
        parts = {name: tuple(lobes) for name, lobes in manifest["parts"].items()}
        labels = Volume(arrays["labels.voxels"], arrays["labels.index_to_ras"], arrays["labels.scan_centre"])
        colour, optics = manifest["lung_colour"], manifest["optics"]
        estimator = PaperEstimator(
            Collapse(labels, parts, archive.surfaces("surfaces", parts), arrays["modes"], manifest["smoothing_mm"]),
            Sampling(View.from_json(manifest["view"]), np.array(manifest["camera_reach"])),
            Scope.from_json(manifest["pinhole"]),
            PaperNetworks.from_bytes(archive.weights),
            None if colour is None else np.array(colour),
        )
        return Patient(
            manifest["label"],
            manifest["side"],
            Settings(**manifest["settings"]),
            Scope.from_json(optics) if isinstance(optics, dict) else float(optics),
            estimator,
            {name: archive.mesh(f"meshes.{name}") for name in manifest["meshes"]},
            {name: np.array(centre) for name, centre in manifest["nodule_centres"].items()},
            manifest["digests"],
        )
