"""The worker's steps for video. It remembers one source: a file with its solved sweep, or a live feed."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from LungReconLib.api.annotations import Annotations
from LungReconLib.api.arguments import as_mask
from LungReconLib.api.pinning import NOTHING_TO_PIN, Pins
from LungReconLib.api.recording import Recorder
from LungReconLib.api.result import Result
from LungReconLib.api.results_folder import Outputs, write_results
from LungReconLib.api.session import PinOrder, Session, add_pins
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import RESECTING, Refusal
from LungReconLib.core.files import optional_path
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.messages import Drawing, FrameView, OpenedVideo, PinView, SessionSource, VideoSource
from LungReconLib.core.progress import counted
from LungReconLib.estimation.video_estimator import TrackedFrame
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.lens import ray_through
from LungReconLib.scope.live import STALLED, LiveFeed
from LungReconLib.scope.pictures import write_picture
from LungReconLib.scope.stereo import Eyes, stereo_scope
from LungReconLib.scope.video import Video, VideoFrame, frame_name
from LungReconLib.worker.frames import MOVING_SIZE, new_session, view_of
from LungReconLib.worker.lung import viewer_for
from LungReconLib.worker.server import progress

_FIRST_TRIES = 12  # of half a second
_MOST_STEP = 4  # frames, across which a pin is followed and not sought
_MOST_SKIPPED = 25  # frames, that are read through and not sought past
_MOVING_EVERY = 50  # frames, of a video that runs: moving every vessel of the 3D view takes longer than a frame


@dataclass
class _Source:
    about: VideoSource
    footage: Footage | None
    feed: LiveFeed | None
    reader: Iterator[VideoFrame] | None = None
    index: int = -1
    solved: list[TrackedFrame] = field(default_factory=list)
    session: Session | None = None
    session_key: str = ""
    latest: Result | None = None
    pins: Pins = field(default_factory=Pins)
    pin_orders: list[PinOrder] = field(default_factory=list)
    recorder: Recorder | None = None
    unmoved: int = _MOVING_EVERY

    @property
    def video(self) -> Video:
        assert self.footage and self.footage.video
        return self.footage.video

    def session_for(self, using: SessionSource) -> Session | None:
        return self.session if self.session_key == using.key else None

    def start(self, using: SessionSource) -> Session:
        self.session, self.session_key, self.solved = new_session(using), using.key, []
        return self.session

    def read(self, index: int) -> Eyes:
        """The pins are taken along."""
        assert self.footage
        jump = not -_MOST_STEP <= index - self.index <= _MOST_SKIPPED
        if self.reader is None or not 0 < index - self.index <= _MOST_SKIPPED:
            self.reader = self.video.frames(index)
        while (frame := next(self.reader, None)) and frame.index < index:
            if (index - frame.index) % _MOST_STEP == 0:
                self.pins.follow(frame.picture)
        if frame is None or frame.index != index:
            self.reader = None
            raise InputError(f"{self.video.path}: frame {index} is damaged. Choose another.")
        self.index = index
        self.pins.follow(frame.picture, jump)
        return self.footage.eyes_of(frame)

    def shown(self, result: Result, drawing: Drawing, running: bool, seconds: float | None = None) -> FrameView:
        """With the pins. It is recorded too, if that is on."""
        moving = not running or self.unmoved >= _MOVING_EVERY
        self.unmoved, self.latest = 0 if moving and result.status == "ok" else self.unmoved + 1, result
        view = view_of(result, self.about.optics, drawing, moving, *[MOVING_SIZE] * running)
        result.pins = self.pins.states(result.scope, result.outcome)
        if self.recorder:
            self.recorder.add(replace(result, seconds=seconds))
        rays = (None if x.pixel is None else ray_through(view.scope, x.pixel).tolist() for x in result.pins)
        return replace(view, pins=[PinView(ray=ray, line=x.line, parted=x.parted) for ray, x in zip(rays, result.pins)])


_OPEN: dict[str, _Source] = {}


def _source(about: VideoSource) -> _Source:
    if about.key not in _OPEN:
        close()
        scope = stereo_scope(about.optics) if about.right or about.stereo else None
        footage = Footage(about.path, optional_path(about.right), about.stereo, scope) if about.path else None
        feed = LiveFeed(about.device, str(about.right) if about.right else None) if about.device else None
        _OPEN[about.key] = _Source(about, footage, feed)
    _OPEN[about.key].about = about
    return _OPEN[about.key]


def close() -> None:
    """Frees a capture card, and ends a recording."""
    while _OPEN:
        source = _OPEN.popitem()[1]
        for part in filter(None, (source.feed, source.recorder)):
            part.close()  # type: ignore[attr-defined]


def open_video(about: VideoSource) -> OpenedVideo:
    footage = _source(about).footage
    if not (footage and footage.video):
        raise InputError(f"{about.path}: is not a video. Give MP4, MOV, AVI or MPEG-TS.")
    return OpenedVideo(footage.video.seconds, footage.video.frame(0))


def first_picture(about: VideoSource) -> Array:
    feed = _source(about).feed
    assert feed
    for _ in range(_FIRST_TRIES):
        if frame := feed.newest():
            return frame.picture
    close()
    raise InputError(f"{about.device}: {STALLED}.")


def solve(
    about: VideoSource, using: SessionSource, index: int, mask: Array | None, landmarks: Sequence[Landmark]
) -> int:
    """The mask and the landmarks are of this frame. Returns how many frames are answered."""
    source, name, masks = _source(about), frame_name(index), {}
    assert source.footage
    if mask is not None:
        masks[name] = Path("key frame.png").absolute()
        write_picture(masks[name], as_mask(mask, source.video.frame(index)))
    tracked = source.start(using).track(source.footage, Annotations(masks, {name: landmarks} if landmarks else {}))
    source.solved, source.reader = list(counted(tracked, len(source.video), "Solving the video", progress)), None
    return sum(not isinstance(x.result, Refusal) for x in source.solved)


def file_frame(
    about: VideoSource, index: int, using: SessionSource, drawing: Drawing, why: str | None, running: bool
) -> FrameView:
    """`why` is a reason to give it no overlay."""
    source = _source(about)
    eyes, session = source.read(index), source.session_for(using)
    if why or not session:
        result = _bare(eyes, drawing, why or "solve the video")
    else:
        session.viewer = viewer_for(drawing)
        result = session.result_of(source.solved[index], eyes)
    return replace(source.shown(result, drawing, running), frame=eyes.left)


def live_frame(
    about: VideoSource, sent: Sequence[Array], seconds: float, using: SessionSource, drawing: Drawing, why: str | None
) -> FrameView | None:
    """Of the one or two pictures that were `sent`, or else of the card's newest. None if that has stalled."""
    source = _source(about)
    if (frame := source.feed.newest() if source.feed else VideoFrame(0, seconds, *sent)) is None:
        return None
    if why:
        source.session = None  # a feed's tissue is not the same afterwards
        scope = stereo_scope(about.optics) if about.stereo else None
        result = _bare(Eyes.of(frame.picture, frame.right, about.stereo, scope), drawing, why)
    else:
        session = source.session_for(using) or source.start(using)
        session.viewer = viewer_for(drawing)
        result = session.follow(frame.picture, frame.seconds, frame.right, about.stereo)
    assert result.frame is not None
    source.pins.follow(result.frame)
    view = source.shown(result, drawing, True, frame.seconds)
    return replace(view, frame=result.frame, age_s=time.monotonic() - frame.seconds) if source.feed else view


def _bare(eyes: Eyes, drawing: Drawing, why: str) -> Result:
    return Result("", Refusal(why), eyes.left, None, viewer_for(drawing), None, None, *eyes[1:])


def pin(about: VideoSource, pixel: Sequence[float] | None) -> None:
    source = _source(about)
    if source.latest is None:
        raise InputError(NOTHING_TO_PIN)
    add_pins(source.pins, source.latest, pixel)
    source.pin_orders.append((source.index, None if pixel is None else (pixel[0], pixel[1])))


def record(about: VideoSource, folder: Path | None) -> int:
    """Without a folder, it ends. Returns how many frames the recording that it ends has."""
    source = _source(about)
    ended, source.recorder = source.recorder, Recorder(folder) if folder else None
    if ended:
        ended.close()
    return ended.frames if ended else 0


def export(about: VideoSource, drawing: Drawing, resection_at: int | None, folder: Path) -> None:
    source = _source(about)
    assert source.footage and source.session
    end = len(source.solved) if resection_at is None else resection_at
    tracked = [x if x.index < end else TrackedFrame(x.index, None, Refusal(RESECTING)) for x in source.solved]
    source.session.viewer = viewer_for(drawing)
    pins = [(index, pixel) for index, pixel in source.pin_orders if pixel or index < end]
    results = source.session.results(tracked, source.footage, Annotations(), pins, pictures=True)
    write_results(results, source.footage, source.session, Outputs(folder), progress)
