"""Step 5's third tool: video, from a file or a feed."""

import time
from pathlib import Path
from typing import Any

from LungReconLib.core.files import PathLike
from LungReconLib.panel.logic.base import BaseLogic, Callback
from LungReconLib.panel.steps.base import require
from LungReconLib.scene import nodes
from LungReconLib.scene.nodes import Node


class VideoLogic(BaseLogic):
    def open_video(self, path: PathLike, callback: Callback = None) -> Any:
        return self._run("Opening the video", self._steps.open_video(Path(path)), callback)

    def solve_video(self, callback: Callback = None) -> Any:
        return self._run("Solving the video", self._steps.solve(), callback)

    def video_is_solved(self) -> bool:
        return self._steps.is_solved()

    def seek(self, index: int, callback: Callback = None) -> Any:
        source = self._steps.source(file=True)
        require(None if 0 <= index < len(source.seconds) else f"The frames are 0 to {len(source.seconds) - 1}.")
        source.playing_from = None
        return self._run("Showing the frame", self._steps.show(source, index), callback)

    def scrub(self, index: int) -> None:
        """As `seek`, but at once: only the last of several is shown."""
        source = self._steps.source(file=True)
        source.playing_from, source.sought, source.due = None, index, True

    def play(self, playing: bool = True) -> None:
        source = self._steps.source(file=True)
        start = source.seconds[source.index if source.index < len(source.seconds) - 1 else 0]
        source.playing_from = (time.monotonic(), float(start)) if playing else None
        self.session.changed()

    def follow(self, volume: Node, callback: Callback = None) -> Any:
        return self._run("Connecting", self._steps.follow(volume), callback)

    def close_video(self) -> None:
        self._steps.close()
        self.session.changed()

    def freeze(self) -> Node:
        """Stops following, and chooses a copy of the feed's frame, to outline."""
        source = self._steps.source()
        node = nodes.add_frame(self.store.scene, f"{source.name} (still)", nodes.frame_of(source.node))
        self._steps.close()
        self._steps.choose_frame(node)
        return node

    def pin(self, callback: Callback = None) -> Any:
        return self._run("Pinning", self._steps.pin(), callback)

    def start_resection(self, started: bool = True) -> None:
        """The overlay goes at once: in a file from the frame that is shown, and in a feed for this patient."""
        source = self._steps.source()
        source.resection_at, source.due = source.index if started else None, source.path is not None
        if source.path is None:
            self.store.state.resecting = started
        if started:
            self._steps.hide("the resection has started")
        self.session.changed()

    def export_video(self, folder: PathLike, callback: Callback = None) -> Any:
        return self._run("Exporting the video", self._steps.export_video(Path(folder)), callback)
