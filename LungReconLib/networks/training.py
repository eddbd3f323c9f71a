"""What every network is trained on, and the loop that does it."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn

from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, Step
from LungReconLib.networks import optimisers

log = logging.getLogger(__name__)

_REPORTS = 40

History = list[dict[str, float]]


@cache
def _cuda_works() -> bool:
    """A build of torch may find a card for which it has no kernels."""
    if not torch.cuda.is_available():
        return False
    try:
        ones = torch.ones(1, 1, 3, 3, device="cuda")
        return bool(nn.functional.conv2d(ones + ones, ones).item() == 18)
    except RuntimeError as error:
        log.warning("The graphics card cannot run this build of torch, so the processor is used (%.80s).", error)
        return False


@dataclass(frozen=True)
class Machine:
    device: torch.device
    half_precision: bool
    fused: bool = True

    @classmethod
    def fastest(cls) -> "Machine":
        if _cuda_works():
            return cls(torch.device("cuda"), half_precision=False)
        # Without the instructions, bfloat16 is emulated and far slower than float32.
        return cls(torch.device("cpu"), half_precision=bool(get_host_cpu_features().get("avx512bf16")))

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.half_precision else torch.float32

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.half_precision)

    def tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(values), device=self.device)

    def gathered(self, chunks: Iterator[Tensor], rows: int) -> Tensor:
        """`torch.cat` without holding every chunk: fresh memory costs more time here than the arithmetic."""
        first = next(chunks)
        whole, start = first.new_empty((rows, first.shape[1]), dtype=self.dtype), 0
        for chunk in chain([first], chunks):
            whole[start : start + len(chunk)] = chunk
            start += len(chunk)
        return whole


def seed_torch(seed: int) -> None:
    torch.manual_seed(seed)


def optimise(
    network: nn.Module,
    optimiser: list[torch.optim.Optimizer],
    losses: Callable[[], dict[str, Tensor]],
    weights: Mapping[str, float],
    steps: int,
    learning_rate: float,
    stage: str,
    progress: Progress,
) -> History:
    """`losses` draws its own batch."""
    history: History = []
    recent: list[Tensor] = []
    progress(Step(stage, 0, steps))
    for step in range(1, steps + 1):
        terms = losses()
        rate = learning_rate * min(10 * step / steps, 1, 2 * (1 - step / steps) + 0.01)  # up, level, down
        torch.stack([weights[name] * term for name, term in terms.items()]).sum().backward()
        optimisers.step(optimiser, rate)
        recent.append(torch.stack(list(terms.values())).detach())
        if len(recent) >= steps // _REPORTS or step == steps:
            means = dict(zip(terms, torch.stack(recent).mean(dim=0).tolist()))
            history.append({"step": step, **means})
            progress(Step(stage, step, steps, means))
            recent.clear()
    network.eval()
    return history
