"""Preparing the default method for one patient, and calibrating its uncertainty."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from LungReconLib.core.camera import positions_of
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.progress import Progress, counted
from LungReconLib.core.settings import Settings
from LungReconLib.core.structure import displaced
from LungReconLib.core.threads import cores
from LungReconLib.deformation.interior import Collapse
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.estimator import STILL, Calibration, FitEstimator, Observed
from LungReconLib.estimation.fine_tuning import adapted
from LungReconLib.networks.prediction import Predictor, shipped_predictor
from LungReconLib.networks.training import History
from LungReconLib.planning.ports import Port, SearchSpace, view_from
from LungReconLib.planning.ribs import scope_places
from LungReconLib.scope.canvas import Picture
from LungReconLib.simulation.panoramas import panoramas_from
from LungReconLib.simulation.patient_scenes import Shot, patient_pictures

_PICTURES_EACH, _LEAST_PANORAMAS = 5, 600  # a panorama counts as five pictures
_CHI2_80 = 4.642  # for three degrees of freedom
_LEAST_FRAMES = 16  # with fewer, one mishap would set the regions


def prepare(
    collapse: Collapse,
    thorax: Thorax,
    space: SearchSpace,
    examples: Sequence[Picture],
    settings: Settings,
    progress: Progress,
) -> tuple[FitEstimator, dict[str, History]]:
    """Every amount of work follows from `settings.pictures`."""
    rng, count = np.random.default_rng(settings.seed), max(settings.pictures // _PICTURES_EACH, _LEAST_PANORAMAS)
    for port in space.planned:
        _check_view(thorax, replace(space, planned=[port]), rng)
    places = scope_places(thorax.chest, 4 * count, rng)
    if space.planned:
        places[::4] = positions_of(space.poses(count, rng))
    with threadpool_limits(1, "blas"):
        panoramas = panoramas_from(thorax, places, count, rng, progress)

    predictor, histories = shipped_predictor(), {}
    if examples:
        network, histories["Segmentation network"] = adapted(predictor.network, thorax, space, examples, progress)
        predictor = Predictor(network)
    estimator = FitEstimator(collapse, thorax, space, panoramas, predictor, Calibration(), settings.scope_angle)
    frames = max(settings.pictures // 300, _LEAST_FRAMES)
    calibration = _calibrated(estimator, settings, frames, rng, progress)
    held = examples and space.planned and settings.camera_range == "narrow"
    scale = calibration.scale * (1 if held else estimator.config.uncertainty.unforeseen_scale)
    return replace(estimator, calibration=replace(calibration, scale=scale)), histories


def _check_view(thorax: Thorax, space: SearchSpace, rng: np.random.Generator) -> None:
    if next(patient_pictures(thorax, space.poses(40, rng), 1, rng), None) is None:
        raise InputError(
            f"the collapsed lung's outline does not show from the view at {space.planned[0].view.position.round()}. "
            "Check that it is in the CT's RAS, that its position is at the chest wall, and that it faces the lung's "
            "edge; or give no view."
        )


def _calibrated(
    estimator: FitEstimator, settings: Settings, frames: int, rng: np.random.Generator, progress: Progress
) -> Calibration:
    """Widens the regions until their 80% cores hold that share of the points in view. It never narrows them.

    It is of frames whose port is known: whether a picture tells its port is for the refusals to judge. So the
    farthest misses, which those would catch, must not set the width.
    """
    labels, space = estimator.collapse.labels, estimator.space
    points = labels.points(round(22 / labels.spacing.mean()))
    modes, reach = estimator.collapse.modes_at(points), np.array(settings.camera_reach(space.chest.side))
    shots = list(patient_pictures(estimator.thorax, space.poses(12 * frames, rng), frames, rng))
    known = [Port(view_from(view_from(x.pose).strayed(rng.uniform(-1, 1, (1, 6)) * reach)[0]), reach) for x in shots]

    def misses_in(shot: Shot, observed: object, port: Port) -> tuple[Array, float] | None:
        own = estimator if space.planned else replace(estimator, space=replace(space, planned=[port]))
        estimate = own.fitted(observed, effort=replace(STILL, proposals=0)) if isinstance(observed, Observed) else None
        true = transformed(shot.pose, displaced(points, modes, np.append(1, shot.weights[: len(modes) - 1])))
        seen = (true[:, 2] > 5) & (np.hypot(true[:, 0], true[:, 1]) < 0.7 * true[:, 2])
        if not (isinstance(estimate, Estimate) and estimate.uncertainty and seen.any()):
            return None
        found = transformed(estimate.world_to_camera, displaced(points, modes, estimate.coefficients))[seen]
        covariances = estimate.uncertainty.covariances(found, modes[1:, seen] @ estimate.world_to_camera[:3, :3].T)
        misses = found - true[seen]
        squares = (misses * np.linalg.solve(covariances, misses[..., None])[..., 0]).sum(axis=1)
        return squares, float(np.linalg.norm(misses, axis=1).mean())

    observed = [estimator.observe(replace(shot.picture, mask=None)) for shot in shots]
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
        results = list(
            filter(None, counted(pool.map(misses_in, shots, observed, known), len(shots), "Calibrating", progress))
        )
    if not results:
        raise InputError("no simulated frame of this lung could be answered. Check the segmentation, and any view.")
    squares, errors = zip(*results)
    scale = max(float(np.quantile(np.concatenate(squares), 0.8)) / _CHI2_80, 1.0)
    return Calibration(scale, len(errors), float(np.mean(errors)))
