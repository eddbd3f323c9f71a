"""Teaching the sight network this operation's look, from a few outlined frames, in seconds."""

from collections.abc import Sequence
from copy import deepcopy

import cv2
import numpy as np
import torch

from LungReconLib.core.progress import Progress
from LungReconLib.core.roles import OUTSIDE_FIELD
from LungReconLib.learning.lessons import WEIGHTS, features_of, lessons_of, sight_losses
from LungReconLib.learning.optimisers import Muon
from LungReconLib.learning.sight import SightNetwork
from LungReconLib.learning.training import Machine, optimise, seed_torch
from LungReconLib.scope.canvas import CANVAS, Picture

_VARIANTS, _STEPS, _BATCH, _LEARNING_RATE = 160, 50, 6, 2e-3


def taught_network(start: SightNetwork, pictures: Sequence[Picture], progress: Progress) -> SightNetwork:
    rng, machine = np.random.default_rng(0), Machine.fastest()
    seed_torch(0)
    lessons = lessons_of(_varied(pictures[n % len(pictures)], rng) for n in range(max(_VARIANTS, len(pictures))))
    network, lessons = deepcopy(start).to(machine.device).eval(), lessons.to(machine.device)

    def losses() -> dict[str, torch.Tensor]:
        batch = lessons.drawn(_BATCH, mirroring=True)
        with machine.autocast():
            outputs = network(features_of(batch))
        return {"outline": sight_losses(outputs, batch)["outline"]}

    optimiser, steps = Muon(network, machine.fused, machine.dtype), round(_STEPS * min(len(pictures), 8) ** 0.5)
    optimise(network, optimiser, losses, WEIGHTS, steps, _LEARNING_RATE, "Learning this operation's look", progress)
    return network.cpu()


def _varied(picture: Picture, rng: np.random.Generator) -> Picture:
    """Turned, nearer, shifted and lit from another side, so that the look is learned and not the place."""
    assert picture.mask is not None
    move = cv2.getRotationMatrix2D(rng.uniform(0.3, 0.7, 2) * CANVAS, rng.normal(0, 30), np.exp(rng.uniform(-0.2, 0.5)))
    move[:, 2] += rng.normal(0, 0.1, 2) * CANVAS
    mask = cv2.warpAffine(picture.mask, move, CANVAS, flags=cv2.INTER_NEAREST, borderValue=OUTSIDE_FIELD)
    light = np.exp(cv2.resize(rng.normal(-0.1, 0.25, (3, 3)), CANVAS, interpolation=cv2.INTER_CUBIC))
    colour = cv2.warpAffine(picture.colour, move, CANVAS) * (light * (mask != OUTSIDE_FIELD))[..., None]
    return Picture(picture.pinhole, colour.clip(0, 255).astype(np.uint8), mask != OUTSIDE_FIELD, mask)
