"""Networks that others published, all under Apache-2.0.

Clicks use Meta's SAM 2.1 tiny and DINOv2 small as they are. `pretrain` starts from timm's MobileNetV4.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors import SafetensorError

from LungReconLib.core.errors import InputError, reading
from LungReconLib.core.geometry import Array
from LungReconLib.networks.training import Machine

_SAM, _DINO = OUTLINING = "facebook/sam2.1-hiera-tiny", "facebook/dinov2-small"
BACKBONE = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_REVISIONS = {
    _SAM: "de431c4043854a71d8101e17995dfe596bf101a5",
    _DINO: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    BACKBONE: "331fb803779522b685cf942e15f914fb6741c1eb",
}
_FILES = ("config.json", "model.safetensors")
_SAM_SIZE = 512  # half of what it was trained at: a sixth of the time, and outlines as good
GRID = _SAM_SIZE // 4  # of its masks
_PATCH, _PATCHES = 14, 1000
_MEAN, _SPREAD = np.array([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], np.float32)


def _check_installed() -> None:
    if not find_spec("transformers"):
        raise InputError('this needs the package transformers. Install it with pip install "lungrecon[outline]".')


def download(folder: Path | None, names: Sequence[str] = OUTLINING) -> None:
    """Into the folder or, without one, into Hugging Face's cache. What is there already is not fetched again."""
    _check_installed()
    from huggingface_hub import hf_hub_download

    for name in names:
        with suppress(InputError):
            _found(name, folder)
            continue
        try:
            for file in _FILES:
                place = folder / Path(name).name if folder else None
                hf_hub_download(name, file, revision=_REVISIONS[name], local_dir=place)
        except Exception as error:  # its errors for a lost connection differ between versions
            raise InputError(
                f"{name}: could not be downloaded ({str(error).splitlines()[0]}). Check the network and the disk, "
                "or bring the folder from another computer and give --weights."
            ) from error


def backbone_weights(folder: Path | None) -> Path:
    _check_installed()
    return _found(BACKBONE, folder) / "model.safetensors"


class Pretrained:
    """Reads files alone, and never the network."""

    def __init__(self, folder: Path | None) -> None:
        _check_installed()
        self._folders, self._machine = {name: _found(name, folder) for name in OUTLINING}, Machine.fastest()

    def _loaded(self, kind: Any, name: str, **options: Any) -> Any:
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        with reading(self._folders[name], "the whole download: remove it and --download again", SafetensorError):
            model = kind.from_pretrained(self._folders[name], local_files_only=True, use_safetensors=True, **options)
        return model.to(self._machine.device).eval()

    @cached_property
    def _sam(self) -> Any:
        from transformers import Sam2Model

        model, cells = self._loaded(Sam2Model, _SAM), GRID // 4
        model.backbone_feature_sizes = [(GRID // step,) * 2 for step in (1, 2, 4)]
        model.prompt_encoder.input_image_size, model.prompt_encoder.image_embedding_size = _SAM_SIZE, (cells, cells)
        model.vision_encoder.to(self._machine.dtype)
        return model

    @cached_property
    def _dino(self) -> Any:
        from transformers import Dinov2Model

        return self._loaded(Dinov2Model, _DINO, dtype=self._machine.dtype)

    def _pixels(self, picture: Array, width: int, height: int) -> torch.Tensor:
        larger = picture.shape[1] > width and picture.shape[0] > height
        picture = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if larger else cv2.INTER_CUBIC)
        return self._machine.tensor((picture - _MEAN) / _SPREAD).permute(2, 0, 1)[None].to(self._machine.dtype)

    def embedding(self, picture: Array) -> "Embedding":
        sam = self._sam
        with torch.inference_mode(), self._machine.autocast():
            return Embedding(sam, sam.get_image_embeddings(self._pixels(picture, _SAM_SIZE, _SAM_SIZE)))

    def descriptors(self, picture: Array) -> Array:
        """(rows, columns, 384): alike for alike tissue, in any frame."""
        size = np.array(picture.shape[1::-1])
        (columns, rows), dino = np.rint(size * np.sqrt(_PATCHES / size.prod())).clip(1).astype(int), self._dino
        with torch.inference_mode():
            tokens = dino(self._pixels(picture, _PATCH * columns, _PATCH * rows)).last_hidden_state
            return tokens[0, 1:].float().cpu().numpy().reshape(rows, columns, -1)


class Embedding:
    """One picture, as SAM has read it."""

    def __init__(self, sam: Any, levels: list[torch.Tensor]) -> None:
        self._sam, self._levels = sam, [level.float().contiguous() for level in levels]
        self.descriptors: Array = self._levels[-1][0].permute(1, 2, 0).cpu().numpy()

    def segments(self, points: Array, inside: Array, several: bool) -> tuple[Array, Array]:
        """For prompts (n, points, 2), in shares of the picture, whose points lie `inside` or not.

        Returns logits (segments, GRID²) and SAM's own guess of their quality; three for each prompt if `several`.
        """
        device = self._levels[0].device
        with torch.inference_mode():
            found = self._sam(
                image_embeddings=self._levels,
                input_points=torch.tensor(points * _SAM_SIZE - 0.5, dtype=torch.float32, device=device)[None],
                input_labels=torch.tensor(inside, dtype=torch.int32, device=device)[None],
                multimask_output=several,
            )
        return found.pred_masks.reshape(-1, GRID**2).cpu().numpy(), found.iou_scores.flatten().cpu().numpy()


def _found(name: str, folder: Path | None) -> Path:
    from huggingface_hub import try_to_load_from_cache

    if folder:
        if all((folder / Path(name).name / file).is_file() for file in _FILES):
            return folder / Path(name).name
        raise InputError(
            f"{folder}: lacks {Path(name).name}. Fill the folder with --download, where there is a network."
        )
    files = [try_to_load_from_cache(name, file, revision=_REVISIONS[name]) for file in _FILES]
    if not all(isinstance(file, str) for file in files):
        what, megabytes = ("MobileNetV4's weights", 15) if name == BACKBONE else ("the outlining models", 244)
        raise InputError(
            f"{what} are not on this computer. Add --download to fetch them once from huggingface.co "
            f"({megabytes} MB), or give their folder with --weights."
        )
    return Path(str(files[0])).parent
