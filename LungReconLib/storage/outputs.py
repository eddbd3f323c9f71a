"""A step replaces what it wrote before, and nothing else; only once the new files are whole; and one job at a time."""

import json
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from LungReconLib.core.errors import InputError

IsOurs = Callable[[Path], bool]


def claim(path: Path, is_ours: IsOurs) -> None:
    if path.is_dir() or (path.exists() and path.stat().st_size and not is_ours(path)):
        raise InputError(f"{path}: exists, and this command did not write it. Choose another output, or remove it.")


@contextmanager
def reserved(output: Path) -> Iterator[Path]:
    """Keeps other jobs from this output. Yields a hidden folder beside it, from which files are renamed into place.

    The system lifts the lock of a job that is killed, and the next job clears what that has left.
    """
    stage = output.parent / f".lungrecon-{zlib.crc32(bytes(Path(output.name.casefold()))):08x}"
    with ExitStack() as stack:
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock := stage.with_suffix(".lock"), timeout=0))
            stack.callback(_clear, stage, lock)
            shutil.rmtree(stage, ignore_errors=True)
            stage.mkdir()
        except Timeout:
            raise InputError(f"{output}: another job is writing it. Wait for that, or choose another output.") from None
        except OSError as error:
            raise InputError(
                f"{output.parent}: cannot be written to ({error.strerror}). Choose another output."
            ) from error
        yield stage


def _clear(stage: Path, lock: Path) -> None:
    shutil.rmtree(stage, ignore_errors=True)
    with suppress(OSError):  # Windows keeps a file that is open
        lock.unlink()


@contextmanager
def writing(outputs: Mapping[Path, IsOurs]) -> Iterator[list[Path]]:
    """Yields a path to write to for each of these files of one folder.

    It goes around the work, so that a wrong or read-only output costs the user no wait.
    """
    with reserved(next(iter(outputs))) as stage:
        for path, is_ours in outputs.items():
            claim(path, is_ours)
        yield [stage / path.name for path in outputs]
        for path, is_ours in outputs.items():  # the work may have taken minutes
            claim(path, is_ours)
        for path in outputs:
            (stage / path.name).replace(path)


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
    return path.parent / (path.name + ending)
