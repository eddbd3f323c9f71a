"""The step `pretrain`: the weights that ship with the package."""

from pathlib import Path

from LungReconLib.core.errors import InputError
from LungReconLib.core.progress import Progress, silent
from LungReconLib.learning import pretraining
from LungReconLib.learning.weights import holds_sight, weights_of
from LungReconLib.workflow.outputs import beside, claim, writing

_MOST_ROUNDS = 10_000


def pretrain(rounds: int, seed: int, output: Path, progress: Progress = silent) -> None:
    """Until it has ended, a checkpoint beside the output lets the same command go on where it stopped."""
    if not (1 <= rounds <= _MOST_ROUNDS and 0 <= seed < 2**32):
        raise InputError(f"--rounds must be from 1 to {_MOST_ROUNDS:,}, and --seed from 0 to {2**32 - 1}.")
    checkpoint = beside(output, f".{seed}-{rounds}.checkpoint")
    claim(checkpoint, holds_sight)
    with writing({output: holds_sight}) as (weights,):
        weights.write_bytes(weights_of(pretraining.pretrain(rounds, seed, checkpoint, progress), half=True))
    checkpoint.unlink()
