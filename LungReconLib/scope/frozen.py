"""A feed that repeats one picture. A live one never does: the heart moves the tissue, and the sensor has noise."""

import cv2

from LungReconLib.core.geometry import Array

_SIZE, _NOISE = (160, 90), 2  # of 255: what a codec adds while it settles on a still picture


class FrozenPicture:
    def __init__(self) -> None:
        self._since: tuple[Array, float] | None = None

    def seconds(self, frame: Array, now: float) -> float:
        """For how long the picture has not changed."""
        small = cv2.resize(cv2.extractChannel(frame, 1)[::2, ::2], _SIZE, interpolation=cv2.INTER_AREA)
        if self._since is None or cv2.absdiff(small, self._since[0]).max() > _NOISE:
            self._since = small, now
        return now - self._since[1]
