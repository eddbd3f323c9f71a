"""The worker's steps for video. It remembers one source: a file with its solved sweep, or a live feed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from LungReconLib.api.annotations import Annotations
from LungReconLib.api.arguments import as_mask
from LungReconLib.api.pinning import NOTHING_TO_PIN, TissuePin
from LungReconLib.api.result import Result
from LungReconLib.api.results_folder import Outputs, write_results
from LungReconLib.api.session import Session
from LungReconLib.core.camera import Optics
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import RESECTING, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.messages import Drawing, FrameView, OpenedVideo, PinView, SessionSource
from LungReconLib.core.progress import counted
from LungReconLib.estimation.video_estimator import TrackedFrame
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.lens import ray_through
from LungReconLib.scope.pictures import write_picture
from LungReconLib.scope.stereo import Eyes
from LungReconLib.scope.video import Video, VideoFrame, frame_name
from LungReconLib.worker.frames import bare_view, new_session, view_of
from LungReconLib.worker.lung import viewer_for
from LungReconLib.worker.server import progress

_MOST_STEP = 4  # frames, across which a pin is followed and not sought
_MOST_SKIPPED = 25  # frames, that are read through and not sought past
_HELD_FRAMES = 25  # that a live shape stays: moving every vessel takes longer than a frame


@dataclass
class _Source:
    footage: Footage | None
    reader: Iterator[VideoFrame] | None = None
    index: int = -1
    solved: list[TrackedFrame] = field(default_factory=list)
    session: Session | None = None
    session_key: str = ""
    latest: Result | None = None
    pin: TissuePin | None = None
    pinned_at: int | None = None

    @property
    def video(self) -> Video:
        assert self.footage and self.footage.video
        return self.footage.video

    def session_for(self, using: SessionSource) -> Session | None:
        return self.session if self.session_key == using.key else None

    def start(self, using: SessionSource) -> Session:
        self.session, self.session_key, self.solved = new_session(using), using.key, []
        return self.session

    def read(self, index: int) -> Array:
        """The pin is taken along."""
        jump = not -_MOST_STEP <= index - self.index <= _MOST_SKIPPED
        if self.reader is None or not 0 < index - self.index <= _MOST_SKIPPED:
            self.reader = self.video.frames(index)
        while (frame := next(self.reader, None)) and frame.index < index:
            if self.pin and (index - frame.index) % _MOST_STEP == 0:
                self.pin.follow(frame.picture)
        if frame is None or frame.index != index:
            self.reader = None
            raise InputError(f"{self.video.path}: frame {index} is damaged. Choose another.")
        return self.take(index, frame.picture, jump)

    def take(self, index: int, frame: Array, jump: bool = False) -> Array:
        self.index, self.latest = index, None
        if self.pin:
            self.pin.follow(frame, jump)
        return frame

    def with_pin(self, view: FrameView) -> FrameView:
        if self.pin is None:
            return view
        ray = None if self.pin.pixel is None else ray_through(view.scope, self.pin.pixel).tolist()
        return replace(view, pin=PinView(ray=ray, line=self.pin.line))


@lru_cache(1)
def _source(key: str, path: Path | None) -> _Source:
    return _Source(Footage(path) if path else None)


def open_video(key: str, path: Path) -> OpenedVideo:
    footage = _source(key, path).footage
    if not (footage and footage.video):
        raise InputError(f"{path}: is not a video. Give MP4, MOV, AVI or MPEG-TS.")
    return OpenedVideo(footage.video.seconds, footage.video.frame(0))


def solve(
    key: str, path: Path, using: SessionSource, index: int, mask: Array | None, landmarks: Sequence[Landmark]
) -> int:
    """The mask and the landmarks are of this frame. Returns how many frames are answered."""
    source, name, masks = _source(key, path), frame_name(index), {}
    assert source.footage
    if mask is not None:
        masks[name] = Path("key frame.png").absolute()
        write_picture(masks[name], as_mask(mask, source.video.frame(index)))
    tracked = source.start(using).track(source.footage, Annotations(masks, {name: landmarks}))
    source.solved = list(counted(tracked, len(source.video), "Solving the video", progress))
    return sum(not isinstance(x.result, Refusal) for x in source.solved)


def bare_frame(key: str, path: Path | None, frame: Array | int, optics: Optics, why: str) -> FrameView:
    """A feed's frame or, by its number, a file's, that is to get no overlay."""
    source = _source(key, path)
    picture = source.read(frame) if isinstance(frame, int) else source.take(source.index + 1, frame)
    source.session = source.session if path else None  # a feed's tissue is not the same afterwards
    return replace(source.with_pin(bare_view(picture, optics, Refusal(why))), frame=picture if path else None)


def solved_frame(
    key: str, path: Path, index: int, using: SessionSource, drawing: Drawing, shown: Sequence[float]
) -> FrameView:
    source = _source(key, path)
    frame, session = source.read(index), source.session_for(using)
    assert session
    source.latest = session.result_of(source.solved[index], Eyes(frame))
    return replace(source.with_pin(view_of(source.latest, using.optics, drawing, shown)), frame=frame)


def live_frame(
    key: str, frame: Array, seconds: float, using: SessionSource, drawing: Drawing, shown: Sequence[float]
) -> FrameView:
    source = _source(key, None)
    source.take(source.index + 1, frame)
    source.latest = (source.session_for(using) or source.start(using)).follow(frame, seconds, _HELD_FRAMES)
    return source.with_pin(view_of(source.latest, using.optics, drawing, shown))


def pin(key: str, path: Path | None, drawing: Drawing) -> None:
    source = _source(key, path)
    if (result := source.latest) is None or result.frame is None:
        raise InputError(NOTHING_TO_PIN)
    source.pin = TissuePin.over_nodule(viewer_for(drawing), result.frame, result.scope, result.outcome)
    source.pinned_at = source.index


def export(key: str, path: Path, drawing: Drawing, resection_at: int | None, folder: Path) -> None:
    source = _source(key, path)
    assert source.footage and source.session
    end = len(source.solved) if resection_at is None else resection_at
    tracked = [x if x.index < end else TrackedFrame(x.index, None, Refusal(RESECTING)) for x in source.solved]
    source.session.viewer = viewer_for(drawing)
    pinned_at = source.pinned_at if (source.pinned_at or 0) < end else None
    results = source.session.results(tracked, source.footage, Annotations(), pinned_at, pictures=True)
    write_results(results, source.footage, source.session, Outputs(folder), progress)
