"""The scope's calibration and the planned view, as files."""

import json
from pathlib import Path

import cv2
import numpy as np

from LungReconLib.core.camera import Scope, View
from LungReconLib.core.errors import InputError, concerning, reading
from LungReconLib.core.files import replacing, write_json
from LungReconLib.core.geometry import Array

MAX_PIXELS = 2**26
_KEYS = ("image_width", "image_height", "camera_matrix", "distortion_coefficients")
_RIM, _MADE_BY = "field_circle", "lungrecon"


def read_scope(path: Path) -> Scope:
    with reading(path, f"OpenCV's YAML, XML or JSON with {', '.join(_KEYS)}", cv2.error, SystemError):
        storage = cv2.FileStorage(path.read_text(encoding="utf-8-sig"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        width, height, matrix, distortion = (_numbers(storage.getNode(key), key) for key in _KEYS)
        rim = None if storage.getNode(_RIM).empty() else _numbers(storage.getNode(_RIM), _RIM).reshape(3)
        scope = Scope(int(width[0]), int(height[0]), matrix.reshape(3, 3), distortion, rim)
    (fx, skew, cx), (_, fy, cy), last_row = scope.matrix
    if min(scope.width, scope.height) < 16 or scope.width * scope.height > MAX_PIXELS:
        raise InputError(f"{path}: the picture size must be from 16×16 to {MAX_PIXELS:,} pixels.")
    if min(fx, fy) < 1 or skew or list(last_row) != [0, 0, 1] or not (0 < cx < scope.width and 0 < cy < scope.height):
        raise InputError(f"{path}: camera_matrix must be [fx 0 cx; 0 fy cy; 0 0 1], with (cx, cy) in the picture.")
    if len(distortion) not in (4, 5, 8, 12, 14):
        raise InputError(f"{path}: distortion_coefficients must be OpenCV's 4, 5, 8, 12 or 14 numbers.")
    return scope


def _numbers(node: cv2.FileNode, key: str) -> Array:
    """A number, a list, a list of rows, or a matrix with its `data`."""
    if node.empty() or node.isNone():
        raise KeyError(key)
    if node.isMap():
        return _numbers(node.getNode("data"), key)
    if node.isSeq():
        return np.concatenate([_numbers(node.at(n), key) for n in range(node.size())])
    if node.isString() or not np.isfinite(node.real()):
        raise ValueError(f"{key} holds something that is not a number")
    return np.array([node.real()])


def is_our_scope(path: Path) -> bool:
    with path.open("rb") as file:
        return _MADE_BY.encode() in file.read(4096)


def write_scope(path: Path, scope: Scope, **figures: float) -> None:
    kind = path.suffix.lower() if path.suffix.lower() in (".xml", ".json") else ".yaml"
    storage = cv2.FileStorage(kind, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in zip(_KEYS, (scope.width, scope.height, scope.matrix, scope.distortion[None])):
        storage.write(key, value)
    if scope.rim is not None:
        storage.write(_RIM, scope.rim[None])
    for key, figure in {"made_by": _MADE_BY, **figures}.items():
        storage.write(key, figure)
    with replacing(path) as aside:
        aside.write_text(storage.releaseAndGetString(), encoding="utf-8")


def read_view(path: Path) -> View:
    with reading(path, 'JSON with "position", "focal_point" and "view_up" in RAS'):
        content = json.loads(path.read_bytes())
        with concerning(path):
            return View.from_json(content)


def write_view(path: Path, view: View) -> None:
    write_json(path, view.to_json())
