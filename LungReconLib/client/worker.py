"""A worker process, seen from Slicer. Nothing here waits for it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import LungReconLib
from LungReconLib.core.message_files import FOLDERS, REPLIES, write_message

# Slicer's launcher sets PYTHONPATH afresh, and garbles arguments that are not ASCII. So the folders go in by a file.
_START = (
    f"import json, sys; sys.path[:0] = json.load(open({FOLDERS!r}));"
    "from LungReconLib.worker.server import serve; serve()"
)


class WorkerError(Exception):
    """The worker died, or met a fault of ours."""


class Worker:
    def __init__(self, python: str, workspace: Path, package_folders: Sequence[Path] = ()) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="worker-", dir=workspace))
        (self.folder / REPLIES).touch()
        self._replies, self._unread, self._requests = (self.folder / REPLIES).open("rb"), b"", 0
        folders = [*package_folders, Path(LungReconLib.__file__).parents[1]]
        (self.folder / FOLDERS).write_text(json.dumps(list(map(str, folders))), encoding="ascii")
        with (self.folder / "log.txt").open("wb") as log:
            self.process = subprocess.Popen(
                [python, "-c", _START],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                bufsize=0,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def ask(self, step: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self._requests += 1
        name = f"{self._requests}.message"
        write_message(self.folder / name, [step, arguments, keywords])
        assert self.process.stdin
        with contextlib.suppress(OSError):  # if it has died, `replies` says so
            self.process.stdin.write(name.encode() + b"\n")

    def replies(self) -> list[dict[str, Any]]:
        alive = self.alive  # before reading, so that its last words are not missed
        *lines, self._unread = (self._unread + self._replies.read()).split(b"\n")
        if not lines and not alive:
            last = (self.folder / "log.txt").read_text(errors="replace").strip().splitlines()[-1:]
            raise WorkerError(
                f"The background process stopped unexpectedly (exit code {self.process.returncode}). "
                f"It may have run out of memory or disk space; make room and try again. {''.join(last)}".strip()
            )
        return [json.loads(line) for line in lines]

    def stop(self) -> None:
        """Ends the whole process tree: in Slicer, the process that we start is only a launcher."""
        if sys.platform == "win32":
            command = ["taskkill", "/F", "/T", "/PID", str(self.process.pid)]
            if self.alive:
                subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW, check=False)
        elif self.process.returncode is None:  # once reaped, its number may be another program's
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait()
        self._replies.close()
