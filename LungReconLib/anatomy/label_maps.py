"""Label maps in NRRD, MetaImage and NIfTI files, with the names that their headers give."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from isal import igzip, isal_zlib
from scipy import ndimage

from LungReconLib.anatomy.volume import MAX_VOXELS, Volume
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import in_utf8
from LungReconLib.core.geometry import LPS_TO_RAS, Array, affine, transformed, unit

MAX_LABELS = 500
_MOST_BYTES = 2**32  # as ITK holds them
_SLAB_VOXELS = 2**21
_MM_PER_UNIT = {"meter": 1e3, "micron": 1e-3}
_SAVE_AGAIN = "Check it against its scan in Slicer, and save it from there."
_UNPLACED = f"its header does not say which way is right, front or up. {_SAVE_AGAIN}"


class GreyValues(InputError):
    """A scan or a probability map."""


@dataclass(frozen=True)
class Entry:
    """A segment as its file describes it."""

    name: str
    value: int
    layer: int = 0
    terminology: str = ""


def entries_in(path: Path) -> list[Entry]:
    """From the header alone, which is checked against the limits."""
    if _is_nifti(path):
        with _nifti(path) as image:  # TotalSegmentator's label table
            extensions = b"".join(x.content for x in image.header.extensions).decode(errors="replace")
        labels = re.findall(r'<Label Key="(\d+)"[^>]*><!\[CDATA\[(.*?)\]\]>', extensions)
        return [Entry(label, int(value)) for value, label in labels]
    reader = _itk(path)
    return _slicer_entries({key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()})


def layers_in(path: Path) -> list[dict[int, Volume]]:
    """Each layer's masks, by label value."""
    return [_masks_by_value(layer) for layer in (_nifti_layers if _is_nifti(path) else _itk_layers)(path)]


def _is_nifti(path: Path) -> bool:
    return path.suffix.lower() in (".nii", ".gz")


def _check_size(size: tuple[int, ...], layers: int = 1) -> None:
    if len(size) < 3 or max(size[3:], default=1) > 1:
        raise ValueError(f"it has {len(size)} dimensions, not 3")
    if np.prod(size, dtype=float) * layers > MAX_VOXELS:
        raise ValueError(f"{'×'.join(map(str, size))} voxels is past the limit of {MAX_VOXELS:,}")


def _placed(voxels: Array, ijk_to_ras: Array) -> Volume:
    """Cropped. The voxels are in the order k, j, i."""
    if not (np.isfinite(ijk_to_ras).all() and abs(np.linalg.det(unit(ijk_to_ras[:3, :3].T))) > 0.5):
        raise ValueError("its header's axes do not span a volume")
    if np.array_equal(np.abs(ijk_to_ras), np.eye(4)):  # what every library writes for a bare array
        raise InputError(
            "its header has lost its spacing: it gives voxels of exactly 1 mm at the origin, as a script does that "
            "saves a bare array. Copy the scan's geometry to it. If the voxels really are 1 mm, give it another origin."
        )
    index_to_ras = ijk_to_ras[:, [2, 1, 0, 3]]
    return Volume(voxels, index_to_ras, transformed(index_to_ras, (np.array(voxels.shape) - 1) / 2)).cropped()


def _labels(voxels: Array) -> Array:
    """Floats count if they are whole but for the rounding of a scaled file."""
    if voxels.dtype.kind == "f":
        given = np.nan_to_num(voxels)
        if np.abs((voxels := np.rint(given)) - given).max(initial=0) > 0.01:
            raise GreyValues
    if voxels.dtype.kind not in "iuf" or voxels.min(initial=0) < 0 or (top := int(voxels.max(initial=0))) >= 2**16:
        raise GreyValues
    return voxels.astype(np.min_scalar_type(top), copy=False)


def _masks_by_value(layer: Volume) -> dict[int, Volume]:
    labels = layer.voxels
    if not (top := int(labels.max(initial=0))):
        return {}
    if np.count_nonzero(highest := labels == top) == np.count_nonzero(labels):
        return {top: layer.holding(highest)}
    boxes = {value: box for value, box in enumerate(ndimage.find_objects(labels, top), 1) if box}
    # Grey values lie all over each other, and organs do not.
    if len(boxes) > MAX_LABELS or sum(labels[box].size for box in boxes.values()) > 40 * labels.size:
        raise GreyValues
    return {value: layer.within(box).holding(labels[box] == value) for value, box in boxes.items()}


def _itk(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO")
    reader.SetFileName(in_utf8(path))
    reader.ReadImageInformation()
    _check_size(size := reader.GetSize(), layers := reader.GetNumberOfComponents())
    if np.prod(size) * layers * sitk.Image(1, 1, reader.GetPixelID()).GetSizeOfPixelComponent() > _MOST_BYTES:
        raise ValueError(f"its voxels are past the limit of {_MOST_BYTES / 2**30:.0f} GB")
    return reader


def _itk_layers(path: Path) -> list[Volume]:
    reader = _itk(path)
    if reader.GetImageIO() == "NrrdImageIO" and not reader.HasMetaDataKey("NRRD_space"):
        raise InputError(_UNPLACED)
    image, count = reader.Execute(), reader.GetDimension()
    axes = (np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing())[:3, :3]
    voxels = sitk.GetArrayViewFromImage(image).reshape(*image.GetSize()[2::-1], -1)
    layers = [
        _placed(x, LPS_TO_RAS @ affine(axes, np.array(image.GetOrigin()[:3]))) for x in np.moveaxis(voxels, -1, 0)
    ]
    return [layer.holding(_labels(layer.voxels).copy()) for layer in layers]  # the view dies with the image


def _slicer_entries(header: Mapping[str, str]) -> list[Entry]:
    entries = []
    for key, name in header.items():
        if match := re.fullmatch(r"Segment(\d+)_Name", key):
            prefix = f"Segment{match[1]}_"
            # Before Slicer 4.11 each segment had a layer to itself, and the header did not say so.
            value, layer = header.get(prefix + "LabelValue", 1), header.get(prefix + "Layer", match[1])
            terminology = header.get(prefix + "Tags", "").partition("TerminologyEntry:")[2].partition("|")[0]
            entries.append(Entry(name, int(value), int(layer), terminology))
    return entries


@contextmanager
def _nifti(path: Path) -> Iterator[Any]:
    """By nibabel, because ITK refuses a sheared matrix or silently takes another."""
    import nibabel

    try:
        # ISA-L unpacks a mask eight times as fast as zlib does.
        with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            image = nibabel.Nifti1Image.from_stream(file)
            _check_size(image.shape)
            yield image
    except (nibabel.spatialimages.HeaderDataError, nibabel.wrapstruct.WrapStructError, isal_zlib.error) as error:
        raise ValueError("it is damaged, or not NIfTI-1") from error


def _nifti_layers(path: Path) -> list[Volume]:
    """Slab by slab, so that a scan is found out at once, and wide voxels take no room."""
    with _nifti(path) as image:
        matrix, (width, height, depth) = _nifti_matrix(image.header), image.shape[:3]
        voxels, step = np.zeros((depth, height, width), np.uint8), max(_SLAB_VOXELS // max(width * height, 1), 1)
        for start in range(0, depth, step):
            if (slab := image.dataobj[:, :, start : start + step].T.reshape(-1, height, width)).any():
                slab = _labels(slab)
                voxels = voxels.astype(np.promote_types(voxels.dtype, slab.dtype), copy=False)
                voxels[start : start + step] = slab
        image.dataobj.file_like.read(1)  # at the end, gzip checks its sum
    layer = _placed(voxels, matrix)
    return [layer.holding(layer.voxels.copy())]


def _nifti_matrix(header: Any) -> Array:
    """Of its two, the qform cannot shear, and is otherwise to agree with the sform."""
    sform, qform = header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]
    if sform is None and qform is None:
        raise InputError(_UNPLACED)
    if sform is not None and qform is not None:
        axes, sizes = unit(sform[:3, :3].T), np.linalg.norm(sform[:3, :3], axis=0)
        allowed = 0.01 + 1.5 * np.abs(axes @ axes.T - np.eye(3)).max()
        if (np.abs(sform - qform)[:3] > [*allowed * sizes, sizes.max()]).any():
            raise InputError(f"its header's qform and sform put it in different places. {_SAVE_AGAIN}")
    return np.diag([*[_MM_PER_UNIT.get(header.get_xyzt_units()[0], 1)] * 3, 1]) @ (qform if sform is None else sform)
