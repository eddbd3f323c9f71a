"""From a tissue map to one shape for all its frames, with its covariance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import linalg

from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array, affine
from LungReconLib.core.uncertainty import Uncertainty
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation import rejection
from LungReconLib.estimation.coverage import coverage_of, guidance
from LungReconLib.estimation.estimator import FitEstimator
from LungReconLib.estimation.fit import TWISTS, Hypothesis, twists_of
from LungReconLib.estimation.initial_estimate import mirrored_proposals, proposals_for
from LungReconLib.estimation.multi_view import Keyframe, KnownShape, MultiViewFit, Placement, in_mm
from LungReconLib.estimation.search import Effort, Steps, distinct, lead_of, merged, search
from LungReconLib.planning.ports import apart
from LungReconLib.tracking.tissue_map import TissueMap

LOOK_AROUND = "look around for ten seconds, moving the scope in and out, with the lung's edge in view"
_SIZE_SPREAD = 0.15  # of a map that only one picture has placed
_LOOSER = 3
_DISAGREEMENT = 0.1  # little, because the covariance of one round already allows for most of it
_LEAST_MISFIT = 0.6  # a fit that is closer than usual has had little to explain
_TELLING = 8  # keyframes: with fewer, the mirrored chest often wins by chance
_PLAIN = 1.4  # times the least lead over the mirrored chest, from which it is not searched again
_LIVE_CONTRAST = 0.6  # the share of that lead which a live search's few keyframes show. Operations 01 to 04
_FRESH = 6  # keyframes, after which the chest is searched again
_KEPT = 4  # explanations, for the next round
_STAGES = (((5, 3), 12), ((2, 1.5, 1), 5), ((1, 1), 5))
_KEPT_ONLY = (((1.5, 1), 4),)
THOROUGH = Effort(40, 4, _STAGES, restarts=5, views=6)
REFINING = [Effort(0, 0, _KEPT_ONLY, restarts=4, views=views) for views in (7, 9, 11, 14)]  # one after the other
LIVE, LIVE_AGAIN = Effort(20, 3, _STAGES[:2], restarts=2, views=4), Effort(0, 0, _KEPT_ONLY, restarts=2, views=9)
_MIRRORED = Effort(24, 0, _STAGES[:2], restarts=2)


@dataclass(frozen=True)
class Solution:
    placement: Placement
    covariance: Array  # of a small turn and move of the map, the log of its size, and the components
    detail_mm: float
    advice: str
    surveyed: bool  # or only one picture has placed it
    stereo: bool = False

    def estimate(self, in_map: Array) -> Estimate:
        """For a camera in the map."""
        camera, count = in_mm(in_map, self.placement.mm), len(self.covariance) - 7
        change = np.eye(6 + count, 7 + count, 1)
        change[:6] = 0
        change[:6, :6], change[3:6, 6] = twists_of(camera, camera @ TWISTS), camera[:3, 3]
        uncertainty = Uncertainty(
            change @ self.covariance @ change.T, self.detail_mm, self.advice, self.surveyed, self.stereo
        )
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
        placement = Placement(pose, mm, mixed(ours.weights, theirs.weights))
        return Solution(
            placement,
            mixed(self.covariance, other.covariance),
            float(mixed(self.detail_mm, other.detail_mm)),
            other.advice,
            other.surveyed,
            other.stereo,
        )

    def averaged(self, other: "Solution") -> "Solution":
        """With a later one. The surer counts for more, and the mean is less sure by what the two disagree."""
        share = 1 / (1 + (np.trace(other.covariance[3:6, 3:6]) / np.trace(self.covariance[3:6, 3:6])) ** 2)
        share = max(float(share), 0.35)
        ours, theirs, mean = self.placement, other.placement, self.towards(other, share)
        move = theirs.world_to_map @ np.linalg.inv(ours.world_to_map)
        weights = (theirs.weights - ours.weights)[: len(self.covariance) - 7]
        gap = np.concatenate(
            [cv2.Rodrigues(move[:3, :3])[0][:, 0], move[:3, 3], [np.log(theirs.mm / ours.mm)], weights]
        )
        return replace(mean, covariance=other.covariance + _DISAGREEMENT * np.outer(gap, gap))


class Solver:
    """Places one tissue map in the chest, in rounds. Several explanations are kept until the evidence decides."""

    def __init__(
        self,
        estimator: FitEstimator,
        tissue: TissueMap,
        keyframes: Mapping[int, Keyframe],
        scope: Scope,
        earlier: Solution | None,
    ) -> None:
        """The lung is taken to have the shape of an `earlier` solution, as from another port, to within its doubt."""
        self._estimator, self._tissue, self._keyframes, self._scope = estimator, tissue, keyframes, scope
        self._known = KnownShape.of(earlier.placement.weights, earlier.covariance[7:, 7:]) if earlier else None
        self._kept: list[Placement] = []
        self._lead, self._mirror_lead, self._focal = 0.0, 0.0, 1.0
        self._searched = set[int]()  # the keyframes of the last search
        self.latest = earlier  # of a survey
        self.verdict: Solution | Refusal | None = None  # of this map's last round

    def from_picture(self, index: int, estimate: Estimate) -> Solution:
        """Until the scope has moved, one picture is all there is."""
        assert estimate.uncertainty
        thorax, pose, view = self._estimator.thorax, estimate.world_to_camera, self._tissue.keyframes[index]
        weights = np.pad(estimate.coefficients[1:], (0, thorax.unknowns - thorax.components))
        # The map's size is that which puts its points on the surface.
        drawn = self._keyframes[index].fit.drawn(thorax.shaped(weights), pose, TWISTS, 1, 0)
        seen = view.in_camera(self._tissue.positions[view.points], self._tissue.on_wall[view.points])
        ratios = drawn.raster.depth.ravel()[drawn.pixels_of(seen)] / seen[:, 2]
        mm = float(np.median(np.append(ratios[np.isfinite(ratios) & (ratios > 0)], self._tissue.mm)))
        back = np.linalg.inv(in_mm(view.pose, mm))
        self._adopt([placement := Placement(back @ pose, mm, weights)])
        change = linalg.block_diag(twists_of(back, back @ TWISTS), np.eye(1 + thorax.components))
        change[3:6, 6] = back[:3, 3]
        covariance = np.insert(np.insert(estimate.uncertainty.covariance, 6, 0, axis=0), 6, 0, axis=1)
        covariance[6, 6] = _SIZE_SPREAD**2
        return Solution(placement, change @ covariance @ change.T, estimate.uncertainty.detail_mm, LOOK_AROUND, False)

    def _adopt(self, placements: list[Placement]) -> None:
        self._kept, best = placements, placements[0]
        self._tissue.mm, self._tissue.up = best.mm, best.world_to_map[:3, :3] @ self._estimator.thorax.chest.up

    def _fit(self, views: int) -> MultiViewFit:
        usable = [index for index in self._tissue.keyframes if index in self._keyframes]
        chosen = self._tissue.unlike(usable, views, [x for x in usable if self._keyframes[x].from_user])
        keyframes = {index: self._keyframes[index] for index in chosen}
        angle = self._estimator.scope_angle if self._scope.angle is None else self._scope.angle
        return MultiViewFit(
            self._estimator.thorax, self._tissue, keyframes, self._estimator.config.video, angle, self._known
        )

    @property
    def sure(self) -> bool:
        """Of the place, the side and the patient, so that further rounds need only refine."""
        config = self._estimator.config.video
        return bool(self._lead >= config.least_lead and self._mirror_lead >= config.least_mirror_lead)

    @property
    def search_is_due(self) -> bool:
        """Refining can follow a valley away from the truth, so new keyframes bring new proposals."""
        return not self.sure or len(self._keyframes.keys() - self._searched) >= min(len(self._searched), _FRESH)

    def round(self, effort: Effort) -> Steps[Solution | Refusal]:
        """One with proposals searches the whole chest, and also judges the lens and the patient."""
        found = yield from self._round(effort)
        # A round sees only some keyframes, and errs as they do. The mean of several rounds errs less.
        if isinstance(found, Solution) and isinstance(self.verdict, Solution):
            if effort in REFINING:
                found = self.verdict.towards(found, 1 / (1 + REFINING.index(effort)))
            elif effort is not THOROUGH:
                found = self.verdict.averaged(found)
        self.verdict, self.latest = found, found if isinstance(found, Solution) else self.latest
        return self.verdict

    def _round(self, effort: Effort) -> Steps[Solution | Refusal]:
        estimator, tissue = self._estimator, self._tissue
        space, config, fit = estimator.space, estimator.config, self._fit(effort.views)
        keyframes = set(self._keyframes)
        proposals = (
            proposals_for(fit.cloud, estimator.panoramas, space, effort.proposals, effort.planned)
            if effort.proposals
            else []
        )
        if proposals and not self._kept:
            tissue.mm = float(np.median([x.mm for x in proposals]))
            fit = self._fit(effort.views)
        yield
        kept = list(map(fit.start_from, self._kept))
        found = yield from search(fit, space, [fit.start_at(*x) for x in proposals], effort, config.fit, kept)
        stays = self.sure and apart(found[0].pose, kept[0][0]) <= 1
        if proposals:
            usual, self._searched = max(found[0].cost, config.video.least_cost), keyframes
            # A short search often misses the true place, so a new one needs more of a lead. The search is repeated.
            self._lead = lead_of(found) / usual / (config.video.live_caution if effort is LIVE and not stays else 1)
            if not (stays and self._mirror_lead >= _PLAIN * config.video.least_mirror_lead):
                before, self._mirror_lead = self._mirror_lead, 0.0
                if self._lead >= config.video.least_lead or effort is THOROUGH:
                    lead = ((yield from self._mirrored(fit)) - found[0].score) / usual
                    lead /= _LIVE_CONTRAST if effort is LIVE else 1
                    self._mirror_lead = (before + lead) / 2 if stays else lead  # one search is partly luck
            if self._mirror_lead:
                self._focal = tissue.focal_ratio()
        elif not stays:  # a rival has overtaken it, so the search was wrong
            self._lead = 0.0
        self._adopt([fit.placement(x) for x in distinct(found)[:_KEPT]])
        best, covariance = yield from merged(fit, space, found, config.video.temperature)
        advice = guidance(coverage_of(estimator.thorax, fit.drawn(best)))
        if reason := self._fault(fit, best, advice):
            return Refusal(reason)
        misfit = best.cost / fit.edge_length / config.uncertainty.video_cost_per_rad
        planned = any(best.port is x for x in space.planned)
        scale = config.uncertainty.planned_video_scale if planned else config.uncertainty.video_scale
        scale *= max(misfit, _LEAST_MISFIT) ** 0.5
        scale *= config.uncertainty.video_guessed_lens_scale if self._scope.guessed else 1
        # A little of the chest is matched closely by a wrong shape. A planned view holds the fit sooner. Stereo helps.
        enough = _TELLING if planned else config.uncertainty.whole_survey_keyframes
        youth = max(1 - len(self._searched) / enough, 0) * (0.5 if planned or fit.cloud.metric else 1)
        widening, change = 1 + config.uncertainty.short_survey_scale * youth, fit.change(best)
        return Solution(
            fit.placement(best),
            widening * scale * change @ covariance @ change.T,
            widening**0.5 * max(misfit, 1) * config.uncertainty.detail_mm,  # a poor fit leaves more of that
            advice,
            True,
            fit.cloud.metric,
        )

    def _mirrored(self, ours: MultiViewFit) -> Steps[float]:
        """The best score in a rival chest. The patient's own, mirrored, is as real as any and needs no other data."""
        estimator, thorax = self._estimator, self._estimator.thorax.mirrored()
        fit = ours.in_chest(thorax)
        proposals = mirrored_proposals(
            fit.cloud, estimator.panoramas, replace(estimator.space, planned=()), _MIRRORED.proposals
        )
        starts = [fit.start_at(*x) for x in proposals]
        return (
            yield from search(fit, estimator.space.mirrored(thorax.chest), starts, _MIRRORED, estimator.config.fit)
        )[0].score

    def _fault(self, fit: MultiViewFit, best: Hypothesis, advice: str) -> str | None:
        config = self._estimator.config.video
        if abs(np.log(self._focal)) > config.most_focal_error * (2 if self._scope.guessed else 1):
            return rejection.wrong_focal(self._focal)
        if self._mirror_lead < -config.least_mirror_lead / 7 and len(self._keyframes) >= _TELLING:
            return rejection.OTHER_SIDE
        if self._lead < config.least_lead:
            return f"the survey does not yet tell where the scope is: {advice}"
        if (
            fit.cloud.metric
            and abs(np.log(mm := fit.placement(best).mm)) > self._estimator.config.stereo.most_scale_error
        ):
            return rejection.wrong_scale(mm)
        if self._mirror_lead < config.least_mirror_lead or _other_ribs(best, fit.thorax) > config.most_other_ribs:
            return f"{rejection.OTHER_PATIENT}, or {advice}"
        if not (best.lost_outline <= config.most_lost_outline and best.other_tissue <= config.most_far_points):
            return rejection.MISMATCH
        faults = (
            rejection.landmark_fault(x.fit.landmarks, pose, best.unknowns[6:])
            for x, pose in zip(fit.keyframes, fit.poses(best))
        )
        return next(filter(None, faults), None)


def _other_ribs(best: Hypothesis, thorax: Thorax) -> float:
    """The log odds that the wall is some other chest's, with bulges three times as large. The fit is linearised."""
    bulges = np.arange(6 + thorax.unknowns - thorax.bulges, 6 + thorax.unknowns)
    covariance = linalg.cho_solve((best.information, True), np.eye(len(best.unknowns))[:, bulges])[bulges]
    precision = np.linalg.inv(covariance)
    loosened, gradient = precision + (1 / _LOOSER**2 - 1) * np.eye(len(bulges)), precision @ best.unknowns[bulges]
    gain = gradient @ (np.linalg.solve(loosened, gradient) - best.unknowns[bulges]) / 2
    return float(gain - np.linalg.slogdet(covariance @ loosened)[1] / 2 - len(bulges) * np.log(_LOOSER))
