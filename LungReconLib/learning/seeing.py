"""The sight network of one patient: adapting the shipped one, and using it."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress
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
from LungReconLib.scope.canvas import Picture

SHIPPED = Path(__file__).with_name("sight.safetensors")
_LEARNING_RATE = 1.5e-3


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
        self.own, self.shipped = own or shipped_sight(), SightNetwork()
        load_weights(self.shipped, SHIPPED.read_bytes())

    def see(self, picture: Picture) -> Seen:
        colour, field, corners = (
            torch.as_tensor(x)[None] for x in (picture.colour, picture.field, corners_of(picture.pinhole))
        )
        with torch.inference_mode():
            own, elsewhere = self.own.all_outputs(sight_features(colour, field, corners))
            mirrored = self.shipped(sight_features(colour.flip(2), field.flip(2), mirrored_corners(corners)))
            both, trust = torch.cat([own, mirrored.flip(2)]), torch.tensor([2 / 3, 1 / 3])
            regions = both[..., KINDS].softmax(dim=3), both[..., FISSURE].sigmoid()
            kinds, fissure = (torch.tensordot(trust, x, dims=1).numpy() for x in regions)
            log_depth, spread = both[..., LOG_DEPTH].mean(dim=0), own[0, ..., LOG_SPREAD].exp()
            return Seen(kinds, fissure, log_depth.numpy(), spread.numpy(), float(elsewhere))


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
