"""A picture, a folder of pictures or a video, as frames by name."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.scope.optics import rescaled
from LungReconLib.scope.pictures import is_picture, masks_for, pictures_in, read_frame
from LungReconLib.scope.video import Video, frame_name, is_video

log = logging.getLogger(__name__)


class Footage:
    def __init__(self, path: Path) -> None:
        self.path, self.video = path, Video(path) if is_video(path) else None
        self._files = {} if self.video else pictures_in(path)
        if not self.video and not (self._files and all(map(is_picture, self._files.values()))):
            raise InputError(
                f"{path}: is or holds no picture. Give PNG, JPEG, BMP, TIFF or WebP, or one video: "
                "MP4, MOV, AVI or MPEG-TS."
            )
        if self.video and self.video.cut_short:
            log.warning("%s: the recording was cut short. Its first %d frames are used.", path, len(self.video))
        self.names = [frame_name(n) for n in range(len(self.video))] if self.video else list(self._files)

    def named(self, name: str) -> str:
        """A video's frame may be given by its plain number."""
        name = frame_name(int(name)) if self.video and name.isdecimal() else name
        if name not in self.names:
            raise InputError(f"{self.path}: has no frame named {name!r}. Its first is {self.names[0]}.")
        return name

    def source(self, name: str) -> str:
        """For messages."""
        return f"{self.path}, frame {name}" if self.video else str(self._files[name])

    def frame(self, name: str) -> Array:
        return self.video.frame(int(name)) if self.video else read_frame(self._files[name])

    def frames(self, names: Iterable[str]) -> Iterator[tuple[str, Array]]:
        wanted = set(names)
        if self.video and len(wanted) > len(self.video) / 30:  # then seeking gains nothing
            named = ((frame_name(x.index), x.picture) for x in self.video.frames())
            return ((name, frame) for name, frame in named if name in wanted)
        return self._readable(name for name in self.names if name in wanted)

    def _readable(self, names: Iterable[str]) -> Iterator[tuple[str, Array]]:
        """One bad picture does not cost the others."""
        for name in names:
            try:
                frame = self.frame(name)
            except InputError as error:
                if len(self.names) == 1:
                    raise
                log.warning("Left out %s", error)
            else:
                yield name, frame

    def optics_for(self, optics: Optics) -> Optics:
        """A video's calibration may be of its pixels as they are stored, before they are made square."""
        assert self.video
        size = self.video.width, self.video.height
        if isinstance(optics, Scope) and (optics.width, optics.height) == self.video.stored_size:
            return optics.resized(*size)
        return rescaled(optics, *size)

    def masks_in(self, folder: Path | None) -> dict[str, Path]:
        """By the name of their frame."""
        if folder is None:
            return {}
        if self.video:
            numbered = {int(name): path for name, path in pictures_in(folder).items() if name.isdecimal()}
            masks = {frame_name(index): path for index, path in numbered.items() if index < len(self.names)}
        else:
            masks = masks_for(self.names, folder)
        if not masks:
            raise InputError(f"{folder}: no mask is named like a frame. Name one {self.names[0]}.png, say.")
        return masks
