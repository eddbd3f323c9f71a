"""The source of moving pictures: a video file, a capture card, or a volume node that keeps changing."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import qt

from LungReconLib.core.geometry import Array
from LungReconLib.scene.nodes import Node

MOST_AGE_S = 0.5
_TICK_MS = 5


@dataclass
class Source:
    name: str
    node: Node  # that holds the picture
    path: Path | None = None  # of a file; a feed has none
    device: str | None = None  # a capture card or a stream, which the worker reads itself
    right: Path | str | None = None  # the right eye's file or card
    right_node: Node | None = None  # or its feed
    stereo: str | None = None
    recording: Path | None = None
    seconds: Array = field(default_factory=lambda: np.zeros(0))  # of each of its frames
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    index: int = 0  # of the frame that is shown
    sought: int | None = None  # by the slider
    resection_at: int | None = None
    solved_for: tuple[Path, str] | None = None  # by which worker, and with what
    playing_from: tuple[float, float] | None = None  # the clock, and the video's time then
    due: bool = False  # there is a frame to show
    arrived: float = 0.0  # the clock, when the feed's newest frame came
    shown_since: float | None = None  # and when the one did that is shown with an overlay

    def wanted(self) -> int:
        """The frame that is due by the clock. Those between are dropped."""
        if self.playing_from is None:
            return self.index if self.sought is None else self.sought
        now = self.playing_from[1] + time.monotonic() - self.playing_from[0]
        return int(np.searchsorted(self.seconds, now, "right") - 1)


class Stream:
    """One frame is worked on at a time, and it is always the newest."""

    def __init__(self) -> None:
        self.source: Source | None = None
        self._observers: list[int] = []
        self._on_tick: Callable[[], None] = lambda: None
        self._timer = qt.QTimer()
        self._timer.setInterval(_TICK_MS)
        self._timer.timeout.connect(lambda: self._on_tick())

    def open(self, source: Source, on_tick: Callable[[], None]) -> None:
        self.close()
        self.source, self._on_tick = source, on_tick
        if not (source.path or source.device):
            # A compressed feed has an event of its own, and is decoded only when its picture is asked for.
            names = ("ImageDataModifiedEvent", *["FrameModifiedEvent"] * source.node.IsA("vtkMRMLStreamingVolumeNode"))
            self._observers = [
                source.node.AddObserver(getattr(source.node, x), lambda *_: self.note_frame()) for x in names
            ]
        self._timer.start()

    def note_frame(self) -> None:
        if self.source:
            self.source.due, self.source.arrived = True, time.monotonic()

    def close(self) -> None:
        while self.source and self._observers:
            self.source.node.RemoveObserver(self._observers.pop())
        self._timer.stop()
        self.source = None
