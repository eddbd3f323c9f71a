"""Optimisers on torch's functional forms. Its classes import the whole compiler, which takes over a second."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, parameters: list[Tensor], fused: bool) -> None:
        self.parameters, self.fused = parameters, fused
        self.means, self.squares = ([torch.zeros_like(x) for x in parameters] for _ in range(2))
        self.steps = [torch.zeros((), device=x.device if fused else None) for x in parameters]

    def descend(self, loss: Tensor, rate: float) -> None:
        self.follow(torch.autograd.grad(loss, self.parameters, materialize_grads=True), rate)

    def follow(self, gradients: tuple[Tensor, ...], rate: float) -> None:
        # The fused kernel walks memory, so a gradient must be laid out as its parameter is.
        alike = [
            g if g.stride() == x.stride() else torch.empty_like(x).copy_(g) for g, x in zip(gradients, self.parameters)
        ]
        with torch.no_grad():
            adamw(
                self.parameters, alike, self.means, self.squares, [], self.steps, fused=self.fused, foreach=False,
                amsgrad=False, beta1=0.9, beta2=0.98, lr=rate, weight_decay=0.01, eps=1e-8, maximize=False,
            )  # fmt: skip

    def state(self) -> list[Tensor]:
        return [*self.means, *self.squares, *self.steps]


class Muon:
    """Momentum made orthogonal for the 3×3 convolutions, and AdamW for the rest. Torch's own takes only matrices."""

    def __init__(self, network: nn.Module, fused: bool, dtype: torch.dtype) -> None:
        parameters: list[Tensor] = [x for x in network.parameters() if x.requires_grad]
        self.kernels, self.dtype = [x for x in parameters if x.shape[2:] == (3, 3)], dtype
        self.rest = AdamW([x for x in parameters if x.shape[2:] != (3, 3)], fused)
        self.momenta = [torch.zeros_like(x) for x in self.kernels]
        self.parameters = self.kernels + self.rest.parameters

    def descend(self, loss: Tensor, rate: float) -> None:
        self.follow(torch.autograd.grad(loss, self.parameters, materialize_grads=True), rate)

    def follow(self, gradients: tuple[Tensor, ...], rate: float) -> None:
        self.rest.follow(gradients[len(self.kernels) :], rate)
        with torch.no_grad():
            for kernel, momentum, gradient in zip(self.kernels, self.momenta, gradients):
                momentum.lerp_(gradient, 0.07)
                x = gradient.lerp(momentum, 0.93).permute(0, 2, 3, 1).flatten(1)
                x = (x / (x.norm() + 1e-12)).to(self.dtype)
                for _ in range(4):  # a polynomial that drives every singular value towards 1
                    gram = x @ x.T
                    x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
                rows = kernel.mul_(1 - 0.05 * rate).permute(0, 2, 3, 1)
                rows.sub_(x.view(rows.shape), alpha=rate * 0.2 * x.shape[1] ** 0.5)  # as large a step as Adam's

    def state(self) -> list[Tensor]:
        return [*self.momenta, *self.rest.state()]
