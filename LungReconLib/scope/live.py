"""Live pictures, from a capture card or a stream. Only the newest frame is kept."""

import sys
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import av
import numpy as np

from LungReconLib.core.errors import InputError
from LungReconLib.scope.pictures import MAX_PIXELS
from LungReconLib.scope.video import VideoFrame, decoded_frames, picture_of, square_size

STALLED = "no picture is coming: check the camera, its cable and the capture card"
_DRIVER = {"win32": "dshow", "darwin": "avfoundation"}.get(sys.platform, "v4l2")
_SCHEMES = ("udp", "tcp", "rtp", "rtsp", "srt")
# Playlists are left out, because FFmpeg would fetch whatever they name. The rest keeps it from buffering.
_STREAM = {"protocol_whitelist": ",".join(_SCHEMES), "format_whitelist": "mpegts,rtp,rtsp,sdp,matroska,nut,mjpeg,h264"}
_AT_ONCE = {"analyzeduration": "200000", "fpsprobesize": "0"}
_TIMEOUTS_S, _RETRY_S, _STALL_S = (5.0, 2.0), 0.25, 0.5
_SAME_MOMENT_S = 0.015


def devices() -> dict[str, str]:
    """FFmpeg's address of each, by a name for the user."""
    with suppress(av.FFmpegError):  # as where there is none
        found = [x for x in av.enumerate_input_devices(_DRIVER) if "video" in (x.media_types or ["video"])]
        return {f"{x.description} ({x.name})": f"video={x.name}" if _DRIVER == "dshow" else x.name for x in found}
    return {}


class Capture:
    """One source, read in a thread of its own. It is opened again whenever it ends or fails."""

    def __init__(self, name: str) -> None:
        if urlsplit(name).scheme in _SCHEMES:
            self._opening: dict[str, Any] = {"file": name, "container_options": _STREAM | _AT_ONCE}
        elif name in (known := devices()):
            self._opening = {"file": known[name], "format": _DRIVER, "container_options": {"video_size": "1920x1080"}}
        else:
            listed = "; ".join(known) or "none is plugged in"
            raise InputError(f"{name!r} is no capture card ({listed}), nor an address of {', '.join(_SCHEMES)}.")
        self._taken, self._closed = 0, threading.Event()
        self._newest: tuple[int, float, Any, tuple[int, int]] | None = None
        self._arrival = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def newest(self, wait_s: float = _STALL_S) -> VideoFrame | None:
        """One that has not been taken before. Its time is `time.monotonic()` when it came."""
        with self._arrival:
            self._arrival.wait_for(lambda: self._newest, wait_s)
            found, self._newest = self._newest, None
        if found is None or time.monotonic() - found[1] > _STALL_S:
            return None
        index, seconds, frame, size = found
        return VideoFrame(index, seconds, picture_of(frame, *size))

    def close(self) -> None:
        self._closed.set()

    def _read(self) -> None:
        while not self._closed.is_set():
            try:
                with av.open(**self._opening, timeout=_TIMEOUTS_S) as container:
                    self._decode(container)
            except (av.FFmpegError, IndexError):
                if "format" in self._opening and not self._taken:  # a card may not offer full HD; or be busy, for now
                    options = self._opening["container_options"]
                    self._opening["container_options"] = {} if options else {"video_size": "1920x1080"}
            self._closed.wait(_RETRY_S)

    def _decode(self, container: Any) -> None:
        stream = container.streams.video[0]
        for frame in decoded_frames(container, stream):
            if self._closed.is_set():
                return
            size = square_size(frame, stream.codec_context.sample_aspect_ratio)
            if size[0] * size[1] <= MAX_PIXELS and not frame.is_corrupt:
                with self._arrival:
                    self._newest, self._taken = (self._taken, time.monotonic(), frame, size), self._taken + 1
                    self._arrival.notify()


class LiveFeed:
    """One eye or two. A right picture of another moment would give a false depth, so it counts as a blinded eye."""

    def __init__(self, source: str, right: str | None = None) -> None:
        self._eyes = [Capture(source)]
        try:
            self._eyes += [Capture(right)] if right else []
        except InputError:
            self.close()
            raise

    def newest(self) -> VideoFrame | None:
        if (left := self._eyes[0].newest()) is None or len(self._eyes) == 1:
            return left
        right = self._eyes[1].newest(_SAME_MOMENT_S)
        if right and right.seconds < left.seconds - _SAME_MOMENT_S:
            right = self._eyes[1].newest(_SAME_MOMENT_S)
        paired = right and abs(right.seconds - left.seconds) <= _SAME_MOMENT_S
        other = right.picture if right and paired and right.picture.shape == left.picture.shape else None
        return VideoFrame(
            left.index, left.seconds, left.picture, np.zeros_like(left.picture) if other is None else other
        )

    def close(self) -> None:
        for eye in self._eyes:
            eye.close()

    def __enter__(self) -> "LiveFeed":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
