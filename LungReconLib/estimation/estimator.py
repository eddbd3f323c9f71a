"""Estimates by the default method: segment, propose, fit, and say how sure."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import reduce

import numpy as np
from threadpoolctl import ThreadpoolController

from LungReconLib.core.camera import Scope, View
from LungReconLib.core.config import CONFIG, Config
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.uncertainty import Uncertainty
from LungReconLib.deformation.interior import Collapse
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation import rejection
from LungReconLib.estimation.evidence import Evidence, evidence_from, with_stereo
from LungReconLib.estimation.fit import Fit, Hypothesis, OtherEye, pose_with_jacobian, twists_of
from LungReconLib.estimation.initial_estimate import Cloud, proposals_for
from LungReconLib.estimation.landmarks import LandmarkResiduals
from LungReconLib.estimation.search import FROM_RESTART, Effort, finished, lead_of, merged, search
from LungReconLib.networks.prediction import Predictor
from LungReconLib.perception.rectification import Rectified
from LungReconLib.perception.stereo_depth import StereoDepth
from LungReconLib.planning.ports import SearchSpace
from LungReconLib.scope.canvas import Picture, on_canvas
from LungReconLib.scope.optics import rivals_of
from LungReconLib.scope.undistorter import at_working_size
from LungReconLib.simulation.panoramas import Panoramas

STILL = Effort(24, 5, (((4, 3, 2), 10), ((1.5, 1.3, 1, 1), 10)), restarts=8)
_WIDER = Effort(64, 0, (((6, 4, 3), 20), ((2, 1.5, 1, 1), 10), ((1.5, 1, 1), 10)), restarts=6)  # to look for rivals
_IN_RANGE = 2.0  # standard deviations of a planned view, whose range ends at √3
_THREADS = ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """The matrices are too small to share out."""
    return _THREADS.limit(limits=1, user_api="blas")


@dataclass(frozen=True)
class Calibration:
    """From simulated frames of this patient."""

    scale: float = 1.0  # of covariances
    frames: int = 0
    error_mm: float = 0.0


@dataclass(frozen=True)
class Observed:
    """What the network makes of a picture."""

    picture: Picture
    evidence: Evidence
    right: OtherEye | None = None


@dataclass(frozen=True)
class FitEstimator:
    collapse: Collapse
    thorax: Thorax
    space: SearchSpace
    panoramas: Panoramas
    predictor: Predictor
    calibration: Calibration
    scope_angle: float | None = None
    config: Config = CONFIG

    needs_masks = False
    method = "fit"

    @property
    def views(self) -> list[View]:
        return [port.view for port in self.space.planned]

    @property
    def summary(self) -> str:
        frames, error_mm = self.calibration.frames, self.calibration.error_mm
        return f"On {frames} simulated frames from known ports, points in view were {error_mm:.0f} mm off on average."

    def estimate(
        self,
        frame: Array,
        mask: Array | None,
        scope: Scope,
        landmarks: Sequence[Landmark] = (),
        pair: Rectified | None = None,
    ) -> Estimate | Refusal:
        frame, mask, scope, landmarks = at_working_size(frame, mask, scope, landmarks)
        if isinstance(observed := self.observe(on_canvas(frame, mask, scope)), Refusal):
            return observed
        observed = self.in_stereo(observed, pair) if pair else observed

        def term(scope: Scope) -> LandmarkResiduals | None:
            return LandmarkResiduals.of(landmarks, self.collapse, scope) if landmarks else None

        others = ((self.observe(on_canvas(frame, mask, x)), term(x)) for x in rivals_of(scope))
        lenses = [
            Fit(self.thorax, x.evidence, self.config.fit, marks) for x, marks in others if isinstance(x, Observed)
        ]
        return self.fitted(observed, term(scope), lenses)

    @property
    def scale(self) -> float:
        """Of covariances."""
        return self.calibration.scale * (self.config.uncertainty.fine_tuned_scale if self.predictor.fine_tuned else 1)

    def observe(self, picture: Picture | None, propagated: Array | None = None) -> Observed | Refusal:
        if picture is None:
            return Refusal(rejection.DARK)
        if reason := rejection.picture_fault(picture.colour, picture.field, self.config.rejection):
            return Refusal(reason)
        prediction = self.predictor.predict(picture, propagated)
        return Observed(picture, evidence_from(picture, prediction, list(self.collapse.parts)))

    def in_stereo(self, observed: Observed, pair: Rectified) -> Observed:
        picture, lens = pair.right_picture, pair.eye.lens

        def right() -> Evidence | None:
            seen = self.observe(on_canvas(picture, None, lens.resized(*picture.shape[1::-1])))
            usable = isinstance(seen, Observed) and not rejection.evidence_fault(
                seen.picture, seen.evidence, self.config.rejection
            )
            return seen.evidence if usable and isinstance(seen, Observed) else None

        evidence = with_stereo(observed.evidence, StereoDepth.of(pair, self.config.stereo))
        # A mask is better than what the network makes of the other eye.
        return Observed(
            observed.picture, evidence, OtherEye(pair.eye.from_left, right) if observed.picture.mask is None else None
        )

    def fitted(
        self,
        observed: Observed,
        landmarks: LandmarkResiduals | None = None,
        lenses: Sequence[Fit] = (),
        effort: Effort = STILL,
    ) -> Estimate | Refusal:
        """`lenses` see the picture through others that the scope may have."""
        picture, evidence, thorax, config = observed.picture, observed.evidence, self.thorax, self.config
        if reason := rejection.evidence_fault(picture, evidence, config.rejection):
            return Refusal(reason)
        stereo = bool(evidence.offset_sigma)
        with one_thread():
            fit = Fit(thorax, evidence, config.fit, landmarks, observed.right)
            found = self._searched(fit, evidence, effort)
            if (
                effort.proposals
                and lead_of(found) >= self._least_lead(found[0], evidence) > config.rejection.least_lead
            ):
                found = sorted(found + self._searched(fit, evidence, _WIDER), key=lambda x: x.score)
            best, covariance = finished(merged(fit, self.space, found, config.fit.temperature))
            # A landmark that is wrong can be honoured, by a place that the picture alone would never be taken for.
            unaided = self._searched(Fit(thorax, evidence, config.fit), evidence, effort)[0] if landmarks else None
            swings = [_swing(fit, lens, best) for lens in lenses]
        off = rejection.landmark_fault(landmarks, best.pose, best.unknowns[6:])
        if reason := off or rejection.fit_fault(best, config.rejection):
            return Refusal(reason)
        if unaided and found[0].score > unaided.score + config.rejection.most_landmark_cost:
            return Refusal(rejection.LANDMARKS)
        planned = any(best.port is x for x in self.space.planned)
        if effort.proposals and lead_of(found) < self._least_lead(found[0], evidence):
            return Refusal(rejection.AMBIGUOUS)
        if not planned and best.lost_outline > config.rejection.most_unplanned_lost_outline:
            return Refusal(rejection.MISMATCH)
        scale = config.stereo.scale if stereo else self.scale * (1 if planned else config.uncertainty.strayed_scale)
        scale *= float(best.cost / evidence.edges.lengths.sum() / config.uncertainty.usual_cost_per_rad) ** 0.5
        pose, jacobian = pose_with_jacobian(best.port, best.unknowns)
        change = np.eye(6 + thorax.components, fit.size)
        change[:6, :6] = twists_of(pose, jacobian)
        spread = change @ (scale * covariance + sum(np.outer(x, x) for x in swings)) @ change.T
        weights = best.unknowns[6 : 6 + thorax.unknowns]
        advice = rejection.advice_for(picture, evidence, thorax, weights, pose)
        uncertainty = Uncertainty(spread, config.uncertainty.detail_mm * scale**0.5, advice, stereo=stereo)
        return Estimate(np.append(1.0, weights[: thorax.components]), pose, uncertainty=uncertainty)

    def _searched(self, fit: Fit, evidence: Evidence, effort: Effort) -> list[Hypothesis]:
        proposals = proposals_for(Cloud.of(evidence), self.panoramas, self.space, effort.proposals, effort.planned)
        return finished(search(fit, self.space, [(x.pose, x.weights) for x in proposals], effort, self.config.fit))

    def _least_lead(self, best: Hypothesis, evidence: Evidence) -> float:
        config, port = self.config.rejection, self.space.port_for(best.pose)
        if evidence.edges.lengths.sum() < config.least_planned_edge_rad:
            return config.least_unplanned_lead
        if any(port is x for x in self.space.planned) and np.abs(port.numbers_for(best.pose)).max() < _IN_RANGE:
            return config.least_lead
        if evidence.offset_sigma:
            return self.config.stereo.least_lead
        near = any(port.view.position is x.view.position for x in self.space.planned)
        return config.least_strayed_lead if near else config.least_unplanned_lead


def _swing(fit: Fit, other: Fit, best: Hypothesis) -> Array:
    """How far the unknowns move if the picture is taken as the other has it."""
    ours, theirs = (
        reduce(lambda unknowns, noise: x.step(best.port, unknowns, noise).unknowns, FROM_RESTART, best.unknowns)
        for x in (fit, other)
    )
    return theirs - ours
