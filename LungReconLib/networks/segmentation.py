"""The segmentation and depth network: what is where in a picture, and how far away."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from LungReconLib.networks.backbone import FEATURE_WIDTHS, LAST_WIDTH, ConvNorm, MobileNetV4

# Its output channels, at a quarter of the picture's resolution. All but the last two are logits.
CLASSES = slice(0, 4)  # ribbed wall, other wall, lung and instrument
FISSURE, OCCLUSION = 4, 5  # a border between two lobes; and, if there is one, that one lobe hides the other there
UNFAMILIAR = 6  # not a wide view of a chest
LOG_DEPTH, LOG_SPREAD = 7, 8  # depth is up to scale; its spread is that of a Laplace distribution
_BIASES = (0, 0, 0, -2, -4, 0, -3, 0, -2.0)
_CUES = 8
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class SegmentationNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.decoder = MobileNetV4(), _Decoder()
        self.to(memory_format=torch.channels_last)

    def forward(self, colours: Tensor, fields: Tensor, corners: Tensor) -> Tensor:
        """From pictures (n, height, width, 3) of 0 to 255, their fields, and the rays (n, 2, 2) of their first and
        last pixel. Height and width are multiples of 32. Returns (n, outputs, height / 4, width / 4).
        """
        return self.decoder(self.encoded(colours, fields, corners))

    def encoded(self, colours: Tensor, fields: Tensor, corners: Tensor) -> list[Tensor]:
        """What the decoder takes: the cues for depth, then the backbone's features."""
        pixels = colours.permute(0, 3, 1, 2).float()
        small, shown = functional.avg_pool2d(pixels, 4), fields[:, None, 2::4, 2::4].float()

        def field_mean(values: Tensor) -> Tensor:
            return (values * shown).sum((2, 3), keepdim=True) / shown.sum((2, 3), keepdim=True).clamp(min=1)

        # Exposure drops out, and half of the white balance: tissue is red, so grey-world would remove too much.
        mean, spread = (pixels.new_tensor(x).view(3, 1, 1) for x in (_IMAGENET_MEAN, _IMAGENET_SPREAD))
        levels = field_mean(small) + 4
        gains = 0.45 / (levels * levels.mean(dim=1, keepdim=True)).sqrt()
        features = self.backbone(torch.addcmul(-mean / spread, pixels, gains / spread))

        # Light falls off with distance, so log brightness is a cue for depth that a classifier has learned to ignore.
        logarithm = (small + 6).log()
        logarithm = 2 * (logarithm - field_mean(logarithm)) * shown
        (left, top), (right, bottom) = corners.permute(1, 2, 0)[..., None, None, None]
        x = left + (right - left) * torch.linspace(0, 1, small.shape[3], device=small.device)
        y = top + (bottom - top) * torch.linspace(0, 1, small.shape[2], device=small.device)[:, None]
        cues = torch.broadcast_tensors(shown, 2 * x, 2 * y, x * x + y * y, right - left - 1.4)
        return [torch.cat([logarithm, *cues], dim=1).contiguous(memory_format=torch.channels_last), *features]

    def fused(self) -> "SegmentationNetwork":
        """Ready for use, and for fine-tuning on batches that are too small to normalise."""
        for layer in list(self.eval().modules()):
            if isinstance(layer, ConvNorm):
                layer.fuse()
        return self.to(memory_format=torch.channels_last)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(ConvNorm(width, width), nn.Conv2d(width, width, 3, 1, 1, bias=False))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


class _Decoder(nn.Module):
    """A U-Net that takes in the backbone's features on its way down. At the bottom, every place sees every other."""

    def __init__(self) -> None:
        super().__init__()
        first, *_, last = FEATURE_WIDTHS
        pairs = list(pairwise(FEATURE_WIDTHS))
        self.cues = nn.Conv2d(_CUES, first, 3, 1, 1, bias=False)
        self.lateral = nn.ModuleList(ConvNorm(width, width, 1, linear=True) for width in FEATURE_WIDTHS)
        self.down = nn.ModuleList(ConvNorm(a, b, stride=2) for a, b in pairs)
        self.mix = nn.ModuleList(ConvNorm(b, b) for _, b in pairs)
        self.meaning = ConvNorm(LAST_WIDTH, last, 1, linear=True)
        self.attention = nn.TransformerEncoderLayer(last, 4, 2 * last, 0.0, batch_first=True, norm_first=True)
        self.middle = _Residual(last)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1, bias=False) for a, b in pairs)
        self.up = nn.ModuleList([ConvNorm(first, first), *(_Residual(a) for a, _ in pairs[1:])])
        self.coarse = nn.Conv2d(last, len(_BIASES), 1, bias=False)  # a short way from what tissue is to its class
        self.head = nn.Conv2d(first, len(_BIASES), 1)
        self.head.bias = nn.Parameter(torch.tensor(_BIASES))
        for layer in (self.head, self.coarse):
            layer.weight.data *= 0.1

    def forward(self, encoded: list[Tensor]) -> Tensor:
        cues, *features = encoded
        levels = [(self.cues(cues) + self.lateral[0](features[0])).relu_()]
        for n, (down, mix) in enumerate(zip(self.down, self.mix), 1):
            levels.append(mix(down(levels[-1]) + self.lateral[n](features[n])))
        places = (levels.pop() + self.meaning(features[-1])).permute(0, 2, 3, 1)
        found = self.middle(self.attention(places.flatten(1, 2)).view(places.shape).permute(0, 3, 1, 2))
        coarse = functional.interpolate(self.coarse(found), scale_factor=8.0, mode="bilinear")
        for narrow, up in zip(self.narrow[::-1], self.up[::-1]):
            found = up(levels.pop() + functional.interpolate(narrow(found), scale_factor=2.0, mode="bilinear"))
        return (self.head(found) + coarse).float()
