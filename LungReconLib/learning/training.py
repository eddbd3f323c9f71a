"""Virtual learning: the translation first, then the CNN on translated pictures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, Step
from LungReconLib.learning.augmentation import Pictures
from LungReconLib.learning.losses import KL_WEIGHT, PARAMETER_WEIGHT, ShapeLoss, translation_losses
from LungReconLib.learning.networks import Regressor, Translator, colour_features, contour_features

_BATCH = 128
_TRANSLATION_EPOCHS, _REGRESSION_EPOCHS = 8, 5
_LEARNING_RATE = 3e-3
_LEAST_STEPS = 150
_REPORTS = 40

History = list[dict[str, float]]


@dataclass(frozen=True)
class Machine:
    device: torch.device
    half_precision: bool
    fused: bool = True

    @classmethod
    def fastest(cls) -> "Machine":
        if torch.cuda.is_available():
            return cls(torch.device("cuda"), half_precision=False)
        # Without the instructions, bfloat16 is emulated and far slower than float32.
        return cls(torch.device("cpu"), half_precision=torch.cpu._is_avx512_bf16_supported())

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.half_precision else torch.float32

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.half_precision)

    def tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(values), device=self.device)

    def features(self, extract: Callable[[Tensor, Tensor], Tensor], pictures: Pictures) -> Tensor:
        chunks = zip(self.tensor(pictures.inputs).split(64), self.tensor(pictures.visible).split(64))
        return torch.cat([extract(*chunk).to(self.dtype) for chunk in chunks])


def train_translator(
    contours: Pictures, frames: Sequence[Pictures], machine: Machine, progress: Progress
) -> tuple[Translator, Tensor, History]:
    """Also returns f(picture) for `contours` and then for the first of `frames`, which the CNN learns from."""
    network = Translator().to(machine.device)
    contour_inputs, targets = machine.features(contour_features, contours), machine.tensor(contours.targets).flatten(1)
    network.decoder[-1].bias.data = torch.logit(targets[:500].float().mean(dim=0) / 255, eps=0.003)
    colour_inputs = torch.cat([machine.features(colour_features, x) for x in frames]) if frames else None
    colour_targets = torch.cat([machine.tensor(x.targets).flatten(1) for x in frames]) if frames else targets[:0]

    def losses(batch: Tensor) -> dict[str, Tensor]:
        chosen = torch.randint(len(colour_targets), batch.shape, device=machine.device) if frames else batch[:0]
        with machine.autocast():
            logits, mean, log_variance = network(
                contour_inputs[batch], None if colour_inputs is None else colour_inputs[chosen]
            )
        wanted = torch.cat([targets[batch], colour_targets[chosen]]) / 255
        return translation_losses(logits.float(), mean, log_variance, wanted)

    weights = {"reconstruction": 1.0, "KL divergence": KL_WEIGHT}
    history = _optimise(
        network, losses, weights, len(targets), _TRANSLATION_EPOCHS, "Training the VAE", machine, progress
    )
    with torch.no_grad(), machine.autocast():
        translated = [network(chunk, None)[0].sigmoid() for chunk in contour_inputs.split(500)]
        if colour_inputs is not None:
            translated += [network(None, x)[0].sigmoid() for x in colour_inputs[: len(frames[0].inputs)].split(500)]
    return network, torch.cat(translated), history


def train_regressor(
    pictures: Tensor, parameters: Array, loss: ShapeLoss, machine: Machine, progress: Progress
) -> tuple[Regressor, History]:
    """`pictures` may hold the simulated set several times over, in different guises."""
    network = Regressor().to(machine.device)
    truth = machine.tensor(parameters.astype(np.float32))

    def losses(batch: Tensor) -> dict[str, Tensor]:
        guise = torch.randint(len(pictures) // len(truth), batch.shape, device=machine.device)
        with machine.autocast():
            estimated = network(pictures[guise * len(truth) + batch], loss.vertices)
        return loss(estimated, truth[batch])

    weights = {"reconstruction": 1.0, "parameters": PARAMETER_WEIGHT}
    return network, _optimise(
        network, losses, weights, len(truth), _REGRESSION_EPOCHS, "Training the CNN", machine, progress
    )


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
    steps = max(epochs * (count // _BATCH), _LEAST_STEPS)
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), fused=machine.fused)
    history: History = []
    recent: list[Tensor] = []
    progress(Step(stage, 0, steps))
    for step, batch in zip(range(1, steps + 1), _batches(count, machine.device)):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(10 * step / steps, 1, 2 * (1 - step / steps) + 0.01)
        terms = losses(batch)
        optimiser.zero_grad()
        torch.stack([weights[name] * term for name, term in terms.items()]).sum().backward()
        optimiser.step()
        recent.append(torch.stack(list(terms.values())).detach())
        if len(recent) >= steps // _REPORTS or step == steps:
            means = dict(zip(terms, torch.stack(recent).mean(dim=0).tolist()))
            history.append({"step": step, **means})
            progress(Step(stage, step, steps, means))
            recent.clear()
    network.eval()
    return history


def _batches(count: int, device: torch.device) -> Iterator[Tensor]:
    size = min(_BATCH, count)
    while True:
        yield from torch.randperm(count, device=device)[: count - count % size].split(size)
