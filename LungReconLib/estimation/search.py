"""From the network's proposals to the explanations of a picture that hold up, and what they say together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from LungReconLib.core.config import FitConfig
from LungReconLib.core.geometry import Array
from LungReconLib.estimation.fit import Fit, Hypothesis
from LungReconLib.networks.pose_regressor import Proposal
from LungReconLib.planning.ports import Port

# The noise scale of each Gauss-Newton step.
_FROM_PROPOSAL, _FROM_RESTART, _POLISH = (3, 2, 1.5, 1.3, 1, 1), (2.5, 1.5, 1, 1, 1), (1.0, 1.0)


def search(fit: Fit, proposals: Sequence[Proposal], ports: Sequence[Port]) -> list[Hypothesis]:
    """The best first. If the scope may have left its range, explanations from a wider one compete, at a price."""
    found = _within(fit, proposals, ports)
    gain, freedom = widening(found[0], found[0].port.widened())
    if gain - freedom < fit.config.wider_search_log_odds:
        return found
    wider = [port.widened() for port in ports]
    strayed = _within(fit, [x.scaled(ports[x.port].spread / wider[x.port].spread) for x in proposals], wider)
    found += [replace(x, cost=x.cost + freedom + fit.config.strayed_cost) for x in strayed]
    return sorted(found, key=lambda hypothesis: hypothesis.cost)


def _within(fit: Fit, proposals: Sequence[Proposal], ports: Sequence[Port]) -> list[Hypothesis]:
    """Every port's best proposal is followed up, so that the ports compete."""
    firsts = {proposal.port: n for n, proposal in reversed(list(enumerate(proposals)))}
    starts = (proposals[n] for n in sorted({*range(fit.config.starts), *firsts.values()}))
    found = [fit.refined(ports[proposal.port], proposal.unknowns, _FROM_PROPOSAL) for proposal in starts]
    # Where the picture says little, the cost is a long and bumpy valley. Restarts along it find its other minima.
    rng = np.random.default_rng(0)
    for _ in range(fit.config.restarts):
        origin, jump = restart_from(found, fit.config, rng)
        found += [fit.refined(origin.port, origin.unknowns + x * jump, _FROM_RESTART) for x in (1, -1)]
    return sorted(found, key=lambda hypothesis: hypothesis.cost)


def restart_from(found: Sequence[Hypothesis], config: FitConfig, rng: np.random.Generator) -> tuple[Hypothesis, Array]:
    """One of the likelier, and a long step along what it leaves open."""
    origin = found[rng.choice(len(found), p=shares_of(found, 2 * config.temperature))]
    draw = rng.standard_normal(len(origin.unknowns))
    return origin, config.restart_deviations * linalg.solve_triangular(origin.information, draw, trans="T", lower=True)


def shares_of(hypotheses: Sequence[Hypothesis], temperature: float) -> Array:
    costs = np.array([hypothesis.cost for hypothesis in hypotheses])
    weights = np.exp((costs.min() - costs) / temperature)
    return weights / weights.sum()


def merged(fit: Fit, hypotheses: Sequence[Hypothesis]) -> tuple[Hypothesis, Array]:
    """Their weighted mean, fitted once more at full resolution, and the covariance of its unknowns.

    That is the fit's own, plus the scatter of the hypotheses about it.
    """
    best = hypotheses[0]
    alike = [hypothesis for hypothesis in hypotheses if hypothesis.port.view is best.port.view]
    shares, unknowns = shares_of(alike, fit.config.temperature), np.array([hypothesis.unknowns for hypothesis in alike])
    unknowns[:, :6] *= [hypothesis.port.spread / best.port.spread for hypothesis in alike]
    mean = fit.refined(best.port, shares @ unknowns, _POLISH, scale=2)
    scatter = (unknowns - mean.unknowns) * np.sqrt(shares_of(alike, 2 * fit.config.temperature))[:, None]
    covariance = linalg.cho_solve((mean.information, True), np.eye(fit.size)) + scatter.T @ scatter
    return replace(mean, cost=best.cost), covariance


def swing(fit: Fit, rival: Fit, best: Hypothesis) -> Array:
    """How far the unknowns move if the picture is taken as the rival has it."""
    ours, theirs = (x.refined(best.port, best.unknowns, _FROM_RESTART).unknowns for x in (fit, rival))
    return theirs - ours


def widening(hypothesis: Hypothesis, wider: Port) -> tuple[float, float]:
    """Were the fit linear: how much a wider range of the camera would lower the cost, and that freedom's price."""
    mean, factor = hypothesis.unknowns[:6], hypothesis.information
    covariance = linalg.cho_solve((factor, True), np.eye(len(factor), 6))[:6]
    precision, ratios = np.linalg.inv(covariance), wider.spread / hypothesis.port.spread
    loosened, gradient = precision + np.diag(1 / ratios**2 - 1), precision @ mean
    gain = gradient @ (np.linalg.solve(loosened, gradient) - mean) / 2
    return float(gain), float(np.linalg.slogdet(covariance @ loosened)[1] / 2 + np.log(ratios).sum())
