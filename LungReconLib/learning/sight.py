"""The network that says what is where in a picture, and how far away."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from LungReconLib.scope.canvas import CANVAS

_WIDTHS = (32, 64, 96, 128)

# Its output channels, at half the canvas's resolution.
KINDS = slice(0, 3)  # logits of wall, lung and instrument
FISSURE, LOG_DEPTH, LOG_SPREAD = 3, 4, 5  # depth is up to scale; its spread is that of a Laplace distribution
_OUTPUTS = 6


def convolution(before: int, after: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)
    )


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(convolution(width, width), nn.Conv2d(width, width, 3, 1, 1, bias=False))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


class SightNetwork(nn.Module):
    """A U-Net on blocks of 4×4 pixels."""

    def __init__(self) -> None:
        super().__init__()
        first, *_, last = _WIDTHS
        pairs = list(pairwise(_WIDTHS))
        self.stem = nn.Sequential(convolution(64, first), convolution(first, first))
        self.down = nn.ModuleList(nn.Sequential(convolution(a, b, stride=2), _Residual(b)) for a, b in pairs)
        self.whole = nn.Sequential(nn.Linear(last, last), nn.ReLU(), nn.Linear(last, last))
        self.middle = _Residual(last)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1, bias=False) for a, b in pairs)
        self.up = nn.ModuleList(nn.Sequential(convolution(a, a), convolution(a, a)) for a, _ in pairs)
        self.head = nn.Conv2d(first, 4 * _OUTPUTS, 1)
        self.head.bias = nn.Parameter(torch.tensor([0, 0, -2, -4, 0, -2.0]).repeat(4))
        self.head.weight.data *= 0.1
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, blocks: Tensor) -> Tensor:
        """Takes `sight_features`. Returns (n, height / 2, width / 2, outputs)."""
        return self._maps_and_summary(blocks)[0]

    def _maps_and_summary(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        levels = [self.stem(blocks)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        features = summary = self.middle(features + self.whole(features.mean(dim=(2, 3)))[..., None, None])
        for narrow, up in zip(self.narrow[::-1], self.up[::-1]):
            features = up(levels.pop() + functional.interpolate(narrow(features), scale_factor=2.0))
        count, _, rows, columns = features.shape
        cells = self.head(features).permute(0, 2, 3, 1).float().reshape(count, rows, columns, 2, 2, -1)
        return cells.transpose(2, 3).reshape(count, 2 * rows, 2 * columns, -1), summary


class PatientSight(SightNetwork):
    """Also says what only holds for one patient: whether the camera is far from every planned view."""

    def __init__(self) -> None:
        super().__init__()
        cells = CANVAS[0] * CANVAS[1] // 32**2
        self.elsewhere = nn.Sequential(convolution(_WIDTHS[-1], 64), nn.Flatten(), nn.Linear(64 * cells, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def all_outputs(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        """Those of `forward`, and the log odds."""
        maps, summary = self._maps_and_summary(blocks)
        return maps, self.elsewhere(summary).float()[:, 0]


def sight_features(colours: Tensor, fields: Tensor, corners: Tensor) -> Tensor:
    """From 8-bit pictures (n, height, width, 3), their fields, and the rays (n, 2, 2) of their first and last pixel.

    Colour is logarithmic, where light and tissue add up and exposure drops out.
    """
    count, height, width, _ = colours.shape

    def blocks(values: Tensor) -> Tensor:
        return values.reshape(count, height // 4, 4, width // 4, -1).transpose(2, 3).flatten(3)

    shown, logarithm = blocks(fields.unsqueeze(3).expand(-1, -1, -1, 3)).float(), (blocks(colours) + 6.0).log()
    level = (logarithm * shown).sum(dim=(1, 2, 3), keepdim=True) / shown.sum(dim=(1, 2, 3), keepdim=True).clamp(min=1)
    logarithm = ((logarithm - level) * shown).view(count, height // 4, width // 4, 16, 3)
    mean = logarithm.mean(dim=3, keepdim=True)
    features = logarithm.new_zeros((count, height // 4, width // 4, 64))
    features[..., :48] = 4 * (logarithm - mean).flatten(3)
    features[..., 48:51] = 2 * mean[..., 0, :]
    features[..., 51:54] = 4 * (mean - mean.mean(dim=4, keepdim=True))[..., 0, :]
    features[..., 54] = shown.mean(dim=3)
    (left, top), (right, bottom) = corners.permute(1, 2, 0)[..., None, None]
    x = left + (right - left) * torch.linspace(0, 1, width // 4, device=colours.device)
    y = top + (bottom - top) * torch.linspace(0, 1, height // 4, device=colours.device)[:, None]
    features[..., 55], features[..., 56], features[..., 57] = 2 * x, 2 * y, 2 * (x * x + y * y)
    features[..., 58:59], features[..., 59:60] = (right - left - 1.4)[..., None], (bottom - top - 1.1)[..., None]
    return features.permute(0, 3, 1, 2)
