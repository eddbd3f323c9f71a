"""The worker reads users' files. Each step imports what it needs, so that the quick ones start quickly."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from LungReconLib.core.camera import Optics, Scope, View
from LungReconLib.core.geometry import Array
from LungReconLib.core.messages import FrameView, ModelSummary, Report
from LungReconLib.worker.server import broken_packages, progress

_WALL_COLOUR = (70, 28, 28)


def load_packages() -> None:
    if broken := broken_packages():
        raise ImportError(broken)


def for_slicer(paths: Sequence[Path], folder: Path, earlier: Path | None) -> list[Path]:
    from LungReconLib.api import importing

    return importing.for_slicer(paths, folder, earlier)


def inspect(segments: Path, side: str | None, titles: Mapping[str, str]) -> Report:
    from LungReconLib.api import inspection

    return inspection.inspect([segments], side, {}, titles)


def pack(folder: Path) -> Path:
    return Path(shutil.make_archive(str(folder), "zip", folder))


def describe_model(path: Path) -> ModelSummary:
    from LungReconLib.storage.archive import digest
    from LungReconLib.storage.model import load_model

    model = load_model(path)
    variance = next(iter(model.layouts.values())).variance_explained.tolist()
    return ModelSummary(side=model.side, pairs=model.pairs, digest=digest([path]), variance=variance)


def read_frame(path: Path) -> Array:
    from LungReconLib.scope import pictures

    return pictures.read_frame(path)


def read_view(path: Path) -> View:
    from LungReconLib.scope import calibration

    return calibration.read_view(path)


def read_scope(path: Path) -> Scope:
    from LungReconLib.scope import calibration

    return calibration.read_scope(path)


def empty_view(optics: Optics) -> FrameView:
    """The backdrop of the simulated view."""
    from LungReconLib.scope.field import rim_of
    from LungReconLib.scope.lens import pinhole_for, to_pinhole, undistorted_scope

    if isinstance(optics, Scope):
        pinhole = undistorted_scope(scope := optics.resized(640, round(640 * optics.height / optics.width)))
        seen = to_pinhole(np.ones((scope.height, scope.width), np.uint8), scope, pinhole) > 0
    else:
        scope = pinhole = pinhole_for(optics, 640, 640)
        seen = np.linalg.norm(pinhole.pixels() - pinhole.matrix[:2, 2], axis=2) < 320
    return FrameView(scope, pinhole, (seen[..., None] * _WALL_COLOUR).astype(np.uint8), rim_of(seen))


def calibrate(
    source: Path, across: int, down: int, square_mm: float, output: Path, right: Path | None, stereo: str | None
) -> list[str]:
    from LungReconLib.api import calibration
    from LungReconLib.scope.chessboard import Board

    return calibration.calibrate(source, Board(across, down, square_mm), output, progress, right, stereo)


def sources() -> list[str]:
    from LungReconLib.scope.live import devices

    return list(devices())
