"""The worker's steps for video. It remembers one source: a file with its solved sweep, or a live feed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.progress import Progress, counted
from LungReconLib.worker.frames import FrameSteps, for_view
from LungReconLib.worker.lung import Content
from LungReconLib.worker.sessions import new_session

if TYPE_CHECKING:
    from LungReconLib.api.pinning import TissuePin
    from LungReconLib.api.result import Result
    from LungReconLib.api.session import Session
    from LungReconLib.estimation.video_estimator import TrackedFrame
    from LungReconLib.scope.footage import Footage
    from LungReconLib.scope.video import VideoFrame

_NOT_SOLVED = "the video has not been solved"
_MOST_STEP = 4  # frames, across which a pin is followed and not sought
_MOST_SKIPPED = 25  # frames, that are read through and not sought past
_HELD_FRAMES = 25  # that a live shape stays: moving every vessel takes longer than a frame


@dataclass
class _Source:
    key: str
    footage: "Footage | None" = None
    reader: "Iterator[VideoFrame] | None" = None
    index: int = -1
    jump: bool = False  # to this frame
    solved: "list[TrackedFrame]" = field(default_factory=list)
    session: "Session | None" = None
    made_with: Any = None  # the patient, the outlined frames and the optics, of the session
    latest: "Result | None" = None
    pin: "TissuePin | None" = None
    pinned_at: int | None = None

    def session_for(self, using: Content) -> "Session | None":
        return self.session if self.made_with == using["key"] else None

    def start(self, using: Content, progress: Progress) -> "Session":
        self.session = new_session(using["patient"], using["outlined"], using["optics"], progress)
        self.made_with, self.solved = using["key"], []
        return self.session


class VideoSteps(FrameSteps):
    _source = _Source("")

    def _opened(self, key: str, path: Path | None) -> _Source:
        from LungReconLib.scope.footage import Footage

        if self._source.key != key:
            self._source = _Source(key, Footage(path) if path else None)
        return self._source

    def open_video(self, key: str, path: Path) -> Content:
        footage = self._opened(key, path).footage
        if not (footage and footage.video):
            raise InputError(f"{path}: is not a video. Give MP4, MOV, AVI or MPEG-TS.")
        return {"seconds": footage.video.seconds, "frame": footage.video.frame(0)}

    def solve_video(
        self, key: str, path: Path, using: Content, index: int, mask: Array | None, landmarks: Sequence[Landmark]
    ) -> int:
        """The mask and the landmarks are of this frame. Returns how many frames are answered."""
        from LungReconLib.api.annotations import Annotations
        from LungReconLib.api.arguments import as_mask
        from LungReconLib.scope.pictures import write_picture
        from LungReconLib.scope.video import frame_name

        source, masks = self._opened(key, path), {}
        assert source.footage
        if mask is not None:
            masks[frame_name(index)] = Path("key frame.png").absolute()
            write_picture(masks[frame_name(index)], as_mask(mask, source.footage.frame(str(index))))
        tracked = source.start(using, self.progress).track(
            source.footage, Annotations(masks, {frame_name(index): landmarks})
        )
        source.solved = list(counted(tracked, len(source.footage.names), "Solving the video", self.progress))
        return sum(not isinstance(x.result, Refusal) for x in source.solved)

    def video_frame(self, key: str, path: Path, using: Content, index: int, resecting: bool, shown: Content) -> Content:
        source = self._opened(key, path)
        assert source.footage and source.footage.video
        source.jump = not -_MOST_STEP <= index - source.index <= _MOST_SKIPPED
        if source.reader is None or not 0 < index - source.index <= _MOST_SKIPPED:
            source.reader = source.footage.video.frames(index)
        while (frame := next(source.reader, None)) and frame.index < index:
            if source.pin and (index - frame.index) % _MOST_STEP == 0:
                source.pin.follow(frame.picture)
        if frame is None or frame.index != index:
            source.reader = None
            raise InputError(f"{path}: frame {index} is damaged. Choose another.")
        source.index, session = index, source.solved and not resecting and source.session_for(using)
        source.latest = session.result_of(source.solved[index], frame.picture) if session else None
        return {**self._reply(frame.picture, using, resecting, shown), "frame": frame.picture}

    def live_frame(
        self, key: str, using: Content, frame: Array, seconds: float, resecting: bool, shown: Content
    ) -> Content:
        source = self._opened(key, None)
        source.index, source.latest = source.index + 1, None
        if resecting:
            source.session = None
        elif using["patient"]:
            source.latest = (source.session_for(using) or source.start(using, self.progress)).follow(
                frame, seconds, _HELD_FRAMES
            )
        return self._reply(frame, using, resecting, shown)

    def _reply(self, frame: Array, using: Content, resecting: bool, shown: Content) -> Content:
        """For the latest result. `shown` has the lung, the margins, and the coefficients that the models have now."""
        from LungReconLib.api.session import RESECTING
        from LungReconLib.core.camera import Scope
        from LungReconLib.scope.lens import ray_through

        source, result = self._source, self._source.latest
        reply = for_view(frame, (result and result.scope) or using["optics"], result)
        outcome = reply["result"] = reply["result"] or Refusal(RESECTING if resecting else using["why"] or _NOT_SOLVED)
        if source.pin:
            source.pin.follow(frame, source.jump)
            pixel, scope = source.pin.pixel, Scope.from_json(reply["scope"])
            reply["pin"] = {
                "ray": None if pixel is None else ray_through(scope, pixel).tolist(),
                "line": source.pin.line,
            }
        if isinstance(outcome, Estimate):
            if not np.array_equal(shown["coefficients"], outcome.coefficients):
                return {**reply, **self.shape(shown["lung"], using["patient"], outcome, shown["margins_mm"])}
            reply["regions"] = self._regions(self._plan(shown["lung"], using["patient"]), outcome)[1]
        return reply

    def pin(self, key: str, lung: Content, patient: Path, margins_mm: Mapping[str, float]) -> None:
        from LungReconLib.api.pinning import NOTHING_TO_PIN, TissuePin

        if (source := self._source).key != key or (result := source.latest) is None or result.frame is None:
            raise InputError(NOTHING_TO_PIN)
        viewer = self._viewer(self._plan(lung, patient), "", margins_mm)
        source.pin = TissuePin.over_nodule(viewer, result.frame, result.scope, result.outcome)
        source.pinned_at = source.index

    def export_video(
        self, key: str, using: Content, lung: Content, about: Content, resection_at: int | None, folder: Path
    ) -> None:
        """`about` has the label, the margins and what is hidden."""
        from LungReconLib.api.annotations import Annotations
        from LungReconLib.api.results_folder import Outputs, write_results
        from LungReconLib.api.session import RESECTING
        from LungReconLib.estimation.video_estimator import TrackedFrame

        source = self._source
        if source.key != key or not (source.solved and source.footage and (session := source.session_for(using))):
            raise InputError("Solve the video first.")
        end = len(source.solved) if resection_at is None else resection_at
        tracked = [x if x.index < end else TrackedFrame(x.index, None, Refusal(RESECTING)) for x in source.solved]
        session.viewer = self._viewer(self._plan(lung, using["patient"]), **about)
        pin = source.pinned_at if (source.pinned_at or 0) < end else None
        results = session.results(tracked, source.footage, Annotations(), pin, pictures=True)
        write_results(results, source.footage, session, Outputs(folder), self.progress)
