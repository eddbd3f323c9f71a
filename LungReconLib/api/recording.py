"""Keeping a live feed for a study: the video, what was shown over it, and the estimates."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from LungReconLib.api.result import Result
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import unused_name, visible
from LungReconLib.core.geometry import Array
from LungReconLib.scope.video import frame_name, video_writer

ESTIMATE_LINES = "estimates.jsonl"
_RATE, _MOST_WAITING = 25, 2


class Recorder:
    """Everything is written as it comes, so a crash loses only the last moment. A new size begins a new part."""

    def __init__(self, folder: Path) -> None:
        if folder.is_file() or (folder.is_dir() and visible(folder)):
            raise InputError(f"{folder}: holds other files. Record into a new or empty folder.")
        self.folder, self.frames, self.delays = folder, 0, deque[float](maxlen=10_000)
        self._last, self._count = 0.0, 0
        self._files, self._sizes = ExitStack(), list[tuple[int, ...]]()
        self._thread, self._waiting = ThreadPoolExecutor(1), deque[Future[None]]()

    def add(self, result: Result) -> None:
        """It is drawn and written while the next frame is tracked."""
        if result.frame is not None:
            self._waiting.append(self._thread.submit(self._write, result))
        while self._waiting and (len(self._waiting) >= _MOST_WAITING or self._waiting[0].done()):
            self._waiting.popleft().result()

    def close(self) -> None:
        with self._files, self._thread:
            while self._waiting:
                self._waiting.popleft().result()

    def _write(self, result: Result) -> None:
        assert result.frame is not None and result.seconds is not None
        pictures = {"video": result.frame, "overlay": result.overlay()}
        if result.right_eye and result.right is not None:
            pictures |= {"right": result.right} | (
                {} if result.packing else {"overlay-right": result.right_eye.overlay()}
            )
        self.delays.append(time.monotonic() - result.seconds)
        if [x.shape for x in pictures.values()] != self._sizes:
            self._begin(pictures, result.seconds)
        # Matroska counts in milliseconds, and two frames must not share one.
        self._last = max(result.seconds - self._start, self._last + 0.002)
        for write, picture in zip(self._writers, pictures.values()):
            write(picture, self._last)
        record = result.record() | {"name": frame_name(self._count), "seconds": round(self._last, 3)}
        print(json.dumps(record, allow_nan=False), file=self._lines, flush=True)
        self._count, self.frames = self._count + 1, self.frames + 1

    def _begin(self, pictures: dict[str, Array], seconds: float) -> None:
        self._files.close()
        self.folder.mkdir(parents=True, exist_ok=True)
        part = (
            self.folder / unused_name("part", {x.name for x in self.folder.iterdir()}) if self._sizes else self.folder
        )
        part.mkdir(exist_ok=True)
        self._writers: list[Callable[..., Any]] = [
            self._files.enter_context(video_writer(part / f"{name}.mkv", x.shape[1], x.shape[0], _RATE, live=True))
            for name, x in pictures.items()
        ]
        self._lines = self._files.enter_context((part / ESTIMATE_LINES).open("w", encoding="utf-8"))
        self._sizes, self._start = [x.shape for x in pictures.values()], seconds
        self._last, self._count = -0.002, 0


def record(results: Iterable[Result], recorder: Recorder, seconds: float, say: Callable[[str], None]) -> None:
    """For so long, or until it is interrupted. It says each change between an overlay and a reason for none."""
    end, said = time.monotonic() + seconds, ""
    try:
        with threadpool_limits(1, "blas"):
            for result in results:
                recorder.add(result)
                if (state := f"No overlay: {result.reason}." if result.reason else "Overlay.") != said:
                    say(said := state)
                if time.monotonic() > end:
                    break
    finally:
        recorder.close()
