"""Stored models and patients: one zip of JSON, npz and safetensors. Loading one never runs code."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from LungReconLib import __version__
from LungReconLib.core.errors import InputError, reading
from LungReconLib.core.files import file_digest, replacing, visible
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.deformation.model import Surfaces

FORMAT_VERSIONS = {"model": 1, "patient": 3}
_MOST_BYTES = 2**30
_MADE_BY = {"model": "lungrecon build-model", "patient": "lungrecon train"}


@dataclass(frozen=True)
class Archive:
    manifest: dict[str, Any]
    arrays: dict[str, Array]
    weights: bytes = b""

    def put_mesh(self, key: str, mesh: Mesh) -> None:
        self.arrays.update({f"{key}.vertices": mesh.vertices, f"{key}.triangles": mesh.triangles})

    def mesh(self, key: str) -> Mesh:
        vertices, triangles = self.arrays[f"{key}.vertices"], self.arrays[f"{key}.triangles"]
        if triangles.min() < 0 or triangles.max() >= len(vertices):  # the rasterizer does not check its indices
            raise ValueError(f"{key} is not a mesh")
        return Mesh(vertices.astype(float), triangles)

    def put_surfaces(self, key: str, surfaces: Surfaces) -> None:
        self.arrays.update({f"{key}.centre": surfaces.centre, f"{key}.spread": surfaces.spread})
        for name, mesh in surfaces.meshes.items():
            self.put_mesh(f"{key}.{name}", mesh)

    def surfaces(self, key: str, names: Iterable[str]) -> Surfaces:
        meshes = {name: self.mesh(f"{key}.{name}") for name in names}
        return Surfaces(meshes, self.arrays[f"{key}.centre"], self.arrays[f"{key}.spread"])


def save(path: Path, kind: str, archive: Archive) -> None:
    manifest = {
        "format": f"lungrecon {kind}",
        "version": FORMAT_VERSIONS[kind],
        "program": __version__,
        **archive.manifest,
    }
    arrays = io.BytesIO()
    np.savez(arrays, **archive.arrays)  # type: ignore[arg-type]
    with replacing(path) as aside, zipfile.ZipFile(aside, "w") as file:
        # Members keep ZipInfo's default date, so that the same inputs and seed give the same bytes.
        file.writestr(zipfile.ZipInfo("manifest.json"), json.dumps(manifest, indent=1))
        file.writestr(zipfile.ZipInfo("arrays.npz"), arrays.getvalue(), zipfile.ZIP_DEFLATED, 1)
        if archive.weights:
            file.writestr(zipfile.ZipInfo("weights.safetensors"), archive.weights)


def _check_size(file: zipfile.ZipFile) -> None:
    if sum(member.file_size for member in file.infolist()) > _MOST_BYTES:
        raise ValueError("it unpacks to more than 1 GB")


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    expected = f"the file that `{_MADE_BY[kind]}` wrote"
    with reading(path, expected, zipfile.BadZipFile, zlib.error, RuntimeError), zipfile.ZipFile(path) as file:
        _check_size(file)
        manifest = json.loads(file.read("manifest.json"))
        if manifest["format"] != f"lungrecon {kind}":
            raise ValueError(f"it is a {manifest['format']}, not a {kind}")
        yield file, manifest


@contextmanager
def loading(path: Path, kind: str) -> Iterator[Archive]:
    """A context, so that content that is missing or damaged gives a message too."""
    with _opened(path, kind) as (file, manifest):
        if manifest["version"] > FORMAT_VERSIONS[kind]:
            raise InputError(
                f"{path}: was written by LungRecon {manifest['program']}, which is newer. Update LungRecon."
            )
        with np.load(io.BytesIO(file.read("arrays.npz")), allow_pickle=False) as arrays:
            _check_size(arrays.zip)
            weights = file.read("weights.safetensors") if "weights.safetensors" in file.namelist() else b""
            yield Archive(manifest, dict(arrays), weights)


def manifest_of(path: Path, kind: str) -> dict[str, Any]:
    with _opened(path, kind) as (_, manifest):
        return manifest


def is_archive(path: Path, kind: str) -> bool:
    try:
        return bool(manifest_of(path, kind))
    except InputError:
        return False


def digest(paths: Iterable[Path], values: Mapping[str, Any] | None = None) -> str:
    """Of the files' content, whatever their names, and of the values."""
    total = hashlib.sha256(json.dumps(values, sort_keys=True).encode())
    for path in paths:
        for file in filter(Path.is_file, visible(path) if path.is_dir() else [path]):
            total.update(file_digest(file).encode())
    return total.hexdigest()
