"""Pictures with what the sight network should say of them, and its loss on them."""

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
from LungReconLib.learning.sight import FISSURE, KINDS, LOG_DEPTH, LOG_SPREAD, sight_features
from LungReconLib.rendering.theatre import fissures_of
from LungReconLib.scope.canvas import Picture, halved, rays_of

WEIGHTS = {"outline": 1.0, "fissures": 4.0, "depth": 2.0, "slope": 6.0, "spread": 0.02, "view": 0.2}


class Lessons(NamedTuple):
    """Each of shape (n, ...). Truth is at half the resolution, as shares of a pixel from 0 to 255."""

    colours: Tensor
    fields: Tensor
    corners: Tensor
    shares: Tensor  # wall, lung, instrument, fissure, where fissures are known, where depth is known
    log_depths: Tensor
    elsewhere: Tensor  # 1 if the camera is far from every planned view, 0 if not, -1 if that is unknown

    def to(self, device: torch.device) -> "Lessons":
        return Lessons(*(x.to(device) for x in self))

    def drawn(self, count: int, mirroring: bool) -> "Lessons":
        """A random batch, mirrored or not and with another white balance."""
        chosen = torch.randint(len(self.colours), (count,), device=self.colours.device)
        colours, fields, corners, shares, log_depths, elsewhere = (x[chosen] for x in self)
        if mirroring and torch.rand(()) < 0.5:
            colours, fields, shares, log_depths = (x.flip(2) for x in (colours, fields, shares, log_depths))
            corners = mirrored_corners(corners)
        gains = (0.05 * torch.randn(count, 1, 3, device=colours.device)).exp().repeat(1, 1, colours.shape[2])
        colours = (colours.flatten(2) * gains).view(colours.shape)
        return Lessons(colours, fields, corners, shares, log_depths, elsewhere)


def together(parts: Iterable[Lessons]) -> Lessons:
    return Lessons(*map(torch.cat, zip(*parts)))


def corners_of(pinhole: Scope) -> Array:
    x, y = rays_of(pinhole)
    return np.array([[x[0, 0], y[0, 0]], [x[0, -1], y[-1, 0]]], np.float32)


def mirrored_corners(corners: Tensor) -> Tensor:
    return torch.stack([-corners[..., 0].flip(1), corners[..., 1]], dim=2)


def lessons_of(pictures: Iterable[Picture], elsewhere: Array | None = None) -> Lessons:
    columns = [np.array(column) for column in zip(*map(_lesson, pictures))]
    columns.append(np.full(len(columns[0]), -1 if elsewhere is None else elsewhere, np.float32))
    return Lessons(*map(torch.as_tensor, columns))


def _lesson(picture: Picture) -> tuple[Array, ...]:
    assert picture.mask is not None
    mask, depth = picture.mask, np.zeros(picture.mask.shape) if picture.depth is None else picture.depth
    lung, field = is_lung(mask), mask != OUTSIDE_FIELD
    # A mask that does not tell the lobes apart says nothing about fissures.
    regions = (mask == WALL, lung, mask == IGNORED, fissures_of(mask), field & (mask != LOBE_LABELS["lung"]))
    shares = cv2.merge([halved(region.view(np.uint8) * np.uint8(255)) for region in (*regions, depth > 0)])
    log_depth = halved(np.log(depth.clip(1).astype(np.float32) / 80)).astype(np.float16)
    return picture.colour, picture.field, corners_of(picture.pinhole), shares, log_depth


def features_of(lessons: Lessons) -> Tensor:
    return sight_features(lessons.colours, lessons.fields, lessons.corners)


def sight_losses(outputs: Tensor, lessons: Lessons) -> dict[str, Tensor]:
    outputs, shares = outputs.permute(3, 0, 1, 2).contiguous(), lessons.shares.permute(3, 0, 1, 2).contiguous() / 255
    known = (shares[5] == 1).float()
    errors = outputs[LOG_DEPTH] - lessons.log_depths
    errors = errors - (errors * known).sum(dim=(1, 2), keepdim=True) / known.sum(dim=(1, 2), keepdim=True).clamp(min=1)
    slope = torch.stack(
        [
            ((x[:, step:] - x[:, :-step]).abs() * (k[:, step:] * k[:, :-step])).mean() / step**0.5
            for x, k in ((errors, known), (errors.mT, known.mT))
            for step in (1, 4)
        ]
    ).sum()
    spread = outputs[LOG_SPREAD]
    return {
        "outline": -(outputs[KINDS].log_softmax(dim=0) * shares[KINDS]).sum(dim=0).mean(),
        "fissures": functional.binary_cross_entropy_with_logits(outputs[FISSURE], shares[3], shares[4]),
        "depth": (errors.abs() * known).mean(),
        "slope": slope,
        "spread": ((errors.detach().abs() * (-spread).exp() + spread + 4) * known).mean(),
    }


def view_loss(elsewhere: Tensor, lessons: Lessons) -> Tensor:
    known = (lessons.elsewhere >= 0).float()
    return functional.binary_cross_entropy_with_logits(elsewhere, lessons.elsewhere.clamp(min=0), known)
