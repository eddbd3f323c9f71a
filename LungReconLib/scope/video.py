"""Video files. Frames are numbered from 0 in the order in which they are shown, and are never all in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from LungReconLib.core.errors import InputError, reading
from LungReconLib.core.formats import VIDEOS
from LungReconLib.core.geometry import Array
from LungReconLib.scope.calibration import MAX_PIXELS

MOST_FRAMES = 999_999  # six digits: eleven hours at 25 a second
# Playlists are left out: FFmpeg would fetch whatever they name.
_OPTIONS = {"format_whitelist": "mov,avi,mpegts,mpeg,matroska", "protocol_whitelist": "file"}
_CHECKED_FRAMES = 16


def is_video(path: Path) -> bool:
    return path.suffix.lower()[1:] in VIDEOS and not path.is_dir()


def frame_name(index: int) -> str:
    return f"{index:06}"


@dataclass(frozen=True)
class VideoFrame:
    index: int
    seconds: float
    picture: Array


class Video:
    """Upright, and with one field of an interlaced frame."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as (container, stream):
            if stream.width * stream.height > MAX_PIXELS:
                raise ValueError(f"{stream.width}×{stream.height} pixels is past the limit of {MAX_PIXELS:,}")
            self.rate, self._tick = float(stream.guessed_rate or 25), float(stream.time_base)
            self._declared, packets = stream.frames, (x for x in container.demux(stream) if x.size)
            stamps = [(x.pts, x.is_keyframe) for x in islice(packets, MOST_FRAMES + 1)]
            if len(stamps) > MOST_FRAMES:
                raise ValueError(f"it has over {MOST_FRAMES:,} frames")
        with self._opened() as (container, stream):
            first = [(x.pts, _upright(x).shape) for x in islice(_decoded(container, stream), _CHECKED_FRAMES)]
            if not first:
                raise ValueError("it holds no frame")
            self.height, self.width, _ = first[0][1]
        self.cut_short = len(stamps) < self._declared and container.format.name != "avi"  # which counts skipped ones
        self._stamps, self._keys = _index(stamps, [stamp for stamp, _ in first])
        if self._stamps is None:  # only decoding can tell which frame is which
            with self._opened() as (container, stream):
                self.seconds = np.arange(sum(1 for _ in _decoded(container, stream))) / self.rate
        else:
            self.seconds = (self._stamps - self._stamps[0]) * self._tick

    def __len__(self) -> int:
        return len(self.seconds)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        expected, name = "an MP4, MOV, AVI or MPEG-TS video", f"file:{self.path.absolute()}"
        with reading(self.path, expected, av.FFmpegError), av.open(name, container_options=_OPTIONS) as container:
            if not container.streams.video:
                raise ValueError("it holds no picture")
            stream = container.streams.best("video")
            assert isinstance(stream, av.VideoStream)
            stream.thread_type = "AUTO"
            yield container, stream

    def frames(self, start: int = 0, longest: int | None = None) -> Iterator[VideoFrame]:
        """From `start` on, shrunk to at most `longest` pixels. A frame that is damaged is left out."""
        for back in (1, 3, len(self._keys) + 1):  # some containers land past the key frame that is asked for
            key = np.searchsorted(self._keys, self._stamps[start], "right") - back if self._stamps is not None else 0
            with self._opened() as (container, stream):
                if key > 0:
                    container.seek(int(self._keys[key]), stream=stream)
                numbered, reached = self._numbered(_decoded(container, stream)), key <= 0
                for index, frame in numbered:
                    if not (reached := reached or index <= start):
                        break
                    if index >= start:
                        yield VideoFrame(index, float(self.seconds[index]), _upright(frame, longest))
                if reached:
                    return

    def _numbered(self, frames: Iterator[Any]) -> Iterator[tuple[int, Any]]:
        if self._stamps is None:
            yield from zip(range(len(self)), frames)
            return
        for frame in frames:
            index = int(np.searchsorted(self._stamps, frame.pts))
            if index < len(self) and self._stamps[index] == frame.pts and not frame.is_corrupt:
                yield index, frame

    def frame(self, index: int) -> Array:
        if not 0 <= index < len(self):
            raise InputError(f"{self.path}: has no frame {index}. Its frames are 0 to {len(self) - 1}.")
        if (found := next(self.frames(index), None)) is None or found.index != index:
            raise InputError(f"{self.path}: frame {index} is damaged. Choose another.")
        return found.picture


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue


def _index(packets: list[tuple[int | None, bool]], first: list[int | None]) -> tuple[Array | None, Array]:
    """Every frame's time stamp in order, and those of key frames; None if packets and frames do not pair up."""
    if any(stamp is None for stamp, _ in packets) or None in first:
        return None, np.zeros(0)
    stamps, keys = np.array(packets).T
    ordered = np.unique(stamps[stamps >= first[0]])  # those before are cut off, or lack their key frame
    restarts = (np.diff(stamps[keys > 0]) <= 0).any() or len(np.unique(stamps)) < len(stamps)
    if restarts or ordered[: len(first)].tolist() != first:
        return None, np.zeros(0)
    return ordered, stamps[keys > 0]


def _upright(frame: Any, longest: int | None = None) -> Array:
    scale = min((longest or np.inf) / max(frame.width, frame.height), 1)
    width, height = round(frame.width * scale), round(frame.height * scale)
    if frame.interlaced_frame:  # its fields are two moments, which would comb every edge
        field = frame.to_ndarray(format="rgb24")[::2]
        across, down = frame.width / width, frame.height / height / 2
        to_field = np.array([[across, 0, (across - 1) / 2], [0, down, down / 2 - 0.25]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        picture = cv2.warpAffine(field, to_field, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    else:
        picture = frame.to_ndarray(format="rgb24", width=width, height=height, interpolation="AREA")
    return np.ascontiguousarray(np.rot90(picture, round(frame.rotation / 90)))


@contextmanager
def video_writer(path: Path, width: int, height: int, rate: float) -> Iterator[Any]:
    """Yields a function that takes a picture and its time in seconds. H.264 in MP4, which wants even sizes."""
    with av.open(f"file:{path.absolute()}", "w", format="mp4") as container:
        options = {"crf": "18", "preset": "veryfast"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options=options)
        stream.width, stream.height = width + width % 2, height + height % 2
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", Fraction(1, 90_000)

        def write(picture: Array, seconds: float) -> None:
            even = cv2.copyMakeBorder(picture, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            frame = av.VideoFrame.from_ndarray(even, format="rgb24")
            frame.pts, frame.time_base = round(seconds * 90_000), Fraction(1, 90_000)
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode())
