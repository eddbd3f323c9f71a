"""The published method's two networks. The paper gives no layer sizes; these are ours."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from LungReconLib.baseline.contours import POOLED_SIZE

_WIDTH, _HEIGHT = POOLED_SIZE
_PIXELS = _WIDTH * _HEIGHT
_HIDDEN, _MIDDLE, _LATENT = 256, 128, 16
_OPPONENTS = [[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]]  # brightness, red–green, yellow–blue


def field_features(visible: Tensor) -> Tensor:
    """Where the frame shows anything at all, so that a hidden outline is not taken for a missing one."""
    return functional.avg_pool2d(visible.float(), 4).flatten(1) / 255


def contour_features(contours: Tensor, visible: Tensor) -> Tensor:
    return torch.cat([contours.flatten(1) / 255, field_features(visible)], dim=1)


def colour_features(colours: Tensor, visible: Tensor) -> Tensor:
    """Log colour, standardised within the field, so that exposure and white balance drop out."""
    weights = (visible.flatten(1) > 127).unsqueeze(1).float()
    total = weights.sum(dim=2, keepdim=True).clamp(min=1)
    channels = colours.new_tensor(_OPPONENTS, dtype=torch.float32) @ (colours.flatten(1, 2).mT + 8.0).log()
    centred = (channels - (channels * weights).sum(dim=2, keepdim=True) / total) * weights
    standard = centred / (centred.square().sum(dim=2, keepdim=True) / total + 0.03**2).sqrt()
    halved = functional.avg_pool2d(standard.view(-1, 3, _HEIGHT, _WIDTH), 2)
    return torch.cat([halved.flatten(1) / 2, field_features(visible)], dim=1)


class Translator(nn.Module):
    """The VAE: three fully connected layers down to a latent code, and three up to a simulated contour.

    The first layer has one set of inputs for contours and one for colour frames. A picture uses one of them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.from_contour = nn.Linear(_PIXELS + _PIXELS // 16, _HIDDEN)
        self.from_colour = nn.Linear(3 * _PIXELS // 4 + _PIXELS // 16, _HIDDEN)
        self.encoder = nn.Sequential(nn.SiLU(), nn.Linear(_HIDDEN, _MIDDLE), nn.SiLU(), nn.Linear(_MIDDLE, 2 * _LATENT))
        self.decoder = nn.Sequential(
            nn.Linear(_LATENT, _MIDDLE), nn.SiLU(), nn.Linear(_MIDDLE, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, _PIXELS)
        )

    def forward(self, contours: Tensor | None, colours: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Takes features. Returns the contours' logits, and the latent code's mean and log variance."""
        given = [(self.from_contour, contours), (self.from_colour, colours)]
        hidden = torch.cat([layer(features) for layer, features in given if features is not None])
        mean, log_variance = self.encoder(hidden).float().chunk(2, dim=1)
        log_variance = log_variance - 4  # start with little noise, or the decoder learns to ignore the code
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        return self.decoder(code), mean, log_variance


class Regressor(nn.Module):
    """The CNN: from a translated picture and the inflated mesh to the camera numbers and ω, each in [-1, 1]."""

    def __init__(self) -> None:
        super().__init__()
        self.picture = nn.Sequential(
            nn.Conv2d(16, 32, 3, 1, 1),
            nn.SiLU(),
            nn.Conv2d(32, 32, 3, 2, 1),
            nn.SiLU(),
            nn.Conv2d(32, 32, 3, 1, 1),
            nn.SiLU(),
        ).to(memory_format=torch.channels_last)
        self.summary = nn.Linear(32 * -(-_WIDTH // 8) * -(-_HEIGHT // 8), 128)
        self.vertex = nn.Sequential(nn.Linear(3, 16), nn.SiLU(), nn.Linear(16, 128))
        self.head = nn.Sequential(nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, 7))

    def forward(self, contours: Tensor, vertices: Tensor) -> Tensor:
        """Contours are from 0 to 1, flat or not."""
        shape = self.vertex((vertices - vertices.mean(dim=0)) / 100).mean(dim=0)
        # Blocks of 4×4 pixels become channels: a convolution on one channel leaves the processor's vectors empty.
        blocks = contours.reshape(-1, _HEIGHT // 4, 4, _WIDTH // 4, 4).transpose(2, 3).flatten(3)
        features = self.picture(4 * blocks.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)
        return self.head(self.summary(features) + shape).float().tanh()
