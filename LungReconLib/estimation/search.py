"""From many proposals to the explanations that hold up, and what they say together."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import linalg

from LungReconLib.core.config import FitConfig
from LungReconLib.core.geometry import Array
from LungReconLib.estimation.fit import Hypothesis
from LungReconLib.planning.ports import Port, SearchSpace, apart

type Steps[T] = Generator[None, None, T]  # it yields after every Gauss-Newton step, so that live video can go on
Start = tuple[Array, Array]  # a pose, and the other unknowns

# The noise scale of each step.
FROM_RESTART, _POLISH = (2.5, 1.5, 1, 1), (1.0, 1.0)
_SAME = 0.25  # of the distance at which an explanation is a rival


class Problem(Protocol):
    size: int

    def step(self, port: Port, unknowns: Array, noise_scale: float, scale: int = 1) -> Hypothesis: ...


@dataclass(frozen=True)
class Effort:
    """Successive halving: all proposals get a few steps, and fewer and fewer get more."""

    proposals: int
    planned: int  # more of them, for each planned view
    stages: Sequence[tuple[Sequence[float], int]]  # the noise scales, and how many explanations are then kept
    restarts: int  # each goes both ways
    views: int = 1


def finished[T](steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


def refined(fit: Problem, space: SearchSpace, start: Start, noise_scales: Sequence[float]) -> Steps[Hypothesis]:
    """Under the prior that suits its pose best."""
    port = space.port_for(start[0])
    unknowns = np.pad(np.append(port.numbers_for(start[0]), start[1]), (0, fit.size - 6 - len(start[1])))
    for noise_scale in noise_scales:
        hypothesis = fit.step(port, unknowns, noise_scale)
        unknowns = hypothesis.unknowns
        yield
    # Its cost has the prior of the port that it began in. That of the place where it ended takes over.
    return replace(hypothesis, prior_cost=space.cost_of(hypothesis.pose))


def search(
    fit: Problem,
    space: SearchSpace,
    starts: Sequence[Start],
    effort: Effort,
    config: FitConfig,
    kept: Sequence[Start] = (),
) -> Steps[list[Hypothesis]]:
    """The best first. Those that were `kept` from an earlier search join in the last stage."""
    found: list[Hypothesis] = []
    for stage, (noise_scales, count) in enumerate(effort.stages, 1):
        found = []
        for start in (*starts, *(kept if stage == len(effort.stages) else ())):
            found.append((yield from refined(fit, space, start, noise_scales)))
        starts = [x.start for x in distinct(found)[:count]]
    # Where the picture says little, the cost is a long and bumpy valley. Restarts along it find its other minima.
    rng = np.random.default_rng(len(kept) and int(1e3 * found[0].cost))
    for n in range(effort.restarts):
        origins = found
        if n % 3 == 2:  # or the lead over them would grow only because the best was given more care
            origins = rivals_in(sorted(found, key=lambda x: x.score)) or found
        origin = origins[rng.choice(len(origins), p=shares_of(origins, 2 * config.temperature))]
        draw = linalg.solve_triangular(origin.information, rng.standard_normal(fit.size), trans="T", lower=True)
        for way in (1, -1):
            moved = replace(origin, unknowns=origin.unknowns + way * config.restart_deviations * draw)
            found.append((yield from refined(fit, space, moved.start, FROM_RESTART)))
    return sorted(found, key=lambda x: x.score)


def distinct(found: Sequence[Hypothesis]) -> list[Hypothesis]:
    """The best of each local minimum, in order."""
    kept: list[Hypothesis] = []
    for x in sorted(found, key=lambda x: x.score):
        if not kept or apart(np.array([y.pose for y in kept]), x.pose).min() > _SAME:
            kept.append(x)
    return kept


def shares_of(hypotheses: Sequence[Hypothesis], temperature: float) -> Array:
    scores = np.array([hypothesis.score for hypothesis in hypotheses])
    weights = np.exp((scores.min() - scores) / temperature)
    return weights / weights.sum()


def rivals_in(found: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Those that are too far from the first for one region to hold both."""
    return [x for x in found if apart(x.pose, found[0].pose) > 1]


def lead_of(found: Sequence[Hypothesis]) -> float:
    return min((x.score for x in rivals_in(found)), default=np.inf) - found[0].score


def merged(
    fit: Problem, space: SearchSpace, found: Sequence[Hypothesis], temperature: float
) -> Steps[tuple[Hypothesis, Array]]:
    """The weighted mean of all but the rivals, fitted once more at full resolution, and the covariance of its unknowns.

    That is the fit's own, plus the scatter of the hypotheses about it.
    """
    best, port = found[0], space.port_for(found[0].pose)
    alike = [x for x in found if apart(x.pose, best.pose) <= 1]
    unknowns = np.array([np.append(port.numbers_for(x.pose), x.unknowns[6:]) for x in alike])
    mean = replace(best, unknowns=shares_of(alike, temperature) @ unknowns)
    for noise_scale in _POLISH:
        mean = fit.step(port, mean.unknowns, noise_scale, 2)
        yield
    scatter = (unknowns - mean.unknowns) * np.sqrt(shares_of(alike, 2 * temperature))[:, None]
    covariance = linalg.cho_solve((mean.information, True), np.eye(fit.size)) + scatter.T @ scatter
    return replace(mean, cost=best.cost), covariance
