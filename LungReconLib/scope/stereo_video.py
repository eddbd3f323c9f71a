"""Stereo video: both eyes in each picture, or two recordings."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.scope.stereo import Packing
from LungReconLib.scope.video import Video, VideoFrame

log = logging.getLogger(__name__)

MOST_LAG = 25  # frames
_WATCHED, _LEAST_SHARED, _COMPARED = 100, 8, 24  # frames
_SMALL = 320  # pixels


class StereoVideo(Video):
    swapped = False  # the eyes, as they were recorded

    def _frame(self, frame: VideoFrame, left: Array, right: Array) -> VideoFrame:
        return VideoFrame(frame.index, frame.seconds, *((right, left) if self.swapped else (left, right)))


class PackedVideo(StereoVideo):
    def __init__(self, path: Path, layout: str, scope: Scope | None) -> None:
        super().__init__(path)
        self.packing = Packing.of(layout, (self.width, self.height), scope)
        self.width, self.height = self.stored_size = self.packing.eye

    def frames(self, start: int = 0, longest: int | None = None) -> Iterator[VideoFrame]:
        for frame in super().frames(start, longest and longest * max(self.packing.size) // max(self.packing.eye)):
            yield self._frame(frame, *self.packing.split(frame.picture))


class PairedVideo(StereoVideo):
    """Frames are numbered as the left eye's are. A partner that is missing is black, as a blinded eye is."""

    def __init__(self, path: Path, right: Path) -> None:
        super().__init__(path)
        self._right = other = Video(right)
        if (other.width, other.height) != (self.width, self.height) or abs(other.rate / self.rate - 1) > 0.002:
            raise InputError(f"{right}: has another size or frame rate than {path.name}. Record both eyes alike.")
        self.lag = lag_between(_watched(super().frames(0, _SMALL)), _watched(other.frames(0, _SMALL)))
        if self.lag:
            when = "earlier" if self.lag > 0 else "later"
            frames = "one frame" if abs(self.lag) == 1 else f"{abs(self.lag)} frames"
            log.warning("The right eye's recording starts %s %s. The two are aligned.", frames, when)

    def frames(self, start: int = 0, longest: int | None = None) -> Iterator[VideoFrame]:
        """They are paired by time, because either recorder may have dropped frames."""
        times = self._right.seconds - self.lag / self.rate
        first = int(np.searchsorted(times, self.seconds[start] - 0.5 / self.rate))
        others = self._right.frames(first, longest) if first < len(times) else iter(())
        other = next(others, None)
        for frame in super().frames(start, longest):
            while other and times[other.index] < frame.seconds - 0.5 / self.rate:
                other = next(others, None)
            partner = other.picture if other and times[other.index] < frame.seconds + 0.5 / self.rate else None
            yield self._frame(frame, frame.picture, np.zeros_like(frame.picture) if partner is None else partner)


def _watched(frames: Iterator[VideoFrame]) -> Array:
    return np.array([x.picture[..., 1] for x in islice(frames, _WATCHED)])


def lag_between(left: Array, right: Array) -> int:
    """How many frames later the right stack of grey pictures shows what the left does.

    Brightness finds it roughly, and can be a frame off. Rows decide. It is 0 unless another fits clearly better.
    """
    changes, least = (_changes(left), _changes(right)), max(_LEAST_SHARED, len(left) // 2)
    lags = [x for x in range(-MOST_LAG, MOST_LAG + 1) if len(_overlap(*changes, x)[0]) >= least]

    def misfit(lag: int) -> float:
        ours, theirs = _overlap(*changes, lag)
        return float(((ours - theirs) ** 2).sum() / ((ours**2).sum() + (theirs**2).sum() + 1e-9))

    if 0 not in lags:
        return 0
    rough = min(lags, key=misfit)
    jitters = {x: _row_jitter(*_overlap(left, right, x)) for x in lags if x == 0 or abs(x - rough) <= 1}
    best = min(jitters, key=jitters.__getitem__)
    return best if misfit(rough) < 0.5 and jitters[best] < 0.7 * jitters[0] else 0


def _overlap(left: Array, right: Array, lag: int) -> tuple[Array, Array]:
    left, right = left[max(-lag, 0) :], right[max(lag, 0) :]
    return left[: len(right)], right[: len(left)]


def _changes(pictures: Array) -> Array:
    """From frame to frame: of the log brightness in bands across the picture, which disparity hardly changes."""
    bands = [cv2.resize(x.astype(np.float32), (1, 12), interpolation=cv2.INTER_AREA) for x in pictures]
    return np.diff(np.log(np.reshape(bands, (-1, 12)) + 10), axis=0)


def _row_jitter(left: Array, right: Array) -> float:
    """Of the vertical disparity, in pixels. In pictures of one moment it stays the same, however the scope moves."""
    flow, step = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST), max(len(left) // _COMPARED, 1)
    flow.setFinestScale(1)
    pairs = zip(left[::step], right[::step])
    heights = np.array([np.median(flow.calc(a, b, None)[..., 1][a >= np.quantile(a, 0.6)]) for a, b in pairs])
    return float(np.median(np.abs(heights - np.median(heights))))
