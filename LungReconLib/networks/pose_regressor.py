"""The pose and shape regressor, which proposes initial estimates for one patient, from coarse maps of the picture."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress
from LungReconLib.networks.backbone import ConvNorm
from LungReconLib.networks.optimisers import muon
from LungReconLib.networks.training import History, Machine, optimise
from LungReconLib.scope.canvas import rays_of
from LungReconLib.simulation.pose_inputs import POSE_INPUT, POSE_INPUT_SIZE

_COMPONENTS, _TRIES = 16, 4  # the leading components are regressed, in several ways for each port
_NUMBERS = 6 + _COMPONENTS
_BATCH = 128
_FIELDS = 512
_UPRIGHT_ODDS = 2.0  # most pictures are


class Proposal(NamedTuple):
    port: int
    unknowns: Array  # camera numbers and components, in standard deviations
    log_chance: float

    def scaled(self, factors: Array) -> "Proposal":
        """For a port with other standard deviations."""
        return self._replace(unknowns=np.concatenate([self.unknowns[:6] * factors, self.unknowns[6:]]))


class Proposals(NamedTuple):
    quarter_turns: int  # of the picture, anticlockwise, that bring it upright
    ood_score: float  # the log odds that the camera is far from every planned view
    ranked: list[Proposal]  # for the upright picture, the likeliest first


class PoseRegressor(nn.Module):
    def __init__(self, ports: int) -> None:
        super().__init__()
        self.ports = ports
        layers = ConvNorm(64, 64), ConvNorm(64, 64), ConvNorm(64, 96, stride=2), ConvNorm(96, 96)
        self.picture = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.narrow = nn.Sequential(nn.Linear(96 * (POSE_INPUT_SIZE // 8) ** 2, 256, bias=False), nn.BatchNorm1d(256))
        self.head = nn.Sequential(
            nn.SiLU(), nn.Linear(256, 256), nn.SiLU(), nn.Linear(256, 2 + ports * _TRIES * (1 + _NUMBERS))
        )

    def forward(self, pose_inputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Takes (n, 4, size, size).

        Returns the log odds of a turned picture and of a far camera, and each try's log chance and numbers.
        """
        shown = (pose_inputs[:, :1] > 0.7).float()
        depth = pose_inputs[:, 3:] - (pose_inputs[:, 3:] * shown).sum((2, 3), True) / shown.sum((2, 3), True).clamp(
            min=1
        )
        maps = torch.cat([shown, 2 * pose_inputs[:, 1:2] - 1, 2 * pose_inputs[:, 2:3], 2 * depth], dim=1) * shown
        blocks = functional.pixel_unshuffle(maps, 4).contiguous(memory_format=torch.channels_last)
        outputs = self.head(self.narrow(self.picture(blocks).permute(0, 2, 3, 1).flatten(1))).float()
        ranked = outputs[:, 2:].view(-1, self.ports, _TRIES, 1 + _NUMBERS)
        chances = ranked[..., 0].flatten(1).log_softmax(dim=1).view(ranked.shape[:3])
        return outputs[:, 0], outputs[:, 1], chances, ranked[..., 1:]

    def proposals(self, pose_input: Array) -> Proposals:
        with torch.inference_mode():
            pose_inputs = torch.as_tensor(np.array([np.rot90(pose_input, turns) for turns in range(4)])).permute(
                0, 3, 1, 2
            )
            turned, ood_score, chances, numbers = (x.double().numpy() for x in self(pose_inputs))
        turns = int((turned - _UPRIGHT_ODDS * np.eye(4)[0]).argmin())
        ranked = [
            Proposal(port, numbers[turns, port, n], chances[turns, port, n]) for port, n in np.ndindex(chances[0].shape)
        ]
        return Proposals(turns, ood_score[turns], sorted(ranked, key=lambda proposal: -proposal.log_chance))


def train_pose_regressor(
    planned: Sequence[tuple[Array, Array]], far: Array, steps: int, machine: Machine, progress: Progress
) -> tuple[PoseRegressor, History]:
    """From each planned port's inputs with their unknowns, and inputs from far away."""
    network, rng = PoseRegressor(len(planned)).to(machine.device), np.random.default_rng(0)
    pose_inputs = machine.tensor(np.concatenate([*(x for x, _ in planned), far]).transpose(0, 3, 1, 2))
    truths = machine.tensor(np.concatenate([x[:, :_NUMBERS] for _, x in planned]).astype(np.float32))
    ports = machine.tensor(np.repeat(np.arange(len(planned)), [len(x) for x, _ in planned]))
    fields, waves = machine.tensor(_fields(rng)), machine.tensor(_waves(rng))
    emphasis = machine.tensor(np.array([3.0] * 6 + [1.0] * 6 + [0.3] * (_COMPONENTS - 6), np.float32))
    # A batch is upright planned views, upright far ones, and turned ones of either kind.
    rows = torch.arange(_BATCH, device=machine.device)
    own, upright = rows[: _BATCH // 2], _BATCH - _BATCH // 10

    def losses() -> dict[str, Tensor]:
        ranges = ((0, len(truths), len(own)), (len(truths), len(pose_inputs), upright - len(own)))
        draws = [*ranges, (0, len(pose_inputs), _BATCH - upright)]
        chosen = torch.cat([torch.randint(low, high, (count,), device=machine.device) for low, high, count in draws])
        batch, chosen = _flawed(pose_inputs[chosen], fields, waves), chosen[: len(own)]
        batch[upright:] = batch[upright:].rot90(int(torch.randint(1, 4, ())), (2, 3))
        with machine.autocast():
            turned, ood_score, chances, numbers = network(batch)
        errors = (numbers[own, ports[chosen]] - truths[chosen, None]).abs() @ emphasis
        chances = chances[own, ports[chosen]]
        # Each try learns most from the pictures that it answers best, so that the tries differ.
        shares = 0.9 * (chances - errors).detach().softmax(dim=1) + 0.1 / _TRIES
        odds = functional.binary_cross_entropy_with_logits
        return {
            "pose and shape": (shares * (errors - chances)).sum(dim=1).mean(),
            "view": odds(ood_score[:upright], (rows[:upright] >= len(own)).float()),
            "roll": odds(turned, (rows >= upright).float()),
        }

    weights = {"pose and shape": 1.0, "view": 10.0, "roll": 3.0}
    optimiser = muon(network, machine.fused, machine.dtype)
    history = optimise(network, optimiser, losses, weights, steps, 6e-3, "Training the pose network", progress)
    return network.cpu(), history


def _flawed(pose_inputs: Tensor, fields: Tensor, waves: Tensor) -> Tensor:
    """As the segmentation network gives them: partly hidden, with faint fissures, and only roughly right in depth."""
    count, device = len(pose_inputs), pose_inputs.device
    field, bend, fading = (x[torch.randint(len(x), (count,), device=device)] for x in (fields, waves, waves))
    gain, offset, clarity = torch.randn(3, count, 1, 1, device=device)
    shown, lung, fissure, depth = pose_inputs.unbind(1)
    depth = (depth - 4.4) * (1 + 0.15 * gain) + 0.15 * offset * lung + 0.08 * bend
    fissure = fissure * (0.8 + 0.3 * clarity + 0.4 * fading).clamp(0, 1.1)
    return torch.stack([shown * field, lung, fissure, depth], dim=1)


def _waves(rng: np.random.Generator) -> Array:
    knots = rng.standard_normal((_FIELDS, 6, 6), np.float32)
    return np.array([cv2.resize(x, (POSE_INPUT_SIZE,) * 2, interpolation=cv2.INTER_CUBIC) for x in knots])


def _fields(rng: np.random.Generator) -> Array:
    x, y = rays_of(POSE_INPUT)
    radius = np.tan(np.radians(rng.uniform(24, 50, (_FIELDS, 1, 1))))
    half_height = radius * rng.uniform(0.45, 1.1, radius.shape)
    fields = (np.hypot(x, y) < radius) & (np.abs(y) < half_height) & (np.abs(x) < 1.8 * half_height)
    fields = fields.astype(np.float32)
    fields[::5] = fields[::5].swapaxes(1, 2).copy()  # of a camera that is turned
    for field in fields[: _FIELDS // 2]:  # an instrument
        tip, way = rng.uniform(0.2, 0.8, 2) * POSE_INPUT_SIZE, rng.normal(0, POSE_INPUT_SIZE, 2)
        cv2.line(field, tip.astype(int).tolist(), (tip + way).astype(int).tolist(), 0, int(rng.integers(2, 6)))
    return fields
