"""A stretch of video in which the tissue is never lost: one map, and one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from LungReconLib.core.estimate import Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.estimation import rejection
from LungReconLib.estimation.estimator import FitEstimator, Observed
from LungReconLib.estimation.evidence import Evidence
from LungReconLib.estimation.fit import Fit
from LungReconLib.estimation.handled_lung import tied_to
from LungReconLib.estimation.landmarks import LandmarkResiduals
from LungReconLib.estimation.multi_view import Keyframe
from LungReconLib.estimation.multi_view_solver import Solution, Solver
from LungReconLib.networks.prediction import probabilities_of
from LungReconLib.perception.propagation import MaskPropagator
from LungReconLib.perception.rectification import QUICK, Rectifier, StereoFault
from LungReconLib.perception.texture import Texture
from LungReconLib.scope.canvas import halved
from LungReconLib.scope.field import clear_part
from LungReconLib.scope.undistorter import Undistorter
from LungReconLib.tracking.deforming_map import DeformingMap
from LungReconLib.tracking.patches import RADIUS
from LungReconLib.tracking.tissue_map import Ground, TissueMap, Tracked

LOST = "the tissue was lost from view: hold the scope still on the lung's edge"
MOVED = "the lung has been moved, and its tissue is not recognised: let it go, and show the tissue that was surveyed"
FLIPPED = "the overlay no longer holds: the lobe is pulled too far, or flipped. Lay it back as it was"
TORN = "the overlay no longer holds: the tissue has parted, as after a cut or a stapler's firing"
_RELEASED = 10  # frames, for which a lung that was held has to lie as before
_KEY_GAP = 4  # frames
_GAP_S = 0.1  # between frames, from which some count as dropped
_CARRIED_S = 1.5  # the half-life of a carried outline


@dataclass(frozen=True)
class InputFrame:
    """A frame, with what the user has said of it."""

    index: int
    seconds: float
    picture: Array
    mask: Array | None = None
    landmarks: Sequence[Landmark] = ()
    right: Array | None = None

    @property
    def from_user(self) -> bool:
        return self.mask is not None or bool(self.landmarks)


class Lost(Exception):
    """With the reason, for the user."""


class Moved(Lost):
    """The tissue is no longer rigid."""


class TrackingSegment:
    def __init__(
        self, estimator: FitEstimator, undistorter: Undistorter, frame: InputFrame, earlier: Solution | None
    ) -> None:
        self.estimator, self.undistorter, self.keyframes = estimator, undistorter, dict[int, Keyframe]()
        self.age, self._tried, self._seconds, self._config = 0, 0, frame.seconds, estimator.config.video
        self._propagator: MaskPropagator | None = None
        self._rectifier: Rectifier | None = None
        self.held: DeformingMap | None = None  # while the lung is handled; the rigid map then rests
        self._still, self._key_age, self._key_points = 0, 0, 0
        self.scope = undistorter.scope  # with the right eye as the latest keyframe has corrected it
        if undistorter.canvas is None:
            raise Lost(rejection.DARK)
        self._texture = self._textured(frame)
        observed = self._observe(frame)
        self.tissue = TissueMap(
            undistorter.pinhole, self._texture, np.array([0, -0.8, -0.6])
        )  # as scopes are mostly held
        self.solver = Solver(estimator, self.tissue, self.keyframes, undistorter.scope, earlier)
        self._add_keyframe(frame, observed)
        if np.count_nonzero(self.tissue.used & ~self.tissue.on_wall) < self._config.least_lung_points:
            raise Lost(self.fault or LOST)

    @property
    def has_depth(self) -> bool:
        """Whether stereo gives it, or the scope has moved enough to."""
        return (
            len(self.keyframes) > (0 if self.tissue.size_sigma else 1)
            and int((self.tissue.settled & self.tissue.used).sum()) >= self._config.least_settled_points
        )

    def follow(self, frame: InputFrame) -> None:
        self.age, self._texture, tissue = self.age + 1, self._textured(frame), self.tissue
        if self._propagator and (canvas := self.undistorter.canvas):
            fading = 0.5 ** ((frame.seconds - self._seconds) / _CARRIED_S)
            self._propagator.propagate(halved(canvas.picture(frame.picture, None).colour), fading)
        after_gap, self._seconds = frame.seconds - self._seconds > _GAP_S, frame.seconds
        if self.held:
            return self._follow_held(self.held, frame, after_gap)
        tracked = tissue.follow(self._texture, after_gap)
        if self._moved(tracked):
            raise Moved(MOVED)
        if tracked.lung_points < self._config.least_lung_points or tracked.kept < self._config.least_kept:
            raise Lost(LOST)
        thinned = len(tissue.now.points) < 0.6 * self._key_points
        if frame.from_user or (self.age >= self._key_age + _KEY_GAP and (thinned or tissue.novelty() >= 1)):
            self._add_keyframe(frame, self._observe(frame))

    def hold(self, solution: Solution) -> None:
        """From now on the lung deforms, about this shape."""
        self.held, self._still = tied_to(self.tissue, solution, self.estimator), 0

    def _follow_held(self, held: DeformingMap, frame: InputFrame, after_gap: bool) -> None:
        tracked, config = held.follow(self._texture, after_gap), self._config
        if held.torn() >= config.most_torn_points:
            raise Lost(TORN)
        if not self._follows(tracked):
            raise Lost(MOVED)
        if (most_mm := held.handling.most_mm) > config.most_pull_mm:
            raise Lost(FLIPPED)
        self._still = self._still + 1 if most_mm < config.released_mm else 0
        if self._still and self._still % _RELEASED == 0 and self._resumed(self.tissue, self._texture, 2):
            self.held = None
        elif self.age >= self._key_age + _KEY_GAP and (
            frame.right is not None or self.age % 12 == 0 or len(held.now.points) < 0.85 * self._key_points
        ):
            held.add_points(frame.index, self._ground(self._observe(frame).evidence))
            self._key_age, self._key_points = self.age, len(held.now.points)

    def _follows(self, tracked: Tracked, strictness: int = 1) -> bool:
        """Whether the elastic lung explains what is seen."""
        config = self._config
        return (
            tracked.lung_points >= strictness * config.least_lung_points
            and tracked.bent < config.most_unexplained / strictness
            and (strictness > 1 or tracked.kept >= config.least_kept)
        )

    def resume(self, frame: InputFrame, tries: int) -> bool:
        """Whether the frame shows this map's tissue again. Each call tries other keyframes."""
        if found := self._resumed(self.held or self.tissue, texture := self._textured(frame), tries):
            self._texture, self._seconds, self._propagator = texture, frame.seconds, None
        return found

    def _resumed(self, tissue: TissueMap, texture: Texture, tries: int) -> bool:
        least = self._config.least_lung_points
        order = [n for n, x in tissue.keyframes.items() if np.count_nonzero(~tissue.on_wall[x.points]) >= least][::-1]
        for _ in range(min(tries, len(order))):
            self._tried += 1
            # The latest first and every other time, and between those a stride that reaches them all.
            tracked = tissue.relocalise(texture, order[0 if self._tried % 4 == 1 else 7 * self._tried % len(order)])
            if isinstance(tissue, DeformingMap):
                found = self._follows(tracked, 2) and tissue.handling.most_mm < self._config.most_pull_mm
            else:
                found = tracked.lung_points >= 2 * least and not self._moved(tracked, 0.5)
            if found:
                self._tried = 0
                return True
        return False

    def _moved(self, tracked: Tracked, strictness: float = 1.0) -> bool:
        shift_mm = self.tissue.mm * np.linalg.norm(self.tissue.now.shift)
        return bool(
            tracked.bent > strictness * self._config.most_bent or shift_mm > strictness * self._config.most_shift_mm
        )

    def from_picture(self, frame: InputFrame) -> Solution | Refusal:
        """By this frame alone, as a still is."""
        if self._key_age != self.age:
            self._add_keyframe(frame, self._observe(frame))
        if frame.index not in self.keyframes:
            return Refusal(self.fault or LOST)
        if self.undistorter.scope.guessed and not self._latest.evidence.offset_sigma:
            found = self.estimator.estimate(frame.picture, frame.mask, self.undistorter.scope, frame.landmarks)
        else:
            found = self.estimator.fitted(self._latest, self.keyframes[frame.index].fit.landmarks)
        return found if isinstance(found, Refusal) else self.solver.from_picture(frame.index, found)

    def _textured(self, frame: InputFrame) -> Texture:
        picture, field = self.undistorter.tracked(frame.picture), self.undistorter.tracked_field
        if reason := rejection.picture_fault(picture, field, self.estimator.config.rejection):
            raise Lost(reason)
        return Texture.of(picture, field)

    def _observe(self, frame: InputFrame) -> Observed:
        """The user's outline is carried along for a network that had to be fine-tuned, and joins its own."""
        assert self.undistorter.canvas
        propagated = halved(self._propagator.scores) if self._propagator else None
        observed = self.estimator.observe(self.undistorter.canvas.picture(frame.picture, frame.mask), propagated)
        if isinstance(observed, Refusal):
            raise Lost(observed.reason)
        if frame.mask is not None and self.estimator.predictor.fine_tuned:
            assert observed.picture.mask is not None
            colour = halved(observed.picture.colour)
            self._propagator = MaskPropagator(
                colour, cv2.resize(probabilities_of(observed.picture.mask), colour.shape[1::-1])
            )
        return observed if frame.right is None else self._in_stereo(observed, frame.picture, frame.right)

    def _in_stereo(self, observed: Observed, left: Array, right: Array) -> Observed:
        """A pair that does not match, as under a smear, counts as one picture."""
        scope, clear = self.undistorter.scope, self.undistorter.clear
        self._rectifier = self._rectifier or Rectifier(scope, clear, clear_part(right), QUICK)
        try:
            pair = self._rectifier.rectified(left, right)
        except StereoFault:
            return observed
        self.scope = pair.scope
        return self.estimator.in_stereo(observed, pair)

    def _add_keyframe(self, frame: InputFrame, observed: Observed) -> None:
        evidence, estimator, undistorter = observed.evidence, self.estimator, self.undistorter
        self.fault = rejection.evidence_fault(observed.picture, evidence, estimator.config.rejection)
        if not self.fault:
            marks = frame.landmarks and LandmarkResiduals.of(frame.landmarks, estimator.collapse, undistorter.scope)
            fit = Fit(
                estimator.thorax,
                evidence,
                estimator.config.fit,
                marks or None,
                observed.right if estimator.predictor.mirroring else None,
            )
            self.keyframes[frame.index] = Keyframe(fit, evidence, frame.from_user)

        # Close-ups must not push out the keyframes that show the lung's edge.
        worth = {index: 100.0 if x.from_user else 3.0 for index, x in self.keyframes.items()}
        self.tissue.add_keyframe(frame.index, self._ground(evidence), worth)
        for index in self.keyframes.keys() - self.tissue.keyframes.keys():
            del self.keyframes[index]
        self._latest, self._key_age, self._key_points = observed, self.age, len(self.tissue.now.points)

    def _ground(self, evidence: Evidence) -> Ground:
        undistorter = self.undistorter

        def region(chances: Array) -> Array:
            sure = undistorter.from_canvas((chances * evidence.shown).astype(np.float32), evidence.grid) > 0.7
            return cv2.erode(sure.view(np.uint8) & self._texture.own, np.ones((2 * RADIUS - 3,) * 2, np.uint8)) > 0

        depth = undistorter.from_canvas(evidence.log_depth, evidence.grid)
        ground = Ground(region(evidence.lung * (evidence.fissure < 0.2)), region(1 - evidence.lung), depth)
        if evidence.offset_sigma:
            spread = cv2.dilate(evidence.spread, None)  # between the grid's pixels, a depth is as poor as the worst
            ground = replace(
                ground, spread=undistorter.from_canvas(spread, evidence.grid), offset_sigma=evidence.offset_sigma
            )
        return ground
