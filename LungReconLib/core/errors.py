"""Errors that the user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PARSING_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, EOFError)


class InputError(Exception):
    """Bad input. The message names the file, the cause and the way out."""


@contextmanager
def reading(path: Path, expected: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Turns whatever a parser raises on a wrong or damaged file into a message that names the file."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    caught: tuple[type[Exception], ...] = (*_PARSING_ERRORS, *library_errors)
    try:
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
