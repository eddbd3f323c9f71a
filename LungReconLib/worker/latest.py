"""Remembering a result while its inputs stay the same."""

from collections.abc import Callable
from typing import Any


def latest[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """As `lru_cache(1)`, for messages, which can be compared but not hashed."""
    kept: list[Any] = [None, None]

    def remembering(*arguments: P.args, **keywords: P.kwargs) -> T:
        if kept[0] != (arguments, keywords):
            kept[:] = (arguments, keywords), function(*arguments, **keywords)
        return kept[1]

    return remembering
