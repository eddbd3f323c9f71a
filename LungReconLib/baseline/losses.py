"""The published method's losses, as we read its prose."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from LungReconLib.baseline.contours import Sampling
from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array

KL_WEIGHT = 1.0
PARAMETER_WEIGHT = 2.0  # mm of reconstruction error that a unit of parameter loss is worth
_NEAR_MM, _FAR_MM = 1.0, 1000.0


class _CrossEntropy(torch.autograd.Function):
    """Binary cross-entropy per picture. Its logarithms are a fifth of a training step, and only the plot needs them.

    So the gradient is exact, and the value comes from every eighth picture.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor) -> Tensor:
        context.save_for_backward(logits, targets)
        some = logits[::8].float()
        return functional.binary_cross_entropy_with_logits(some, targets[::8].float(), reduction="sum") / len(some)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None]:
        logits, targets = context.saved_tensors
        return logits.sigmoid().sub_(targets).mul_(outer / len(logits)), None


def translation_losses(logits: Tensor, mean: Tensor, log_variance: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """In nats per picture."""
    return {
        "reconstruction": _CrossEntropy.apply(logits, targets),
        "KL divergence": (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=1).mean() / 2,
    }


def perspective_matrix(pinhole: Scope) -> Array:
    """From the camera's frame to clip coordinates, in which the picture spans x/w and y/w from -1 to 1."""
    (fx, _, cx), (_, fy, cy), _ = pinhole.resized(2, 2).matrix
    depth = np.array([_FAR_MM + _NEAR_MM, -2 * _FAR_MM * _NEAR_MM]) / (_FAR_MM - _NEAR_MM)
    return np.array([[fx, 0, cx - 0.5, 0], [0, fy, cy - 0.5, 0], [0, 0, *depth], [0, 0, 1, 0]])


class ShapeLoss:
    """Reconstruction error and parameter loss.

    Vertices are compared in clip coordinates. Dividing by w would blow up for those beside or behind the camera,
    and more than half the lung is out of view.
    """

    def __init__(
        self, vertices: Array, displacement: Array, sampling: Sampling, pinhole: Scope, device: torch.device
    ) -> None:
        def tensor(values: Array) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        self.view, self.reach = sampling.view, tensor(sampling.reach)
        self.perspective = tensor(perspective_matrix(pinhole)[:3])
        self.vertices = tensor(vertices)
        # A vertex is linear in (mean collapse, 1, displacement), so a picture's error is one small matrix on these.
        self.terms = tensor(np.column_stack([vertices + displacement, np.ones(len(vertices)), displacement]).T)

    def __call__(self, estimated: Tensor, true: Tensor) -> dict[str, Tensor]:
        numbers = torch.cat([estimated, true]) * self.reach
        matrices = self.perspective @ self.view.strayed(numbers[:, :6], torch)
        ours, theirs = torch.cat([matrices, matrices[..., :3] * numbers[:, 6, None, None]], dim=2).chunk(2)
        distances = (((ours - theirs) @ self.terms).square().sum(dim=1) + 1e-6).sqrt()
        return {"reconstruction": distances.mean(), "parameters": functional.mse_loss(estimated, true)}
