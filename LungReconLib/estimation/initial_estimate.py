"""Where the scope may be, by template matching: what it shows against every panorama, turned every way."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.kernels import kernel
from LungReconLib.estimation.evidence import Evidence
from LungReconLib.planning.ports import SearchSpace, apart
from LungReconLib.simulation.panoramas import LOG_DISTANCE_STEP, Panoramas, cells_of

_RAYS, _TURNS, _LIKELY_TURNS, _PLANNED_TURNS = 110, 6000, 700, 150
_SIZE_SIGMA = 0.12  # of the log: no panorama is from quite the right place
_DEPTH_SIGMA, _OTHER_TISSUE, _FISSURE = 0.13, 14.0, 6.0  # the costs are of about as many nats as a fit's


@dataclass(frozen=True)
class Cloud:
    """Tissue as seen from about one place, up to its size."""

    points: Array
    lung: Array
    fissure: Array
    metric: bool = False  # its size is known too

    @classmethod
    def of(cls, evidence: Evidence) -> "Cloud":
        y, x = (3 * i + 1 for i in np.nonzero(evidence.clear[1::3, 1::3]))
        points = evidence.grid.back_projected(np.column_stack([x, y]).astype(float), np.exp(evidence.log_depth[y, x]))
        return cls(points, evidence.lung[y, x], cv2.dilate(evidence.fissure, None)[y, x], bool(evidence.offset_sigma))

    def thinned(self) -> "Cloud":
        """Evenly over the directions."""
        directions, chosen = unit(self.points), [0]
        nearness = directions @ directions[0]
        for _ in range(min(_RAYS, len(directions)) - 1):
            chosen.append(int(nearness.argmin()))
            nearness = np.maximum(nearness, directions @ directions[chosen[-1]])
        return Cloud(self.points[chosen], self.lung[chosen], self.fissure[chosen], self.metric)


class Proposal(NamedTuple):
    pose: Array
    weights: Array
    mm: float  # per unit of the cloud


def proposals_for(cloud: Cloud, panoramas: Panoramas, space: SearchSpace, count: int, planned: int) -> list[Proposal]:
    """So many from anywhere that differ from each other, and so many more for each planned view."""
    cloud, rng, found = cloud.thinned(), np.random.default_rng(0), list[Proposal]()
    for port in space.planned:
        own = panoramas.only(np.argsort(np.linalg.norm(panoramas.positions - port.view.position, axis=1))[:400])
        turns = port.poses(rng.standard_normal((_PLANNED_TURNS, 6)))[:, :3, :3]
        found += _best(
            cloud, own, turns, np.linalg.norm(own.positions - port.view.position, axis=1) / port.spread[0], planned, 0.3
        )
    # The lung lies below, which rules out most turns at once.
    usual, turns = panoramas.lung.mean(axis=1) / 255, _even_turns()
    misfits = np.abs(usual[cells_of(unit(cloud.points[:40]) @ turns)] - cloud.lung[:40]).sum(axis=1)
    return found + _best(cloud, panoramas, turns[np.argsort(misfits)[:_LIKELY_TURNS]], 0.0, count, 0.6)


@cache
def _even_turns() -> Array:
    """Super-Fibonacci spirals (Alexa, CVPR 2022), about 13° apart."""
    steps = np.arange(_TURNS) + 0.5
    inner, outer = np.sqrt(steps / _TURNS), np.sqrt(1 - steps / _TURNS)
    first, second = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    parts = inner * np.sin(first), inner * np.cos(first), outer * np.sin(second), outer * np.cos(second)
    return Rotation.from_quat(np.column_stack(parts)).as_matrix()


def _best(
    cloud: Cloud, panoramas: Panoramas, turns: Array, extra: Array | float, count: int, spacing: float
) -> list[Proposal]:
    if not (count and len(panoramas.positions)):
        return []
    log_distances = np.log(np.linalg.norm(cloud.points, axis=1)) / LOG_DISTANCE_STEP
    seen = np.array(
        [255 * cloud.lung, cloud.fissure.clip(0, 0.5) * 2, log_distances - log_distances.mean()], np.float32
    )
    cells = cells_of(unit(cloud.points) @ turns)
    costs, sizes = _costs(cells, seen, panoramas.lung, panoramas.fissure, panoramas.log_distance)
    if cloud.metric:
        costs += ((sizes - log_distances.mean()) * (LOG_DISTANCE_STEP / _SIZE_SIGMA)) ** 2 / 2
    costs = (costs + extra).ravel()
    best = np.argpartition(costs, most := min(150 * count, len(costs) - 1))[:most]
    turn, place = np.divmod(best := best[np.argsort(costs[best])], len(panoramas.positions))
    poses, free, found = np.tile(np.eye(4), (len(best), 1, 1)), np.ones(len(best), bool), list[Proposal]()
    poses[:, :3] = np.dstack([turns[turn], -turns[turn] @ panoramas.positions[place, :, None]])
    while free.any() and len(found) < count:
        n = int(free.argmax())
        mm = np.exp((sizes[turn[n], place[n]] - log_distances.mean()) * LOG_DISTANCE_STEP)
        found.append(Proposal(poses[n], panoramas.weights[place[n]].astype(float), 1.0 if cloud.metric else float(mm)))
        free &= apart(poses, poses[n]) > spacing
    return found


@kernel(nogil=True, fastmath=True)
def _costs(cells: Array, seen: Array, lung: Array, fissure: Array, log_distance: Array) -> tuple[Array, Array]:
    """For each turn and panorama: the cost, and the mean step of log distance that was taken out."""
    (turns, rays), count = cells.shape, lung.shape[1]
    costs, sizes = np.zeros((turns, count), np.float32), np.zeros((turns, count), np.float32)
    of_depth = np.float32((LOG_DISTANCE_STEP / _DEPTH_SIGMA) ** 2 / rays)
    of_tissue, of_fissure = np.float32(_OTHER_TISSUE * 4 / 255 / rays), np.float32(_FISSURE * 8 / 255 / rays)
    for turn in range(turns):
        cost, size = costs[turn], sizes[turn]
        for ray in range(rays):
            lungs, fissures, distances = (
                lung[cells[turn, ray]],
                fissure[cells[turn, ray]],
                log_distance[cells[turn, ray]],
            )
            # A fissure that is seen has to be there; one that is not seen may be closed.
            own, reward, distance = seen[0, ray], of_fissure * (seen[1, ray] - np.float32(0.12)), seen[2, ray]
            for n in range(count):
                miss = np.float32(distances[n]) - distance
                size[n] += miss
                cost[n] += (
                    of_depth * miss * miss
                    + of_tissue * abs(np.float32(lungs[n]) - own)
                    - reward * np.float32(fissures[n])
                )
        for n in range(count):
            size[n] /= rays
            cost[n] -= of_depth * rays * size[n] * size[n]
    return costs, sizes


def mirrored_proposals(cloud: Cloud, panoramas: Panoramas, space: SearchSpace, count: int) -> list[Proposal]:
    """In the mirrored chest. It sees of a mirrored cloud what this one sees of the cloud, so it needs no panoramas."""
    flip = np.diag([-1.0, 1, 1, 1])
    found = proposals_for(replace(cloud, points=cloud.points * [-1, 1, 1]), panoramas, space, count, 0)
    return [x._replace(pose=flip @ x.pose @ flip) for x in found]
