"""Virtual learning: the translation first, then the CNN on translated pictures."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from LungReconLib.baseline.augmentation import Pictures
from LungReconLib.baseline.losses import KL_WEIGHT, PARAMETER_WEIGHT, ShapeLoss, translation_losses
from LungReconLib.baseline.networks import Regressor, Translator, colour_features, contour_features
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress
from LungReconLib.networks.optimisers import adamw
from LungReconLib.networks.training import History, Machine, optimise

_BATCH = 128
_TRANSLATION_EPOCHS, _REGRESSION_EPOCHS = 8, 5
_LEARNING_RATE = 3e-3
_LEAST_STEPS = 150


def train_translator(
    contours: Pictures, frames: Sequence[Pictures], machine: Machine, progress: Progress
) -> tuple[Translator, Tensor, History]:
    """Also returns f(picture) for `contours` and then for the first of `frames`, which the CNN learns from."""
    network = Translator().to(machine.device)
    contour_inputs, targets = (
        _features(contour_features, [contours], machine),
        machine.tensor(contours.targets).flatten(1),
    )
    network.decoder[-1].bias.data = torch.logit(targets[:500].float().mean(dim=0) / 255, eps=0.003)
    colour_inputs = _features(colour_features, frames, machine) if frames else None
    colour_targets = torch.cat([machine.tensor(x.targets).flatten(1) for x in frames]) if frames else targets[:0]

    def losses(batch: Tensor) -> dict[str, Tensor]:
        chosen = torch.randint(len(colour_targets), batch.shape, device=machine.device) if frames else batch[:0]
        colours = None if colour_inputs is None else colour_inputs.index_select(0, chosen)
        with machine.autocast():
            logits, mean, log_variance = network(contour_inputs.index_select(0, batch), colours)
        wanted = torch.cat([targets.index_select(0, batch), colour_targets.index_select(0, chosen)])
        return translation_losses(logits, mean, log_variance, wanted.to(logits.dtype).div_(255))

    weights = {"reconstruction": 1.0, "KL divergence": KL_WEIGHT}
    history = _optimise(
        network, losses, weights, len(targets), _TRANSLATION_EPOCHS, "Training the VAE", machine, progress
    )
    inputs: list[tuple[Tensor | None, Tensor | None]] = [(chunk, None) for chunk in contour_inputs.split(256)]
    if colour_inputs is not None:
        inputs += [(None, chunk) for chunk in colour_inputs[: len(targets)].split(256)]
    with torch.no_grad(), machine.autocast():
        translated = machine.gathered((network(*x)[0].sigmoid() for x in inputs), len(targets) * (2 if frames else 1))
    return network, translated, history


def train_regressor(
    pictures: Tensor, parameters: Array, loss: ShapeLoss, machine: Machine, progress: Progress
) -> tuple[Regressor, History]:
    """`pictures` may hold the simulated set several times over, in different guises."""
    network = Regressor().to(machine.device)
    truth = machine.tensor(parameters.astype(np.float32))

    def losses(batch: Tensor) -> dict[str, Tensor]:
        guise = torch.randint(len(pictures) // len(truth), batch.shape, device=machine.device)
        with machine.autocast():
            estimated = network(pictures.index_select(0, guise * len(truth) + batch), loss.vertices)
        return loss(estimated, truth[batch])

    weights = {"reconstruction": 1.0, "parameters": PARAMETER_WEIGHT}
    return network, _optimise(
        network, losses, weights, len(truth), _REGRESSION_EPOCHS, "Training the CNN", machine, progress
    )


def _features(extract: Callable[[Tensor, Tensor], Tensor], sets: Sequence[Pictures], machine: Machine) -> Tensor:
    pairs = [zip(machine.tensor(x.inputs).split(64), machine.tensor(x.visible).split(64)) for x in sets]
    return machine.gathered((extract(*chunk) for chunk in chain(*pairs)), sum(len(x.inputs) for x in sets))


def _optimise(
    network: nn.Module,
    losses: Callable[[Tensor], dict[str, Tensor]],
    weights: dict[str, float],
    count: int,
    epochs: int,
    stage: str,
    machine: Machine,
    progress: Progress,
) -> History:
    steps, batches = max(epochs * (count // _BATCH), _LEAST_STEPS), _batches(count, machine.device)
    optimiser = adamw(network.parameters(), machine.fused)
    return optimise(network, optimiser, lambda: losses(next(batches)), weights, steps, _LEARNING_RATE, stage, progress)


def _batches(count: int, device: torch.device) -> Iterator[Tensor]:
    size = min(_BATCH, count)
    while True:
        yield from torch.randperm(count, device=device)[: count - count % size].split(size)
