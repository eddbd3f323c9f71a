"""Virtual learning: the translation first, then the CNN on translated pictures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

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

    def features(self, extract: Callable[[Tensor, Tensor], Tensor], sets: Sequence[Pictures]) -> Tensor:
        chunks = [
            chunk for x in sets for chunk in zip(self.tensor(x.inputs).split(64), self.tensor(x.visible).split(64))
        ]
        return self.gathered((extract(*chunk) for chunk in chunks), sum(len(x.inputs) for x in sets))

    def gathered(self, chunks: Iterator[Tensor], rows: int) -> Tensor:
        """`torch.cat` without holding every chunk: fresh memory costs more time here than the arithmetic."""
        first = next(chunks)
        whole, start = first.new_empty((rows, first.shape[1]), dtype=self.dtype), 0
        for chunk in chain([first], chunks):
            whole[start : start + len(chunk)] = chunk
            start += len(chunk)
        return whole


def train_translator(
    contours: Pictures, frames: Sequence[Pictures], machine: Machine, progress: Progress
) -> tuple[Translator, Tensor, History]:
    """Also returns f(picture) for `contours` and then for the first of `frames`, which the CNN learns from."""
    network = Translator().to(machine.device)
    contour_inputs, targets = (
        machine.features(contour_features, [contours]),
        machine.tensor(contours.targets).flatten(1),
    )
    network.decoder[-1].bias.data = torch.logit(targets[:500].float().mean(dim=0) / 255, eps=0.003)
    colour_inputs = machine.features(colour_features, frames) if frames else None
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
    optimiser = _AdamW(list(network.parameters()), machine.fused)
    history: History = []
    recent: list[Tensor] = []
    progress(Step(stage, 0, steps))
    for step, batch in zip(range(1, steps + 1), _batches(count, machine.device)):
        terms = losses(batch)
        rate = _LEARNING_RATE * min(10 * step / steps, 1, 2 * (1 - step / steps) + 0.01)  # up, level, down
        optimiser.descend(torch.stack([weights[name] * term for name, term in terms.items()]).sum(), rate)
        recent.append(torch.stack(list(terms.values())).detach())
        if len(recent) >= steps // _REPORTS or step == steps:
            means = dict(zip(terms, torch.stack(recent).mean(dim=0).tolist()))
            history.append({"step": step, **means})
            progress(Step(stage, step, steps, means))
            recent.clear()
    network.eval()
    return history


class _AdamW:
    """On torch's functional form. Its class imports the whole compiler, which takes a tenth of a training."""

    def __init__(self, parameters: list[Tensor], fused: bool) -> None:
        self.parameters, self.fused = parameters, fused
        self.means, self.squares = ([torch.zeros_like(x) for x in parameters] for _ in range(2))
        self.steps = [torch.zeros((), device=x.device if fused else None) for x in parameters]

    def descend(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        # The fused kernel walks memory, so a gradient must be laid out as its parameter is.
        alike = [
            g if g.stride() == x.stride() else torch.empty_like(x).copy_(g) for g, x in zip(gradients, self.parameters)
        ]
        with torch.no_grad():
            adamw(
                self.parameters, alike, self.means, self.squares, [], self.steps, fused=self.fused, foreach=False,
                amsgrad=False, beta1=0.9, beta2=0.98, lr=rate, weight_decay=0.01, eps=1e-8, maximize=False,
            )  # fmt: skip


def _batches(count: int, device: torch.device) -> Iterator[Tensor]:
    size = min(_BATCH, count)
    while True:
        yield from torch.randperm(count, device=device)[: count - count % size].split(size)
