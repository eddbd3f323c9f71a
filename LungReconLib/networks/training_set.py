"""Pictures with what the segmentation and depth network should say of them, and its loss on them."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import IGNORED, LOBE_LABELS, OUTSIDE_FIELD, WALL, is_lung
from LungReconLib.networks.segmentation import CLASSES, FISSURE, LOG_DEPTH, LOG_SPREAD, OCCLUSION, UNFAMILIAR
from LungReconLib.scope.canvas import GRID, Picture, fissures_of, on_grid, rays_of

LOSS_WEIGHTS = {
    "outline": 1.3,
    "ribs": 0.25,
    "fissures": 6.0,
    "occlusions": 1.0,
    "unfamiliar": 0.5,
    "depth": 1.5,
    "slope": 4.0,
    "spread": 0.02,
}
_OCCLUDING_STEP = 0.08  # of log depth, across a border between lobes


class TrainingSet(NamedTuple):
    """Each of shape (n, ...). Truth is on the grid."""

    colours: Tensor
    fields: Tensor
    corners: Tensor
    # Shares of a pixel, from 0 to 255: wall, lung, instrument, ribbed wall, borders between lobes, those of them where
    # one lobe hides another, where borders are known, and where depth is known, as it is of all that was simulated.
    shares: Tensor
    log_depths: Tensor
    unfamiliar: Tensor

    @classmethod
    def of(cls, pictures: Iterable[Picture]) -> "TrainingSet":
        return cls(*(torch.as_tensor(np.array(column)) for column in zip(*map(_example, pictures))))

    @classmethod
    def joined(cls, parts: Iterable["TrainingSet"]) -> "TrainingSet":
        return cls(*map(torch.cat, zip(*parts)))

    def to(self, device: torch.device) -> "TrainingSet":
        return TrainingSet(*(x.to(device) for x in self))

    def rows(self, chosen: Tensor | slice) -> "TrainingSet":
        return TrainingSet(*(x[chosen] for x in self))

    def drawn(self, count: int) -> "TrainingSet":
        return self.rows(torch.randint(len(self.colours), (count,), device=self.colours.device))

    def mirrored(self) -> "TrainingSet":
        colours, fields, shares, depths = (x.flip(-1 - (x.dim() > 3)) for x in (*self[:2], *self[3:5]))
        return TrainingSet(colours, fields, mirrored_corners(self.corners), shares, depths, self.unfamiliar)

    def recoloured(self) -> "TrainingSet":
        """With other white balances and saturations, so that a picture that comes again is not the same."""
        count, device = len(self.colours), self.colours.device
        saturations = (0.12 * torch.randn(count, 1, 1, device=device)).exp()
        mixing = saturations * torch.eye(3, device=device) + (1 - saturations) / 3
        mixing = mixing * (0.05 * torch.randn(count, 1, 3, device=device)).exp()
        colours = (self.colours.flatten(1, 2).float() @ mixing).clamp_(min=0)
        return self._replace(colours=colours.view(self.colours.shape))

    def shrunk(self, width: int, height: int) -> "TrainingSet":
        def resized(maps: Tensor, step: int) -> Tensor:
            size = height // step, width // step
            return functional.interpolate(maps.permute(0, 3, 1, 2), size, mode="bilinear").permute(0, 2, 3, 1)

        fields = functional.interpolate(self.fields[:, None].to(torch.uint8), (height, width), mode="nearest-exact")
        shares, depths = resized(self.shares.float(), 4), resized(self.log_depths[..., None].float(), 4)[..., 0]
        return TrainingSet(resized(self.colours, 1), fields[:, 0] > 0, self.corners, shares, depths, self.unfamiliar)


def corners_of(pinhole: Scope) -> Array:
    x, y = rays_of(pinhole)
    return np.array([[x[0, 0], y[0, 0]], [x[0, -1], y[-1, 0]]], np.float32)


def mirrored_corners(corners: Tensor) -> Tensor:
    return torch.stack([-corners[..., 0].flip(1), corners[..., 1]], dim=2)


def _example(picture: Picture) -> tuple[Array, ...]:
    assert picture.mask is not None
    mask, depth = picture.mask, np.zeros(picture.mask.shape, np.float32) if picture.depth is None else picture.depth
    log_depth, borders, wall = np.log(depth.clip(1) / 80), fissures_of(mask, 2), mask == WALL
    stepped = cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > _OCCLUDING_STEP
    # A mask that does not tell the lobes apart says nothing about fissures.
    named = (mask != OUTSIDE_FIELD) & (mask != LOBE_LABELS["lung"])
    ribbed = wall & (picture.ribbed if picture.ribbed is not None else False)
    regions = wall, is_lung(mask), mask == IGNORED, ribbed, borders, borders & stepped, named, depth > 0
    shares = [cv2.resize(x.view(np.uint8) * np.uint8(255), GRID, interpolation=cv2.INTER_AREA) for x in regions]
    truth = cv2.merge(shares), on_grid(log_depth).astype(np.float16), np.array(picture.unfamiliar, np.float32)
    return picture.colour, picture.field, corners_of(picture.pinhole), *truth


def segmentation_losses(outputs: Tensor, truth: TrainingSet) -> dict[str, Tensor]:
    outputs = outputs.transpose(0, 1).contiguous()
    wall, lung, instrument, ribbed, borders, occluding, named, simulated = truth.shares.movedim(3, 0).contiguous() / 255
    unfamiliar, known = truth.unfamiliar[:, None, None].expand_as(wall), (simulated > 0.999).float()
    errors = outputs[LOG_DEPTH] - truth.log_depths
    errors = errors - (errors * known).sum(dim=(1, 2), keepdim=True) / known.sum(dim=(1, 2), keepdim=True).clamp(min=1)
    slope = torch.stack(
        [
            ((x[:, step:] - x[:, :-step]).abs() * (k[:, step:] * k[:, :-step])).mean() / step**0.5
            for x, k in ((errors, known), (errors.mT, known.mT))
            for step in (1, 4)
        ]
    ).sum()
    logs, spread = outputs[CLASSES].log_softmax(dim=0), outputs[LOG_SPREAD]
    # Liver can look just like airless lung, so it must not teach too much of what lung is not.
    outline = torch.logaddexp(logs[0], logs[1]) * wall * (1 - 0.7 * unfamiliar) + logs[2] * lung + logs[3] * instrument
    odds = functional.binary_cross_entropy_with_logits
    return {
        "outline": -outline.mean(),
        "ribs": odds(outputs[0] - outputs[1], ribbed / wall.clamp(min=1e-3), wall * known),
        "fissures": odds(outputs[FISSURE], borders, named),
        "occlusions": odds(outputs[OCCLUSION], occluding / borders.clamp(min=1e-3), borders * known),
        "unfamiliar": odds(outputs[UNFAMILIAR], unfamiliar, wall + lung),
        "depth": (errors.abs() * known).mean(),
        "slope": slope,
        "spread": ((errors.detach().abs() * (-spread).exp() + spread + 4) * known).mean(),
    }
