"""The worker's steps for video. It remembers one source: a file with its solved sweep, or a live feed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.progress import counted
from LungReconLib.workflow.remote.frames import FrameSteps, for_view
from LungReconLib.workflow.remote.lung import Content, loaded_patient
from LungReconLib.workflow.remote.outlines import checked, estimator_for

if TYPE_CHECKING:
    from LungReconLib.estimation.fitted import FitEstimator
    from LungReconLib.estimation.following import Followed, Live
    from LungReconLib.scope.footage import Footage
    from LungReconLib.scope.video import VideoFrame
    from LungReconLib.workflow.marking import Marking

_NOT_SOLVED = "the video has not been solved"
_MOST_STEP = 4  # frames, across which a pin is followed and not sought
_MOST_SKIPPED = 25  # frames, that are read through and not sought past
_SHOWN_SIZE = 1920  # pixels: no view has more
_HELD_FRAMES = 25  # that a live shape stays: moving every vessel takes longer than a frame


@dataclass
class _Source:
    key: str
    footage: "Footage | None" = None
    reader: "Iterator[VideoFrame] | None" = None
    index: int = -1
    jump: bool = False  # to this frame
    solved: "list[Followed]" = field(default_factory=list)
    live: "Live | None" = None
    made_with: Any = None  # the patient, the outlined frames and the optics, of what is solved or live
    latest: tuple[Array, Scope | None, Estimate | Refusal] | None = None
    marking: "Marking | None" = None
    pinned_at: int | None = None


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
        from LungReconLib.scope.pictures import write_picture
        from LungReconLib.scope.video import frame_name
        from LungReconLib.workflow.hints import Hints
        from LungReconLib.workflow.videos import Course, followed

        source, masks = self._opened(key, path), {}
        assert source.footage
        if mask is not None:
            masks[frame_name(index)] = Path("key frame.png").absolute()
            write_picture(masks[frame_name(index)], checked(mask, source.footage.frame(str(index))))
        hints = Hints(masks, {frame_name(index): landmarks})
        results = followed(_estimator(using), source.footage, hints, using["optics"], Course())
        source.solved = list(counted(results, len(source.footage.names), "Solving the video", self.progress))
        source.made_with = using["key"]
        return sum(not isinstance(x.result, Refusal) for x in source.solved)

    def video_frame(self, key: str, path: Path, using: Content, index: int, resecting: bool, shown: Content) -> Content:
        source = self._opened(key, path)
        assert source.footage and source.footage.video
        source.jump = not -_MOST_STEP <= index - source.index <= _MOST_SKIPPED
        if source.reader is None or not 0 < index - source.index <= _MOST_SKIPPED:
            source.reader = source.footage.video.frames(index)
        while (frame := next(source.reader, None)) and frame.index < index:
            if source.marking and (index - frame.index) % _MOST_STEP == 0:
                source.marking.follow(frame.picture)
        if frame is None or frame.index != index:
            source.reader = None
            raise InputError(f"{path}: frame {index} is damaged. Choose another.")
        source.index, solved = index, source.solved and source.made_with == using["key"]
        found = self._answer(frame.picture, source.solved[index] if solved else None, using, resecting, shown)
        return {**found, "frame": frame.picture}

    def live_frame(
        self, key: str, using: Content, frame: Array, seconds: float, resecting: bool, shown: Content
    ) -> Content:
        from LungReconLib.estimation.following import Live
        from LungReconLib.scope.field import shrunk
        from LungReconLib.scope.steady import WORKING_SIZE
        from LungReconLib.workflow.videos import given_frame

        source, followed = self._opened(key, None), None
        source.index += 1
        source.live = None if resecting else source.live
        if using["patient"] and not resecting:
            if source.live is None or source.made_with != using["key"]:
                source.live, source.made_with = Live(_estimator(using), using["optics"], _HELD_FRAMES), using["key"]
            small = shrunk(frame, WORKING_SIZE)
            followed = source.live.follow(given_frame(source.index, seconds, small, frame.shape[1::-1], None, ()))
        return self._answer(frame, followed, using, resecting, shown)

    def _answer(
        self, frame: Array, followed: "Followed | None", using: Content, resecting: bool, shown: Content
    ) -> Content:
        """`shown` has the lung, the margins, and the coefficients that the models have now."""
        from LungReconLib.perception.automatic import instruments_in, seen_in
        from LungReconLib.scope.field import shrunk
        from LungReconLib.scope.lens import ray_through
        from LungReconLib.scope.optics import plain_scope
        from LungReconLib.workflow.videos import RESECTING

        source, scope = (
            self._source,
            followed.scope.resized(*frame.shape[1::-1]) if followed and followed.scope else None,
        )
        found = (
            Refusal(RESECTING) if resecting else followed.result if followed else Refusal(using["why"] or _NOT_SOLVED)
        )
        result = found if isinstance(found, Refusal) else found.estimate()
        source.latest, scope = (frame, scope, result), scope or plain_scope(frame, using["optics"])
        small = shrunk(frame, _SHOWN_SIZE)
        lens, in_front, seen = scope.resized(*small.shape[1::-1]), None, None
        if isinstance(result, Estimate):
            in_front = instruments_in(small, None, _estimator(using).predictor)
        elif followed and followed.scope and not resecting:
            seen = seen_in(small, None, lens, replace(_estimator(using).predictor, mirroring=False))
        reply = {**for_view(small, lens, in_front, seen), "result": result}
        if source.marking:
            source.marking.follow(frame, source.jump)
            pixel = source.marking.pixel
            reply["pin"] = {
                "ray": None if pixel is None else ray_through(scope, pixel).tolist(),
                "line": source.marking.line,
            }
        if isinstance(result, Estimate):
            if not np.array_equal(shown["coefficients"], result.coefficients):
                return {**reply, **self.shape(shown["lung"], using["patient"], result, shown["margins_mm"])}
            reply["regions"] = self._regions(self._plan(shown["lung"], using["patient"]), result)[1]
        return reply

    def pin(self, key: str, lung: Content, patient: Path, margins_mm: Mapping[str, float]) -> None:
        from LungReconLib.workflow.marking import Marking

        if (source := self._source).key != key or source.latest is None:
            raise InputError("There is no frame to pin on. Show one first.")
        source.marking = Marking.over_nodule(self._viewer(self._plan(lung, patient), "", margins_mm), *source.latest)
        source.pinned_at = source.index

    def export_video(
        self, key: str, using: Content, lung: Content, about: Content, resection_at: int | None, folder: Path
    ) -> None:
        """`about` has the label, the margins and what is hidden."""
        from LungReconLib.workflow.hints import Hints
        from LungReconLib.workflow.results import Outputs, write_results
        from LungReconLib.workflow.videos import Course, answers_for, until_resection

        if (source := self._source).key != key or source.made_with != using["key"] or source.footage is None:
            raise InputError("Solve the video first.")
        pin_at = None if resection_at is not None and (source.pinned_at or 0) >= resection_at else source.pinned_at
        viewer, course = self._viewer(self._plan(lung, using["patient"]), **about), Course(False, pin_at)
        results = until_resection(source.solved, resection_at)
        answers = answers_for(results, _estimator(using), source.footage, Hints({}, {}), course, viewer, True)
        method = loaded_patient(using["patient"]).settings.method
        write_results(answers, source.footage, viewer, method, Outputs(folder), self.progress)


def _estimator(using: Content) -> "FitEstimator":
    from LungReconLib.estimation.fitted import FitEstimator

    if not isinstance(estimator := estimator_for(using["patient"], using["outlined"]), FitEstimator):
        raise InputError("The published method does not follow video. Train the default one.")
    return estimator
