"""Calibrating the scope from pictures of a chessboard."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from LungReconLib.core.camera import RightEye, Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array, affine
from LungReconLib.scope.calibration import check_right_eye
from LungReconLib.scope.field import field_of, shrunk

LEAST_VIEWS, _MOST_VIEWS = 4, 40
_SEARCH_SIZE = 960
_MOST_FOCAL_SPREAD, _LEAST_TILT, _MOST_ERROR = 0.02, 8.0, 0.002  # a share; degrees; a share of the picture's diagonal
_MOST_MOVE = 0.02  # of the field between views, in its radii


@dataclass(frozen=True)
class Board:
    across: int  # inner corners
    down: int
    square_mm: float

    def __post_init__(self) -> None:
        if not (min(self.across, self.down) >= 3 and max(self.across, self.down) <= 60):
            raise InputError("the board must have from 3 to 60 inner corners each way.")
        if not 0 < self.square_mm <= 200:
            raise InputError("a square's side must be over 0 and at most 200 mm.")

    def corners(self) -> Array:
        return (self.square_mm * np.indices((1, self.down, self.across)).reshape(3, -1)[::-1].T).astype(np.float32)


@dataclass(frozen=True)
class Sighting:
    corners: Array
    rim: Array | None  # as a `Scope` has it
    picture: Array  # small


@dataclass(frozen=True)
class Calibrated:
    scope: Scope
    error_px: float  # the root of the mean square
    focal_spread: float  # its standard deviation, as a share
    coverage: float  # the share of the field that the board has been in
    errors_px: dict[str, float]  # of the views that were used
    dropped: dict[str, str]  # with the reason
    swapped: bool = False  # the eyes, as they came


def sighting(frame: Array, board: Board) -> Sighting | None:
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    small, pattern = shrunk(grey, _SEARCH_SIZE), (board.across, board.down)
    found, corners = cv2.findChessboardCorners(
        small, pattern, flags=cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
    )
    if not found:  # slower, and better with blur and glare
        found, corners = cv2.findChessboardCornersSB(small, pattern)
    if not found:
        return None
    grid = (corners.reshape(board.down, board.across, 2) + 0.5) * np.divide(grey.shape[::-1], small.shape[::-1]) - 0.5
    reach = max(int(0.45 * min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))), 2)
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.01)
    corners = cv2.cornerSubPix(grey, grid.reshape(-1, 1, 2).astype(np.float32), (reach, reach), (-1, -1), until)
    circle, picture = field_of(frame).circle, shrunk(frame, 480)
    return Sighting(corners.reshape(-1, 2), np.append(circle.centre, circle.radii[0]) if circle else None, picture)


def calibrated(sightings: Mapping[str, Sighting], board: Board, width: int, height: int) -> Calibrated:
    rims, dropped = {name: x.rim for name, x in sightings.items() if x.rim is not None}, {}
    rim = np.median(list(rims.values()), axis=0) if rims else None
    if rim is not None:
        moved = (name for name, x in rims.items() if np.abs(x - rim).max() > _MOST_MOVE * rim[2])
        dropped = dict.fromkeys(moved, "the field has moved: the scope was turned or zoomed")
    used = _unlike({name: x.corners for name, x in sightings.items() if name not in dropped})
    while True:
        if len(used) < LEAST_VIEWS:
            raise InputError(
                f"only {len(used)} different views show the whole board well. Give at least {LEAST_VIEWS}, without "
                f"turning or zooming the scope, and check that the board has {board.across}×{board.down} inner corners."
            )
        error, matrix, distortion, turns, _, spreads, _, errors = cv2.calibrateCameraExtended(
            [board.corners()] * len(used), [sightings[name].corners for name in used], (width, height), None, None
        )
        errors = errors.ravel()
        if errors.max() < max(2.5 * np.median(errors), 0.3):
            break
        dropped[used.pop(errors.argmax())] = f"its corners are {errors.max():.1f} px off: blurred, or a bent board"
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    spread = float((spreads.ravel()[:2] / matrix.diagonal()[:2]).max())
    if np.abs(normals @ normals.T).min() > np.cos(np.radians(_LEAST_TILT)) or not spread < _MOST_FOCAL_SPREAD:
        raise InputError("these views leave the focal length open. Tilt the board by about 30°, another way each time.")
    if error > _MOST_ERROR * np.hypot(width, height) or not (0 < matrix[0, 2] < width and 0 < matrix[1, 2] < height):
        raise InputError(f"the corners are {error:.1f} px off. Use a flat board, and neither zoom nor turn the scope.")
    brightest = np.max([sightings[name].picture for name in used], axis=0)
    field = field_of(brightest)
    if rim is None and field.circle:  # against a dark room, it shows only in all the views together
        scale = width / brightest.shape[1]
        rim = np.append((field.circle.centre + 0.5) * scale - 0.5, field.circle.radii[0] * scale)
    elif rim is None and field.region().mean() > 0.995:
        rim = np.zeros(3)
    seen = np.zeros(brightest.shape[:2], np.uint8)
    for name in used:
        cv2.fillConvexPoly(seen, cv2.convexHull((sightings[name].corners * len(seen) / height).astype(np.int32)), 1)
    scope, coverage = Scope(width, height, matrix, distortion.ravel(), rim), float(seen[field.region()].mean())
    return Calibrated(scope, error, spread, coverage, dict(zip(used, errors.tolist())), dropped)


def stereo_calibrated(
    left: Mapping[str, Sighting], right: Mapping[str, Sighting], board: Board, width: int, height: int
) -> Calibrated:
    """Each eye on all of its views, and then both together. The coverage is the lesser of theirs."""
    eyes = [calibrated(x, board, width, height) for x in (left, right)]
    used, dropped = (
        [x for x in eyes[0].errors_px if x in right and x not in eyes[1].dropped],
        eyes[1].dropped | eyes[0].dropped,
    )
    while True:
        if len(used) < LEAST_VIEWS:
            raise InputError(
                f"only {len(used)} views show the whole board well in both eyes. Give at least {LEAST_VIEWS}."
            )
        corners = [left[x].corners for x in used], [_in_order(right[x].corners, left[x].corners, board) for x in used]
        lenses = (x.copy() for eye in eyes for x in (eye.scope.matrix, eye.scope.distortion))
        error, *found, turn, shift, _, _, _, _, errors = cv2.stereoCalibrateExtended(
            [board.corners()] * len(used),
            *corners,
            *lenses,
            (width, height),
            None,
            None,
            flags=cv2.CALIB_USE_INTRINSIC_GUESS,
        )
        errors = errors.max(axis=1)
        if errors.max() < max(2.5 * np.median(errors), 0.3):
            break
        dropped[used.pop(errors.argmax())] = f"its eyes disagree by {errors.max():.1f} px: the board moved between them"
    if error > _MOST_ERROR * np.hypot(width, height):
        raise InputError(
            f"the eyes disagree by {error:.1f} px. Check that each pair is of one moment, and of one scope."
        )
    first, second = (replace(x.scope, matrix=k, distortion=d.ravel()) for x, k, d in zip(eyes, found[::2], found[1::2]))
    eye = RightEye(second, affine(turn, shift.ravel()))
    if swapped := bool(eye.position[0] < 0):
        first, eye = second, RightEye(first, np.linalg.inv(eye.from_left))
    check_right_eye(eye)
    spread, coverage = max(x.focal_spread for x in eyes), min(x.coverage for x in eyes)
    return Calibrated(
        replace(first, right=eye), error, spread, coverage, dict(zip(used, errors.tolist())), dropped, swapped
    )


def _in_order(corners: Array, other: Array, board: Board) -> Array:
    """A board looks the same when turned, so the eyes may have counted its corners from different ends."""
    grid = corners.reshape(board.down, board.across, 2)
    turns = (np.rot90(grid, n).reshape(-1, 2) for n in range(0, 4, 1 if board.across == board.down else 2))
    return np.ascontiguousarray(min(turns, key=lambda x: float((x - other).var(axis=0).sum())))


def _unlike(corners: Mapping[str, Array]) -> list[str]:
    """The views that differ most. A video has many of each, which would pass for more evidence than they are."""
    names, places = list(corners), np.array([np.sort(x, axis=0).ravel() for x in corners.values()])
    gaps, chosen = np.full(len(names), np.inf), list[int]()
    while len(chosen) < _MOST_VIEWS and gaps.max(initial=0) > 3:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.abs(places - places[chosen[-1]]).mean(axis=1))
    return [names[n] for n in sorted(chosen)]
