"""Fine-tuning the segmentation network on outlined frames: examples, or a few of this operation's.

The frames give only the outline. Simulated pictures of this patient that borrow their textures give depth and
fissures too.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from LungReconLib.core.progress import Progress, even_share, silent
from LungReconLib.core.threads import cores
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.estimator import FitEstimator
from LungReconLib.networks.fine_tuning import fine_tuned_network
from LungReconLib.networks.segmentation import SegmentationNetwork
from LungReconLib.networks.training import History
from LungReconLib.networks.training_set import TrainingSet
from LungReconLib.planning.ports import SearchSpace
from LungReconLib.scope.canvas import Picture
from LungReconLib.simulation.patient_scenes import patient_pictures
from LungReconLib.simulation.real_textures import RealTextures, varied

_SIMULATED, _VARIANTS, _TEXTURES = 72, 96, 24
_MOST_MISSED = 0.03  # of the tissue, by a network that knows the look


def fine_tuned(estimator: FitEstimator, outlined: Sequence[Picture], progress: Progress = silent) -> FitEstimator:
    """For this operation's frames. It stays as it is if it outlines them well already."""
    if sum(map(estimator.predictor.missed, outlined)) <= _MOST_MISSED * len(outlined):
        return estimator
    network, _ = adapted(estimator.predictor.network, estimator.thorax, estimator.space, outlined, progress)
    return replace(estimator, predictor=replace(estimator.predictor, network=network, fine_tuned=True))


def adapted(
    network: SegmentationNetwork, thorax: Thorax, space: SearchSpace, outlined: Sequence[Picture], progress: Progress
) -> tuple[SegmentationNetwork, History]:
    rng, textures = np.random.default_rng(0), list(map(RealTextures, even_share(list(outlined), _TEXTURES)))

    def simulated(rng: np.random.Generator) -> list[Picture]:
        """A third keep their own look, on which the regions are calibrated."""
        pictures = [x.picture for x in patient_pictures(thorax, space.poses(5 * _SIMULATED, rng), _SIMULATED // 2, rng)]
        return [textures[rng.integers(len(textures))].painted(x, rng) if n % 3 else x for n, x in enumerate(pictures)]

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
        painted = TrainingSet.of(x for half in pool.map(simulated, rng.spawn(2)) for x in half)
    real = TrainingSet.of(varied(outlined[n % len(outlined)], rng) for n in range(_VARIANTS))
    return fine_tuned_network(network, [(painted, 3), (real, 2)], progress)
