"""What Python callers may give in place of a file."""

from pathlib import Path

import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import PathLike
from LungReconLib.core.geometry import Array
from LungReconLib.scope.calibration import MAX_PIXELS, read_scope
from LungReconLib.scope.pictures import checked_mask, read_frame, read_mask


def as_scope(given: PathLike | Scope) -> Scope:
    return given if isinstance(given, Scope) else read_scope(Path(given))


def as_frame(given: PathLike | Array) -> Array:
    if not isinstance(given, np.ndarray):
        return read_frame(Path(given))
    if given.dtype != np.uint8 or given.shape[2:] != (3,) or not 0 < given.size <= 3 * MAX_PIXELS:
        raise InputError(
            f"the frame is {given.dtype} of shape {given.shape}. Give uint8 RGB of shape (height, width, 3), "
            f"with at most {MAX_PIXELS:,} pixels."
        )
    return np.ascontiguousarray(given)


def as_mask(given: PathLike | Array, frame: Array) -> Array:
    return checked_mask(given, frame) if isinstance(given, np.ndarray) else read_mask(Path(given), frame)
