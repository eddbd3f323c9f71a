"""Points of the CT that the user has found in frames, as a file."""

import json
from pathlib import Path

import numpy as np

from LungReconLib.core.errors import TEXT_BYTES, InputError, reading
from LungReconLib.core.landmark import MOST_LANDMARKS, Landmark

_FORM = '[{"name": "tip", "ct": [R, A, S], "frames": {"000": [x, y]}}]'


def read_landmarks(path: Path) -> dict[str, list[Landmark]]:
    """By frame."""
    found: dict[str, list[Landmark]] = {}
    with reading(path, f"JSON like {_FORM}", most_bytes=64 * TEXT_BYTES):
        content = json.loads(path.read_bytes())
        for n, entry in enumerate([content] if isinstance(content, dict) else content, 1):
            name, position = str(entry.get("name") or f"landmark {n}"), np.array(entry["ct"], float).reshape(3)
            for frame, pixel in entry["frames"].items():
                found.setdefault(frame, []).append(Landmark(name, position, np.array(pixel, float).reshape(2)))
                if not np.isfinite([*position, *found[frame][-1].pixel]).all():
                    raise ValueError("a number is not finite")
    if max(map(len, found.values()), default=0) > MOST_LANDMARKS:
        raise InputError(f"{path}: a frame has over {MOST_LANDMARKS} landmarks. Keep the surest.")
    return found
