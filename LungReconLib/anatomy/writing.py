"""Writes segmentations as Slicer does."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungReconLib.anatomy.volume import Volume, grid_around, paint
from LungReconLib.core.files import in_utf8, replacing
from LungReconLib.core.geometry import LPS_TO_RAS
from LungReconLib.core.names import meaning_of
from LungReconLib.core.roles import COLOURS

_OTHER_COLOUR = (241, 214, 145)


def image_of(volume: Volume) -> sitk.Image:
    image, to_lps = sitk.GetImageFromArray(volume.voxels), LPS_TO_RAS @ volume.index_to_ras
    image.SetOrigin(to_lps[:3, 3].tolist())
    image.SetSpacing(volume.spacing[::-1].tolist())
    image.SetDirection((to_lps[:3, :3] / volume.spacing)[:, ::-1].ravel().tolist())
    return image


def write_segmentation(path: Path, segments: Mapping[str, Volume]) -> None:
    """One layer, in which later segments are cut out of earlier ones."""
    grid = grid_around(list(segments.values()))
    labels = grid.holding(grid.voxels.astype(np.uint8))
    for value, mask in enumerate(segments.values(), 1):
        paint(labels, mask, value)
    image = image_of(labels)
    image.SetMetaData("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    for n, name in enumerate(segments):
        colour = COLOURS[meaning.role] if (meaning := meaning_of(name)) else _OTHER_COLOUR
        fields = {
            "ID": f"Segment_{n + 1}",
            "Name": name,
            "LabelValue": n + 1,
            "Layer": 0,
            "Color": " ".join(f"{channel / 255:.3f}" for channel in colour),
            "Extent": " ".join(f"0 {size - 1}" for size in image.GetSize()),
        }
        for key, text in fields.items():
            image.SetMetaData(f"Segment{n}_{key}", str(text))
    _write(path, image)


def write_scan(path: Path, scan: Volume) -> None:
    _write(path, image_of(scan))


def _write(path: Path, image: sitk.Image) -> None:
    with replacing(path) as aside:
        try:
            sitk.WriteImage(image, in_utf8(aside), useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise OSError(f"{path} could not be written") from error
