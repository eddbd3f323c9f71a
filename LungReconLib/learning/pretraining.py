"""Learning the shipped sight network from phantoms."""

from collections import deque
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from LungReconLib.core.files import replacing
from LungReconLib.core.progress import Progress, Step
from LungReconLib.learning.lessons import WEIGHTS, Lessons, features_of, lessons_of, sight_losses, together
from LungReconLib.learning.optimisers import Muon
from LungReconLib.learning.sight import SightNetwork
from LungReconLib.learning.training import Machine
from LungReconLib.rendering.phantom_stages import phantom_pictures

_BATCH, _STEPS_PER_ROUND = 16, 250  # so each picture is seen about four times
_REMEMBERED = 16  # phantoms that a batch is drawn from
_LEARNING_RATE = 4e-3


def pretrain(rounds: int, seed: int, checkpoint: Path, progress: Progress) -> SightNetwork:
    """Each round brings a new phantom. It goes on from the checkpoint, and ends as if it had never stopped."""
    machine = Machine.fastest()
    torch.manual_seed(seed)
    network = SightNetwork().to(machine.device)
    optimiser = Muon(network, machine.fused, machine.dtype)
    done = torch.zeros((), dtype=torch.int64)
    state = {**network.state_dict(), **{str(n): x for n, x in enumerate(optimiser.state())}, "rounds done": done}
    if checkpoint.exists():
        for name, value in safetensors.torch.load_file(checkpoint).items():
            state[name].copy_(value)

    def lessons(index: int) -> Lessons:
        return lessons_of(phantom_pictures(np.random.default_rng([seed, index]))).to(machine.device)

    recent = deque(map(lessons, range(max(int(done) + 1 - _REMEMBERED, 0), int(done))), _REMEMBERED)
    progress(Step("Learning from phantoms", 0, rounds))
    for index in range(int(done), rounds):
        recent.append(lessons(index))
        torch.manual_seed(seed * 100_003 + index)
        sums = torch.zeros((), device=machine.device)
        for step in range(_STEPS_PER_ROUND):
            batch = together(recent[n].drawn(_BATCH // 4, mirroring=True) for n in torch.randint(len(recent), (4,)))
            features = features_of(batch)
            with machine.autocast():
                outputs = network(features)
            terms = sight_losses(outputs, batch)
            elapsed = index + (step + 1) / _STEPS_PER_ROUND
            rate = _LEARNING_RATE * min(elapsed, 1, 1.5 * (1 - elapsed / rounds) + 0.005)
            optimiser.descend(torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum(), rate)
            sums = sums + torch.stack(list(terms.values())).detach()
        done += 1
        with replacing(checkpoint) as aside:
            safetensors.torch.save_file({name: x.contiguous() for name, x in state.items()}, aside)
        progress(
            Step("Learning from phantoms", index + 1, rounds, dict(zip(terms, (sums / _STEPS_PER_ROUND).tolist())))
        )
    return network.cpu().eval()
