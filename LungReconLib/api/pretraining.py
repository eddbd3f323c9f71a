"""The step `pretrain`: the weights that ship with the package."""

import zipfile
from pathlib import Path

from LungReconLib.core.errors import InputError
from LungReconLib.core.progress import Progress, silent
from LungReconLib.networks import pretraining
from LungReconLib.networks.pretrained import backbone_weights
from LungReconLib.networks.weights import holds_segmentation, weights_of
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.pictures import example_files, read_frame, read_mask
from LungReconLib.storage.outputs import beside, claim, writing

_MOST_ROUNDS = 10_000


def pretrain(
    rounds: int, seed: int, validation: Path | None, weights: Path | None, output: Path, progress: Progress = silent
) -> None:
    """Until it has ended, a checkpoint beside the output lets the same command go on where it stopped."""
    if not (1 <= rounds <= _MOST_ROUNDS and 0 <= seed < 2**32):
        raise InputError(f"--rounds must be from 1 to {_MOST_ROUNDS:,}, and --seed from 0 to {2**32 - 1}.")
    backbone, checkpoint = backbone_weights(weights), beside(output, f".{seed}-{rounds}.checkpoint")
    files = example_files(validation) if validation else []
    pictures = [example_on_canvas(frame := read_frame(path), read_mask(mask, frame)) for path, mask in files]
    claim(checkpoint, zipfile.is_zipfile)
    with writing({output: holds_segmentation}) as (file,):
        network = pretraining.pretrain(backbone, [x for x in pictures if x], rounds, seed, checkpoint, progress)
        file.write_bytes(weights_of(network, half=True))
    checkpoint.unlink()
