"""The ways to divide a lung into closed surfaces, each of which moves as one piece."""

from LungReconLib.anatomy.lung import Lung

Parts = dict[str, tuple[str, ...]]  # a surface's name, and the lobes that it encloses

# From fine to coarse, with the vertices of each surface. The paper's two have 402 vertices and 796 triangles in all.
VERTICES = {"lobes": 402, "paper": 201, "lung": 402}


def parts_of(lung: Lung, layout: str) -> Parts | None:
    """None if the lung lacks a lobe that the layout needs."""
    lobes = set(lung.lobes)
    if layout == "lung":
        return {"lung": lung.lobes}
    if not lobes >= {"upper", "lower"}:
        return None
    if layout == "paper":
        return {"upper": tuple(lobe for lobe in lung.lobes if lobe != "lower"), "lower": ("lower",)}
    return {lobe: (lobe,) for lobe in lung.lobes} if lung.side == "left" or "middle" in lobes else None


def layouts_from(finest: str) -> list[str]:
    return list(VERTICES)[list(VERTICES).index(finest) :]


def misplaced_lobe(lung: Lung) -> str | None:
    """Why these cannot be the lobes of a whole lung in an upright scan, or None if they can."""
    if lung.lobes == ("lung",):
        return None
    for lobe in ("upper", "lower"):
        if lobe not in lung.lobes:
            return f"the {lobe} lobe is missing"
    height = {lobe: lung.mask(lobe).centroid()[2] for lobe in lung.lobes}
    highest = max(height, key=height.__getitem__)
    return None if highest == "upper" else f"the {highest} lobe lies above the upper lobe"
