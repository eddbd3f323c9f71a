"""The folder through which Slicer and its workers talk. It holds the patient's anatomy, so it must not outlive them."""

import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

_PREFIX, _LOCK = "LungRecon-", "in use"
_UNMARKED_S = 24 * 3600  # a folder without a lock is being made, or is of an earlier version, which may still run


class Workspace:
    """Readable by this user alone. The system lifts its lock when this process ends, however it does."""

    def __init__(self, parent: Path) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        self._lock = _locked(self.path / _LOCK)

    def remove(self) -> None:
        self._lock.close()
        shutil.rmtree(self.path, ignore_errors=True)


def _locked(path: Path) -> IO[bytes]:
    """Raises OSError while another holds it. Slicer ships no library for this."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("ab"))
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        stack.pop_all()
        return file


def remove_abandoned(parent: Path) -> None:
    """Those of a Slicer that was killed."""
    for folder in parent.glob(_PREFIX + "?" * 8):
        with suppress(OSError):
            if (folder / _LOCK).exists() or time.time() - folder.stat().st_mtime > _UNMARKED_S:
                _locked(folder / _LOCK).close()
                shutil.rmtree(folder)
