"""A trained patient as it is stored, and what becomes of one that an earlier version stored."""

import logging
from copy import deepcopy
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from LungReconLib.anatomy.volume import Volume
from LungReconLib.baseline.contours import Sampling
from LungReconLib.baseline.estimator import PaperEstimator
from LungReconLib.baseline.training import PaperNetworks
from LungReconLib.core.camera import Optics, Scope, View, optics_from_json, optics_to_json
from LungReconLib.core.config import Config
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.progress import Progress, silent
from LungReconLib.core.settings import Settings
from LungReconLib.deformation.chest import Chest
from LungReconLib.deformation.interior import Collapse
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.estimator import Calibration, FitEstimator
from LungReconLib.estimation.preparation import prepare
from LungReconLib.networks.prediction import shipped_digest, shipped_predictor
from LungReconLib.networks.weights import load_weights, weights_of
from LungReconLib.planning.ports import SearchSpace
from LungReconLib.registration.warp import Basis, Warp
from LungReconLib.simulation.panoramas import Panoramas
from LungReconLib.storage.archive import FORMAT_VERSIONS, Archive, digest, loading, manifest_of, save

log = logging.getLogger(__name__)

Estimator = FitEstimator | PaperEstimator


@dataclass(frozen=True)
class PatientData:
    label: str
    side: str
    settings: Settings
    optics: Optics
    estimator: Estimator
    meshes: dict[str, Mesh]  # lobes, trees and nodules as users see them, inflated
    nodule_centres: dict[str, Array]
    digests: dict[str, str]
    further: dict[str, Mesh]  # segments, named branches and lymph nodes


def write_patient(path: Path, patient: PatientData) -> None:
    manifest = {
        "label": patient.label,
        "side": patient.side,
        "settings": asdict(patient.settings),
        "digests": patient.digests,
        "optics": optics_to_json(patient.optics),
        "meshes": list(patient.meshes),
        "further": list(patient.further),
        "nodule_centres": {name: centre.tolist() for name, centre in patient.nodule_centres.items()},
    }
    estimator = patient.estimator
    archive = _fit_archive(estimator) if isinstance(estimator, FitEstimator) else _paper_archive(estimator)
    archive.manifest.update(manifest)
    _put_collapse(archive, estimator.collapse)
    for n, mesh in enumerate([*patient.meshes.values(), *patient.further.values()]):
        archive.put_mesh(f"meshes.{n}", mesh.moved_to(mesh.vertices.astype(np.float32)))
    save(path, "patient", archive)


def is_outdated(path: Path) -> bool:
    """Whether it is of the default method, and lacks panoramas or was calibrated with another segmentation network."""
    manifest = manifest_of(path, "patient")
    current = (
        manifest["version"] == FORMAT_VERSIONS["patient"] and manifest.get("segmentation_network") == shipped_digest()
    )
    return "ports" in manifest and not current


def read_patient(path: Path, progress: Progress = silent) -> PatientData:
    """What an earlier version had learned is learned again. The file stays as it is."""
    with loading(path, "patient") as archive:
        manifest, digests = archive.manifest, archive.manifest["digests"]
        settings, label, side = Settings(**manifest["settings"]), manifest["label"], manifest["side"]
        optics = optics_from_json(manifest["optics"])
        meshes = {name: archive.mesh(f"meshes.{n}") for n, name in enumerate(manifest["meshes"])}
        further = {x: archive.mesh(f"meshes.{n}") for n, x in enumerate(manifest.get("further", []), len(meshes))}
        centres = {name: np.array(centre) for name, centre in manifest["nodule_centres"].items()}
        if settings.method == "paper":
            return PatientData(
                label, side, settings, optics, _paper_estimator(archive, settings), meshes, centres, digests, further
            )
        collapse = _collapse(archive)
        thorax = Thorax.of(collapse, Chest.around(collapse.labels, side))
        space = SearchSpace.of(thorax.chest, [View.from_json(port["view"]) for port in manifest["ports"]], settings)
        if not is_outdated(path):
            estimator = _fit_estimator(archive, collapse, thorax, space, settings)
            return PatientData(label, side, settings, optics, estimator, meshes, centres, digests, further)
        had_examples = digests["examples"] != digest([])
    log.warning(
        "This patient was trained by another version of LungRecon. Its anatomy, collapse, views, scope and label are "
        "kept, and what it had learned is learned again now. %s",
        "Its example frames were not stored with it: train again, and give them again, to have them count."
        if had_examples
        else "It had no example frames, so none need be given again. Train again to avoid this wait in future.",
    )
    estimator, _ = prepare(collapse, thorax, space, [], settings, progress)
    return PatientData(
        label, side, settings, optics, estimator, meshes, centres, digests | {"examples": digest([])}, further
    )


def _put_collapse(archive: Archive, collapse: Collapse) -> None:
    archive.manifest.update(parts=collapse.parts, rounding_mm=[x.basis.rounding_mm for x in collapse.splines])
    archive.arrays.update({f"labels.{name}": value for name, value in vars(collapse.labels).items()})
    archive.arrays["modes"] = collapse.modes
    for name, spline in zip(collapse.parts, collapse.splines):
        archive.arrays.update({f"{name}.centres": spline.basis.centres, f"{name}.coefficients": spline.coefficients})
    archive.put_surfaces("surfaces", collapse.surfaces)


def _collapse(archive: Archive) -> Collapse:
    manifest, arrays = archive.manifest, archive.arrays
    parts = {name: tuple(lobes) for name, lobes in manifest["parts"].items()}
    labels = Volume(arrays["labels.voxels"], arrays["labels.index_to_ras"], arrays["labels.scan_centre"])
    splines = [
        Warp(Basis(arrays[f"{name}.centres"], rounding_mm), arrays[f"{name}.coefficients"])
        for name, rounding_mm in zip(parts, manifest["rounding_mm"])
    ]
    return Collapse(labels, parts, archive.surfaces("surfaces", parts), arrays["modes"], splines)


def _fit_archive(estimator: FitEstimator) -> Archive:
    ports = [{"view": port.view.to_json(), "reach": port.reach.tolist()} for port in estimator.space.planned]
    network = estimator.predictor.network
    decoder = None if network is shipped_predictor().network else network.decoder
    manifest: dict[str, Any] = {
        "ports": ports,
        "calibration": asdict(estimator.calibration),
        "config": asdict(estimator.config),
    }
    manifest |= {"segmentation_network": shipped_digest(), "fine_tuned": decoder is not None}
    arrays = {f"panoramas.{name}": values for name, values in vars(estimator.panoramas).items()}
    return Archive(manifest, arrays, weights_of(decoder) if decoder else b"")


def _fit_estimator(
    archive: Archive, collapse: Collapse, thorax: Thorax, space: SearchSpace, settings: Settings
) -> FitEstimator:
    predictor, config = shipped_predictor(), Config.from_json(archive.manifest["config"])
    if archive.manifest["fine_tuned"]:
        load_weights((predictor := deepcopy(predictor)).network.decoder, archive.weights)
    panoramas = Panoramas(*(archive.arrays[f"panoramas.{field.name}"] for field in fields(Panoramas)))
    panoramas.check(thorax)
    calibration, space = Calibration(**archive.manifest["calibration"]), replace(space, config=config.search)
    return FitEstimator(collapse, thorax, space, panoramas, predictor, calibration, settings.scope_angle, config)


def _paper_archive(estimator: PaperEstimator) -> Archive:
    manifest = {
        "pinhole": estimator.pinhole.to_json(),
        "view": estimator.sampling.view.to_json(),
        "camera_reach": estimator.sampling.camera_reach.tolist(),
        "lung_colour": None if estimator.lung_colour is None else estimator.lung_colour.tolist(),
    }
    return Archive(manifest, {}, estimator.networks.to_bytes())


def _paper_estimator(archive: Archive, settings: Settings) -> PaperEstimator:
    manifest, colour = archive.manifest, archive.manifest["lung_colour"]
    return PaperEstimator(
        _collapse(archive),
        Sampling(View.from_json(manifest["view"]), np.array(manifest["camera_reach"])),
        Scope.from_json(manifest["pinhole"]),
        PaperNetworks.from_bytes(archive.weights, settings.translation == "vae"),
        None if colour is None else np.array(colour),
    )
