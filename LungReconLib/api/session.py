"""The one way from a frame to a result. The command line, the worker and the evaluation all take it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from LungReconLib.api.annotations import Annotations
from LungReconLib.api.arguments import as_frame, as_mask
from LungReconLib.api.pinning import TissuePin
from LungReconLib.api.result import Result
from LungReconLib.api.viewer import Viewer
from LungReconLib.baseline.estimator import NEEDS_MASKS
from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.estimate import RESECTING, Refusal
from LungReconLib.core.files import PathLike, optional_path
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.progress import Progress, silent
from LungReconLib.estimation.estimator import FitEstimator
from LungReconLib.estimation.fine_tuning import fine_tuned
from LungReconLib.estimation.tracking_segment import InputFrame
from LungReconLib.estimation.video_estimator import LiveEstimator, Located, TrackedFrame, sweep
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.field import shrunk
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.optics import FieldChanged, anchored, rescaled, scope_for
from LungReconLib.scope.undistorter import WORKING_SIZE
from LungReconLib.scope.video import frame_name
from LungReconLib.storage.patient import Estimator

DAMAGED = "the frame is damaged"


class Session:
    """One operation on a patient, through one scope. `Patient.session` makes it.

    It remembers the look of the frames that it was given masks for, and the scope's field in its first frame, so that
    a later zoom is followed.
    """

    def __init__(self, estimator: Estimator, viewer: Viewer, optics: Optics, progress: Progress = silent) -> None:
        self.estimator, self.viewer, self.optics, self._progress = estimator, viewer, optics, progress
        self._live: LiveEstimator | None = None
        self._count = 0

    def fine_tune(self, outlined: Iterable[tuple[PathLike | Array, PathLike | Array]]) -> None:
        """Learns this operation's look, in seconds, unless the network outlines it well already.

        Args:
            outlined: Pairs of a frame and its mask, as files or arrays.
        """
        if isinstance(self.estimator, FitEstimator):
            pictures = (example_on_canvas(frame := as_frame(x), as_mask(mask, frame)) for x, mask in outlined)
            self.estimator = fine_tuned(self.estimator, [x for x in pictures if x], self._progress)

    def estimate(
        self,
        frame: PathLike | Array,
        mask: PathLike | Array | None = None,
        landmarks: Sequence[Landmark] = (),
        name: str | None = None,
    ) -> Result:
        """Estimates one picture on its own.

        Args:
            frame: A picture file, or a uint8 RGB array.
            mask: Its mask, as a file or an array, in place of the automatic outline.
            landmarks: Points of the CT, each with its pixel in this frame.
            name: For the result. By default it is the file's name without its suffix.
        """
        name = name or ("frame" if isinstance(frame, np.ndarray) else Path(frame).stem)
        picture = as_frame(frame)
        labels, predictor = None if mask is None else as_mask(mask, picture), self.estimator.predictor
        try:
            self.optics = anchored(self.optics, picture)
            scope = scope_for(picture, self.optics)
        except FieldChanged as error:
            return Result(name, Refusal(str(error)), picture, None, self.viewer, predictor, labels)
        outcome = self.estimator.estimate(picture, labels, scope, landmarks)
        return Result(name, outcome, picture, scope, self.viewer, predictor, labels)

    def video(
        self,
        source: PathLike | Footage,
        live: bool = False,
        masks: PathLike | None = None,
        landmarks: PathLike | None = None,
        pin: int | None = None,
        resection: int | None = None,
        pictures: bool = True,
    ) -> Iterator[Result]:
        """Estimates every frame of a video, in order. Of a folder, it estimates each picture on its own.

        Args:
            source: A video, a folder of pictures, or one picture.
            live: Whether each frame may use only itself and earlier ones.
            masks: A folder of masks, named like their frames. They also fine-tune the network for the other frames.
            landmarks: A JSON file that pairs points of the CT with pixels.
            pin: The frame, counted from 0, at which the surface over the nodule is pinned.
            resection: The frame from which only the pin is followed.
            pictures: Without them a video is read only once, and its results have no overlay.
        """
        footage = source if isinstance(source, Footage) else Footage(Path(source))
        annotations = Annotations.read(footage, optional_path(masks), optional_path(landmarks))
        if not annotations.masks and self.estimator.needs_masks:
            raise InputError(f"{footage.path}: {NEEDS_MASKS}. Give --masks, or train again with --examples.")
        tracks = footage.video and isinstance(self.estimator, FitEstimator)
        if not tracks and (live, pin, resection) != (False, None, None):
            raise InputError("--live, --pin and --resection need a video, and a patient of the default method.")
        for index in (x for x in (pin, resection) if x is not None):
            footage.named(str(index))
        if not live:  # which learns from each mask as it comes
            self.fine_tune(annotations.outlined(footage))
        if not tracks:
            return self._stills(footage, annotations)
        return self.results(self.track(footage, annotations, live, resection), footage, annotations, pin, pictures)

    def follow(self, frame: Array, seconds: float, held: int = 0) -> Result:
        """Estimates the next frame of a live feed.

        Args:
            frame: A uint8 RGB array.
            seconds: When it was taken. Frames may be left out.
            held: For so many frames the lung keeps its shape, where moving its meshes takes long.
        """
        picture, index, self._count = as_frame(frame), self._count, self._count + 1
        self._live = self._live or LiveEstimator(self._tracker, self.optics, held)
        tracked = self._live.follow(InputFrame(index, seconds, shrunk(picture, WORKING_SIZE)))
        return self.result_of(tracked, picture)

    def _stills(self, footage: Footage, annotations: Annotations) -> Iterator[Result]:
        for name, frame in footage.frames(footage.names):
            mask = annotations.mask(name, frame)
            with concerning(footage.source(name)):
                result = self.estimate(frame, mask, annotations.landmarks.get(name, ()), name)
            yield result

    @property
    def _tracker(self) -> FitEstimator:
        if not isinstance(self.estimator, FitEstimator):
            raise InputError("the published method does not follow video. Train the default one.")
        return self.estimator

    # The panel solves a video once, and then shows its frames in any order. So the two halves of `video` are open.

    def track(
        self, footage: Footage, annotations: Annotations, live: bool = False, resection: int | None = None
    ) -> Iterator[TrackedFrame]:
        video = footage.video
        assert video
        size, end = (video.width, video.height), len(video) if resection is None else resection
        with concerning(footage.path):
            optics = rescaled(self.optics, *size)
        decoded = takewhile(lambda x: x.index < end, video.frames(longest=WORKING_SIZE))
        frames, count = (annotations.input_frame(video, x) for x in decoded), 0
        for found in (
            map(LiveEstimator(self._tracker, optics).follow, frames) if live else sweep(self._tracker, optics, frames)
        ):
            yield from (TrackedFrame(index, None, Refusal(DAMAGED)) for index in range(count, found.index))
            yield replace(found, scope=found.scope and found.scope.resized(*size))
            count = found.index + 1
        for index in range(count, len(video)):
            yield TrackedFrame(index, None, Refusal(DAMAGED if index < end else RESECTING))

    def results(
        self,
        tracked: Iterable[TrackedFrame],
        footage: Footage,
        annotations: Annotations,
        pin: int | None,
        pictures: bool,
    ) -> Iterator[Result]:
        """A sweep's estimates come late, so its frames are read a second time if they are needed."""
        assert footage.video
        decoded, pinned = footage.video.frames() if pictures or pin is not None else iter(()), None
        ahead = next(decoded, None)
        for found in tracked:
            if not (ahead and ahead.index == found.index):
                yield self.result_of(found, None)
                continue
            frame, ahead = ahead.picture, next(decoded, None)
            result = self.result_of(found, frame, annotations.mask(frame_name(found.index), frame))
            if pinned:
                pinned.follow(frame)
            if found.index == pin:
                with concerning(footage.source(result.name)):
                    pinned = TissuePin.over_nodule(self.viewer, frame, result.scope, result.outcome)
            yield replace(result, pin=pinned.pixel, pin_line=pinned.line) if pinned else result

    def result_of(self, tracked: TrackedFrame, frame: Array | None, mask: Array | None = None) -> Result:
        outcome = tracked.result.estimate() if isinstance(tracked.result, Located) else tracked.result
        scope: Scope | None = tracked.scope
        if scope and frame is not None:
            scope = scope.resized(*frame.shape[1::-1])
        predictor = replace(self._tracker.predictor, mirroring=False)
        return Result(frame_name(tracked.index), outcome, frame, scope, self.viewer, predictor, mask)
