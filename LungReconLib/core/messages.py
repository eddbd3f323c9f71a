"""What passes between Slicer and a worker: JSON with arrays and the shared values, in one npz file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from LungReconLib.core.camera import Scope, View
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.settings import Settings
from LungReconLib.core.structure import Structure
from LungReconLib.core.uncertainty import Uncertainty

REPLIES = "replies.jsonl"
_KINDS = (Estimate, Landmark, Mesh, Refusal, Scope, Settings, Structure, Uncertainty, View)
_VALUES = {kind.__name__: kind for kind in _KINDS}
_KIND = "\0kind"  # no name that a user can type


def write_message(path: Path, content: Any) -> None:
    arrays = []

    def encoded(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {_KIND: "array", "name": f"arr_{len(arrays)}"}
        if isinstance(value, Path):
            return {_KIND: "path", "name": str(value.absolute())}
        if isinstance(value, np.generic):
            return value.item()
        return {_KIND: _VALUES[type(value).__name__].__name__, **vars(value)}

    text = json.dumps(content, default=encoded)
    np.savez(path, np.frombuffer(text.encode(), np.uint8), *arrays)


def take_message(path: Path) -> Any:
    """Reads the message and removes its file."""
    with np.load(path, allow_pickle=False) as arrays:

        def decoded(value: dict[str, Any]) -> Any:
            kind = value.pop(_KIND, None)
            if kind in ("array", "path"):
                return arrays[value["name"]] if kind == "array" else Path(value["name"])
            return _VALUES[kind](**value) if kind else value

        content = json.loads(arrays["arr_0"].tobytes(), object_hook=decoded)
    path.unlink()
    return content
