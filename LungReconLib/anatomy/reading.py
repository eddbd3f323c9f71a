"""Reads segmentation files and folders, and gives their segments roles."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from LungReconLib.anatomy.label_maps import Entry, GreyValues, entries_in, layers_in
from LungReconLib.anatomy.segments import UNKNOWN, Segment, Segmentation, masks_of
from LungReconLib.anatomy.spaces import in_their_space
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.errors import InputError, concerning, reading
from LungReconLib.core.files import visible
from LungReconLib.core.formats import LABEL_MAPS, MESHES
from LungReconLib.core.names import Meaning, is_further, meaning_for, meaning_of, side_in
from LungReconLib.core.roles import IGNORE, LOBE_LABELS, ROLES
from LungReconLib.core.threads import cores

log = logging.getLogger(__name__)

_SUFFIX = re.compile(rf"(\.seg|\.nii)?\.(?:{'|'.join(LABEL_MAPS)}|(?P<mesh>{'|'.join(MESHES)}))$", re.IGNORECASE)
_EXPECTED = "a .seg.nrrd, a label map (NRRD, NIfTI, MetaImage), a surface (STL, OBJ, PLY, VTK) or a folder of them"
_MOST_MESH_BYTES, _MOST_UNNAMED = 2**30, 30
_DICOM = (
    "is DICOM, which only Slicer reads. Import it there with Add DICOM Data (a SEG needs the QuantitativeReporting "
    "extension, an RTSTRUCT SlicerRT), and choose it in step 1 or save it as .seg.nrrd."
)


@dataclass(frozen=True)
class _File:
    path: Path
    chosen: bool  # by the user, and not just found in a folder
    role_key: str | None  # under which the user gave the whole file a role

    @property
    def stem(self) -> str:
        return _stem(self.path)

    @property
    def named(self) -> bool:
        return bool(self.role_key or meaning_of(self.stem))


@dataclass(frozen=True)
class _Content:
    entries: list[Entry]
    layers: list[dict[int, Volume]]
    placed: bool = True  # a mesh may not say which space it is in


def _stem(path: Path) -> str:
    return _SUFFIX.sub("", path.name)


def read_segmentation(
    paths: Sequence[Path], roles: Mapping[str, str], for_choosing: bool = False, earlier: Sequence[Segment] = ()
) -> Segmentation:
    """`roles` maps a segment's name or label value to a role, and overrules what the name says.

    `for_choosing` roles by hand, a folder's files are read whatever their names, unless they are very many. Segments of
    the same patient that were read `earlier` help to tell which space a mesh is in.
    """
    for key, role in roles.items():
        if role not in (*ROLES, IGNORE):
            raise InputError(f"--role {key}={role}: there is no such role. Use one of {', '.join(ROLES)} or {IGNORE}.")
    namer, found, placed, untagged = _Namer(roles), Segmentation(), list[Segment](), list[Segment]()
    files = [_File(file, file == path, namer.key_for(file)) for path in paths for file in _files_in(path)]
    by_value = any(key.isdigit() for key in roles)
    everything = for_choosing and sum(not file.named for file in files) <= _MOST_UNNAMED
    with ThreadPoolExecutor(cores()) as pool:
        for file, content in zip(files, pool.map(lambda file: _content(file, by_value, everything), files)):
            if content is None:
                found.unused.append(file.stem)
                found.passed_over.append(file.path)
                continue
            for segment in namer.segments(file, content):
                if segment.meaning.role == IGNORE:
                    found.unused.append(segment.name)
                (placed if content.placed else untagged).append(segment)
    if masks_of(untagged, ROLES):
        placed += in_their_space(untagged, [*placed, *(() if masks_of(placed + untagged, LOBE_LABELS) else earlier)])
    else:
        found.passed_over += [segment.source[0] for segment in untagged]
    for segment in placed:
        (found.roleless if segment.meaning.role == IGNORE else found.segments).append(segment)
    found.unmatched_roles = [key for key in roles if key.casefold() not in namer.matches]
    return found


def is_segmentation_file(path: Path) -> bool:
    return path.is_file() and bool(_SUFFIX.search(path.name))


def check_header(path: Path) -> None:
    with _reading(path):
        entries_in(path)


@contextmanager
def _reading(path: Path, most_bytes: float = float("inf")) -> Iterator[None]:
    with reading(path, _EXPECTED, RuntimeError, most_bytes=most_bytes), concerning(path):
        yield


def _files_in(path: Path) -> list[Path]:
    with reading(path, _EXPECTED):
        present = visible(path) if path.is_dir() else [path]
        if files := list(filter(is_segmentation_file, present)):
            return files
        if any(map(_is_dicom, filter(Path.is_file, present[:20]))):
            raise InputError(f"{path}: {_DICOM}")
    raise InputError(f"{path}: {'the folder holds' if path.is_dir() else 'is'} no segmentation. Give {_EXPECTED}.")


def _is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".dcm" or file.read(132)[128:] == b"DICM"


def _content(file: _File, by_value: bool, everything: bool) -> _Content | None:
    """None if it is passed over: TotalSegmentator leaves a hundred masks in its folder, and users add the CT itself."""
    if everything and not (file.chosen or file.named):
        with suppress(InputError):
            return _content(replace(file, chosen=True), by_value, False)
    path, wanted, suffix = file.path, file.chosen or file.named or is_further(file.stem), _SUFFIX.search(file.path.name)
    assert suffix
    if not wanted and (suffix["mesh"] or suffix[0].lower() == ".gz"):
        return None
    if suffix["mesh"]:
        from LungReconLib.anatomy.surfaces import read_surface  # VTK takes longer to load than a label map does

        with _reading(path, _MOST_MESH_BYTES):
            mask, placed = read_surface(path)
        return _Content([], [{1: mask}], placed)
    with _reading(path):
        try:
            return _Content(entries, layers_in(path)) if (entries := entries_in(path)) or wanted or by_value else None
        except GreyValues:
            if not wanted:
                return None
            raise InputError(
                "holds grey values, not labels. Give the segmentation, not the scan or a probability map."
            ) from None


class _Namer:
    def __init__(self, roles: Mapping[str, str]) -> None:
        self.roles = {key.casefold(): role for key, role in roles.items()}
        self.matches: dict[str, tuple[Path, int]] = {}  # role key -> the file and layer where it applied

    def key_for(self, path: Path) -> str | None:
        return min(self.roles.keys() & {_stem(path).casefold(), path.name.casefold()}, default=None)

    def segments(self, file: _File, content: _Content) -> Iterator[Segment]:
        entries = content.entries
        for index, masks in enumerate(content.layers):
            if entries:
                listed = [entry for entry in entries if entry.layer == index and entry.value in masks]
            else:
                listed = [Entry(file.role_key or file.stem, value, index) for value in masks]
                if len(masks) > 2 and file.named and not any(str(value) in self.roles for value in masks):
                    text = "All %d labels of %s are one structure, as its name says. --role parts them."
                    log.warning(text, len(masks), file.path.name)
            for entry in listed:
                # A file that is one named mask keeps its name: its value 1 means nothing.
                meaning = self._meaning(entry, file.path, by_value=bool(entries) or len(masks) > 1 or not file.named)
                name = entry.name if entries or len(masks) == 1 else f"{entry.name} (label {entry.value})"
                yield Segment(name, meaning, masks[entry.value], (file.path, index))

    def _meaning(self, entry: Entry, path: Path, by_value: bool) -> Meaning:
        key, source = entry.name.casefold(), (path, entry.layer)
        if by_value and str(entry.value) in self.roles:
            key = str(entry.value)
            if self.matches.get(key, source) != source:
                raise InputError(
                    f"{path}: label value {key} stands for more than one segment. Give --role the segment's name."
                )
            self.matches.setdefault(entry.name.casefold(), source)
        if key not in self.roles:
            return meaning_for(entry.name, entry.terminology) or UNKNOWN
        self.matches[key] = source
        return Meaning(self.roles[key], side_in(entry.name))
