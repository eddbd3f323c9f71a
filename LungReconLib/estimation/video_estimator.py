"""Estimates through a video: live, from the frames so far, or for a sweep, from all of them."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.estimation.estimator import FitEstimator, one_thread
from LungReconLib.estimation.fine_tuning import fine_tuned
from LungReconLib.estimation.multi_view_solver import LIVE, THOROUGH, Solution
from LungReconLib.estimation.tracking_segment import LOST, InputFrame, Lost, TrackingSegment
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.optics import FieldChanged, anchored
from LungReconLib.scope.undistorter import Undistorter
from LungReconLib.tracking.bundle import Sightings

_RETRY, _REFIT, _PROBATION, _FIELD_CHECK = 3, 12, 5, 12  # in frames
_STEPS, _EASING = 2, 0.25  # for each live frame: of the solver, and of the way to its latest solution
_SWEEP_FRAMES = 300  # that are solved together, so that memory does not grow with the video


@dataclass(frozen=True)
class Located:
    """An estimate, before the room that its covariance takes."""

    solution: Solution
    in_map: Array

    def estimate(self) -> Estimate:
        return self.solution.estimate(self.in_map)


@dataclass(frozen=True)
class TrackedFrame:
    index: int
    scope: Scope | None
    result: Located | Refusal


class _Segments:
    """Starts another whenever the tissue is lost."""

    def __init__(self, estimator: FitEstimator, optics: Optics) -> None:
        self.estimator, self.optics = estimator, optics
        self.current: TrackingSegment | None = None
        self.undistorter: Undistorter | None = None
        self.reason, self._count, self._wait = LOST, 0, 0

    def follow(self, frame: InputFrame) -> TrackingSegment | None:
        self._count, self._wait = self._count + 1, self._wait - 1
        try:
            if self.current and not self.current.undistorter.holds_for(frame.picture, self._count % _FIELD_CHECK == 0):
                self.current = None
            if self.current:
                self.current.follow(frame)
            elif self._wait <= 0 or frame.from_user:
                self.undistorter = Undistorter(frame.picture, self.optics)
                self.current = TrackingSegment(self.estimator, self.undistorter, frame)
                self.optics = anchored(self.optics, frame.picture)
        except (Lost, FieldChanged) as error:
            self.current, self.reason, self._wait = None, str(error), _RETRY
        return self.current

    @property
    def scope(self) -> Scope | None:
        return self.undistorter.scope if self.undistorter else None


class LiveEstimator:
    """The shape improves as views accumulate. The overlay eases to each new one, or is `held` for so many frames."""

    def __init__(self, estimator: FitEstimator, optics: Optics, held: int = 0) -> None:
        estimator = replace(estimator, predictor=replace(estimator.predictor, mirroring=False))
        self._segments, self._held, self._shown_at = _Segments(estimator, optics), held, 0
        self._segment: TrackingSegment | None = None
        self._first = True
        self._restart()

    def _restart(self) -> None:
        self._shown: Solution | None = None
        self._latest: Solution | Refusal | None = None
        self._round: Generator[None, None, Solution | Refusal] | None = None
        self._solved_for: tuple[int, int] = (-1, 0)  # the latest keyframe, and the rounds since

    def follow(self, frame: InputFrame) -> TrackedFrame:
        segments = self._segments
        if frame.mask is not None and (picture := example_on_canvas(frame.picture, frame.mask)):
            estimator = fine_tuned(segments.estimator, [picture])
            if estimator is not segments.estimator:
                segments.estimator, segments.current = estimator, None
        with one_thread():
            if (segment := segments.follow(frame)) is not self._segment:
                self._first &= self._segment is None
                self._segment = segment
                self._restart()
            try:
                if segment:
                    self._solve(segment, frame)
            except Lost as error:
                segments.current, segments.reason, self._latest = None, str(error), None
        if not (segment and isinstance(self._latest, Solution)):
            self._shown = None
            return TrackedFrame(frame.index, segments.scope, self._latest or Refusal(segments.reason))  # type: ignore[arg-type]
        if self._shown and not self._held:
            self._shown = self._shown.towards(self._latest, _EASING)
        elif self._shown is None or segment.age >= self._shown_at + self._held:
            self._shown, self._shown_at = self._latest, segment.age
        return TrackedFrame(frame.index, segments.scope, Located(self._shown, segment.tissue.now.pose))

    def _solve(self, segment: TrackingSegment, frame: InputFrame) -> None:
        # After a loss, the tissue has to lie still for a moment first.
        waited = segment.age - (0 if self._first else _PROBATION)
        if waited < 0:
            return
        again = frame.from_user or (waited % _REFIT == 0 and not isinstance(self._latest, Solution))
        if self._latest is None or (again and not segment.has_depth):
            self._latest = segment.from_picture(frame)
        if not segment.has_depth:
            return
        newest, (seen, rounds) = max(segment.keyframes), self._solved_for
        if self._round is None and (newest != seen or rounds < 3):
            self._round, self._solved_for = segment.solver.round(LIVE), (newest, rounds + 1 if newest == seen else 0)
        try:
            for _ in range(_STEPS):
                next(self._round) if self._round else None
        except StopIteration as stop:
            self._round, self._latest = None, stop.value


def sweep(estimator: FitEstimator, optics: Optics, frames: Iterable[InputFrame]) -> Iterator[TrackedFrame]:
    """In order, but late: a frame is answered once its segment has ended, or has gone on for long enough."""
    segments, waiting = _Segments(estimator, optics), list[tuple[int, Sightings]]()
    segment: TrackingSegment | None = None
    single: Solution | Refusal = Refusal(LOST)
    for frame in frames:
        with one_thread():
            now = segments.follow(frame)
        if segment and (now is not segment or len(waiting) >= _SWEEP_FRAMES):
            yield from _solved(segment, waiting, single, segments.reason)
            waiting = []
        if now is not segment:
            segment, single = now, Refusal(LOST)
        if segment is None:
            yield TrackedFrame(frame.index, segments.scope, Refusal(segments.reason))
            continue
        if segment.age % _REFIT == 0 and isinstance(single, Refusal) and not segment.has_depth:
            try:
                single = segment.from_picture(frame)
            except Lost as error:
                single = Refusal(str(error))
        waiting.append((frame.index, replace(segment.tissue.now)))
    if segment:
        yield from _solved(segment, waiting, single, None)


def _solved(
    segment: TrackingSegment, frames: list[tuple[int, Sightings]], single: Solution | Refusal, ending: str | None
) -> list[TrackedFrame]:
    tissue, found = segment.tissue, single
    if paused := segment.age < 2 * _PROBATION and ending:  # for a moment, while the lung is handled
        found = Refusal(paused)
    with one_thread():
        for _ in range(2 if segment.has_depth and not paused else 0):
            for _ in range(3):
                tissue.refine()
            found = _finished(segment.solver.round(THOROUGH))
        results: list[Located | Refusal] = []
        for index, view in frames:
            if isinstance(found, Refusal):
                results.append(found)
                continue
            view = view.only(tissue.used[view.points] & (tissue.births[view.points] <= index))
            tissue.locate(view, (8, 2, 1, 1))
            enough = np.count_nonzero(~tissue.on_wall[view.points]) >= 6
            results.append(Located(found, view.pose) if enough else Refusal(LOST))
    return [TrackedFrame(index, segment.undistorter.scope, result) for (index, _), result in zip(frames, results)]


def _finished(steps: Generator[None, None, Solution | Refusal]) -> Solution | Refusal:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value
