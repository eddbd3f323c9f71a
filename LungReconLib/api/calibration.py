"""The step `calibrate`: from pictures or video of a chessboard to the scope's calibration."""

from pathlib import Path

import numpy as np

from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, even_share, silent
from LungReconLib.rendering.coverage import coverage_picture
from LungReconLib.scope.calibration import is_our_scope, write_scope
from LungReconLib.scope.chessboard import Board, Calibrated, Sighting, calibrated, sighting, stereo_calibrated
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.pictures import is_our_picture, write_picture
from LungReconLib.storage.outputs import beside, writing

_MOST_FRAMES = 120  # of more, an even share is looked at
_GOOD_COVERAGE = 0.6


def calibrate(
    source: Path,
    board: Board,
    output: Path,
    progress: Progress = silent,
    right: Path | None = None,
    stereo: str | None = None,
) -> list[str]:
    """Returns what there is to say of it. A picture of its coverage is written beside it."""
    coverage = beside(output, ".coverage.png")
    with writing({output: is_our_scope, coverage: is_our_picture}) as (scope_file, coverage_file):
        result, missed, picture = _calibrated_from(Footage(source, right, stereo), board, progress)
        write_scope(scope_file, result.scope, rms_error_px=result.error_px, coverage=result.coverage)
        write_picture(coverage_file, picture, signed=True)
    return [*_report(result, missed), f"Where it has been: {coverage}"]


def _calibrated_from(footage: Footage, board: Board, progress: Progress) -> tuple[Calibrated, list[str], Array]:
    """With the frames that show no board, and a picture of where the others do."""
    left, right, size = dict[str, Sighting](), dict[str, Sighting](), None
    names = even_share(footage.names, _MOST_FRAMES)
    for name, eyes in counted(footage.all_eyes(names), len(names), "Finding the board", progress):
        if (size := size or eyes.left.shape[1::-1]) != eyes.left.shape[1::-1]:
            raise InputError(f"{footage.source(name)}: is not {size[0]}×{size[1]} as the others are. Remove it.")
        for sightings, frame in zip((left, right), eyes[:2]):
            if frame is not None and (found := sighting(frame, board)):
                sightings[name] = found
    with concerning(footage.path):
        size = size or (0, 0)
        result = stereo_calibrated(left, right, board, *size) if footage.stereo else calibrated(left, board, *size)
    eyes_seen = [left, right][: 1 + footage.stereo]
    pictures = [coverage_picture([x[name] for name in result.errors_px], result.scope.width) for x in eyes_seen]
    return result, [name for name in names if not all(name in x for x in eyes_seen)], np.hstack(pictures)


def _report(result: Calibrated, missed: list[str]) -> list[str]:
    (fx, _, cx), (_, fy, cy), _ = result.scope.matrix
    lines = [
        f"Focal lengths {fx:.1f} and {fy:.1f} px (±{result.focal_spread:.1%}), centre ({cx:.1f}, {cy:.1f}).",
        f"RMS error {result.error_px:.2f} px over {len(result.errors_px)} views; "
        f"the worst has {np.max(list(result.errors_px.values())):.2f} px.",
        f"The board has covered {result.coverage:.0%} of the field.",
        *([f"The eyes are {x.baseline_mm:.2f} mm apart."] if (x := result.scope.right) else []),
        *["The eyes came swapped. The calibration has them in their true order."] * result.swapped,
        *(f"Dropped {name}: {reason}." for name, reason in result.dropped.items()),
    ]
    if result.coverage < _GOOD_COVERAGE:
        lines[2] += " Add views near the rim, where the distortion is still a guess."
    if missed:
        lines.append(f"No whole board in {', '.join(missed[:8])}{f' and {len(missed) - 8} more' * (len(missed) > 8)}.")
    return lines
