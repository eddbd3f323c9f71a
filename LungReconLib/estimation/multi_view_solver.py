"""From a tissue map to one shape for all its frames, with its covariance."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import linalg

from LungReconLib.core.camera import positions_of, rolled
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array, affine
from LungReconLib.core.uncertainty import Uncertainty
from LungReconLib.estimation import rejection
from LungReconLib.estimation.estimator import FitEstimator
from LungReconLib.estimation.fit import TWISTS, Hypothesis, twists_of
from LungReconLib.estimation.multi_view import Keyframe, MultiViewFit, Placement, in_mm
from LungReconLib.estimation.search import restart_from, shares_of
from LungReconLib.planning.ports import Port, far_from
from LungReconLib.tracking.tissue_map import TissueMap

_ADVICE = "sweep the scope in and out and from side to side, with the ribs and a fissure in view"
_CALIBRATED_ON = "simulated still pictures, not on video"
# The noise scale of each Gauss-Newton step.
_FROM_PROPOSAL, _FROM_START, _FROM_RESTART, _AGAIN = (3, 2, 1), (4, 3, 2, 1.5, 1), (2.5, 1.5, 1, 1), (1.5, 1)
_DISTINCT_MM = 6.0
_SIZE_SPREAD = 0.15  # of a map that only one picture has placed


@dataclass(frozen=True)
class Solution:
    placement: Placement
    covariance: Array  # of a small turn and move of the map, the log of its size, and the components
    detail_mm: float

    def estimate(self, in_map: Array) -> Estimate:
        """For a camera in the map."""
        camera, count = in_mm(in_map, self.placement.mm), len(self.covariance) - 7
        change = np.eye(6 + count, 7 + count, 1)
        change[:6] = 0
        change[:6, :6], change[3:6, 6] = twists_of(camera, camera @ TWISTS), camera[:3, 3]
        uncertainty = Uncertainty(change @ self.covariance @ change.T, self.detail_mm, _ADVICE, _CALIBRATED_ON)
        return Estimate(
            np.append(1.0, self.placement.weights[:count]), self.placement.pose_of(in_map), False, uncertainty
        )

    def towards(self, other: "Solution", share: float) -> "Solution":
        ours, theirs = self.placement, other.placement
        turn = cv2.Rodrigues(theirs.world_to_map[:3, :3] @ ours.world_to_map[:3, :3].T)[0]
        linear = cv2.Rodrigues(share * turn)[0] @ ours.world_to_map[:3, :3]
        # About the map's origin, which is near the lung; the CT's may be a metre away.
        origins = [np.linalg.inv(x.world_to_map)[:3, 3] for x in (ours, theirs)]

        def mixed(first: Array | float, second: Array | float) -> Array:
            return np.add(first, share * np.subtract(second, first))

        pose, mm = affine(linear, -linear @ mixed(*origins)), float(mixed(ours.mm, theirs.mm))
        placement = Placement(theirs.port, pose, mm, mixed(ours.weights, theirs.weights))
        return Solution(
            placement, mixed(self.covariance, other.covariance), float(mixed(self.detail_mm, other.detail_mm))
        )


@dataclass(frozen=True)
class Effort:
    views: int
    starts: int
    restarts: int
    kept: int  # explanations, for the next round
    haste: float  # how much more the covariance is at first: a short search misses local minima


LIVE, THOROUGH = (
    Effort(views=5, starts=2, restarts=1, kept=3, haste=3.0),
    Effort(views=12, starts=6, restarts=8, kept=4, haste=0.0),
)


class Solver:
    """Works in rounds. Each is a generator that yields after every step, so that live video can go on meanwhile."""

    def __init__(
        self, estimator: FitEstimator, tissue: TissueMap, keyframes: Mapping[int, Keyframe], guessed: bool
    ) -> None:
        self._estimator, self._tissue, self._keyframes, self._guessed = estimator, tissue, keyframes, guessed
        self._kept: list[Placement] = []
        self._rounds, self._rng = 0, np.random.default_rng(0)

    def from_picture(self, index: int, estimate: Estimate) -> Solution:
        """Until the scope has moved, one picture is all there is."""
        assert estimate.uncertainty
        thorax, ports, pose = self._estimator.thorax, self._estimator.ports, estimate.world_to_camera
        port = min(ports, key=lambda x: float(np.linalg.norm(x.view.numbers_for(pose)[:5])))
        weights = np.pad(estimate.coefficients[1:], (0, thorax.unknowns - thorax.components))
        self._adopt([placement := self._placed(index, port, pose, weights)])
        back = np.linalg.inv(in_mm(self._tissue.keyframes[index].pose, placement.mm))
        change = linalg.block_diag(twists_of(back, back @ TWISTS), np.eye(1 + thorax.components))
        change[3:6, 6] = back[:3, 3]
        covariance = np.insert(np.insert(estimate.uncertainty.covariance, 6, 0, axis=0), 6, 0, axis=1)
        covariance[6, 6] = _SIZE_SPREAD**2
        return Solution(placement, change @ covariance @ change.T, estimate.uncertainty.detail_mm)

    def _placed(self, index: int, port: Port, pose: Array, weights: Array) -> Placement:
        """For a keyframe's pose in the CT. The map's size is that which puts its points on the surface."""
        keyframe, view, tissue = self._keyframes[index], self._tissue.keyframes[index], self._tissue
        turned = rolled(keyframe.roll)
        drawn = keyframe.fit.drawn(self._estimator.thorax.shaped(weights), turned @ pose, TWISTS, 1, 0)
        seen = view.in_camera(tissue.positions[view.points], tissue.on_wall[view.points]) @ turned[:3, :3].T
        ratios = drawn.raster.depth.ravel()[drawn.pixels_of(seen)] / seen[:, 2]
        mm = float(np.median(np.append(ratios[np.isfinite(ratios) & (ratios > 0)], tissue.mm)))
        return Placement(port, np.linalg.inv(in_mm(view.pose, mm)) @ pose, mm, weights)

    def _adopt(self, placements: list[Placement]) -> None:
        self._kept, best = placements, placements[0]
        self._tissue.mm, self._tissue.up = best.mm, best.world_to_map[:3, :3] @ self._estimator.thorax.chest.up

    def _start(self, index: int) -> Placement:
        keyframe, thorax = self._keyframes[index], self._estimator.thorax
        proposal = keyframe.proposals[int(self._rng.integers(len(keyframe.proposals)))]
        found = keyframe.fit.refined(self._estimator.ports[proposal.port], proposal.unknowns, _FROM_PROPOSAL)
        return self._placed(
            index, found.port, rolled(-keyframe.roll) @ found.pose, found.unknowns[6 : 6 + thorax.unknowns]
        )

    def round(self, effort: Effort) -> Generator[None, None, Solution | Refusal]:
        config = self._estimator.config
        usable = [index for index in self._tissue.keyframes if index in self._keyframes]
        planned = [index for index in usable if self._keyframes[index].planned]
        if not planned or len(planned) < config.video.least_planned * len(usable):
            return Refusal(rejection.ELSEWHERE)
        starts = [self._start(index) for index in self._rng.choice(planned, effort.starts)]
        if not self._kept:
            self._tissue.mm = float(np.median([x.mm for x in starts]))
        chosen = self._tissue.unlike(usable, effort.views, [x for x in usable if self._keyframes[x].from_user])
        fit, found = (
            MultiViewFit(self._estimator.thorax, self._tissue, {x: self._keyframes[x] for x in chosen}, config.video),
            [],
        )
        yield
        for placement, noise_scales in [*((x, _AGAIN) for x in self._kept), *((x, _FROM_START) for x in starts)]:
            found.append((yield from _refined(fit, placement.port, fit.unknowns_for(placement), noise_scales)))
        for _ in range(effort.restarts):
            origin, jump = restart_from(found, config.fit, self._rng)
            for way in (1, -1):
                found.append((yield from _refined(fit, origin.port, origin.unknowns + way * jump, _FROM_RESTART)))
        self._rounds += 1
        found.sort(key=lambda x: x.cost)
        self._adopt([fit.placement(x.port, x.unknowns) for x in _distinct(found)[: effort.kept]])
        port = found[0].port
        rivals = far_from([port], np.array([x.pose for x in found])) & [x.port is not port for x in found]
        if shares_of(found, config.fit.temperature) @ rivals > config.rejection.most_rival:
            return Refusal(rejection.AMBIGUOUS)
        found = [x for x in found if x.port is port]
        unknowns = np.array([x.unknowns for x in found])
        best = yield from _refined(fit, port, shares_of(found, config.video.temperature) @ unknowns, (1, 1), scale=2)
        scatter = (unknowns - best.unknowns) * np.sqrt(shares_of(found, 2 * config.video.temperature))[:, None]
        covariance = linalg.cho_solve((best.information, True), np.eye(fit.size)) + scatter.T @ scatter
        return self._judged(
            fit, replace(best, cost=found[0].cost), (1 + effort.haste / self._rounds**0.75) * covariance
        )

    def _judged(self, fit: MultiViewFit, best: Hypothesis, covariance: Array) -> Solution | Refusal:
        config = self._estimator.config
        if not (
            best.lost_outline <= config.video.most_lost_outline and best.other_tissue <= config.video.most_far_points
        ):
            return Refusal(rejection.MISMATCH)
        for keyframe, pose in zip(fit.keyframes, fit.poses(best)):
            if reason := rejection.landmark_fault(keyframe.fit.landmarks, pose, best.unknowns[6:]):
                return Refusal(reason)
        scale = self._estimator.scale * (best.cost / fit.edge_length / config.uncertainty.video_cost_per_rad) ** 0.5
        scale *= config.uncertainty.video_guessed_lens_scale if self._guessed else 1
        change = fit.change(best.port, best.unknowns)
        return Solution(
            fit.placement(best.port, best.unknowns),
            scale * change @ covariance @ change.T,
            config.uncertainty.detail_mm,
        )


def _distinct(found: Sequence[Hypothesis]) -> list[Hypothesis]:
    """The best of each local minimum. The next views may favour another."""
    kept: list[Hypothesis] = []
    for x in found:
        if all(np.linalg.norm(positions_of(x.pose) - positions_of(y.pose)) > _DISTINCT_MM for y in kept):
            kept.append(x)
    return kept


def _refined(
    fit: MultiViewFit, port: Port, unknowns: Array, noise_scales: Sequence[float], scale: int = 1
) -> Generator[None, None, Hypothesis]:
    for noise_scale in noise_scales:
        hypothesis = fit.step(port, unknowns, noise_scale, scale)
        unknowns = hypothesis.unknowns
        yield
    return hypothesis
