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
_CHECKED_FRAMES, _UNSPECIFIED, _BT709, _BT601 = 16, 2, 1, 6


def is_video(path: Path) -> bool:
    return path.suffix.lower()[1:] in VIDEOS and not path.is_dir()


def frame_name(index: int) -> str:
    return f"{index:06}"


@dataclass(frozen=True)
class VideoFrame:
    index: int
    seconds: float
    picture: Array
    right: Array | None = None  # of a stereo video, whose left eye the picture is


class Video:
    """As a player shows it: upright, with square pixels, and all at its first size. Of two fields, one is used."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as (container, stream):
            codec = stream.codec_context
            if codec.width * codec.height > MAX_PIXELS:
                raise ValueError(f"{codec.width}×{codec.height} pixels is past the limit of {MAX_PIXELS:,}")
            self.rate, self._tick = float(stream.guessed_rate or 25), float(stream.time_base)
            packets = islice((x for x in container.demux(stream) if x.size), MOST_FRAMES + 1)
            stamps = [(x.pts, x.is_keyframe) for x in packets]
            if len(stamps) > MOST_FRAMES:
                raise ValueError(f"it has over {MOST_FRAMES:,} frames")
            self.cut_short = _is_cut_short(container, stream, [x for x, _ in stamps if x is not None], len(stamps))
        with self._opened() as (container, stream):
            decoded = decoded_frames(container, stream)
            if (frame := next(decoded, None)) is None:
                raise ValueError("it holds no frame")
            self._shape = square_size(frame, stream.sample_aspect_ratio)
            if self._shape[0] * self._shape[1] > MAX_PIXELS:
                raise ValueError(f"with square pixels it is past the limit of {MAX_PIXELS:,}")
            self._turn = _display_matrix(frame)
            way = 1 if self._turn[0, 0] else -1
            (self.width, self.height), self.stored_size = self._shape[::way], (frame.width, frame.height)[::way]
            first = [frame.pts, *(x.pts for x in islice(decoded, _CHECKED_FRAMES - 1))]
        self._stamps, self._keys = _index(stamps, first)
        if self._stamps is None:  # only decoding can tell which frame is which
            with self._opened() as (container, stream):
                self.seconds = np.arange(sum(1 for _ in decoded_frames(container, stream))) / self.rate
        else:
            self.seconds = (self._stamps - self._stamps[0]) * self._tick

    def __len__(self) -> int:
        return len(self.seconds)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        expected, name = "an MP4, MOV, AVI or MPEG-TS video", f"file:{self.path.absolute()}"
        with reading(self.path, expected, av.FFmpegError), _indexed(self.path, name) as container:
            if not container.streams.video:
                raise ValueError("it holds no picture")
            stream = container.streams.best("video")
            assert isinstance(stream, av.VideoStream)
            stream.codec_context.thread_type = "AUTO"
            yield container, stream

    def frames(self, start: int = 0, longest: int | None = None) -> Iterator[VideoFrame]:
        """From `start` on, shrunk to at most `longest` pixels. Damaged frames, and misshapen ones, are left out."""
        for back in (1, 3, len(self._keys) + 1):  # some containers land past the key frame that is asked for
            key = np.searchsorted(self._keys, self._stamps[start], "right") - back if self._stamps is not None else 0
            with self._opened() as (container, stream):
                if key > 0:
                    container.seek(int(self._keys[key]), stream=stream)
                numbered, reached = self._numbered(decoded_frames(container, stream)), key <= 0
                for index, frame in numbered:
                    if not (reached := reached or index <= start):
                        break
                    if index >= start and self._has_shape(frame, stream):
                        yield VideoFrame(index, float(self.seconds[index]), self._shown(frame, longest))
                if reached:
                    return

    def _has_shape(self, frame: Any, stream: Any) -> bool:
        """A recorder may change its size midway. Another shape would be another crop, with an unknown lens."""
        if sorted(self.stored_size) == sorted(stored := (frame.width, frame.height)):
            return True
        sizes = stored, square_size(frame, stream.codec_context.sample_aspect_ratio)
        return any(abs(width / height * self._shape[1] / self._shape[0] - 1) < 0.01 for width, height in sizes)

    def _shown(self, frame: Any, longest: int | None) -> Array:
        scale = min((longest or np.inf) / max(self._shape), 1)
        width, height = (round(side * scale) for side in self._shape)
        picture = picture_of(frame, width, height)
        across, down = self._turn.sum(axis=0)
        return np.ascontiguousarray((picture if self._turn[0, 0] else picture.swapaxes(0, 1))[::down, ::across])

    def _numbered(self, frames: Iterator[Any]) -> Iterator[tuple[int, Any]]:
        if self._stamps is None:
            yield from zip(range(len(self)), frames)
            return
        for frame in frames:
            index = int(np.searchsorted(self._stamps, frame.pts))
            if index < len(self) and self._stamps[index] == frame.pts and not frame.is_corrupt:
                yield index, frame

    def frame(self, index: int) -> Array:
        return self.at(index).picture

    def at(self, index: int) -> VideoFrame:
        if not 0 <= index < len(self):
            raise InputError(f"{self.path}: has no frame {index}. Its frames are 0 to {len(self) - 1}.")
        if (found := next(self.frames(index), None)) is None or found.index != index:
            raise InputError(f"{self.path}: frame {index} is damaged. Choose another.")
        return found


def picture_of(frame: Any, width: int, height: int) -> Array:
    """A decoded frame as RGB of this size."""
    # Players take an untagged video for BT.709 from HD up.
    untagged_hd = frame.colorspace == _UNSPECIFIED and (frame.width >= 1280 or frame.height > 576)
    colours = {"format": "rgb24", "src_colorspace": "ITU709" if untagged_hd else None}
    if frame.interlaced_frame:  # its fields are two moments, which would comb every edge
        field = frame.to_ndarray(**colours)[::2]
        across, down = frame.width / width, frame.height / height / 2
        to_field = np.array([[across, 0, (across - 1) / 2], [0, down, down / 2 - 0.25]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        picture = cv2.warpAffine(field, to_field, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    else:
        picture = frame.to_ndarray(width=width, height=height, interpolation="AREA", **colours)
    return picture


def decoded_frames(container: Any, stream: Any) -> Iterator[Any]:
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


def _indexed(path: Path, name: str) -> Any:
    try:
        return av.open(name, container_options=_OPTIONS)
    except (av.InvalidDataError, av.EOFError):
        with path.open("rb") as file:
            if file.read(8)[4:] != b"ftyp":
                raise
    raise InputError(
        f"{path}: the recording was cut short, and an MP4 cannot be read without the index at its end. "
        "Copy it from the recorder again, or have that repair it."
    )


def _is_cut_short(container: Any, stream: Any, stamps: list[int], count: int) -> bool:
    if stream.frames:
        return bool(count < stream.frames and container.format.name != "avi")  # which counts skipped ones
    # Matroska has only a duration. Sound may go on for longer, so the picture's own is better.
    clock = stream.metadata.get("DURATION", "").split(":")
    seconds = np.polyval(np.array(clock, float), 60) if len(clock) == 3 else (container.duration or 0) / av.time_base
    last = (max(stamps, default=0) * stream.time_base) + 4 / (stream.guessed_rate or 25)
    return "matroska" in container.format.name and bool(last < seconds)


def square_size(frame: Any, pixel_shape: Fraction | None) -> tuple[int, int]:
    return round(frame.width * max(pixel_shape or 1, 1)), round(frame.height / min(pixel_shape or 1, 1))


def _display_matrix(frame: Any) -> Array:
    """Takes a stored row (x, y) to the shown one: one of the eight turns and mirrorings."""
    if (data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return np.eye(2, dtype=int)
    matrix = np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]
    kept = np.eye(2) if abs(matrix[0, 0]) >= abs(matrix[0, 1]) else np.eye(2)[::-1]
    return (np.where(matrix < 0, -1, 1) * kept).astype(int)


@contextmanager
def video_writer(path: Path, width: int, height: int, rate: float, live: bool = False) -> Iterator[Any]:
    """Yields a function that takes a picture and its time in seconds. H.264, which wants even sizes.

    It is in MP4 or, for a `live` recording, in Matroska, which can be read after a crash. That one is also quicker.
    """
    with av.open(f"file:{path.absolute()}", "w", format="matroska" if live else "mp4") as container:
        options = {"crf": "18", "preset": "ultrafast" if live else "superfast"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options=options)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        codec.time_base = Fraction(1, 90_000)
        codec.colorspace, codec.color_primaries, codec.color_trc = _BT601 if live else _BT709, _BT709, _BT709

        def write(picture: Array, seconds: float) -> None:
            if width % 2 or height % 2:
                picture = cv2.copyMakeBorder(picture, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            if live:  # OpenCV converts four times as fast as FFmpeg, but knows only that one matrix
                frame = av.VideoFrame.from_numpy_buffer(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420), "yuv420p")
            else:
                frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(picture), "rgb24")
                frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709")
            frame.pts, frame.time_base = round(seconds * 90_000), Fraction(1, 90_000)
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode())
