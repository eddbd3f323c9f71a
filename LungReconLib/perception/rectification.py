"""Rectifying a stereo pair, and correcting its calibration by the tissue that it shows."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from LungReconLib.core.camera import RightEye, Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array, affine, unit
from LungReconLib.perception.texture import Texture
from LungReconLib.scope.canvas import field_rays
from LungReconLib.scope.lens import square_pinhole, to_pinhole, turned

NEAREST_MM = 14.0  # that is measured
FINE, QUICK = 260_000, 100_000  # rectified pixels
_CORNERS, _RADIUS = 120, 6
_MOST_DRIFT_RAD, _MOST_REFOCUS = 0.035, 0.06
_LEAST_LIKENESS, _LEAST_MATCHES = 0.75, 15
_MOST_VERTICAL_RAD = 0.002  # the median that may be left after the correction
UNLIKE = (
    "the two eyes do not show the same tissue: check that they are a pair, and of this calibration; or wipe the lens"
)
_CHANGED = "the eyes no longer fit the stereo calibration, by more than can be corrected: calibrate again"


class StereoFault(InputError):
    """This pair cannot be used, and others may be good."""


@dataclass(frozen=True)
class Rectified:
    """Both eyes through one pinhole camera, turned so that a point shows in the same row of each."""

    scope: Scope
    pinhole: Scope
    turn: Array  # from the left camera's frame
    left: Texture
    right: Texture
    brightness: Array  # of the left
    right_picture: Array  # as it came

    @property
    def eye(self) -> RightEye:
        assert self.scope.right
        return self.scope.right

    @property
    def most_disparity(self) -> int:
        return round(self.pinhole.matrix[0, 0] * self.eye.baseline_mm / NEAREST_MM)


class Rectifier:
    def __init__(self, scope: Scope, left_field: Array, right_field: Array, pixels: int = FINE) -> None:
        self._scope, self._fields = scope, [x.view(np.uint8) * np.uint8(255) for x in (left_field, right_field)]
        rays = np.vstack([field_rays(left_field, scope), [[-0.1, -0.1], [0.1, 0.1]]])
        self._pinhole = square_pinhole(rays, scope, pixels)

    def rectified(self, left: Array, right: Array) -> Rectified:
        """With the calibration corrected. Raises `StereoFault` if it cannot be."""
        given = self._as_calibrated(self._scope, left, right)
        return self._as_calibrated(_corrected(given, *_matches(given)), left, right)

    def are_swapped(self, left: Array, right: Array) -> bool:
        """Swapped eyes put tissue beyond infinity or, if they converge, show dark tissue nearer than lit tissue."""
        if cv2.norm(left, right, cv2.NORM_L1) < 0.5 * left.size:
            raise StereoFault("both pictures are of the same eye: give the other eye too")
        given = self._plausibility(left, right)
        if given < 1.2 and (swapped := self._plausibility(right, left)) > given + 0.6:
            given = -swapped
        if abs(given) < 0.3:
            raise StereoFault(UNLIKE)
        return given < 0

    def _plausibility(self, left: Array, right: Array) -> float:
        """From 0, for a pair that cannot be in this order, to 2."""
        rays, moves = _matches(pair := self._as_calibrated(self._scope, left, right))
        if len(rays) < _LEAST_MATCHES or (moves[:, 0] > 0).mean() < 0.85:
            return 0.0
        x, y = np.rint(rays * pair.pinhole.matrix[0, 0] + pair.pinhole.matrix[:2, 2]).astype(int).T
        brightness = cv2.blur(pair.brightness, (15, 15))[y, x]
        return 1 + float(np.nan_to_num(np.corrcoef(moves[:, 0].argsort().argsort(), brightness)[0, 1]))

    def _as_calibrated(self, scope: Scope, left: Array, right: Array) -> Rectified:
        assert scope.right
        across = unit(scope.right.position)
        down = unit(np.cross([0, 0, 1], across))
        turn, pinhole, textures, pictures = np.array([across, down, np.cross(across, down)]), self._pinhole, [], []
        eyes = (scope, turn), (scope.right.lens, turn @ scope.right.from_left[:3, :3].T)
        for picture, field, (lens, own) in zip((left, right), self._fields, eyes):
            picture, field = (turned(to_pinhole(x, lens, pinhole), pinhole, own) for x in (picture, field))
            textures.append(Texture.of(picture, cv2.erode((field > 250).view(np.uint8), None, iterations=3)))
            pictures.append(picture)
        return Rectified(scope, pinhole, turn, textures[0], textures[1], pictures[0][..., 0], right)


def _matches(pair: Rectified) -> tuple[Array, Array]:
    """Rays of the left eye, and how far left of and above each the right one shows the same tissue, in radians."""
    left, right, focal, side = pair.left.fine, pair.right.fine, pair.pinhole.matrix[0, 0], 2 * _RADIUS + 1
    allowed = cv2.erode(pair.left.own, np.ones((side, side), np.uint8), borderValue=0)
    corners, found = cv2.goodFeaturesToTrack(left, _CORNERS, 0.003, 16, mask=allowed, blockSize=7), []
    rows, columns = round(_MOST_DRIFT_RAD * focal) + _RADIUS, pair.most_disparity + _RADIUS
    for x, y in [] if corners is None else corners.reshape(-1, 2).astype(int).tolist():
        first, top = max(x - columns, 0), max(y - rows, 0)
        patch = left[y - _RADIUS : y + _RADIUS + 1, x - _RADIUS : x + _RADIUS + 1]
        scores = cv2.matchTemplate(
            right[top : y + rows + 1, first : x + columns // 3 + side], patch, cv2.TM_CCOEFF_NORMED
        )
        _, best, _, (u, v) = cv2.minMaxLoc(scores)
        scores[max(v - 3, 0) : v + 4, max(u - 3, 0) : u + 4] = 0
        if best > max(_LEAST_LIKENESS, scores.max() + 0.05):
            found.append([x, y, first + u + _RADIUS, top + v + _RADIUS])
    if not found:
        return np.zeros((0, 2)), np.zeros((0, 2))
    ours, theirs = (x.copy() for x in np.hsplit(np.array(found, np.float32), 2))
    theirs = cv2.calcOpticalFlowPyrLK(
        left, right, ours, theirs, winSize=(side, side), maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )[0]
    return (ours - pair.pinhole.matrix[:2, 2]) / focal, (ours - theirs) / focal


def _corrected(pair: Rectified, rays: Array, moves: Array) -> Scope:
    """Vertical disparity shows the right eye's pitch, roll and zoom against the left. Its yaw hides in the depths."""
    if len(rays) < _LEAST_MATCHES:
        raise StereoFault(UNLIKE)
    (x, y), vertical = (rays - moves).T, moves[:, 1]
    slopes, numbers = np.column_stack([-1 - y * y, x, -y]), np.array([-np.median(vertical), 0, 0])
    for noise in (0.008, 0.003, 0.001, 0.001):
        weighted = slopes.T / (noise**2 + (vertical - slopes @ numbers) ** 2)
        numbers = np.linalg.solve(weighted @ slopes + np.eye(3) / 0.01**2, weighted @ vertical)
    (pitch, roll, zoom), eye = numbers, pair.eye
    if np.median(np.abs(vertical - slopes @ numbers)) > _MOST_VERTICAL_RAD or abs(zoom) > _MOST_REFOCUS:
        raise StereoFault(_CHANGED)
    turn = eye.from_left[:3, :3] @ pair.turn.T @ cv2.Rodrigues(np.array([pitch, 0, roll]))[0].T @ pair.turn
    lens = replace(eye.lens, matrix=eye.lens.matrix @ np.diag([1 + zoom, 1 + zoom, 1]))
    # Whatever has moved the eyes that far up and down has likely moved them as far sideways.
    return replace(
        pair.scope, right=RightEye(lens, affine(turn, -turn @ eye.position), float(np.hypot(pitch, zoom / 4)))
    )
