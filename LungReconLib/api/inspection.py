"""The step `inspect`: what LungRecon finds in a segmentation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from LungReconLib.anatomy.lung import read_lung
from LungReconLib.core.errors import concerning
from LungReconLib.registration.layouts import check_lobe_order


def inspect(
    paths: Sequence[Path], side: str | None, roles: Mapping[str, str], titles: Mapping[str, str] | None = None
) -> dict[str, Any]:
    lung, unused = read_lung(paths, side, roles, titles)
    with concerning(", ".join(map(str, paths))):
        check_lobe_order(lung)
    masks = {**{lobe: lung.mask(lobe) for lobe in lung.lobes}, **lung.trees, **lung.nodules}
    structures = {
        name: {"volume_ml": round(mask.volume_ml(), 3), "centroid_ras": mask.centroid().round(2).tolist()}
        for name, mask in masks.items()
    }
    return {"side": lung.side, "structures": structures, "further": list(lung.further), "unused": unused}
