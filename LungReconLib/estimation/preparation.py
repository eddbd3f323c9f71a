"""Training the default method for one patient, and calibrating its uncertainty."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, takewhile

import numpy as np
from threadpoolctl import threadpool_limits

from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.progress import Progress, counted
from LungReconLib.core.settings import Settings
from LungReconLib.core.structure import displaced
from LungReconLib.core.uncertainty import CHI2_95
from LungReconLib.deformation.interior import Collapse
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation import rejection
from LungReconLib.estimation.estimator import Calibration, FitEstimator, Observed
from LungReconLib.estimation.fine_tuning import adapted
from LungReconLib.networks.pose_regressor import train_pose_regressor
from LungReconLib.networks.prediction import Predictor, shipped_predictor
from LungReconLib.networks.training import History, Machine, seed_torch
from LungReconLib.planning.ports import Port, far_from, other_ports
from LungReconLib.scope.canvas import Picture
from LungReconLib.simulation.patient_scenes import Shot, patient_pictures
from LungReconLib.simulation.pose_inputs import pose_inputs_from

_LEAST_ANSWERED = 12


def prepare(
    collapse: Collapse,
    thorax: Thorax,
    ports: Sequence[Port],
    examples: Sequence[Picture],
    settings: Settings,
    progress: Progress,
) -> tuple[FitEstimator, dict[str, History]]:
    """Every amount of work follows from `settings.pictures`."""
    rng, machine, amount = np.random.default_rng(settings.seed), Machine.fastest(), settings.pictures
    seed_torch(settings.seed)
    others, own = other_ports(thorax.chest), [port for port in ports for _ in range(2)]
    more = len(ports) ** 0.5  # each further view has less of its own, and all together have more

    def pose_inputs(port: Port, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        found, unknowns = pose_inputs_from(thorax, port, count, rng)
        if any(port is planned for planned in ports):
            _check_view(port, len(found) >= count / 4)
            return found, unknowns
        return found[far_from(ports, port.poses(unknowns[:, :6]))], unknowns

    # The planned ports come in two halves, one for each thread.
    counts = [amount * more / len(own)] * len(own) + [amount * 0.8 / len(others)] * len(others)
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(2) as pool:
        results = pool.map(pose_inputs, own + others, [max(round(x), 12) for x in counts], rng.spawn(len(counts)))
        drawn = list(counted(results, len(counts), "Simulating views", progress))
    halves = zip(drawn[: len(own) : 2], drawn[1 : len(own) : 2])
    planned = [(np.concatenate([a[0], b[0]]), np.concatenate([a[1], b[1]])) for a, b in halves]
    far = np.concatenate([x for x, _ in drawn[len(own) :]])
    regressor, history = train_pose_regressor(planned, far, max(round(amount * more / 9), 120), machine, progress)
    del drawn, halves, planned, far

    predictor, histories = shipped_predictor(), {"Pose network": history}
    if examples:
        network, histories["Segmentation network"] = adapted(predictor.network, thorax, ports, examples, progress)
        predictor = Predictor(network)

    estimator = FitEstimator(collapse, thorax, ports, predictor, regressor, Calibration())
    shots = [x for port in others for x in patient_pictures(thorax, port, max(amount // 1000, 3), rng)]
    odds = _most_ood_score(estimator, (shot.picture for shot in shots if far_from(ports, shot.pose[None])[0]))
    estimator = replace(estimator, calibration=Calibration(most_ood_score=odds))
    frames = max(amount // 200, 12 * len(ports), 24) // len(ports)  # with fewer, one mishap would set the regions
    shots = [x for port in ports for x in patient_pictures(thorax, port, frames, rng)]
    spare = (x for port in ports for x in patient_pictures(thorax, port, 3 * frames, rng))
    calibration = _calibrated(estimator, counted(shots, len(shots), "Calibrating", progress), spare)
    return replace(estimator, calibration=calibration), histories


def _check_view(port: Port, shows_edge: bool) -> None:
    if not shows_edge:
        raise InputError(
            f"the collapsed lung's outline does not show from the view at {port.view.position.round().tolist()}. "
            "Check that it is in the CT's RAS, that its position is at the chest wall, and that it faces the lung's "
            "edge."
        )


def _most_ood_score(estimator: FitEstimator, far: Iterable[Picture]) -> float:
    config, observed = estimator.config.rejection, (estimator.observe(replace(x, mask=None)) for x in far)
    usable = (
        x for x in observed if isinstance(x, Observed) and not rejection.evidence_fault(x.picture, x.evidence, config)
    )
    scores = [x.ood_score for x in usable]
    return float(np.clip(np.quantile(scores, config.passing_far) if scores else -np.inf, *config.ood_score_limits))


def _calibrated(estimator: FitEstimator, shots: Iterable[Shot], spare: Iterable[Shot]) -> Calibration:
    """Widens the regions until they hold 95% of the points in view. Real frames are harder, so it never narrows.

    The `spare` shots are taken only while too few have been answered, as happens with a poor view.
    """
    labels = estimator.collapse.labels
    points = labels.points(round(22 / labels.spacing.mean()))
    modes, squares, errors = estimator.collapse.modes_at(points), [], list[float]()
    for shot in chain(shots, takewhile(lambda _: len(errors) < _LEAST_ANSWERED, spare)):
        observed = estimator.observe(replace(shot.picture, mask=None))
        estimate = estimator.fitted(observed) if isinstance(observed, Observed) else observed
        true = transformed(shot.pose, displaced(points, modes, np.append(1, shot.weights[: len(modes) - 1])))
        seen = (true[:, 2] > 5) & (np.hypot(true[:, 0], true[:, 1]) < 0.7 * true[:, 2])
        if isinstance(estimate, Estimate) and estimate.uncertainty and seen.any():
            found = transformed(estimate.world_to_camera, displaced(points, modes, estimate.coefficients))[seen]
            covariances = estimate.uncertainty.covariances(found, modes[1:, seen] @ estimate.world_to_camera[:3, :3].T)
            misses = found - true[seen]
            squares.append((misses * np.linalg.solve(covariances, misses[..., None])[..., 0]).sum(axis=1))
            errors.append(np.linalg.norm(misses, axis=1).mean())
    if not errors:
        raise InputError("no simulated frame from the planned view could be answered. Plan a view of the lung's edge.")
    scale = max(float(np.quantile(np.concatenate(squares), 0.95)) / CHI2_95, 1.0)
    return replace(estimator.calibration, scale=scale, frames=len(errors), error_mm=float(np.mean(errors)))
