"""The worker process.

Each line on standard input names a request's file in the worker's folder. Replies are ASCII JSON lines appended to a
file there, so no pipe can fill up. The worker ends at once when its standard input closes, as when Slicer dies.
"""

import gc
import json
import logging
import os
import queue
import threading
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any

from LungReconLib.core.errors import InputError, system_fault
from LungReconLib.core.messages import REPLIES, take_message, write_message
from LungReconLib.worker.steps import Steps


class _Replies(logging.Handler):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._file = (folder / REPLIES).open("ab", buffering=0)

    def send(self, **content: Any) -> None:
        self._file.write(json.dumps(content).encode() + b"\n")

    def emit(self, record: logging.LogRecord) -> None:
        self.send(notice=record.getMessage())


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


def serve(folder_name: str) -> None:
    folder = Path(folder_name)
    gc.set_threshold(100_000)  # importing torch makes a million lasting objects
    requests, replies = _requests(), _Replies(folder)
    logging.getLogger("LungReconLib").addHandler(replies)
    steps = Steps(lambda step: replies.send(progress=asdict(step)))
    while True:
        path = folder / requests.get()
        try:
            write_message(path, steps.run(**take_message(path)))
            replies.send(result=path.name)
        except InputError as error:
            replies.send(refusal=str(error))
        except (OSError, MemoryError) as error:
            replies.send(refusal=system_fault(error))
        except Exception:
            replies.send(failure=traceback.format_exc())
