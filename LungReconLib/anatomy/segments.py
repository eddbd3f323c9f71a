"""Reads segmentation files and folders into masks with a role."""

import gzip
import logging
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungReconLib.anatomy.volume import MAX_VOXELS, Volume
from LungReconLib.core.errors import InputError, reading
from LungReconLib.core.files import visible
from LungReconLib.core.geometry import LPS_TO_RAS, Array, affine, transformed
from LungReconLib.core.names import Meaning, meaning_for, meaning_of, side_in
from LungReconLib.core.roles import IGNORE, ROLES

log = logging.getLogger(__name__)

MAX_LABELS = 500
_SUFFIX = re.compile(r"(\.seg)?\.(nrrd|nhdr|nii|nii\.gz|gz|mha|mhd)$", re.IGNORECASE)
_EXPECTED = "a .seg.nrrd, a label map (NRRD, NIfTI, MetaImage) or a folder of them"


@dataclass(frozen=True)
class Segment:
    name: str
    meaning: Meaning
    mask: Volume
    title: str = ""  # a nodule that has one is kept apart from the others, under that name


@dataclass(frozen=True)
class Segmentation:
    segments: list[Segment]
    unused: list[str]  # names that gave no role
    unmatched_roles: list[str]  # names or values that the user gave a role, and that no segment has


@dataclass(frozen=True)
class _Entry:
    """A segment as its file describes it."""

    name: str
    value: int
    layer: int = 0
    terminology: str = ""


def read_segmentation(paths: Sequence[Path], roles: Mapping[str, str]) -> Segmentation:
    """`roles` maps a segment's name or label value to a role, and overrules what the name says."""
    for key, role in roles.items():
        if role not in (*ROLES, IGNORE):
            raise InputError(f"--role {key}={role}: there is no such role. Use one of {', '.join(ROLES)} or {IGNORE}.")
    reader = _Reader({key.casefold(): role for key, role in roles.items()})
    for path in paths:
        with reading(path, _EXPECTED):
            files = [file for file in visible(path) if is_volume_file(file)] if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: the folder holds no segmentation. Give {_EXPECTED}.")
        for file in files:
            with reading(file, _EXPECTED, RuntimeError, struct.error):
                reader.read(file, chosen=file == path)
    return Segmentation(reader.segments, reader.unused, [key for key in roles if key.casefold() not in reader.matches])


def is_volume_file(path: Path) -> bool:
    return path.is_file() and bool(_SUFFIX.search(path.name))


class _Reader:
    def __init__(self, roles: Mapping[str, str]) -> None:
        self.roles = roles
        self.segments: list[Segment] = []
        self.unused: list[str] = []
        self.matches: dict[str, tuple[Path, int]] = {}  # role key -> the file and layer where it applied

    def read(self, path: Path, chosen: bool) -> None:
        stem = _SUFFIX.sub("", path.name)
        by_file = self.roles.keys() & {stem.casefold(), path.name.casefold()}
        named = bool(by_file or meaning_of(stem))
        # TotalSegmentator leaves a hundred masks of other organs in its folder, and users add the CT itself.
        if not (chosen or named or any(key.isdigit() for key in self.roles) or _names_inside(path)):
            self.unused.append(stem)
            return
        header, layers = _read_layers(path)
        entries = _slicer_entries(header) or _nifti_entries(path)
        for index, layer in enumerate(layers):
            if not _is_label_map(layer.voxels):
                if not (chosen or named):
                    self.unused.append(stem)
                    return
                raise InputError(
                    f"{path}: holds grey values, not labels. Give the segmentation, not the scan or a probability map."
                )
            masks = dict(_masks_by_value(layer))
            if entries:
                listed = [entry for entry in entries if entry.layer == index and entry.value in masks]
            else:
                listed = [_Entry(min(by_file, default=stem), value, index) for value in masks]
                if len(masks) > 2 and named and not any(str(value) in self.roles for value in masks):
                    log.warning(
                        "All %d labels of %s are one structure, as its name says. --role parts them.",
                        len(masks),
                        path.name,
                    )
            for entry in listed:
                # A file that is one named mask keeps its name: its value 1 means nothing.
                meaning = self._meaning(entry, path, by_value=bool(entries) or len(masks) > 1 or not named)
                name = entry.name if entries or len(masks) == 1 else f"{entry.name} (label {entry.value})"
                if meaning:
                    self.segments.append(Segment(name, meaning, masks[entry.value]))
                else:
                    self.unused.append(name)

    def _meaning(self, entry: _Entry, path: Path, by_value: bool) -> Meaning | None:
        key = entry.name.casefold()
        if by_value and str(entry.value) in self.roles:
            key = str(entry.value)
            if self.matches.get(key, (path, entry.layer)) != (path, entry.layer):
                raise InputError(
                    f"{path}: label value {key} stands for more than one segment. Give --role the segment's name."
                )
            self.matches.setdefault(entry.name.casefold(), (path, entry.layer))
        if key not in self.roles:
            return meaning_for(entry.name, entry.terminology)
        self.matches[key] = (path, entry.layer)
        return None if self.roles[key] == IGNORE else Meaning(self.roles[key], side_in(entry.name))


def _names_inside(path: Path) -> bool:
    if path.suffix.lower() in (".nrrd", ".nhdr"):
        return bool(_slicer_entries(_header(_open(path))))
    return bool(_nifti_entries(path))


def _open(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _header(reader: sitk.ImageFileReader) -> dict[str, str]:
    return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def _read_layers(path: Path) -> tuple[dict[str, str], list[Volume]]:
    if path.suffix.lower() == ".gz" and not path.name.lower().endswith(".nii.gz"):
        with tempfile.TemporaryDirectory() as folder:  # ITK picks its reader by the name
            return _read_layers(Path(shutil.copyfile(path, Path(folder) / "mask.nii.gz")))
    reader = _open(path)
    size = reader.GetSize()
    if len(size) != 3:
        raise ValueError(f"it has {len(size)} dimensions, not 3")
    if np.prod(size, dtype=float) * reader.GetNumberOfComponents() > MAX_VOXELS:
        raise ValueError(f"{'×'.join(map(str, size))} voxels is past the limit of {MAX_VOXELS:,}")
    image = reader.Execute()
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    index_to_ras = LPS_TO_RAS @ affine(axes[:, ::-1], np.array(image.GetOrigin()))
    centre = transformed(index_to_ras, (np.array(size[::-1]) - 1) / 2)
    voxels = sitk.GetArrayViewFromImage(image).reshape(*size[::-1], -1)
    layers = [Volume(layer, index_to_ras, centre).cropped() for layer in np.moveaxis(voxels, -1, 0)]
    return _header(reader), [layer.holding(layer.voxels.copy()) for layer in layers]  # the view dies with the image


def _is_label_map(voxels: Array) -> bool:
    if not voxels.size:
        return True
    if voxels.min() < 0 or not voxels.max() < 2**16 or (voxels.dtype.kind == "f" and (voxels % 1).any()):
        return False
    return len(np.unique(voxels[::4, ::4, ::4])) <= MAX_LABELS


def _masks_by_value(layer: Volume) -> Iterator[tuple[int, Volume]]:
    if not layer.voxels.size:
        return
    top = int(layer.voxels.max())
    highest = layer.voxels == top
    if np.count_nonzero(highest) == np.count_nonzero(layer.voxels):
        yield top, layer.holding(highest)
        return
    labels = layer.voxels.astype(np.uint16) if layer.voxels.dtype.kind == "f" else layer.voxels
    for value, box in enumerate(ndimage.find_objects(labels, top), 1):
        if box:
            yield value, layer.within(box).holding(labels[box] == value)


def _slicer_entries(header: Mapping[str, str]) -> list[_Entry]:
    entries = []
    for key, name in header.items():
        if match := re.fullmatch(r"Segment(\d+)_Name", key):
            prefix = f"Segment{match[1]}_"
            # Before Slicer 4.11 each segment had a layer to itself, and the header did not say so.
            value, layer = header.get(prefix + "LabelValue", 1), header.get(prefix + "Layer", match[1])
            terminology = header.get(prefix + "Tags", "").partition("TerminologyEntry:")[2].partition("|")[0]
            entries.append(_Entry(name, int(value), int(layer), terminology))
    return entries


def _nifti_entries(path: Path) -> list[_Entry]:
    """The label table that TotalSegmentator puts in a NIfTI header extension, which ITK skips."""
    name = path.name.lower()
    if not name.endswith((".nii", ".nii.gz")):
        return []
    with gzip.open(path) if name.endswith(".gz") else path.open("rb") as file:
        (data_start,) = struct.unpack_from("<f", file.read(348), 108)
        extensions = file.read(int(np.clip(data_start - 348, 0, 2**20))).decode(errors="replace")
    labels = re.findall(r'<Label Key="(\d+)"[^>]*><!\[CDATA\[(.*?)\]\]>', extensions)
    return [_Entry(label, int(value)) for value, label in labels]
