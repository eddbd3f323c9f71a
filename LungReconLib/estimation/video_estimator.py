"""Estimates through a video: live, from the frames so far, or for a sweep, from all of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.handling import Handling
from LungReconLib.estimation.estimator import FitEstimator, one_thread
from LungReconLib.estimation.fine_tuning import fine_tuned
from LungReconLib.estimation.multi_view_solver import LIVE, LIVE_AGAIN, LOOK_AROUND, REFINING, THOROUGH, Solution
from LungReconLib.estimation.search import Effort, Steps, finished
from LungReconLib.estimation.stereo import usable
from LungReconLib.estimation.tracking_segment import (
    FLIPPED,
    LOST,
    MOVED,
    TORN,
    InputFrame,
    Lost,
    Moved,
    TrackingSegment,
)
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.frozen import FrozenPicture
from LungReconLib.scope.optics import FieldChanged, anchored
from LungReconLib.scope.stereo import Eyes, stereo_scope
from LungReconLib.scope.undistorter import Undistorter
from LungReconLib.tracking.bundle import Sightings

FROZEN = "the picture is frozen: check the camera and its cable"
_RETRY, _SEEK, _REFIT, _PROBATION, _FIELD_CHECK = 3, 10, 25, 5, 12  # in frames
_STEPS = 8, 3, 2  # of the solver, for each live frame: until it has an answer, while it searches, and after
_EASING = 0.25  # towards its solution, for each live frame
_SURVEY = f"the survey has not shown enough yet: {LOOK_AROUND}"
_SEARCHES = 2
_SWEEP_FRAMES, _SWEEP_MAPS = 600, 6  # that are solved together, so that memory does not grow with the video


@dataclass(frozen=True)
class Located:
    """An estimate, before the room that its covariance takes."""

    solution: Solution
    in_map: Array
    to_left: Array | None = None  # if that camera is the right eye's
    handling: Handling | None = None

    @classmethod
    def now(cls, segment: TrackingSegment, solution: Solution, to_left: Array | None) -> "Located":
        return cls(
            solution,
            (segment.held or segment.tissue).now.pose,
            to_left,
            segment.held.handling if segment.held else None,
        )

    def estimate(self) -> Estimate:
        estimate = replace(self.solution.estimate(self.in_map), handling=self.handling)
        return estimate if self.to_left is None else estimate.seen_from(self.to_left)


@dataclass(frozen=True)
class TrackedFrame:
    index: int
    scope: Scope | None
    result: Located | Refusal


class _Segments:
    """When the tissue is lost, it is sought again. Meanwhile another map is begun, unless the lung was handled."""

    def __init__(self, estimator: FitEstimator, optics: Optics, place: Callable[[TrackingSegment], object]) -> None:
        """`place` gives a segment's solution, if it has one, at the moment that its lung is grasped."""
        self.estimator, self.optics, self._place = estimator, optics, place
        self.current: TrackingSegment | None = None
        self.undistorter: Undistorter | None = None
        self.reason, self._count, self._wait = LOST, 0, 0
        self._sought: TrackingSegment | None = None
        self._handled, self._frozen = False, FrozenPicture()

    def usable(self, frame: InputFrame) -> tuple[InputFrame, Array | None]:
        """With a blinded eye, it is the other alone. If that is the right one, the way to the left comes too."""
        if frame.right is None:
            return frame, None
        scope = stereo_scope(self.optics).resized(*frame.picture.shape[1::-1])
        picture, right, to_left = usable(Eyes(frame.picture, frame.right), scope, self.estimator.config.rejection)
        if to_left is None:
            return replace(frame, right=right), None
        return InputFrame(frame.index, frame.seconds, picture), to_left

    def follow(self, frame: InputFrame) -> TrackingSegment | None:
        self._count, self._wait = self._count + 1, self._wait - 1
        try:
            if self.reason == TORN:  # nothing makes that lung whole again
                return None
            frozen = self._frozen.seconds(frame.picture, frame.seconds) >= self.estimator.config.video.frozen_s
            if frozen and (self.current or self.reason == FROZEN):
                raise Lost(FROZEN)
            if self.current and not self.current.undistorter.holds_for(frame.picture, self._count % _FIELD_CHECK == 0):
                self._lose()
            if self.current:
                self._follow(self.current, frame)
            if self._wait <= 0 or (frame.from_user and not self.current):
                self._find(frame)
        except (Lost, FieldChanged) as error:
            self.lost(str(error))
        return self.current

    def _follow(self, segment: TrackingSegment, frame: InputFrame) -> None:
        try:
            segment.follow(frame)
        except Moved:
            if not (segment.has_depth and isinstance(solution := self._place(segment), Solution)):
                raise
            segment.hold(solution)
            segment.follow(frame)

    def lost(self, reason: str) -> None:
        self._lose(reason == MOVED)
        self.reason, self._wait = MOVED if self._handled and reason == LOST else reason, _RETRY

    def _lose(self, moved: bool = False) -> None:
        if self.current:
            self._handled = bool(self.current.held) or (moved and self.current.has_depth)
        if self.current and self.current.has_depth:
            self._sought = self.current
        self.current = None

    def _find(self, frame: InputFrame) -> None:
        sought, self._wait = self._sought, _SEEK
        if self.current and self.current.solver.sure:
            sought = self._sought = None
        if (
            sought
            and sought.undistorter.holds_for(frame.picture, True)
            and sought.resume(frame, 1 if self.current or self._handled else 3)
        ):
            self.current, self.undistorter, self._sought, self._handled = sought, sought.undistorter, None, False
        elif self._handled and not self.current:  # a lung that is held still would pass a fresh fit
            self.reason, self._wait = FLIPPED if self.reason == FLIPPED else MOVED, _RETRY
        elif self.current is None:
            self.undistorter = Undistorter(frame.picture, self.optics)
            earlier = sought.solver.latest if sought else None
            self.current = TrackingSegment(self.estimator, self.undistorter, frame, earlier)
            self.optics = anchored(self.optics, frame.picture)

    @property
    def scope(self) -> Scope | None:
        return self.current.scope if self.current else self.undistorter.scope if self.undistorter else None


class LiveEstimator:
    """The shape improves as views accumulate. The overlay eases to each new one."""

    def __init__(self, estimator: FitEstimator, optics: Optics) -> None:
        estimator = replace(estimator, predictor=replace(estimator.predictor, mirroring=False))
        self._segments = _Segments(estimator, optics, _verdict)
        self._segment: TrackingSegment | None = None
        self._first, self._since, self._steps = True, 0, 0
        self._restart()

    def _restart(self) -> None:
        self._shown: Solution | None = None
        self._latest: Solution | Refusal | None = None
        self._round: Steps[Solution | Refusal] | None = None
        self._solved_for: tuple[int, int] = (-1, 0)  # the latest keyframe, and the rounds since

    def follow(self, frame: InputFrame) -> TrackedFrame:
        segments = self._segments
        frame, to_left = segments.usable(frame)
        if frame.mask is not None and (picture := example_on_canvas(frame.picture, frame.mask)):
            estimator = fine_tuned(segments.estimator, [picture])
            if estimator is not segments.estimator:
                self._segments = segments = _Segments(estimator, segments.optics, _verdict)
        with one_thread():
            if (segment := segments.follow(frame)) is not self._segment:
                self._first &= self._segment is None
                self._segment, self._since = segment, segment.age if segment else 0
                self._restart()
            try:
                if segment:
                    self._solve(segment, frame)
            except Lost as error:
                segments.lost(str(error))
                self._latest = None
        if not (segment and isinstance(self._latest, Solution)):
            self._shown = None
            refusal = self._latest if isinstance(self._latest, Refusal) and segment else None
            return TrackedFrame(
                frame.index, segments.scope, refusal or Refusal(_SURVEY if segment else segments.reason)
            )
        # A held lung's displacement is from this very shape.
        self._shown = self._shown.towards(self._latest, _EASING) if self._shown and not segment.held else self._latest
        detail_mm = float(np.hypot(self._shown.detail_mm, segments.estimator.config.uncertainty.live_detail_mm))
        located = Located.now(segment, replace(self._shown, detail_mm=detail_mm), to_left)
        return TrackedFrame(frame.index, segments.scope, located)

    def _solve(self, segment: TrackingSegment, frame: InputFrame) -> None:
        # After a loss, the tissue has to lie still for a moment first.
        waited, solver = segment.age - self._since - (0 if self._first else _PROBATION), segment.solver
        if segment.held:
            self._round, self._latest = None, solver.verdict
        if waited < 0 or segment.held:
            return
        if waited == 0 and isinstance(solver.verdict, Solution):  # the same tissue, found again
            self._latest = solver.verdict
        elif solver.verdict is None:
            due = waited % _REFIT == 0 and not isinstance(self._latest, Solution)
            if (due and waited == 0) or ((due or frame.from_user) and not segment.has_depth):
                self._latest = _from_picture(segment, frame)
        if not segment.has_depth:
            return
        newest, (seen, rounds) = max(segment.keyframes), self._solved_for
        if self._round is None and (newest != seen or rounds < 2):
            self._round = solver.round(LIVE if solver.search_is_due else LIVE_AGAIN)
            self._solved_for = newest, rounds + 1 if newest == seen else 0
            self._steps = _STEPS[0 if not isinstance(solver.verdict, Solution) else 1 if solver.search_is_due else 2]
        try:
            for _ in range(self._steps):
                next(self._round) if self._round else None
        except StopIteration as stop:
            self._round, self._latest = None, stop.value


def _verdict(segment: TrackingSegment) -> Solution | Refusal | None:
    return segment.solver.verdict


def _from_picture(segment: TrackingSegment, frame: InputFrame) -> Solution | Refusal:
    """With no hint of the place, one picture so seldom tells it that it is not worth the wait."""
    hinted = segment.estimator.space.planned or frame.from_user
    return segment.from_picture(frame) if hinted else Refusal(segment.fault or _SURVEY)


def sweep(estimator: FitEstimator, optics: Optics, frames: Iterable[InputFrame]) -> Iterator[TrackedFrame]:
    """In order, but late: frames are answered in batches, each by all that its map holds by then."""
    segments, waiting = _Segments(estimator, optics, _placed), list[_Waiting]()
    singles: dict[TrackingSegment, Solution | Refusal] = {}
    for frame, to_left in map(segments.usable, frames):
        with one_thread():
            segment = segments.follow(frame)
        if (
            segment
            and segment.age % _REFIT == 0
            and not segment.has_depth
            and not isinstance(singles.get(segment), Solution)
        ):
            try:
                singles[segment] = _from_picture(segment, frame)
            except Lost as error:
                singles[segment] = Refusal(str(error))
        found: Located | Sightings | Refusal = replace(segment.tissue.now) if segment else Refusal(segments.reason)
        if segment and segment.held and isinstance(segment.solver.verdict, Solution):
            found = Located.now(segment, segment.solver.verdict, to_left)
        waiting.append(_Waiting(frame.index, segments.scope, segment, found, to_left))
        if len(waiting) >= _SWEEP_FRAMES or len({x.segment for x in waiting}) > _SWEEP_MAPS:
            yield from _solved(waiting, singles)
            waiting, singles = [], {x: singles[x] for x in singles if x is segment}
    yield from _solved(waiting, singles)


class _Waiting(NamedTuple):
    frame: int
    scope: Scope | None
    segment: TrackingSegment | None
    found: Located | Sightings | Refusal
    to_left: Array | None


def _solved(waiting: list[_Waiting], singles: dict[TrackingSegment, Solution | Refusal]) -> list[TrackedFrame]:
    with one_thread():
        segments = dict.fromkeys(x.segment for x in waiting if x.segment)
        solutions = {x: _placed(x) if x.has_depth else singles.get(x, Refusal(_SURVEY)) for x in segments}
        return [TrackedFrame(x.frame, x.scope, _located(x, solutions)) for x in waiting]


def _placed(segment: TrackingSegment) -> Solution | Refusal:
    if segment.held and segment.solver.verdict:
        return segment.solver.verdict
    for _ in range(_SEARCHES):  # a search can miss the best place, and the next starts from a map of a truer size
        if not segment.solver.sure:
            found = _round(segment, THOROUGH)
    for effort in REFINING:
        if segment.solver.sure:
            found = _round(segment, effort)
    return found


def _round(segment: TrackingSegment, effort: Effort) -> Solution | Refusal:
    for _ in range(3):
        segment.tissue.refine()
    return finished(segment.solver.round(effort))


def _located(waiting: _Waiting, solutions: dict[TrackingSegment, Solution | Refusal]) -> Located | Refusal:
    index, _, segment, view, to_left = waiting
    if not isinstance(view, Sightings):
        return view
    assert segment
    if isinstance(solution := solutions[segment], Refusal):
        return solution
    tissue = segment.tissue
    view = view.only(tissue.used[view.points] & (tissue.births[view.points] <= index))
    tissue.locate(view, (8, 2, 1, 1))
    return (
        Located(solution, view.pose, to_left) if np.count_nonzero(~tissue.on_wall[view.points]) >= 6 else Refusal(LOST)
    )
