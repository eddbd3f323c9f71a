"""MobileNetV4 conv small (Qin and others, 2024), as far as its feature maps.

Layers are named as in timm's published weights, which can so be loaded without timm and its torchvision.
"""

from torch import Tensor, nn

FEATURE_WIDTHS = (32, 64, 96, 128)  # at strides 4, 8, 16 and 32
LAST_WIDTH = 960  # of one more layer at stride 32, which its classifier read
# For each inverted bottleneck: its first and its middle depthwise kernel (0 for none), and its expansion.
_BOTTLENECKS = (
    ((5, 5, 3), (0, 3, 2), (0, 3, 2), (0, 3, 2), (0, 3, 2), (3, 0, 4)),
    ((3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4)),
)


class ConvNorm(nn.Module):
    """A convolution, batch normalisation and, unless `linear`, a ReLU."""

    def __init__(
        self, before: int, after: int, size: int = 3, stride: int = 1, groups: int = 1, linear: bool = False
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False)
        self.bn: nn.Module = nn.BatchNorm2d(after)
        self.linear = linear

    def forward(self, features: Tensor) -> Tensor:
        features = self.bn(self.conv(features))
        return features if self.linear else features.relu_()

    def fuse(self) -> None:
        """Folds the normalisation into the convolution, which saves a pass over the features."""
        if isinstance(self.bn, nn.BatchNorm2d):
            self.conv, self.bn = nn.utils.fuse_conv_bn_eval(self.conv.eval(), self.bn.eval()), nn.Identity()


class _InvertedBottleneck(nn.Module):
    def __init__(self, before: int, after: int, first: int, middle: int, expansion: int) -> None:
        super().__init__()
        wide, self.residual = before * expansion, before == after
        self.dw_start = ConvNorm(before, before, first, groups=before, linear=True) if first else nn.Identity()
        self.pw_exp = ConvNorm(before, wide, 1)
        self.dw_mid = ConvNorm(wide, wide, middle, 1 if self.residual else 2, wide) if middle else nn.Identity()
        self.pw_proj = ConvNorm(wide, after, 1, linear=True)

    def forward(self, features: Tensor) -> Tensor:
        changed = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(features))))
        return features + changed if self.residual else changed


class MobileNetV4(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvNorm(3, 32, stride=2)
        self.blocks = nn.ModuleList(
            [
                nn.Sequential(ConvNorm(32, 32, stride=2), ConvNorm(32, 32, 1)),
                nn.Sequential(ConvNorm(32, 96, stride=2), ConvNorm(96, 64, 1)),
            ]
        )
        for before, after, stage in zip(FEATURE_WIDTHS[1:], FEATURE_WIDTHS[2:], _BOTTLENECKS):
            layers = (_InvertedBottleneck(after if n else before, after, *x) for n, x in enumerate(stage))
            self.blocks.append(nn.Sequential(*layers))
        self.blocks.append(nn.Sequential(ConvNorm(FEATURE_WIDTHS[-1], LAST_WIDTH, 1)))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Takes pictures standardised as ImageNet's. Returns the features at each stride, then the last layer's."""
        levels = [self.stem(pixels)]
        for stage in self.blocks:
            levels.append(stage(levels[-1]))
        return levels[1:]

    def load_published(self, weights: dict[str, Tensor]) -> None:
        """The first layers are frozen: they keep what photographs taught them, and would take the longest to train."""
        named = {}
        for name, value in weights.items():
            name = f"stem.{name}" if name.startswith(("conv_stem", "bn1")) else name
            named[name.replace("conv_stem", "conv").replace("bn1", "bn")] = value
        self.load_state_dict({name: named[name] for name in self.state_dict()})
        for layer in (self.stem, *self.blocks[0].children()):
            assert isinstance(layer, ConvNorm)
            layer.fuse()
            layer.requires_grad_(False)
