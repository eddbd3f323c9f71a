"""Estimates by the default method: segment, propose, fit, and say how sure."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import ThreadpoolController

from LungReconLib.core.camera import Scope, View, rolled
from LungReconLib.core.config import CONFIG, Config
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.uncertainty import Uncertainty
from LungReconLib.deformation.interior import Collapse
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation import rejection
from LungReconLib.estimation.evidence import Evidence, evidence_from
from LungReconLib.estimation.fit import Fit, Hypothesis, pose_with_jacobian, twists_of
from LungReconLib.estimation.landmarks import LandmarkResiduals
from LungReconLib.estimation.search import merged, search, shares_of, swing
from LungReconLib.networks.pose_regressor import PoseRegressor, Proposals
from LungReconLib.networks.prediction import Predictor, shipped_predictor
from LungReconLib.planning.ports import Port, far_from
from LungReconLib.scope.canvas import Picture, on_canvas
from LungReconLib.scope.optics import rivals_of
from LungReconLib.scope.undistorter import at_working_size
from LungReconLib.simulation.pose_inputs import pose_input_of

_TURNED_REACH = 40.0  # degrees of roll that remain once a turned picture is put upright
_THREADS = ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """The matrices are too small to share out."""
    return _THREADS.limit(limits=1, user_api="blas")


@dataclass(frozen=True)
class Calibration:
    """From simulated frames of this patient that training has not seen."""

    scale: float = 1.0  # of covariances
    most_ood_score: float = np.inf  # the log odds of a far camera past which a frame is refused
    frames: int = 0
    error_mm: float = 0.0


@dataclass(frozen=True)
class Observed:
    """What the networks make of a picture."""

    picture: Picture
    evidence: Evidence
    proposals: Proposals
    ood_score: float  # the log odds that the camera is far from every planned view


@dataclass(frozen=True)
class FitEstimator:
    collapse: Collapse
    thorax: Thorax
    ports: Sequence[Port]
    predictor: Predictor
    regressor: PoseRegressor
    calibration: Calibration
    config: Config = CONFIG
    needs_masks = False
    method = "fit"

    @property
    def views(self) -> list[View]:
        return [port.view for port in self.ports]

    @property
    def summary(self) -> str:
        frames, error_mm = self.calibration.frames, self.calibration.error_mm
        return f"On {frames} simulated frames, points in view were {error_mm:.0f} mm off on average."

    def estimate(
        self, frame: Array, mask: Array | None, scope: Scope, landmarks: Sequence[Landmark] = ()
    ) -> Estimate | Refusal:
        frame, mask, scope, landmarks = at_working_size(frame, mask, scope, landmarks)
        observed, roll = self.upright(partial(on_canvas, frame, mask, scope))
        if isinstance(observed, Refusal):
            return observed

        def term(scope: Scope) -> LandmarkResiduals | None:
            return LandmarkResiduals.of(landmarks, self.collapse, scope, roll) if landmarks else None

        others = ((self.observe(on_canvas(frame, mask, x, roll)), term(x)) for x in rivals_of(scope))
        rivals = [
            Fit(self.thorax, other.evidence, self.config.fit, marks)
            for other, marks in others
            if isinstance(other, Observed)
        ]
        unaided = mask is None and self.predictor.network is shipped_predictor().network
        return self.fitted(observed, roll, term(scope), rivals, self.config.uncertainty.unaided_scale if unaided else 1)

    def upright(
        self, picture_at: Callable[[float], Picture | None], roll: float = 0.0, propagated: Array | None = None
    ) -> tuple[Observed | Refusal, float]:
        """The networks know upright pictures best, so a turned frame is turned back and looked at again."""
        observed = self.observe(picture_at(roll), propagated)
        if isinstance(observed, Observed) and observed.proposals.quarter_turns and propagated is None:
            proposal = observed.proposals.ranked[0]
            roll += 90.0 * observed.proposals.quarter_turns - proposal.unknowns[5] * self.ports[proposal.port].spread[5]
            observed = self.observe(picture_at(roll))
        return observed, roll

    def is_planned(self, observed: Observed) -> bool:
        return not observed.proposals.quarter_turns and observed.ood_score <= self.calibration.most_ood_score

    @property
    def scale(self) -> float:
        """Of covariances."""
        return self.calibration.scale * (self.config.uncertainty.fine_tuned_scale if self.predictor.fine_tuned else 1)

    def observe(self, picture: Picture | None, propagated: Array | None = None) -> Observed | Refusal:
        if picture is None:
            return Refusal(rejection.DARK)
        if reason := rejection.picture_fault(picture.colour, picture.field, self.config.rejection):
            return Refusal(reason)
        evidence = evidence_from(picture, self.predictor.predict(picture, propagated), list(self.collapse.parts))
        maps = evidence.lung, evidence.fissure, evidence.log_depth
        proposals = self.regressor.proposals(pose_input_of(evidence.grid, evidence.shown, maps))
        # The fewer edges a picture shows, the more ports it could be from, and the surer the networks have to be.
        scarcity = (self.config.rejection.usual_edges_rad - evidence.edges.lengths.sum()) / 2
        return Observed(picture, evidence, proposals, float(proposals.ood_score + scarcity))

    def fitted(
        self,
        observed: Observed,
        roll: float = 0.0,
        landmarks: LandmarkResiduals | None = None,
        rivals: Sequence[Fit] = (),
        widening: float = 1.0,
    ) -> Estimate | Refusal:
        """The picture is that of a camera turned by `roll` from the scope. `rivals` see it through other lenses."""
        picture, evidence, thorax = observed.picture, observed.evidence, self.thorax
        if reason := rejection.evidence_fault(picture, evidence, self.config.rejection):
            return Refusal(reason)
        if not self.is_planned(observed):
            return Refusal(rejection.ELSEWHERE)
        ports = [replace(x, reach=np.append(x.reach[:5], _TURNED_REACH)) if roll else x for x in self.ports]
        proposals = [x.scaled(self.ports[x.port].spread / ports[x.port].spread) for x in observed.proposals.ranked]
        with one_thread():
            fit = Fit(thorax, evidence, self.config.fit, landmarks)
            found = search(fit, proposals, ports)
            best, covariance = merged(fit, found)
            swings = [swing(fit, rival, best) for rival in rivals]
        off = rejection.landmark_fault(landmarks, best.pose, best.unknowns[6:])
        if reason := off or rejection.fit_fault(best, self.config.rejection):
            return Refusal(reason)
        if self._ambiguous(found, observed.proposals):
            return Refusal(rejection.AMBIGUOUS)
        scale = (
            widening
            * self.scale
            * (1 if any(best.port is port for port in self.ports) else self.config.uncertainty.strayed_scale)
        )
        scale *= float(best.cost / evidence.edges.lengths.sum() / self.config.uncertainty.usual_cost_per_rad) ** 0.5
        pose, spread = self._in_scope(best, scale * covariance + sum(np.outer(x, x) for x in swings), roll)
        weights = best.unknowns[6 : 6 + thorax.unknowns]
        advice = rejection.advice_for(picture, evidence, thorax, weights, pose, roll)
        uncertainty = Uncertainty(spread, self.config.uncertainty.detail_mm * scale**0.5, advice)
        return Estimate(np.append(1.0, weights[: thorax.components]), pose, uncertainty=uncertainty)

    def _ambiguous(self, found: Sequence[Hypothesis], proposals: Proposals) -> bool:
        """Whether the fit or the pose network gives a chance to a planned view that is far from the best one."""
        port = found[0].port
        far_ports = far_from([port], np.array([x.view.world_to_camera() for x in self.ports]))
        proposed = sum(np.exp(proposal.log_chance) for proposal in proposals.ranked if far_ports[proposal.port])
        rivals = far_from([port], np.array([x.pose for x in found])) & [x.port.view is not port.view for x in found]
        return bool(
            shares_of(found, self.config.fit.temperature) @ rivals > self.config.rejection.most_rival
            or proposed > self.config.rejection.most_proposed_rival
        )

    def _in_scope(self, best: Hypothesis, covariance: Array, roll: float) -> tuple[Array, Array]:
        """The scope's own pose, and the covariance as `Uncertainty` has it."""
        pose, jacobian = (rolled(-roll) @ x for x in pose_with_jacobian(best.port, best.unknowns))
        size = 6 + self.thorax.components
        change = np.eye(size)
        change[:6, :6] = twists_of(pose, jacobian)
        return pose, change @ covariance[:size, :size] @ change.T
