"""A picture, a folder of pictures or a video, as frames by name."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.geometry import Array
from LungReconLib.scope.optics import rescaled
from LungReconLib.scope.pictures import is_picture, masks_for, pictures_in, read_frame
from LungReconLib.scope.stereo import Eyes
from LungReconLib.scope.stereo_video import PackedVideo, PairedVideo
from LungReconLib.scope.video import Video, VideoFrame, frame_name, is_video

log = logging.getLogger(__name__)


class Footage:
    """Of stereo footage, the frames are the left eye's, and `eyes` has both."""

    def __init__(
        self, path: Path, right: Path | None = None, layout: str | None = None, scope: Scope | None = None
    ) -> None:
        """The stereo `scope` tells whether eyes that share a picture in this `layout` are squeezed."""
        if right and layout:
            raise InputError(
                "give the right eye as --right, or the layout of both in one picture as --stereo; not both."
            )
        if right and is_video(right) != is_video(path):
            raise InputError(f"{right}: the eyes must both be videos, or both be pictures.")
        self.path, self.stereo, self.layout, self._scope = path, bool(right or layout), layout, scope
        self.video: Video | None = None
        if is_video(path):
            self.video = (
                PairedVideo(path, right) if right else PackedVideo(path, layout, scope) if layout else Video(path)
            )
        self._files = {} if self.video else pictures_in(path)
        if not self.video and not (self._files and all(map(is_picture, self._files.values()))):
            raise InputError(
                f"{path}: is or holds no picture. Give PNG, JPEG, BMP, TIFF or WebP, or one video: "
                "MP4, MOV, AVI or MPEG-TS."
            )
        if self.video and self.video.cut_short:
            log.warning("%s: the recording was cut short. Its first %d frames are used.", path, len(self.video))
        self.names = [frame_name(n) for n in range(len(self.video))] if self.video else list(self._files)
        self._right_files = _partners(self.names, right) if right and not self.video else {}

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
        return self.eyes(name).left

    def eyes(self, name: str) -> Eyes:
        if self.video:
            return self.eyes_of(self.video.at(int(name)))
        if self.stereo and not (self.layout or name in self._right_files):
            raise InputError(f"{self._files[name]}: no picture of the right eye has its name.")
        left, right = read_frame(self._files[name]), read_frame(self._right_files[name]) if self._right_files else None
        with concerning(self._files[name]):
            return Eyes.of(left, right, self.layout, self._scope)

    def eyes_of(self, frame: VideoFrame) -> Eyes:
        return Eyes(frame.picture, frame.right, self.video.packing if isinstance(self.video, PackedVideo) else None)

    def frames(self, names: Iterable[str]) -> Iterator[tuple[str, Array]]:
        return ((name, eyes.left) for name, eyes in self.all_eyes(names))

    def all_eyes(self, names: Iterable[str]) -> Iterator[tuple[str, Eyes]]:
        wanted = set(names)
        if self.video and len(wanted) > len(self.video) / 30:  # then seeking gains nothing
            named = ((frame_name(x.index), self.eyes_of(x)) for x in self.video.frames())
            return ((name, frame) for name, frame in named if name in wanted)
        return self._readable(name for name in self.names if name in wanted)

    def _readable(self, names: Iterable[str]) -> Iterator[tuple[str, Eyes]]:
        """One bad picture does not cost the others."""
        for name in names:
            try:
                frame = self.eyes(name)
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


def _partners(names: Sequence[str], right: Path) -> dict[str, Path]:
    """The right eye's pictures, by the left ones' names. The names may differ by a word for the eye."""
    files = pictures_in(right)
    if len(names) == len(files) == 1:
        return dict(zip(names, files.values()))

    def plain(name: str) -> str:
        return re.sub(r"left|right|(?<![a-z])[lr](?![a-z])", "", name.casefold())

    alike = {plain(name): file for name, file in files.items()}
    if not (found := {name: file for name in names if (file := files.get(name) or alike.get(plain(name)))}):
        raise InputError(f"{right}: no picture is named like one of the left eye. Name one {names[0]}.png, say.")
    return found
