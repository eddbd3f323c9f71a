"""Fine-tuning the segmentation network's decoder, in seconds. The backbone stays as it is shipped."""

from collections.abc import Sequence
from copy import deepcopy

import torch

from LungReconLib.core.progress import Progress
from LungReconLib.networks.optimisers import muon
from LungReconLib.networks.segmentation import SegmentationNetwork
from LungReconLib.networks.training import History, Machine, optimise, seed_torch
from LungReconLib.networks.training_set import LOSS_WEIGHTS, TrainingSet, segmentation_losses

STEPS = 60
_LEARNING_RATE = 5e-4


def fine_tuned_network(
    network: SegmentationNetwork, mix: Sequence[tuple[TrainingSet, int]], progress: Progress
) -> tuple[SegmentationNetwork, History]:
    """Each batch has so many pictures of each set."""
    seed_torch(0)
    machine, network = Machine.fastest(), deepcopy(network)
    network.to(machine.device).decoder.requires_grad_(True)
    sources = [(pictures.to(machine.device), count) for pictures, count in mix]

    def losses() -> dict[str, torch.Tensor]:
        batch = TrainingSet.joined(pictures.drawn(count) for pictures, count in sources).recoloured()
        with machine.autocast():
            outputs = network(batch.colours, batch.fields, batch.corners)
        return segmentation_losses(outputs, batch)

    optimiser, stage = muon(network, machine.fused, machine.dtype), "Fine-tuning the segmentation network"
    history = optimise(network, optimiser, losses, LOSS_WEIGHTS, STEPS, _LEARNING_RATE, stage, progress)
    return network.cpu().requires_grad_(False), history
