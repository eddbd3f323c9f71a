"""A wedge resection: flat cuts that clear the margin around a nodule. It is planned in the inflated lung."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.core.measures import CutMargin
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import LOBE_LABELS, TREES
from LungReconLib.core.settings import WEDGE_MOVES
from LungReconLib.deformation.meshes import DeformablePoints
from LungReconLib.planning.nodules import Nodule

# How many cuts stand around the nodule, their lean from flat in degrees, and what the volume counts: fewer firings are
# worth some lung. One goes across the lobe, and two make a V from its edge. Eight make the bowl that is left where
# lung is lifted and stapled at its base.
_SHAPES = ((1, 0, 0.8), (2, 30, 1.0), (2, 55, 1.0), (8, 65, 1.5))
_TRIALS, _SAMPLES = 1000, 4000
_REACH_MM, _STEP_MM = 60.0, 2.5  # of the tissue in which a cut's margin is sought


@dataclass(frozen=True)
class Wedge:
    """The specimen is the part of the nodule's lobe that lies on the inner side of all planes."""

    normals: Array  # (planes, 3), inwards
    offsets: Array
    margin_mm: float
    line: Array  # the staple line on the pleura, as line segments (n, 2, 3)
    volume_ml: float
    crossed: dict[str, list[float]]  # by tree: the diameter of each branch that is cut, in mm, largest first

    def sentence(self, name: str) -> str:
        cut = [f"{role} {len(mm)}× up to {mm[0]:.0f} mm" for role, mm in self.crossed.items() if mm]
        crosses = f". Crosses {', '.join(cut)}" if cut else ""
        return f"Wedge of {name}: {self.volume_ml:.0f} ml inflated, with a {self.margin_mm:.0f} mm margin{crosses}"

    def record(self) -> dict[str, Any]:
        planes = np.column_stack([self.normals, self.offsets]).round(4).tolist()
        return {"planes": planes, "margin_mm": self.margin_mm, "volume_ml": self.volume_ml, "crossed": self.crossed}


def planned_wedge(nodule: Nodule, margin_mm: float, meshes: Mapping[str, Mesh], moves: Sequence[float]) -> Wedge:
    """The smallest that clears the margin. The user `moves` it out in mm, and turns and tilts it in degrees."""
    if len(moves) != 3 or not all(abs(x) <= most for x, most in zip(moves, WEDGE_MOVES.values())):
        limits = ", ".join(f"{name} up to {most:g}" for name, most in WEDGE_MOVES.items())
        raise InputError(f"a wedge is moved by three numbers, each either way: {limits}.")
    labels = nodule.collapse.labels
    lobe = labels.holding(labels.voxels == LOBE_LABELS[nodule.lobe])
    tissue, (out, turn, tilt) = lobe.points(2), moves
    normals = _least_normals(nodule.surface, tissue[:: len(tissue) // _SAMPLES + 1], margin_mm)
    hinge = unit(np.cross(nodule.mark.normal, normals[0] + [0, 0, 1e-3]))
    turned = Rotation.from_rotvec(turn * nodule.mark.normal, degrees=True) * Rotation.from_rotvec(tilt * hinge, True)
    normals = turned.apply(normals)
    offsets = (nodule.mesh.vertices @ normals.T).min(axis=0) - margin_mm - out

    def depths(points: Array) -> Array:
        return (points @ normals.T - offsets).min(axis=1)

    crossed = {}
    for role in (x for x in TREES if x in meshes):
        lines = meshes[role].isoline(depths(meshes[role].vertices))
        crossed[role] = _diameters(lines[lobe.at(lines[:, 0]) > 0])
    volume_ml = round(float((depths(tissue) > 0).mean() * lobe.volume_ml()), 1)
    line = nodule.pleura.isoline(depths(nodule.pleura.vertices))
    return Wedge(normals, offsets, max(margin_mm + out, 0.0), line, volume_ml, crossed)


def _least_normals(nodule: Array, tissue: Array, margin_mm: float) -> Array:
    turns, found = Rotation.random(_TRIALS, np.random.default_rng(0)).as_matrix(), []
    for count, lean, worth in _SHAPES:
        around, sin, cos = 2 * np.pi * np.arange(count) / count, np.sin(np.radians(lean)), np.cos(np.radians(lean))
        walls = np.column_stack([sin * np.cos(around), sin * np.sin(around), np.full(count, cos)])
        normals = (np.vstack([walls, *[[0, 0, 1]] * (count > 2)]) @ turns).astype(np.float32)
        inside = (
            normals @ tissue.T.astype(np.float32) > (normals @ nodule[::4].T).min(axis=2, keepdims=True) - margin_mm
        )
        sizes = np.count_nonzero(inside.all(axis=1), axis=1)
        found.append((worth * sizes.min(), normals[sizes.argmin()]))
    return unit(min(found, key=lambda x: x[0])[1].astype(float))


def _diameters(lines: Array) -> list[float]:
    """Of each loop. A slanting cut is longer than its branch is wide, so the lesser width counts."""
    if not len(lines):
        return []
    points = lines.reshape(-1, 3)
    pairs = np.vstack([KDTree(points).query_pairs(1e-4, output_type="ndarray"), np.arange(len(points)).reshape(-1, 2)])
    graph = sparse.coo_array((np.ones(len(pairs)), pairs.T), (len(points),) * 2)
    count, loops = sparse.csgraph.connected_components(graph, directed=False)
    widths = (np.linalg.eigvalsh(np.cov(points[loops == n].T, bias=True))[1] for n in range(count))
    return sorted((round(float(np.sqrt(8 * max(x, 0))), 1) for x in widths), reverse=True)


def cut_margin(nodule: Nodule, estimate: Estimate, covariance: Array, rays: Array) -> CutMargin:
    """For a cut along the line between two rays, and straight away from the scope. The covariance is the nodule's."""
    if np.linalg.norm(across := np.cross(*unit(rays))) < 0.03:
        raise InputError("the two points are too close together. Click near both ends of the stapler.")
    steps = np.arange(-_REACH_MM, _REACH_MM + 1, _STEP_MM)
    tissue = nodule.surface.mean(axis=0) + np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    tissue = tissue[nodule.collapse.labels.at(tissue) == LOBE_LABELS[nodule.lobe]]
    shaped = nodule.collapse.mixed(np.pad(x := estimate.coefficients, (0, len(nodule.collapse.modes) - len(x)))[None])
    points = DeformablePoints.on_lobe(np.vstack([nodule.surface, tissue]), shaped, nodule.lobe)
    seen = transformed(estimate.world_to_camera, points.under(replace(estimate, coefficients=np.ones(1))))
    own, around = np.split(seen @ unit(across), [len(nodule.surface)])
    own, around, distances = own * np.sign(own.mean()), around * np.sign(own.mean()), nodule.distances(tissue)

    def margin(shift: float) -> float:
        return 0.0 if own.min() <= shift else float(distances[around <= shift].min(initial=distances.max()))

    doubt = 1.96 * float(np.sqrt(unit(across) @ covariance @ unit(across)))
    return CutMargin(margin(0), margin(doubt), margin(-doubt), max(float(own.min()), 0.0))
