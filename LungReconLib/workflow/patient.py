"""A trained patient, and how it is stored."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.camera import Optics, Scope, View, optics_from_json, optics_to_json
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.settings import Settings
from LungReconLib.core.structure import Structure
from LungReconLib.estimation.paper import PaperEstimator
from LungReconLib.learning.paper import PaperNetworks
from LungReconLib.rendering.contours import Sampling
from LungReconLib.shape.interior import Collapse
from LungReconLib.workflow.archive import Archive, loading, save
from LungReconLib.workflow.planning import structures_of


@dataclass(frozen=True)
class Patient:
    label: str
    side: str
    settings: Settings
    optics: Optics
    estimator: PaperEstimator
    meshes: dict[str, Mesh]  # lobes, trees and nodules as users see them, inflated
    nodule_centres: dict[str, Array]
    digests: dict[str, str]

    @cached_property
    def structures(self) -> list[Structure]:
        return structures_of(self.meshes, self.estimator.collapse)


def save_patient(path: Path, patient: Patient) -> None:
    estimator = patient.estimator
    collapse = estimator.collapse
    manifest = {
        "label": patient.label,
        "side": patient.side,
        "settings": asdict(patient.settings),
        "digests": patient.digests,
        "optics": optics_to_json(patient.optics),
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
    for n, mesh in enumerate(patient.meshes.values()):
        archive.put_mesh(f"meshes.{n}", mesh.moved_to(mesh.vertices.astype(np.float32)))
    save(path, "patient", archive)


def load_patient(path: Path) -> Patient:
    with loading(path, "patient") as archive:
        manifest, arrays = archive.manifest, archive.arrays
        parts = {name: tuple(lobes) for name, lobes in manifest["parts"].items()}
        labels = Volume(arrays["labels.voxels"], arrays["labels.index_to_ras"], arrays["labels.scan_centre"])
        colour = manifest["lung_colour"]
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
            optics_from_json(manifest["optics"]),
            estimator,
            {name: archive.mesh(f"meshes.{n}") for n, name in enumerate(manifest["meshes"])},
            {name: np.array(centre) for name, centre in manifest["nodule_centres"].items()},
            manifest["digests"],
        )
