"""How a message crosses between Slicer and a worker: as JSON with arrays and the dataclasses of core, in one file."""

import json
import pkgutil
from pathlib import Path
from typing import Any

import numpy as np

REPLIES, FOLDERS = "replies.jsonl", "folders.json"
_CORE = "LungReconLib.core."
_KIND = "\0kind"  # no name that a user can type


def write_message(path: Path, content: Any) -> None:
    arrays = []

    def encoded(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {_KIND: "array"}
        if isinstance(value, Path):
            return {_KIND: "path", "name": str(value.absolute())}
        if isinstance(value, np.generic):
            return value.item()
        return {_KIND: f"{type(value).__module__.removeprefix(_CORE)}:{type(value).__name__}", **vars(value)}

    text = json.dumps(content, default=encoded)
    with path.open("wb") as file:  # one .npy after another: an npz's checksums take longer than a video's frame
        for array in (np.frombuffer(text.encode(), np.uint8), *arrays):
            np.save(file, array, allow_pickle=False)


def take_message(path: Path) -> Any:
    """Reads the message and removes its file."""
    with path.open("rb") as file:

        def decoded(value: dict[str, Any]) -> Any:
            kind = value.pop(_KIND, None)
            if kind in ("array", "path"):
                return np.load(file) if kind == "array" else Path(value["name"])
            return pkgutil.resolve_name(_CORE + kind)(**value) if kind else value

        content = json.loads(np.load(file).tobytes(), object_hook=decoded)
    path.unlink()
    return content
