"""Brings a cone-beam CT from the C-arm's frame into the CT's, on the central airways, which barely move."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from LungReconLib.anatomy.lung import Lung
from LungReconLib.anatomy.volume import Volume, union
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array, affine, transformed
from LungReconLib.core.roles import lateral
from LungReconLib.registration.body import Body, body_of
from LungReconLib.registration.cuts import Coverage

_WAY_OUT = (
    "Register the cone-beam CT to the CT in Slicer, on the spine, and give that transform (--transform, or "
    "cbct_to_ct.tfm in a cohort); or segment the trachea and both main bronchi in both scans."
)
_MATCH_MM, _SAME_MM, _MOST_SINKING_MM = 2.0, 1.5, 12.0
_LEAST_MATCHED = 0.6
_MOST_DOUBT_MM = 10.0


def share_inside(inflated: Lung, collapsed_points: Array) -> float:
    """How much of the collapsed lung lies where the inflated one was, give or take 6 mm: nearly all, if aligned."""
    return float(inflated.surroundings.at(collapsed_points).mean())


def check_direction(inflated: Lung, collapsed: Lung, to_ct: Array) -> Array | None:
    """`collapsed` has been moved by the transform. The wrong way round, a small one leaves it in the chest.

    If the scans cannot tell, it returns the further move that the other way round would make.
    """
    back, points = np.linalg.inv(to_ct @ to_ct), collapsed.labels.points(4)
    if np.linalg.norm((turned := transformed(back, points)) - points, axis=1).mean() < _SAME_MM:
        return None
    evidence = (share_inside(inflated, points) - share_inside(inflated, turned)) / 0.05
    if evidence < 5 and all("airways" in lung.trees for lung in (inflated, collapsed)):
        given, inverse = _airways_astray_mm(inflated, collapsed, [np.eye(4), back])
        evidence = (inverse - given) / _SAME_MM if abs(inverse - given) > _SAME_MM else evidence
    if evidence < -1:
        raise InputError(
            "the transform is the wrong way round: its inverse puts the cone-beam CT on the CT. Invert it in Slicer."
        )
    return None if evidence > 1 else back


def _airways_astray_mm(inflated: Lung, collapsed: Lung, moves: Sequence[Array]) -> list[float]:
    """How far each move leaves them from where they can be: they sink with the mediastinum, and go no other way."""
    tree = KDTree((fixed := body_of(inflated.trees["airways"], Coverage())).points)
    if (central := _outside_lung(collapsed)).volume_ml() < 1:
        return [0.0 for _ in moves]
    moving = body_of(central, Coverage())
    matched, pose = max((_refined(move, fixed, moving, tree) for move in moves), key=lambda fit: fit[0])
    if matched < _LEAST_MATCHED / 2:
        return [0.0 for _ in moves]
    found = []
    for move in moves:
        misses = transformed(pose, moving.points) - transformed(move, moving.points)
        misses[:, 0] -= lateral(inflated.side) * (lateral(inflated.side) * misses[:, 0]).clip(0, _MOST_SINKING_MM)
        found.append(float(np.linalg.norm(misses, axis=1).mean()))
    return found


def align_on_airways(inflated: Lung, collapsed: Lung) -> Array:
    """The rigid transform from the collapsed lung's frame to the inflated one's."""
    _central(inflated, "CT")  # only as a check: the cone-beam CT's airways may match any part of the CT's
    moving = body_of(_central(collapsed, "cone-beam CT"), Coverage())
    fixed = body_of(inflated.trees["airways"], Coverage())
    lung_points = body_of(collapsed.mask(), Coverage()).inside
    poses = _from_every_direction(fixed, moving, body_of(inflated.mask(), Coverage()).inside, lung_points)
    tree = KDTree(fixed.points)
    fits = sorted((_refined(pose, fixed, moving, tree) for pose in poses), key=lambda fit: -fit[0])
    (matched, best), placed = fits[0], transformed(fits[0][1], lung_points)
    if matched < _LEAST_MATCHED:
        raise InputError(f"there is no transform, and the airways of the two scans do not match. {_WAY_OUT}")

    def moves_lung(pose: Array) -> float:
        return float(np.linalg.norm(transformed(pose, lung_points) - placed, axis=1).mean())

    rivals = [pose for share, pose in fits[1:] if share > 0.9 * matched and moves_lung(pose) > _MOST_DOUBT_MM]
    rivals = [pose for pose in rivals if share_inside(inflated, transformed(pose, lung_points)) > 0.8]
    if rivals or _play_mm(transformed(best, moving.points), moving.normals @ best[:3, :3].T, placed) > _MOST_DOUBT_MM:
        raise InputError(f"there is no transform, and too little of the airways shows to fix the pose. {_WAY_OUT}")
    return best


def _outside_lung(lung: Lung) -> Volume:
    """Of the airways: those inside collapse with it."""
    airways = lung.trees["airways"]
    return airways.holding(airways.voxels & ~union([lung.mask()], airways).voxels)


def _central(lung: Lung, scan: str) -> Volume:
    if "airways" in lung.trees and (central := _outside_lung(lung)).volume_ml() >= 1:
        return central
    raise InputError(f"there is no transform, and the {scan} has no airways to align on. {_WAY_OUT}")


def _from_every_direction(fixed: Body, moving: Body, inflated: Array, collapsed: Array, keep: int = 6) -> Array:
    """Coarse ICP from 60 turns at once. A bronchial tree is nearly symmetric; the lung beside it is not."""
    clouds = [(KDTree(fixed.points[:1500]), moving.points[:60]), (KDTree(inflated), collapsed[:30])]
    source = np.vstack([points for _, points in clouds])
    centre = source.mean(axis=0)
    turns = Rotation.create_group("I").as_matrix()
    shifts = np.tile((2 * fixed.points.mean(axis=0) + inflated.mean(axis=0)) / 3, (len(turns), 1))
    for iteration in range(40):
        moved = (source - centre) @ turns.transpose(0, 2, 1) + shifts[:, None]
        airways, lung = moved[:, :60], moved[:, 60:]
        near_airways = fixed.points[clouds[0][0].query(airways, eps=0.5)[1]]
        distance, index = clouds[1][0].query(lung, eps=0.5)
        goals = np.concatenate([near_airways, np.where(distance[..., None] > 12, inflated[index], lung)], axis=1)
        order = np.argsort(np.linalg.norm(goals - moved, axis=2).mean(axis=1))
        goals = goals[order[: max(keep, 60 - 5 * iteration)]]
        shifts = goals.mean(axis=1)
        left, _, right = np.linalg.svd((goals - shifts[:, None]).transpose(0, 2, 1) @ (source - centre))
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
        turns = left @ right
    return np.array([affine(turn, shift - turn @ centre) for turn, shift in zip(turns, shifts)])


def _refined(pose: Array, fixed: Body, moving: Body, tree: KDTree) -> tuple[float, Array]:
    """Robust point-to-plane ICP; returns the share of the airways' wall that then matches, and the pose."""
    for robust_mm in np.geomspace(5, 0.7, 15):
        points = transformed(pose, moving.points[:500])
        distance, near = tree.query(points)
        normals, centre = fixed.normals[near], points.mean(axis=0)
        facing = (moving.normals[:500] @ pose[:3, :3].T * normals).sum(axis=1) > 0.5
        gaps = ((fixed.points[near] - points) * normals).sum(axis=1)
        weights = facing / (1 + (distance / robust_mm) ** 2)
        rows = np.hstack([np.cross(points - centre, normals), normals])
        step = np.linalg.lstsq(rows * weights[:, None], gaps * weights)[0]
        turn = Rotation.from_rotvec(step[:3]).as_matrix()
        pose = affine(turn, centre + step[3:] - turn @ centre) @ pose
    return float((facing & (np.abs(gaps) < _MATCH_MM) & (distance < 3 * _MATCH_MM)).mean()), pose


def _play_mm(airways: Array, normals: Array, lung: Array) -> float:
    """How far the lung can move while the airways' wall stays within 0.3 mm. A bare trachea lets it spin."""
    centre = airways.mean(axis=0)
    rows = np.hstack([np.cross(airways - centre, normals), normals])
    stiffness, motions = np.linalg.eigh(rows.T @ rows / len(rows))
    moves = [np.linalg.norm(np.cross(motion[:3], lung - centre) + motion[3:], axis=1).mean() for motion in motions.T]
    return float((0.3 * np.array(moves) / np.sqrt(stiffness.clip(1e-12))).max())
