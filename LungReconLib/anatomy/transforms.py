"""Slicer's transform files."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungReconLib.core.errors import InputError, reading
from LungReconLib.core.files import replacing
from LungReconLib.core.geometry import LPS_TO_RAS, Array, affine


def read_transform(path: Path) -> Array:
    """The matrix that Slicer shows for this file: from the cone-beam CT's RAS to the CT's.

    ITK files hold the opposite direction, which resampling needs, and hold it in LPS.
    """
    with reading(path, "a linear transform as Slicer saves it (.tfm or .h5)", RuntimeError):
        transform = sitk.ReadTransform(str(path))
        if transform.GetDimension() != 3 or not transform.IsLinear():
            raise ValueError("it is not a linear transform in three dimensions")
        origin, *ends = (np.array(transform.TransformPoint(point)) for point in np.eye(4, 3, -1).tolist())
    linear = (np.array(ends) - origin).T
    if not np.allclose(linear @ linear.T, np.eye(3), atol=0.1) or np.linalg.det(linear) < 0:
        raise InputError(f"{path}: scales or mirrors the scan. Give a rigid transform, such as one of the spine.")
    return LPS_TO_RAS @ np.linalg.inv(affine(linear, origin)) @ LPS_TO_RAS


def write_transform(path: Path, matrix: Array) -> None:
    stored = LPS_TO_RAS @ np.linalg.inv(matrix) @ LPS_TO_RAS
    with replacing(path) as aside:
        sitk.WriteTransform(sitk.AffineTransform(stored[:3, :3].ravel().tolist(), stored[:3, 3].tolist()), str(aside))
