"""The step `calibrate`: from pictures or video of a chessboard to the scope's calibration."""

from pathlib import Path

import numpy as np

from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, even_share, silent
from LungReconLib.rendering.coverage import coverage_picture
from LungReconLib.scope.calibration import is_our_scope, write_scope
from LungReconLib.scope.chessboard import Board, Calibrated, calibrated, sighting
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.pictures import is_our_picture, write_picture
from LungReconLib.storage.outputs import beside, writing

_MOST_FRAMES = 120  # of more, an even share is looked at
_GOOD_COVERAGE = 0.6


def calibrate(source: Path, board: Board, output: Path, progress: Progress = silent) -> list[str]:
    """Returns what there is to say of it. A picture of its coverage is written beside it."""
    coverage = beside(output, ".coverage.png")
    with writing({output: is_our_scope, coverage: is_our_picture}) as (scope_file, coverage_file):
        result, missed, picture = _calibrated_from(source, board, progress)
        write_scope(scope_file, result.scope, rms_error_px=result.error_px, coverage=result.coverage)
        write_picture(coverage_file, picture, signed=True)
    return [*_report(result, missed), f"Where it has been: {coverage}"]


def _calibrated_from(source: Path, board: Board, progress: Progress) -> tuple[Calibrated, list[str], Array]:
    """With the frames that show no board, and a picture of where the others do."""
    footage, sightings, missed, size = Footage(source), {}, [], None
    names = even_share(footage.names, _MOST_FRAMES)
    for name, frame in counted(footage.frames(names), len(names), "Finding the board", progress):
        if (size := size or frame.shape[1::-1]) != frame.shape[1::-1]:
            raise InputError(f"{footage.source(name)}: is not {size[0]}×{size[1]} as the others are. Remove it.")
        if found := sighting(frame, board):
            sightings[name] = found
        else:
            missed.append(name)
    with concerning(source):
        result = calibrated(sightings, board, *(size or (0, 0)))
    return result, missed, coverage_picture([sightings[name] for name in result.errors_px], result.scope.width)


def _report(result: Calibrated, missed: list[str]) -> list[str]:
    (fx, _, cx), (_, fy, cy), _ = result.scope.matrix
    lines = [
        f"Focal lengths {fx:.1f} and {fy:.1f} px (±{result.focal_spread:.1%}), centre ({cx:.1f}, {cy:.1f}).",
        f"RMS error {result.error_px:.2f} px over {len(result.errors_px)} views; "
        f"the worst has {np.max(list(result.errors_px.values())):.2f} px.",
        f"The board has covered {result.coverage:.0%} of the field.",
        *(f"Dropped {name}: {reason}." for name, reason in result.dropped.items()),
    ]
    if result.coverage < _GOOD_COVERAGE:
        lines[2] += " Add views near the rim, where the distortion is still a guess."
    if missed:
        lines.append(f"No whole board in {', '.join(missed[:8])}{f' and {len(missed) - 8} more' * (len(missed) > 8)}.")
    return lines
