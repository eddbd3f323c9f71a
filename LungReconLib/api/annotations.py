"""What the user has said of some frames: masks and landmarks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.progress import even_share
from LungReconLib.estimation.tracking_segment import InputFrame
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.landmarks import read_landmarks
from LungReconLib.scope.pictures import read_mask
from LungReconLib.scope.video import Video, VideoFrame, frame_name

_MOST_OUTLINED = 32  # that fine-tuning takes


@dataclass(frozen=True)
class Annotations:
    """By the frames' names."""

    masks: Mapping[str, Path] = field(default_factory=dict)
    landmarks: Mapping[str, Sequence[Landmark]] = field(default_factory=dict)
    stored_size: tuple[int, int] | None = None  # of a video's frames

    @classmethod
    def read(cls, footage: Footage, masks: Path | None, landmarks: Path | None) -> "Annotations":
        marks = read_landmarks(landmarks) if landmarks else {}
        if footage.video:
            marks = {footage.named(name): found for name, found in marks.items()}
        if landmarks and not marks.keys() & set(footage.names):
            raise InputError(f"{landmarks}: names none of these frames. The first is {footage.names[0]!r}.")
        return cls(footage.masks_in(masks), marks, footage.video.stored_size if footage.video else None)

    def mask(self, name: str, frame: Array) -> Array | None:
        return read_mask(self.masks[name], frame, self.stored_size) if name in self.masks else None

    def outlined(self, footage: Footage) -> Iterator[tuple[Array, Array]]:
        for name, frame in footage.frames(even_share(list(self.masks), _MOST_OUTLINED)):
            with suppress(*() if footage.video else (InputError,)):  # that picture is refused in its turn
                yield frame, read_mask(self.masks[name], frame, self.stored_size)

    def input_frame(self, video: Video, shrunk: VideoFrame) -> InputFrame:
        """With its mask and its landmarks shrunk as it is."""
        name, size, mask = frame_name(shrunk.index), shrunk.picture.shape[1::-1], None
        if name in self.masks:
            whole = read_mask(self.masks[name], video.frame(shrunk.index), self.stored_size)
            mask = cv2.resize(whole, size, interpolation=cv2.INTER_NEAREST_EXACT)
        scale = np.divide(size, (video.width, video.height))
        landmarks = [x.scaled(scale) for x in self.landmarks.get(name, ())]
        return InputFrame(shrunk.index, shrunk.seconds, shrunk.picture, mask, landmarks, shrunk.right)
