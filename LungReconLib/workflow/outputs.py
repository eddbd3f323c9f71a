"""A step replaces what it wrote before, and nothing else."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from LungReconLib.core.errors import InputError


def claim(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """Called before the work, so that a wrong or read-only output costs the user no wait."""
    if path.is_dir() or (path.exists() and path.stat().st_size and not is_ours(path)):
        raise InputError(f"{path}: exists, and this command did not write it. Choose another output, or remove it.")
    with staging(path.parent):
        pass


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A hidden folder within `folder`, from which finished files are renamed into place."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(prefix=".lungrecon-", dir=folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written to ({error.strerror}). Choose another output.") from error
    with temporary as name:
        yield Path(name)


def json_head(path: Path) -> Any:
    """Without reading the frames of an estimates.json, of which a video has many."""
    with path.open("rb") as file:
        lines = list(takewhile(lambda line: line.rstrip() != b' "frames": [', file))
        return json.loads(b"".join(lines) + (b'"frames": []}' if file.read(1) else b""))


def is_our_json(path: Path, key: str) -> bool:
    """`key` tells one step's file from another's."""
    try:
        content = json_head(path)
        return str(content["program"]).startswith("lungrecon ") and key in content
    except (OSError, ValueError, LookupError, TypeError):
        return False


def beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)
