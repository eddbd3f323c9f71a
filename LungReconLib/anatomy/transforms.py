"""Slicer's transform files."""

import re
import shutil
import tempfile
import threading
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungReconLib.core.errors import TEXT_BYTES, InputError, reading
from LungReconLib.core.files import in_utf8, replacing
from LungReconLib.core.geometry import LPS_TO_RAS, Array, affine

_ONE_AT_A_TIME = threading.Lock()  # ITK tries HDF5 on every transform, and HDF5 crashes in two threads


def read_transform(path: Path) -> Array:
    """The matrix that Slicer shows for this file: from the cone-beam CT's RAS to the CT's.

    ITK files hold the opposite direction, which resampling needs, and hold it in LPS.
    """
    with reading(path, "a linear transform as Slicer saves it (.tfm or .h5)", RuntimeError, most_bytes=TEXT_BYTES):
        transform = _read(path)
        if transform.GetDimension() != 3 or not transform.IsLinear():
            raise ValueError("it is not a linear transform in three dimensions")
        origin, *ends = (np.array(transform.TransformPoint(point)) for point in np.eye(4, 3, -1).tolist())
    linear = (np.array(ends) - origin).T
    if not np.allclose(linear @ linear.T, np.eye(3), atol=0.1) or np.linalg.det(linear) < 0:
        raise InputError(f"{path}: scales or mirrors the scan. Give a rigid transform, such as one of the spine.")
    return LPS_TO_RAS @ np.linalg.inv(affine(linear, origin)) @ LPS_TO_RAS


def _read(path: Path) -> sitk.Transform:
    """From a copy, because ITK wants a suffix in lower case, and passes over numbers that it cannot read."""
    with tempfile.TemporaryDirectory() as folder, _ONE_AT_A_TIME:
        copy = Path(shutil.copyfile(path, Path(folder, "transform" + path.suffix.lower())))
        if copy.suffix in (".tfm", ".txt"):
            copy.write_text(text := path.read_text(encoding="utf-8-sig"), encoding="utf-8")
            if len([np.array(x.split(), float) for x in re.findall(r"Parameters:(.*)", text)]) < 2:
                raise ValueError("it is cut short")
        return sitk.ReadTransform(in_utf8(copy))


def write_transform(path: Path, matrix: Array) -> None:
    stored = LPS_TO_RAS @ np.linalg.inv(matrix) @ LPS_TO_RAS
    with replacing(path) as aside, _ONE_AT_A_TIME:
        sitk.WriteTransform(
            sitk.AffineTransform(stored[:3, :3].ravel().tolist(), stored[:3, 3].tolist()), in_utf8(aside)
        )


def identity_beside(path: Path) -> Path:
    """For scans that are aligned already."""
    write_transform(same := path.with_name("identity.tfm"), np.eye(4))
    return same
