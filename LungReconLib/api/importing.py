"""Segmentation files for the panel, which so reads them as the command line does."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from LungReconLib.anatomy.reading import check_header, read_segmentation
from LungReconLib.anatomy.volume import Volume
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.core.errors import InputError
from LungReconLib.core.roles import LOBE_LABELS, ROLES

if TYPE_CHECKING:
    from LungReconLib.api.patient import Patient

log = logging.getLogger(__name__)


def for_slicer(paths: Sequence[Path], folder: Path, earlier: Path | None = None) -> list[Path]:
    """A .seg.nrrd for each file or layer. The user's own stay as they are, and the others are written to the folder.

    `earlier` has the segments that the patient has already.
    """
    if all(map(_is_slicers, paths)):
        for path in paths:
            check_header(path)
        return list(paths)
    known = read_segmentation([earlier], {}).segments if earlier else []
    found, layers = read_segmentation(paths, {}, True, known), dict[tuple[Path, int], dict[str, Volume]]()
    for segment in (*found.segments, *found.roleless):
        layers.setdefault(segment.source, {})[segment.name] = segment.mask
    for path in paths:
        if not any(path in (file, file.parent) for file, _ in layers):
            raise InputError(f"{path}: gives no segment. Name each mask or mesh for its part, such as right lung.stl.")
    if names := [path.name for path in found.passed_over]:
        listed = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
        log.warning("Not loaded: %s. To use one, name it for its part, or add it with Load files.", listed)
    files = []
    for n, ((path, _), masks) in enumerate(layers.items()):
        files.append(path if _is_slicers(path) else folder / str(n) / f"{path.name.split('.')[0]}.seg.nrrd")
        if files[-1] != path:
            write_segmentation(files[-1], masks)
    return list(dict.fromkeys(files))


def segmentations_of(patient: "Patient", folder: Path) -> list[Path]:
    """Its lobes in one file, and each tree and nodule in its own: they overlap, and are on finer grids."""
    from LungReconLib.anatomy.isosurfaces import polydata_of
    from LungReconLib.anatomy.surfaces import filled

    labels, meshes = patient.estimator.collapse.labels, patient.meshes
    layers = {"lobes": {x: labels.holding(labels.voxels == LOBE_LABELS[x]) for x in meshes if x in LOBE_LABELS}}
    for n, name in enumerate(x for x in meshes if x not in LOBE_LABELS):  # a nodule's name may be no file's
        layers[name if name in ROLES else f"nodule {n}"] = {name: filled(polydata_of(meshes[name]))}
    for name, masks in layers.items():
        write_segmentation(folder / f"{name}.seg.nrrd", masks)
    return [folder / f"{name}.seg.nrrd" for name in layers]


def _is_slicers(path: Path) -> bool:
    return path.name.lower().endswith(".seg.nrrd")
