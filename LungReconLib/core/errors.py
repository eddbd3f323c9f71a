"""Errors that the user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

_PARSING_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, EOFError, RecursionError, MemoryError)
TWO_SCANS = "the whole lung and the lobes are not of one scan"
TEXT_BYTES = 2**20  # the most of a calibration, a view or a transform


class InputError(Exception):
    """Bad input. The message names the file, the cause and the way out."""


@contextmanager
def reading(path: Path, expected: str, *library_errors: type[Exception], most_bytes: float = inf) -> Iterator[None]:
    """Turns whatever a parser raises on a wrong or damaged file into a message that names the file."""
    caught: tuple[type[Exception], ...] = (*_PARSING_ERRORS, *library_errors)
    try:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        if path.stat().st_size > most_bytes:
            raise ValueError(f"it is past the limit of {most_bytes / 2**20:,.0f} MB")
        yield
    except caught as error:
        lines = str(error.__cause__ or error).strip().splitlines() or [type(error).__name__]
        cause = f"{error} is missing" if isinstance(error, KeyError) else lines[-1].strip()
        raise InputError(f"{path}: cannot be read ({cause}). Give {expected}.") from error


@contextmanager
def concerning(subject: object) -> Iterator[None]:
    """Names the file in errors from code that sees only its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def system_fault(error: OSError | MemoryError) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Close other programs, and try again. Earlier results are unchanged."
    return f"{error}. Check the disk's free space and the folder's permissions. Earlier results are unchanged."
