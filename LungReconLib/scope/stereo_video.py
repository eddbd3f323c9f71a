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
_WATCHED, _LEAST_SHARED, _SMALL = 100, 8, 96  # frames, frames and pixels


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
        self.lag = lag_between(_changes(super().frames(0, _SMALL)), _changes(other.frames(0, _SMALL)))
        if self.lag:
            when = "earlier" if self.lag > 0 else "later"
            log.warning("The right eye's recording starts %d frames %s. The two are aligned.", abs(self.lag), when)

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


def _changes(frames: Iterator[VideoFrame]) -> Array:
    """From frame to frame: of the log brightness in bands across the picture, which disparity hardly changes."""
    cells = [
        cv2.resize(x.picture[..., 0].astype(np.float32), (1, 12), interpolation=cv2.INTER_AREA)
        for x in islice(frames, _WATCHED)
    ]
    return np.diff(np.log(np.reshape(cells, (-1, 12)) + 10), axis=0)


def lag_between(left: Array, right: Array) -> int:
    """How many rows later the right signal has what the left has. It is 0 unless another fits clearly better."""

    def misfit(lag: int) -> float:
        ours, theirs = left[max(-lag, 0) :], right[max(lag, 0) :]
        if (count := min(len(ours), len(theirs))) < max(_LEAST_SHARED, len(left) // 2):
            return np.inf
        ours, theirs = ours[:count], theirs[:count]
        return float(((ours - theirs) ** 2).sum() / ((ours**2).sum() + (theirs**2).sum() + 1e-9))

    best = min(range(-MOST_LAG, MOST_LAG + 1), key=misfit)
    return best if misfit(best) < min(0.9 * misfit(0), 0.5) else 0
