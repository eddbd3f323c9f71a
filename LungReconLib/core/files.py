"""Writing files so that a crash or a full disk leaves the earlier one whole."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from LungReconLib.core.errors import InputError

PathLike = str | os.PathLike[str]


def paths_of(given: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def optional_path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path of the same name to write to, which takes the place of `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not by tempfile: on Windows its folders are private, and a file that is renamed out of one stays so.
    (folder := path.with_name(f".lungrecon-{uuid.uuid4().hex[:12]}")).mkdir()
    try:
        yield (aside := folder / path.name)
        aside.replace(path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as aside:
        aside.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def json_in_any_case(path: Path) -> Any:
    """With its keys in lower case: an optional key that was typed otherwise would be passed over without a word."""
    return json.loads(path.read_bytes(), object_pairs_hook=lambda pairs: {k.strip().lower(): v for k, v in pairs})


def in_utf8(path: Path) -> str:
    """For ITK and VTK, which take no other encoding whatever the system's, and abort on a name that is not in it."""
    try:
        return os.fsencode(path).decode()
    except UnicodeDecodeError:
        raise InputError(f"the path {str(path)!a} is in an old encoding. Rename it.") from None


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, without the hidden ones that file managers leave."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def unused_name(name: str, taken: Container[str]) -> str:
    """The name, or else `name 2`, `name 3` and so on."""
    return next(x for n in count(1) if (x := name if n == 1 else f"{name} {n}") not in taken)


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
