"""The ways to divide a lung into closed surfaces, each of which moves as one piece."""

from itertools import permutations

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from LungReconLib.anatomy.lung import Lung
from LungReconLib.anatomy.sides import IN_FRONT_MM
from LungReconLib.core.errors import InputError
from LungReconLib.core.roles import lobes_of

Parts = dict[str, tuple[str, ...]]  # a surface's name, and the lobes that it encloses

# From fine to coarse, with the vertices of each surface. The paper's two have 402 vertices and 796 triangles in all.
VERTICES = {"lobes": 402, "paper": 201, "lung": 402}
_MOST_HOLLOW_MM = 16.0  # ribs and fissures dent a whole lung by about a centimetre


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
    centres = {lobe: lung.mask(lobe).centroid() for lobe in lung.lobes}
    if (highest := max(centres, key=lambda lobe: centres[lobe][2])) != "upper":
        return f"the {highest} lobe lies above the upper lobe"
    if centres["lower"][1] > centres["upper"][1] + IN_FRONT_MM:
        return "the lower lobe lies in front of the upper lobe, as if the scan were back to front"
    if lung.side == "right" and "middle" not in lung.lobes and _hollow_mm(lung) > _MOST_HOLLOW_MM:
        return "the middle lobe is missing, and leaves a gap under the ribs"
    return None


def check_lobe_order(lung: Lung) -> None:
    if fault := misplaced_lobe(lung):
        raise InputError(f"{fault}. Correct the lobes' roles, or give them all the role lung.")


def _hollow_mm(lung: Lung) -> float:
    """How far a right lung falls short of its convex hull, where it faces the ribs."""
    hull = ConvexHull(points := lung.labels.points(2))
    facing = (hull.equations[:, 0] > 0) & (hull.equations[:, 2] > -0.3)
    return float(KDTree(points).query(points[hull.simplices[facing]].mean(axis=1))[0].max())


def unlike_lobes(inflated: Lung, collapsed: Lung) -> str | None:
    """Why the two scans' lobes cannot be the same ones, or None if they can. The scans are in one frame."""
    if collapsed.lobes == ("lung",):
        return None
    expected = lobes_of(collapsed.side) if inflated.lobes == ("lung",) else inflated.lobes
    if missing := [lobe for lobe in expected if lobe not in collapsed.lobes]:
        return f"the {missing[0]} lobe is missing"
    if inflated.lobes == ("lung",):
        return None
    if extra := [lobe for lobe in collapsed.lobes if lobe not in expected]:
        return f"the CT has no {extra[0]} lobe"
    before, after = (np.array([lung.mask(lobe).centroid() for lobe in expected]) for lung in (inflated, collapsed))
    # The largest sum of products is the least squares, whatever the shift and scale.
    partners = max(permutations(range(len(expected))), key=lambda order: (before * after[list(order)]).sum())
    moved = [(lobe, expected[n]) for lobe, n in zip(expected, partners) if lobe != expected[n]]
    return f"the {moved[0][1]} lobe lies where the CT has the {moved[0][0]} lobe" if moved else None
