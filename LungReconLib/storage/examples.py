"""Keeping an outlined frame for later patients."""

from pathlib import Path

import numpy as np

from LungReconLib.core.files import unused_name
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import OUTSIDE_FIELD
from LungReconLib.rendering.previews import Segmentation, preview
from LungReconLib.scope.field import clear_part
from LungReconLib.scope.pictures import preview_beside, write_picture, write_preview


def keep_example(folder: Path, frame: Array, mask: Array) -> Path:
    """Named by number, and blanked outside the field and over burnt-in text, where a patient's name may be."""
    mask = np.where(clear_part(frame), mask, OUTSIDE_FIELD).astype(np.uint8)
    name = unused_name("example", {path.stem for kind in ("frames", "masks") for path in (folder / kind).glob("*")})
    blanked = frame * (mask != OUTSIDE_FIELD)[..., None]
    write_picture(file := folder / "masks" / f"{name}.png", mask)
    write_preview(preview_beside(file), preview(blanked, Segmentation(mask), []))
    write_picture(folder / "frames" / f"{name}.png", blanked)
    return folder / "frames" / f"{name}.png"
