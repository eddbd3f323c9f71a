"""Estimates through a video: live, from the frames so far, or for a sweep, from all of them."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.estimation.episode import LOST, Episode, Given, Lost
from LungReconLib.estimation.fine_tuning import fine_tuned
from LungReconLib.estimation.fitted import FitEstimator, one_thread
from LungReconLib.estimation.solving import LIVE, THOROUGH, Solution
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.optics import FieldChanged, anchored
from LungReconLib.scope.steady import Steady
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
class Followed:
    index: int
    scope: Scope | None
    result: Located | Refusal


class _Episodes:
    """Starts another whenever the tissue is lost."""

    def __init__(self, estimator: FitEstimator, optics: Optics) -> None:
        self.estimator, self.optics = estimator, optics
        self.current: Episode | None = None
        self.steady: Steady | None = None
        self.reason, self._count, self._wait = LOST, 0, 0

    def follow(self, frame: Given) -> Episode | None:
        self._count, self._wait = self._count + 1, self._wait - 1
        try:
            if self.current and not self.current.steady.holds_for(frame.picture, self._count % _FIELD_CHECK == 0):
                self.current = None
            if self.current:
                self.current.follow(frame)
            elif self._wait <= 0 or frame.from_user:
                self.steady = Steady(frame.picture, self.optics)
                self.current = Episode(self.estimator, self.steady, frame)
                self.optics = anchored(self.optics, frame.picture)
        except (Lost, FieldChanged) as error:
            self.current, self.reason, self._wait = None, str(error), _RETRY
        return self.current

    @property
    def scope(self) -> Scope | None:
        return self.steady.scope if self.steady else None


class Live:
    """The shape improves as views accumulate. The overlay eases to each new one, or is `held` for so many frames."""

    def __init__(self, estimator: FitEstimator, optics: Optics, held: int = 0) -> None:
        estimator = replace(estimator, predictor=replace(estimator.predictor, mirroring=False))
        self._episodes, self._held, self._shown_at = _Episodes(estimator, optics), held, 0
        self._episode: Episode | None = None
        self._first = True
        self._restart()

    def _restart(self) -> None:
        self._shown: Solution | None = None
        self._latest: Solution | Refusal | None = None
        self._round: Generator[None, None, Solution | Refusal] | None = None
        self._solved_for: tuple[int, int] = (-1, 0)  # the latest keyframe, and the rounds since

    def follow(self, frame: Given) -> Followed:
        episodes = self._episodes
        if frame.mask is not None and (picture := example_on_canvas(frame.picture, frame.mask)):
            estimator = fine_tuned(episodes.estimator, [picture])
            if estimator is not episodes.estimator:
                episodes.estimator, episodes.current = estimator, None
        with one_thread():
            if (episode := episodes.follow(frame)) is not self._episode:
                self._first &= self._episode is None
                self._episode = episode
                self._restart()
            try:
                if episode:
                    self._solve(episode, frame)
            except Lost as error:
                episodes.current, episodes.reason, self._latest = None, str(error), None
        if not (episode and isinstance(self._latest, Solution)):
            self._shown = None
            return Followed(frame.index, episodes.scope, self._latest or Refusal(episodes.reason))  # type: ignore[arg-type]
        if self._shown and not self._held:
            self._shown = self._shown.towards(self._latest, _EASING)
        elif self._shown is None or episode.age >= self._shown_at + self._held:
            self._shown, self._shown_at = self._latest, episode.age
        return Followed(frame.index, episodes.scope, Located(self._shown, episode.tissue.now.pose))

    def _solve(self, episode: Episode, frame: Given) -> None:
        # After a loss, the tissue has to lie still for a moment first.
        waited = episode.age - (0 if self._first else _PROBATION)
        if waited < 0:
            return
        again = frame.from_user or (waited % _REFIT == 0 and not isinstance(self._latest, Solution))
        if self._latest is None or (again and not episode.has_depth):
            self._latest = episode.from_picture(frame)
        if not episode.has_depth:
            return
        newest, (seen, rounds) = max(episode.keyframes), self._solved_for
        if self._round is None and (newest != seen or rounds < 3):
            self._round, self._solved_for = episode.solver.round(LIVE), (newest, rounds + 1 if newest == seen else 0)
        try:
            for _ in range(_STEPS):
                next(self._round) if self._round else None
        except StopIteration as stop:
            self._round, self._latest = None, stop.value


def sweep(estimator: FitEstimator, optics: Optics, frames: Iterable[Given]) -> Iterator[Followed]:
    """In order, but late: a frame is answered once its episode has ended, or has gone on for long enough."""
    episodes, waiting = _Episodes(estimator, optics), list[tuple[int, Sightings]]()
    episode: Episode | None = None
    single: Solution | Refusal = Refusal(LOST)
    for frame in frames:
        with one_thread():
            now = episodes.follow(frame)
        if episode and (now is not episode or len(waiting) >= _SWEEP_FRAMES):
            yield from _solved(episode, waiting, single, episodes.reason)
            waiting = []
        if now is not episode:
            episode, single = now, Refusal(LOST)
        if episode is None:
            yield Followed(frame.index, episodes.scope, Refusal(episodes.reason))
            continue
        if episode.age % _REFIT == 0 and isinstance(single, Refusal) and not episode.has_depth:
            try:
                single = episode.from_picture(frame)
            except Lost as error:
                single = Refusal(str(error))
        waiting.append((frame.index, replace(episode.tissue.now)))
    if episode:
        yield from _solved(episode, waiting, single, None)


def _solved(
    episode: Episode, frames: list[tuple[int, Sightings]], single: Solution | Refusal, ending: str | None
) -> list[Followed]:
    tissue, found = episode.tissue, single
    if paused := episode.age < 2 * _PROBATION and ending:  # for a moment, while the lung is handled
        found = Refusal(paused)
    with one_thread():
        for _ in range(2 if episode.has_depth and not paused else 0):
            for _ in range(3):
                tissue.refine()
            found = _finished(episode.solver.round(THOROUGH))
        results: list[Located | Refusal] = []
        for index, view in frames:
            if isinstance(found, Refusal):
                results.append(found)
                continue
            view = view.only(tissue.used[view.points] & (tissue.births[view.points] <= index))
            tissue.locate(view, (8, 2, 1, 1))
            enough = np.count_nonzero(~tissue.on_wall[view.points]) >= 6
            results.append(Located(found, view.pose) if enough else Refusal(LOST))
    return [Followed(index, episode.steady.scope, result) for (index, _), result in zip(frames, results)]


def _finished(steps: Generator[None, None, Solution | Refusal]) -> Solution | Refusal:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value
