"""The worker process.

Each line on standard input names a request's file in the folder where the worker runs. Replies are ASCII JSON lines
appended to a file there, so no pipe can fill up. It ends at once when its standard input closes, as when Slicer dies.
"""

import gc
import json
import logging
import os
import pkgutil
import queue
import threading
import traceback
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from LungReconLib.core.errors import InputError, system_fault
from LungReconLib.core.message_files import REPLIES, take_message, write_message
from LungReconLib.core.progress import Step

_PACKAGES = {"torch": "torch.nn:Conv2d", "numba": "numba:njit", "opencv-python-headless": "cv2:remap", "av": "av:open"}


@cache
def _replies() -> BinaryIO:
    return Path(REPLIES).open("ab", buffering=0)


def _send(**content: Any) -> None:
    _replies().write(json.dumps(content).encode() + b"\n")


def progress(step: Step) -> None:
    _send(progress=asdict(step))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _send(notice=record.getMessage())


def _requests() -> "queue.Queue[str]":
    # On Windows, a thread that waits on standard input blocks libraries from loading; so it waits on a copy.
    lifeline, requests = os.fdopen(os.dup(0)), queue.Queue[str]()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        for line in lifeline:
            requests.put(line.strip())
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    return requests


def broken_packages() -> list[str]:
    """An install that broke off, as at Windows' limit on paths, leaves its metadata behind."""
    broken = []
    for package, needed in _PACKAGES.items():
        try:
            pkgutil.resolve_name(needed)
        except (ImportError, OSError, AttributeError):
            broken.append(package)
    return broken


def answer(path: Path) -> None:
    """The result takes the request's file."""
    log, notices = logging.getLogger("LungReconLib"), _Notices()
    log.addHandler(notices)
    try:
        step, arguments, keywords = take_message(path)
        write_message(path, pkgutil.resolve_name(f"LungReconLib.worker.{step}")(*arguments, **keywords))
        _send(result=path.name)
    except InputError as error:
        _send(refusal=str(error))
    except Exception as error:
        if broken := broken_packages():
            _send(broken=broken)
        elif isinstance(error, OSError | MemoryError):
            _send(refusal=system_fault(error))
        else:
            _send(failure=traceback.format_exc())
    finally:
        log.removeHandler(notices)


def serve() -> None:
    gc.set_threshold(100_000)  # importing torch makes a million lasting objects
    requests = _requests()
    while True:
        answer(Path(requests.get()))
