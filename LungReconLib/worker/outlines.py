"""The worker's steps for outlining."""

import importlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from LungReconLib.api.arguments import as_mask
from LungReconLib.api.outlining import outliner_from
from LungReconLib.core.geometry import Array
from LungReconLib.core.messages import Outlined
from LungReconLib.core.roles import Click
from LungReconLib.networks import pretrained
from LungReconLib.networks.prediction import shipped_predictor
from LungReconLib.perception.automatic import automatic_outline
from LungReconLib.perception.clicks import Clicker
from LungReconLib.perception.cropped import Cropped
from LungReconLib.perception.linear_probe import Outliner
from LungReconLib.perception.segments import Parsed
from LungReconLib.scope.field import shrunk
from LungReconLib.scope.pictures import examples_in, read_frame, read_mask
from LungReconLib.storage import examples

_MOST_OUTLINED, _KEPT_SIZE = 8, 640
_networks = lru_cache(1)(pretrained.Pretrained)


@lru_cache(1)
def _clicker(frame: Path, weights: Path | None) -> Clicker:
    return Clicker(Parsed(np.load(frame), _networks(weights)), shipped_predictor())


@lru_cache(1)
def _outliner(outlined: Path | None, folder: Path | None, weights: Path | None) -> Outliner:
    return outliner_from(pairs_in(outlined), folder, _networks(weights))


def find_models(weights: Path | None, download: bool) -> None:
    importlib.invalidate_caches()  # its package may have been installed a moment ago
    if download:
        pretrained.download(weights)
    _networks(weights)


def prepare_clicks(frame: Path, weights: Path | None) -> None:
    _clicker(frame, weights)


def click(frame: Path, weights: Path | None, clicks: Sequence[Sequence[Any]]) -> Outlined:
    """Without clicks, the automatic outline."""
    if clicks:
        return Outlined(mask=_clicker(frame, weights).mask([Click(*click) for click in clicks]), doubtful=False)
    found = automatic_outline(Cropped(np.load(frame)), shipped_predictor())
    return Outlined(mask=found.mask, doubtful=found.doubtful)


def outline(frame: Path, weights: Path | None, outlined: Path | None, folder: Path | None) -> Outlined:
    found = _outliner(outlined, folder, weights).outline(_clicker(frame, weights).parsed)
    return Outlined(mask=found.mask, doubtful=found.doubtful)


def pairs_in(outlined: Path | None) -> list[tuple[Array, Array]]:
    """This operation's outlined frames travel as one npz file."""
    if outlined is None:
        return []
    with np.load(outlined, allow_pickle=False) as arrays:
        return [(x[..., :3].copy(), x[..., 3].copy()) for x in arrays.values()]


def remember(outlined: Path | None, frame: Array, mask: Path | Array, output: Path) -> int:
    """A frame's new mask replaces its old one. Returns how many frames there are."""
    small = shrunk(frame, _KEPT_SIZE)
    labels = cv2.resize(as_mask(mask, frame), small.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    pairs = [*(x for x in pairs_in(outlined) if not np.array_equal(x[0], small)), (small, labels)][-_MOST_OUTLINED:]
    with output.open("wb") as file:
        np.savez(file, *map(np.dstack, pairs))
    return len(pairs)


def stage_example(frame: Array, mask: Array, stage: Path) -> Path:
    """Returns the picture, for the user to look at."""
    return examples.keep_example(stage, *examples.tissue_only(frame, mask), seen=True)


def keep_staged(stage: Path, folder: Path) -> Path:
    ((file, mask),) = examples_in(stage).values()
    return examples.keep_example(folder, frame := read_frame(file), read_mask(mask, frame), seen=True)
