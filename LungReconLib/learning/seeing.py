"""The sight network of one patient: adapting the shipped one, and using it."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress
from LungReconLib.core.roles import IGNORED, WALL, is_lung
from LungReconLib.learning.lessons import (
    WEIGHTS,
    Lessons,
    corners_of,
    features_of,
    mirrored_corners,
    sight_losses,
    together,
    view_loss,
)
from LungReconLib.learning.optimisers import Muon
from LungReconLib.learning.sight import (
    FISSURE,
    KINDS,
    LOG_DEPTH,
    LOG_SPREAD,
    PatientSight,
    SightNetwork,
    sight_features,
)
from LungReconLib.learning.training import History, Machine, optimise
from LungReconLib.learning.weights import load_weights
from LungReconLib.scope.canvas import CANVAS, Picture, halved

SHIPPED = Path(__file__).with_name("sight.safetensors")
_LEARNING_RATE = 1.5e-3
_MOST_DISAGREEMENT = 0.1
_PLAIN_COLOURS = np.array([[1.5, 0.9, 0.6], [1.3, 0.8, 0.9], [1, 1, 1]])  # wall, lung, steel: as mid-range in training


@dataclass(frozen=True)
class Seen:
    """Maps are at half the canvas's resolution."""

    kinds: Array  # the chances of wall, lung and instrument
    fissure: Array  # the share of a pixel that a line two canvas pixels wide covers
    log_depth: Array  # up to a constant
    spread: Array  # its expected error
    elsewhere: float  # the log odds that the camera is far from every planned view


class Eyes(nn.Module):
    """This patient's network, and the shipped one that it started from.

    Where a picture says little, the first falls back on this patient's usual views, which the fit knows already. The
    second knows nothing of them, and looks at the mirror image; together they err less.
    """

    def __init__(self, own: PatientSight | None = None) -> None:
        super().__init__()
        self.own, self.shipped = own or PatientSight(), SightNetwork()
        load_weights(self.shipped, SHIPPED.read_bytes())

    def see(self, picture: Picture, taught: SightNetwork | None = None) -> Seen:
        """A mask, or a network that was `taught` this operation's look, says better what is where.

        If these networks disagree with it, they do not know the look, and cannot be trusted with depth either. The
        picture is then painted in colours that they do know, and looked at again.
        """
        seen = self._plain(picture)
        if picture.mask is None and taught is None:
            return seen
        kinds = _kinds_by(taught, picture) if taught and picture.mask is None else kinds_of(picture)
        if disagreement(seen.kinds, kinds) > _MOST_DISAGREEMENT:
            seen = self._plain(_repainted(picture, kinds))
        return replace(seen, kinds=kinds)

    def knows(self, picture: Picture) -> bool:
        """Whether they outline it as its mask does."""
        return disagreement(self._plain(picture).kinds, kinds_of(picture)) < _MOST_DISAGREEMENT / 3

    def _plain(self, picture: Picture) -> Seen:
        upright, mirrored = _features(picture)
        with torch.inference_mode():
            own, elsewhere = self.own.all_outputs(upright)
            both, trust = torch.cat([own, self.shipped(mirrored).flip(2)]), torch.tensor([2 / 3, 1 / 3])
            regions = both[..., KINDS].softmax(dim=3), both[..., FISSURE].sigmoid()
            kinds, fissure = (torch.tensordot(trust, x, dims=1).numpy() for x in regions)
            log_depth, spread = both[..., LOG_DEPTH].mean(dim=0), own[0, ..., LOG_SPREAD].exp()
            return Seen(kinds, fissure, log_depth.numpy(), spread.numpy(), float(elsewhere))


def _features(picture: Picture) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the picture, and of its mirror image."""
    parts = picture.colour, picture.field, corners_of(picture.pinhole)
    colour, field, corners = (torch.as_tensor(x)[None] for x in parts)
    return sight_features(colour, field, corners), sight_features(
        colour.flip(2), field.flip(2), mirrored_corners(corners)
    )


def _kinds_by(network: SightNetwork, picture: Picture) -> Array:
    with torch.inference_mode():
        upright, mirrored = network(torch.cat(_features(picture)))[..., KINDS].softmax(dim=3)
        return ((upright + mirrored.flip(1)) / 2).numpy() * halved(picture.field.astype(np.float32))[..., None]


def kinds_of(picture: Picture) -> Array:
    """As `Seen` has them, from the mask."""
    assert picture.mask is not None
    return halved(np.dstack([picture.mask == WALL, is_lung(picture.mask), picture.mask == IGNORED]).astype(np.float32))


def disagreement(kinds: Array, true: Array) -> float:
    """The share of the tissue that is taken for something else."""
    return float(
        np.abs(kinds[..., :2] - true[..., :2]).max(axis=2).ravel()
        @ (tissue := true[..., :2].sum(axis=2).ravel())
        / (tissue.sum() + 1e-6)
    )


def _repainted(picture: Picture, kinds: Array) -> Picture:
    """Only its shading stays, which carries the depth."""
    shading = picture.colour.mean(axis=2, keepdims=True)
    colour = shading * (cv2.resize(kinds, CANVAS) @ _PLAIN_COLOURS)
    return replace(
        picture, colour=(colour * min(250 / np.percentile(colour, 99.5).clip(1), 1)).clip(0, 255).astype(np.uint8)
    )


def shipped_sight() -> PatientSight:
    network = PatientSight()
    load_weights(network, SHIPPED.read_bytes(), whole=False)
    return network


def adapted_sight(
    planned: Lessons, far: Lessons, examples: Lessons | None, steps: int, machine: Machine, progress: Progress
) -> tuple[Eyes, History]:
    """Pictures of this patient are never mirrored: which way round the lung lies is part of what they teach."""
    network = shipped_sight().to(machine.device).train()
    mix = [(planned, 8, False), (far, 5, False), (examples, 3, True) if examples else (planned, 3, False)]
    sources = [(lessons.to(machine.device), count, mirroring) for lessons, count, mirroring in mix]

    def losses() -> dict[str, torch.Tensor]:
        batch = together(lessons.drawn(count, mirroring) for lessons, count, mirroring in sources)
        features = features_of(batch)
        with machine.autocast():
            outputs, elsewhere = network.all_outputs(features)
        return sight_losses(outputs, batch) | {"view": view_loss(elsewhere, batch)}

    optimiser = Muon(network, machine.fused, machine.dtype)
    history = optimise(network, optimiser, losses, WEIGHTS, steps, _LEARNING_RATE, "Learning to see", progress)
    return Eyes(network.cpu()), history
