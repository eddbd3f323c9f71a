"""The sight network of one patient: adapting the shipped one, and using it."""

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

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
from LungReconLib.learning.training import History, Machine, optimise, seed_torch
from LungReconLib.learning.weights import load_weights
from LungReconLib.scope.canvas import Picture, halved

SHIPPED = Path(__file__).with_name("sight.safetensors")
_LEARNING_RATE, _TEACHING_STEPS = 1.5e-3, 120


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

    def __init__(self, own: PatientSight | None = None, taught: bool = False) -> None:
        super().__init__()
        self.taught = taught  # this operation's look, which the shipped network does not know
        self.own, self.shipped = own or PatientSight(), SightNetwork()
        load_weights(self.shipped, SHIPPED.read_bytes())

    def see(self, picture: Picture, carried: Array | None = None) -> Seen:
        """A mask takes the place of their outline. So do kinds that were `carried` here, until they fade."""
        seen = self._plain(picture)
        if carried is not None:
            seen = replace(seen, kinds=halved(carried) + seen.kinds * (1 - halved(carried).sum(axis=2, keepdims=True)))
        return seen if picture.mask is None else replace(seen, kinds=kinds_of(picture))

    def missed(self, picture: Picture) -> float:
        """The share of the tissue that they outline otherwise than its mask does."""
        true = kinds_of(picture)[..., :2]
        misses, tissue = np.abs(self._plain(picture).kinds[..., :2] - true).max(axis=2), true.sum(axis=2)
        return float((misses * tissue).sum() / (tissue.sum() + 1e-6))

    def _plain(self, picture: Picture) -> Seen:
        parts = picture.colour, picture.field, corners_of(picture.pinhole)
        colour, field, corners = (torch.as_tensor(x)[None] for x in parts)
        with torch.inference_mode():
            own, elsewhere = self.own.all_outputs(sight_features(colour, field, corners))
            mirrored = sight_features(colour.flip(2), field.flip(2), mirrored_corners(corners))
            both, trust = (
                torch.cat([own, (self.own if self.taught else self.shipped)(mirrored).flip(2)]),
                torch.tensor([2 / 3, 1 / 3]),
            )
            regions = both[..., KINDS].softmax(dim=3), both[..., FISSURE].sigmoid()
            kinds, fissure = (torch.tensordot(trust, x, dims=1).numpy() for x in regions)
            log_depth, spread = both[..., LOG_DEPTH].mean(dim=0), own[0, ..., LOG_SPREAD].exp()
            return Seen(kinds, fissure, log_depth.numpy(), spread.numpy(), float(elsewhere))


def kinds_of(picture: Picture) -> Array:
    """As `Seen` has them, from the mask."""
    assert picture.mask is not None
    return halved(np.dstack([picture.mask == WALL, is_lung(picture.mask), picture.mask == IGNORED]).astype(np.float32))


def shipped_sight() -> PatientSight:
    network = PatientSight()
    load_weights(network, SHIPPED.read_bytes(), whole=False)
    return network


def adapted_sight(
    planned: Lessons, far: Lessons, examples: Lessons | None, steps: int, machine: Machine, progress: Progress
) -> tuple[Eyes, History]:
    """Pictures of this patient are never mirrored: which way round the lung lies is part of what they teach."""
    mix = [(planned, 8, False), (far, 5, False), (examples, 3, True) if examples else (planned, 3, False)]
    history = _train(network := shipped_sight(), mix, steps, machine, "Learning to see", progress)
    return Eyes(network.cpu()), history


def taught_sight(eyes: Eyes, planned: Lessons, far: Lessons, outlined: Lessons, progress: Progress) -> Eyes:
    seed_torch(0)
    network, mix = deepcopy(eyes.own), [(planned, 7, False), (far, 3, False), (outlined, 2, True)]
    _train(network, mix, _TEACHING_STEPS, Machine.fastest(), "Learning this operation's look", progress)
    return Eyes(network.cpu(), taught=True)


def _train(
    network: PatientSight,
    mix: list[tuple[Lessons, int, bool]],
    steps: int,
    machine: Machine,
    stage: str,
    progress: Progress,
) -> History:
    """Each batch has so many of each kind of lesson, mirrored at times or not."""
    network.to(machine.device).train()
    sources = [(lessons.to(machine.device), count, mirroring) for lessons, count, mirroring in mix]

    def losses() -> dict[str, torch.Tensor]:
        batch = together(lessons.drawn(count, mirroring) for lessons, count, mirroring in sources)
        features = features_of(batch)
        with machine.autocast():
            outputs, elsewhere = network.all_outputs(features)
        return sight_losses(outputs, batch) | {"view": view_loss(elsewhere, batch)}

    optimiser = Muon(network, machine.fused, machine.dtype)
    return optimise(network, optimiser, losses, WEIGHTS, steps, _LEARNING_RATE, stage, progress)
