"""Training the shipped segmentation and depth network, from ImageNet's weights, on synthetic pictures."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from threadpoolctl import threadpool_limits
from torch import nn
from torch.optim import Optimizer

from LungReconLib.core.files import replacing
from LungReconLib.core.progress import Progress, Step
from LungReconLib.networks import optimisers
from LungReconLib.networks.prediction import Predictor
from LungReconLib.networks.segmentation import SegmentationNetwork
from LungReconLib.networks.training import Machine
from LungReconLib.networks.training_set import LOSS_WEIGHTS, TrainingSet, segmentation_losses
from LungReconLib.scope.canvas import Picture
from LungReconLib.simulation.dataset import synthetic_pictures

_STAGE = "Training the segmentation network"
_PICTURES, _STEPS_PER_ROUND = 156, 160  # of each of a round's two phantoms, and for both
_REMEMBERED = 20  # rounds that a batch is drawn from
# Until this share of the rounds, pictures are shrunk: the layout of a chest is learned as well in under half the time.
_SMALL_UNTIL, _SMALL, _SMALL_BATCH, _BATCH = 0.55, (224, 160), 12, 8
_LEARNING_RATE, _BACKBONE_RATE = 3e-3, 4e-4  # the second is low, so that photographs are not forgotten
_CHOSEN_FROM = 0.9  # of the rounds. Earlier checkpoints are coarser in depth, which real frames cannot show


def pretrain(
    backbone: Path, validation: Sequence[Picture], rounds: int, seed: int, checkpoint: Path, progress: Progress
) -> SegmentationNetwork:
    """It goes on from the checkpoint, and ends as if it had never stopped.

    Of the last rounds, the one is returned that outlines the `validation` frames best. Nothing trains on them.
    """
    machine = Machine.fastest()
    torch.manual_seed(seed)
    network = SegmentationNetwork()
    network.backbone.load_published(safetensors.torch.load_file(backbone))
    network.to(machine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    decoder = optimisers.muon(network.decoder, machine.fused, machine.dtype)
    encoder = optimisers.adamw(network.backbone.parameters(), machine.fused)
    best, least_missed, done = deepcopy(network).cpu().fused(), np.inf, 0
    stateful: list[nn.Module | Optimizer] = [network, best, *decoder, *encoder]
    if checkpoint.exists():
        least_missed, done, *states = torch.load(checkpoint, weights_only=True)
        for part, state in zip(stateful, states):
            part.load_state_dict(state)

    def simulated(index: int) -> list[TrainingSet]:
        rngs = np.random.default_rng([seed, index]).spawn(2)
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(len(rngs)) as pool:
            sets = pool.map(lambda rng: TrainingSet.of(synthetic_pictures(_PICTURES, rng)), rngs)
            return [x.to(machine.device) for x in sets]

    recent = deque(map(simulated, range(max(done + 1 - _REMEMBERED, 0), done)), _REMEMBERED)
    progress(Step(_STAGE, done, rounds))
    for index in range(done, rounds):
        recent.append(simulated(index))
        torch.manual_seed(seed * 100_003 + index)
        sets, sums = [x for both in recent for x in both], torch.zeros((), device=machine.device)
        for step in range(_STEPS_PER_ROUND):
            batch = _batch(sets, small=index + 1 <= _SMALL_UNTIL * rounds)
            with machine.autocast():
                outputs = network(batch.colours, batch.fields, batch.corners)
            terms = segmentation_losses(outputs, batch)
            torch.stack([LOSS_WEIGHTS[name] * term for name, term in terms.items()]).sum().backward()
            elapsed = index + (step + 1) / _STEPS_PER_ROUND
            share = min(3 * elapsed, 1, 1.5 * (1 - elapsed / rounds) + 0.005)
            optimisers.step(encoder, share * _BACKBONE_RATE)
            optimisers.step(decoder, share * _LEARNING_RATE)
            sums = sums + torch.stack(list(terms.values())).detach()
        losses, candidate = dict(zip(terms, (sums / _STEPS_PER_ROUND).tolist())), deepcopy(network).cpu().fused()
        missed = float(np.mean([Predictor(candidate).missed(x) for x in validation] or [0]))
        if index + 1 >= _CHOSEN_FROM * rounds and missed <= least_missed:
            best.load_state_dict(candidate.state_dict())
            least_missed = missed
        with replacing(checkpoint) as aside:
            torch.save([least_missed, index + 1, *(x.state_dict() for x in stateful)], aside)
        progress(Step(_STAGE, index + 1, rounds, losses | ({"validation": missed} if validation else {})))
    return best


def _batch(sets: Sequence[TrainingSet], small: bool) -> TrainingSet:
    parts = [sets[n].drawn((_SMALL_BATCH if small else _BATCH) // 4) for n in torch.randint(len(sets), (4,))]
    batch = TrainingSet.joined([*parts[:2], *(x.mirrored() for x in parts[2:])])
    return (batch.shrunk(*_SMALL) if small else batch).recoloured()
