"""torch.optim's AdamW as we set it, and Muon for convolutions: torch's own takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer


def adamw(parameters: Iterable[Tensor], fused: bool) -> list[Optimizer]:
    return [AdamW([x for x in parameters if x.requires_grad], betas=(0.9, 0.98), fused=fused)]


def muon(network: nn.Module, fused: bool, dtype: torch.dtype) -> list[Optimizer]:
    """For the 3×3 convolutions, with AdamW for the rest."""
    kernels: list[Tensor] = [x for x in network.parameters() if x.requires_grad and x.shape[2:] == (3, 3)]
    return [_Muon(kernels, dtype), *adamw((x for x in network.parameters() if x.shape[2:] != (3, 3)), fused)]


def step(optimisers: Iterable[Optimizer], rate: float) -> None:
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        optimiser.zero_grad()


class _Muon(Optimizer):
    """Momentum, made orthogonal."""

    def __init__(self, kernels: list[Tensor], dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": 0.0})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate = self.param_groups[0]["lr"]
        for kernel in self.param_groups[0]["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel)).lerp_(kernel.grad, 0.07)
            x = kernel.grad.lerp(momentum, 0.93).permute(0, 2, 3, 1).flatten(1)
            x = (x / (x.norm() + 1e-12)).to(self.dtype)
            for _ in range(4):  # a polynomial that drives every singular value towards 1
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            rows = kernel.mul_(1 - 0.05 * rate).permute(0, 2, 3, 1)
            rows.sub_(x.view(rows.shape), alpha=rate * 0.2 * x.shape[1] ** 0.5)  # as large a step as Adam's
