"""The scope's calibration and the planned view, as files."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from LungReconLib.core.camera import RightEye, Scope, View
from LungReconLib.core.errors import TEXT_BYTES, InputError, concerning, reading
from LungReconLib.core.files import json_in_any_case, replacing, write_json
from LungReconLib.core.geometry import Array, affine
from LungReconLib.core.settings import check_scope_angle

MAX_PIXELS = 2**26
_KEYS = ("image_width", "image_height", "camera_matrix", "distortion_coefficients")
_SHORTEST_FOCAL = 0.06  # of the picture's width. Below it, even a field of a third of that width spans over 140°
_STEREO, _BASELINES_MM = ("M1", "D1", "M2", "D2", "R", "T"), (0.5, 20.0)
_RIM, _RIGHT_RIM, _ANGLE, _MADE_BY = "field_circle", "right_field_circle", "scope_angle", "lungrecon"


def read_scope(path: Path) -> Scope:
    expected = f"OpenCV's YAML, XML or JSON with {', '.join(_KEYS)}; or for stereo, the size and {', '.join(_STEREO)}"
    with reading(path, expected, most_bytes=TEXT_BYTES):
        storage = _parsed(path.read_text(encoding="utf-8-sig"))
        nodes = {key.strip().lower(): storage.getNode(key) for key in storage.root().keys()}  # noqa: SIM118

        def numbers(key: str) -> Array:
            return _numbers(nodes.get(key.lower(), cv2.FileNode()), key)

        def lens(matrix: str, distortion: str, rim: str) -> Scope:
            size, circle = (
                (int(numbers(key)[0]) for key in _KEYS[:2]),
                numbers(rim).reshape(3) if rim in nodes else None,
            )
            return Scope(next(size), next(size), numbers(matrix).reshape(3, 3), numbers(distortion), circle)

        stereo = "m1" in nodes
        scope = lens(*_STEREO[:2], _RIM) if stereo else lens(*_KEYS[2:], _RIM)
        angle = float(numbers(_ANGLE)[0]) if _ANGLE in nodes else None
        with concerning(path):
            check_scope_angle(angle or 0)
            right = _right_eye(lens(*_STEREO[2:4], _RIGHT_RIM), numbers("R"), numbers("T")) if stereo else None
        # As OpenCV's sample program and ROS mark it.
        model = nodes["distortion_model"].string().lower() if "distortion_model" in nodes else ""
        if model in ("equidistant", "fisheye") or ("fisheye_model" in nodes and nodes["fisheye_model"].real()):
            raise InputError(f"{path}: is of the fisheye model. Calibrate with OpenCV's usual one, as LungRecon does.")
    for eye in (scope, right.lens) if right else (scope,):
        _check_lens(path, eye)
    return replace(scope, angle=angle, right=right)


def _right_eye(lens: Scope, turn: Array, shift: Array) -> RightEye:
    """The turn is a matrix or a Rodrigues vector."""
    turn = cv2.Rodrigues(turn)[0] if len(turn) == 3 else turn.reshape(3, 3)
    if not (np.allclose(turn @ turn.T, np.eye(3), atol=1e-3) and np.trace(turn) > 2.8):
        raise InputError("R must be the small rotation from the left camera to the right one.")
    check_right_eye(eye := RightEye(lens, affine(turn, shift.reshape(3))))
    return eye


def check_right_eye(eye: RightEye) -> None:
    if not _BASELINES_MM[0] <= eye.baseline_mm <= _BASELINES_MM[1]:
        raise InputError(
            f"the eyes are {eye.baseline_mm:.3g} mm apart, as no scope's are. Give lengths in millimetres."
        )
    if eye.position[0] < 0.9 * eye.baseline_mm:
        raise InputError("the second camera is not to the right of the first. Give the left eye first.")


def _check_lens(path: Path, scope: Scope) -> None:
    (fx, skew, cx), (_, fy, cy), last_row = scope.matrix
    if min(scope.width, scope.height) < 16 or scope.width * scope.height > MAX_PIXELS:
        raise InputError(f"{path}: the picture size must be from 16×16 to {MAX_PIXELS:,} pixels.")
    if 0 < min(fx, fy) < _SHORTEST_FOCAL * max(scope.width, scope.height):
        raise InputError(
            f"{path}: a focal length of {min(fx, fy):.3g} pixels is no lens's, and may be in millimetres. "
            "Divide it by the size of a pixel, or calibrate with LungRecon."
        )
    if min(fx, fy) < 1 or skew or list(last_row) != [0, 0, 1] or not (0 < cx < scope.width and 0 < cy < scope.height):
        raise InputError(f"{path}: camera_matrix must be [fx 0 cx; 0 fy cy; 0 0 1], with (cx, cy) in the picture.")
    if len(scope.distortion) not in (4, 5, 8, 12, 14):
        raise InputError(f"{path}: distortion_coefficients must be OpenCV's 4, 5, 8, 12 or 14 numbers.")
    if np.abs(scope.distortion[2:4]).max() > 0.5:
        raise InputError(f"{path}: no lens has that tangential distortion. Write k1, k2, p1, p2, with decimal points.")


def _parsed(text: str) -> cv2.FileStorage:
    try:
        return cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    except (cv2.error, SystemError) as error:
        where = re.search(r"\((\d+)\): (.*)'", str(error.__cause__ or error))
        raise ValueError(f"line {where[1]}: {where[2]}" if where else "it is in none of these forms") from None


def _numbers(node: cv2.FileNode, key: str) -> Array:
    """A number, a list, a list of rows, or a matrix with its `data`."""
    if node.empty() or node.isNone():
        raise KeyError(key)
    if node.isMap():
        return _numbers(node.getNode("data"), key)
    if node.isSeq():
        return np.concatenate([_numbers(node.at(n), key) for n in range(node.size())])
    with suppress(ValueError):
        return np.asarray_chkfinite([node.string() if node.isString() else node.real()], float)
    raise ValueError(f"{key} holds something that is not a number")


def is_our_scope(path: Path) -> bool:
    with path.open("rb") as file:
        return _MADE_BY.encode() in file.read(4096)


def write_scope(path: Path, scope: Scope, **figures: float) -> None:
    kind = path.suffix.lower() if path.suffix.lower() in (".xml", ".json") else ".yaml"
    storage = cv2.FileStorage(kind, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    content: dict[str, Any] = dict(zip(_KEYS, (scope.width, scope.height, scope.matrix, scope.distortion[None])))
    if right := scope.right:
        lenses = [content.pop(key) for key in _KEYS[2:]] + [right.lens.matrix, right.lens.distortion[None]]
        content |= dict(zip(_STEREO, (*lenses, right.from_left[:3, :3].copy(), right.from_left[:3, 3:].copy())))
    rims = {_RIM: scope.rim, _RIGHT_RIM: right.lens.rim if right else None}
    content |= {key: rim[None] for key, rim in rims.items() if rim is not None}
    content |= {} if scope.angle is None else {_ANGLE: scope.angle}
    for key, value in {**content, "made_by": _MADE_BY, **figures}.items():
        storage.write(key, value)
    with replacing(path) as aside:
        aside.write_text(storage.releaseAndGetString(), encoding="utf-8")


def read_view(path: Path) -> View:
    with reading(path, 'JSON with "position", "focal_point" and "view_up" in RAS', most_bytes=TEXT_BYTES):
        content = json_in_any_case(path)
        with concerning(path):
            return View.from_json(content)


def write_view(path: Path, view: View) -> None:
    write_json(path, view.to_json())
