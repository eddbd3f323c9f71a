"""Calling a worker's functions from a job. Their modules cannot load in Slicer, but mypy checks each call against them.

plan = yield from ask(remote.lung.plan, source)
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from LungReconLib.client.jobs import Request, Work
from LungReconLib.core.progress import Progress

__all__ = ["ask", "ask_apart", "files", "frames", "long_jobs", "lung", "outlines", "videos"]

if TYPE_CHECKING:
    from LungReconLib.worker import files, frames, long_jobs, lung, outlines, videos
else:

    class _Module:
        def __init__(self, name: str) -> None:
            self._name = name

        def __getattr__(self, function: str) -> str:
            return f"{self._name}:{function}"

    files, frames, long_jobs, lung, outlines, videos = map(_Module, __all__[2:])


def ask[**P, T](function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> Work[T]:
    """Of the worker that stays warm."""
    return (yield Request(str(function), arguments, keywords))


def ask_apart[**P, T](
    on_progress: Progress | None, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs
) -> Work[T]:
    """Of a process of its own."""
    return (yield Request(str(function), arguments, keywords, True, on_progress))
