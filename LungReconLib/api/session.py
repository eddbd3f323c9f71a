"""The one way from a frame to a result. The command line, the worker and the evaluation all take it."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from LungReconLib.api.annotations import Annotations
from LungReconLib.api.arguments import as_frame, as_mask
from LungReconLib.api.pinning import NOTHING_TO_PIN, Pins
from LungReconLib.api.result import Result
from LungReconLib.api.viewer import Viewer
from LungReconLib.baseline.estimator import NEEDS_MASKS
from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.estimate import RESECTING, Estimate, Refusal
from LungReconLib.core.files import PathLike, optional_path
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.progress import Progress, even_share, silent
from LungReconLib.core.uncertainty import RegionCalibration
from LungReconLib.estimation.estimator import FitEstimator
from LungReconLib.estimation.fine_tuning import fine_tuned
from LungReconLib.estimation.stereo import EyeOrder, estimate_pair, put_in_order
from LungReconLib.estimation.tracking_segment import InputFrame
from LungReconLib.estimation.video_estimator import LiveEstimator, Located, TrackedFrame, sweep
from LungReconLib.perception.rectification import StereoFault
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.field import Field, field_of
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.live import STALLED, LiveFeed
from LungReconLib.scope.optics import FieldChanged, scope_for
from LungReconLib.scope.stereo import Eyes, check_mono, stereo_scope
from LungReconLib.scope.undistorter import WORKING_SIZE
from LungReconLib.scope.video import frame_name
from LungReconLib.storage.patient import Estimator

log = logging.getLogger(__name__)

DAMAGED = "the frame is damaged, or has another shape than the video's first"
_LOOK_EVERY = 4  # frames, for instruments or a refusal's outline: the network takes as long as tracking does
_MOST_ZOOM, _PIN_TRIALS = 1.04, 60
_ZOOMED = (
    "The scope was zoomed between these pictures, and the calibration does not say which zoom it is for. Trust only "
    "the pictures that were taken at that zoom, or calibrate with LungRecon, which then follows it."
)


PinOrder = tuple[int, tuple[float, float] | None]  # a frame, and a pixel or none for the nodules


def add_pins(pins: Pins, result: Result, pixel: ArrayLike | None) -> None:
    if result.frame is None:
        raise InputError(NOTHING_TO_PIN)
    if pixel is not None:
        return pins.add_at(result.frame, pixel)
    for fault in pins.add_over_nodules(result.viewer, result.frame, result.scope, result.outcome):
        log.warning("One nodule has no pin: %s", fault)


class Session:
    """One operation on a patient, through one scope. `Patient.session` makes it.

    It remembers the look of the frames that it was fine-tuned on. Otherwise, no picture's answer depends on another.
    """

    def __init__(self, estimator: Estimator, viewer: Viewer, optics: Optics, progress: Progress = silent) -> None:
        self.estimator, self.viewer, self.optics, self._progress = estimator, viewer, optics, progress
        self._live: LiveEstimator | None = None
        self._count, self._radii = 0, list[float]()
        self._order, self._pins = EyeOrder(), Pins()  # of the feed
        self._latest: Result | None = None
        self._looked_at: Result | None = None
        self.study: RegionCalibration | None = None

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
        right: PathLike | Array | None = None,
        stereo: str | None = None,
    ) -> Result:
        """Estimates one picture on its own.

        Args:
            frame: A picture file, or a uint8 RGB array.
            mask: Its mask, as a file or an array, in place of the automatic outline.
            landmarks: Points of the CT, each with its pixel in this frame.
            name: For the result. By default it is the file's name without its suffix.
            right: The right eye's picture, if `frame` is the left eye's. A mask and landmarks are of the left.
            stereo: "side-by-side" or "top-bottom", if `frame` holds both eyes.
        """
        name = name or ("frame" if isinstance(frame, np.ndarray) else Path(frame).stem)
        return self._still(self._eyes(frame, right, stereo), mask, landmarks, name)

    def _eyes(self, frame: PathLike | Array, right: PathLike | Array | None, stereo: str | None) -> Eyes:
        scope = None if right is None and stereo is None else self._stereo_scope
        return Eyes.of(as_frame(frame), None if right is None else as_frame(right), stereo, scope)

    @property
    def _stereo_scope(self) -> Scope:
        if not isinstance(self.estimator, FitEstimator):
            raise InputError("the published method takes no stereo. Train the default one.")
        return stereo_scope(self.optics)

    def _still(self, eyes: Eyes, mask: PathLike | Array | None, landmarks: Sequence[Landmark], name: str) -> Result:
        if eyes.right is None:
            check_mono(eyes.left)
        labels, predictor = None if mask is None else as_mask(mask, eyes.left), self.estimator.predictor
        try:
            scope = scope_for(eyes.left, self.optics, field := field_of(eyes.left))
            self._note_field(field, scope)
            if eyes.right is None:
                outcome = self.estimator.estimate(eyes.left, labels, scope, landmarks)
            else:
                outcome, eyes, scope = estimate_pair(self._tracker, eyes, labels, scope, landmarks)
        except (FieldChanged, StereoFault) as error:
            return Result(name, Refusal(str(error)), eyes.left, None, self.viewer, predictor, labels, *eyes[1:])
        return Result(name, self._calibrated(outcome), eyes.left, scope, self.viewer, predictor, labels, *eyes[1:])

    def footage(self, source: PathLike, right: PathLike | None = None, stereo: str | None = None) -> Footage:
        return Footage(Path(source), optional_path(right), stereo, self._stereo_scope if right or stereo else None)

    def _note_field(self, field: Field, scope: Scope) -> None:
        """No picture's answer may depend on another, so without a calibrated field a zoom can only be told of."""
        if isinstance(self.optics, Scope) and self.optics.rim is None and field.circle:
            self._radii.append(field.circle.radii[0] / scope.width)
            if max(self._radii) > _MOST_ZOOM * min(self._radii):
                self._radii = self._radii[-1:]
                log.warning(_ZOOMED)

    def video(
        self,
        source: PathLike | Footage,
        live: bool = False,
        masks: PathLike | None = None,
        landmarks: PathLike | None = None,
        pin: int | None = None,
        resection: int | None = None,
        pictures: bool = True,
        right: PathLike | None = None,
        stereo: str | None = None,
        pin_at: Sequence[tuple[int, float, float]] = (),
    ) -> Iterator[Result]:
        """Estimates every frame of a video, in order. Of a folder, it estimates each picture on its own.

        Args:
            source: A video, a folder of pictures, or one picture.
            live: Whether each frame may use only itself and earlier ones.
            masks: A folder of masks, named like their frames. They also fine-tune the network for the other frames.
            landmarks: A JSON file that pairs points of the CT with pixels.
            pin: The frame, counted from 0, at which the surface over each nodule is pinned.
            resection: The frame from which only pins are followed.
            pictures: Without them a video is read only once, and its results have no overlay.
            right: The right eye's video, folder or picture, if `source` is the left eye's.
            stereo: "side-by-side" or "top-bottom", if each picture holds both eyes.
            pin_at: More pins, on any tissue. Each is a frame, and the x and y of a pixel in it.
        """
        footage = source if isinstance(source, Footage) else self.footage(source, right, stereo)
        annotations = Annotations.read(footage, optional_path(masks), optional_path(landmarks))
        if not annotations.masks and self.estimator.needs_masks:
            raise InputError(f"{footage.path}: {NEEDS_MASKS}. Give --masks, or train again with --examples.")
        tracks = footage.video and isinstance(self.estimator, FitEstimator)
        if not tracks and (live, pin, resection, len(pin_at)) != (False, None, None, 0):
            raise InputError("--live, --pin and --resection need a video, and a patient of the default method.")
        for index in (x for x in (pin, resection, *(x[0] for x in pin_at)) if x is not None):
            footage.named(str(index))
        if not live:  # which learns from each mask as it comes
            self.fine_tune(annotations.outlined(footage))
        if not tracks:
            return self._stills(footage, annotations)
        pins: list[PinOrder] = [(pin, None)] if pin is not None else []
        pins += [(index, (x, y)) for index, x, y in pin_at]
        return self.results(self.track(footage, annotations, live, resection), footage, annotations, pins, pictures)

    def follow(self, frame: Array, seconds: float, right: Array | None = None, stereo: str | None = None) -> Result:
        """Estimates the next frame of a live feed.

        Args:
            frame: A uint8 RGB array.
            seconds: When it was taken. Frames may be left out.
            right: The right eye's picture of the same moment.
            stereo: "side-by-side" or "top-bottom", if `frame` holds both eyes.
        """
        eyes, index, self._count = self._eyes(frame, right, stereo), self._count, self._count + 1
        if eyes.right is not None:
            try:
                eyes = self._order.ordered(eyes, self._stereo_scope, self._tracker.config.rejection)
            except StereoFault as error:
                return self.result_of(TrackedFrame(index, None, Refusal(str(error))), eyes)
        elif self._live is None:
            check_mono(eyes.left)
        self._live, small = self._live or LiveEstimator(self._tracker, self.optics), eyes.shrunk(WORKING_SIZE)
        result = self.result_of(self._live.follow(InputFrame(index, seconds, small.left, right=small.right)), eyes)
        self._pins.follow(eyes.left)
        result.pins, result.seconds, self._latest = self._pins.states(result.scope, result.outcome), seconds, result
        return result

    def live(self, source: str, right: str | None = None, stereo: str | None = None) -> Iterator[Result]:
        """Follows a capture card or a stream, without end. Each result is of the newest frame.

        While no picture comes, a refusal without a frame comes twice a second, and the source is opened again.

        Args:
            source: A name from `lungrecon.sources()`, or a udp, tcp, rtp, rtsp or srt address.
            right: The right eye's, if `source` is the left eye's.
            stereo: "side-by-side" or "top-bottom", if each picture holds both eyes.
        """
        with LiveFeed(source, right) as feed:
            while True:
                yield self.follow_next(feed, stereo)

    def follow_next(self, feed: LiveFeed, stereo: str | None) -> Result:
        if (frame := feed.newest()) is None:
            self._count += 1
            return Result(frame_name(self._count - 1), Refusal(STALLED), None, None, self.viewer)
        return self.follow(frame.picture, frame.seconds, frame.right, stereo)

    def pin(self, pixel: ArrayLike | None = None) -> None:
        """Pins tissue in the latest frame of a live feed. Later results have the pins.

        Args:
            pixel: Its (x, y). Without one, the surface over each nodule is pinned.
        """
        if self._latest is None:
            raise InputError("there is no frame to pin yet. Follow one first.")
        add_pins(self._pins, self._latest, pixel)

    def _stills(self, footage: Footage, annotations: Annotations) -> Iterator[Result]:
        """A picture that cannot be used is refused. If none can, the input is bad as a whole."""
        faults = []
        for name in footage.names:
            frame = None
            try:
                mask = annotations.mask(name, frame := (eyes := footage.eyes(name)).left)
                with concerning(footage.source(name)):
                    result = self._still(eyes, mask, annotations.landmarks.get(name, ()), name)
            except InputError as error:
                faults.append(error)
                if len(faults) == len(footage.names):
                    raise faults[0] from None
                reason = re.sub(
                    r"^.*?[/\\](?=[^/\\]*?: )", "", str(error), count=1
                )  # a folder may bear a patient's name
                result = Result(name, Refusal(reason.rstrip(".")), frame, None, self.viewer)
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
            optics = footage.optics_for(self.optics)
            if footage.stereo:
                put_in_order(
                    footage,
                    stereo_scope(optics),
                    self._tracker.config.rejection,
                    bool(annotations.masks or annotations.landmarks),
                )
            else:
                check_mono(*(x.picture for n in (0, len(video) // 2) for x in islice(video.frames(n, WORKING_SIZE), 1)))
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
        pins: Sequence[PinOrder],
        pictures: bool,
    ) -> Iterator[Result]:
        """A sweep's estimates come late, so its frames are read a second time if they are needed."""
        assert footage.video
        decoded, pinned = footage.video.frames() if pictures or pins else iter(()), Pins()
        ahead, tried, failures = next(decoded, None), list[TrackedFrame](), list[tuple[int, bool, str]]()
        for found in tracked:
            tried += [found] * (bool(pins) and found.index % (len(footage.names) // _PIN_TRIALS + 1) == 0)
            if ahead and ahead.index == found.index:
                frame, eyes, ahead = ahead.picture, footage.eyes_of(ahead), next(decoded, None)
                result = self.result_of(found, eyes, annotations.mask(frame_name(found.index), frame))
                pinned.follow(frame)
            else:
                result = self.result_of(found, None)
            for index, pixel in (x for x in pins if x[0] == found.index):
                try:
                    add_pins(pinned, result, pixel)
                except InputError as error:  # the estimates are worth keeping all the same
                    failures.append((index, pixel is None, str(error)))
            result.pins = [] if result.frame is None else pinned.states(result.scope, result.outcome)
            yield result
        for index, over_nodule, why in failures:
            log.warning("No pin was set at frame %d: %s %s", index, why, self._pinnable(tried, footage) * over_nodule)

    def _pinnable(self, tried: Sequence[TrackedFrame], footage: Footage) -> str:
        answered, found = {frame_name(x.index): x for x in tried if isinstance(x.result, Located)}, []
        for name, frame in footage.frames(answered):
            with suppress(InputError):
                result = self.result_of(answered[name], Eyes(frame))
                Pins().add_over_nodules(self.viewer, frame, result.scope, result.outcome)
                found.append(str(int(name)))
        listed = ", ".join(even_share(found, 12))
        return (
            f"These frames can be pinned, among others: {listed}."
            if found
            else "No frame that was tried can be pinned."
        )

    def result_of(self, tracked: TrackedFrame, eyes: Eyes | None, mask: Array | None = None) -> Result:
        outcome = tracked.result.estimate() if isinstance(tracked.result, Located) else tracked.result
        scope: Scope | None = tracked.scope
        frame, right, packing = eyes or (None, None, None)
        if scope and frame is not None:
            scope = scope.resized(*frame.shape[1::-1])
        predictor = replace(self._tracker.predictor, mirroring=False)
        name, key = frame_name(tracked.index), self._looked_at
        result = Result(name, self._calibrated(outcome), frame, scope, self.viewer, predictor, mask, right, packing)
        if frame is not None and scope:
            if key and 0 < tracked.index - int(key.name) < _LOOK_EVERY and mask is None and _alike(key, result):
                result.like = key
            else:
                self._looked_at = result
        return result

    def _calibrated(self, outcome: Estimate | Refusal) -> Estimate | Refusal:
        if self.study and isinstance(outcome, Estimate) and outcome.uncertainty:
            return replace(outcome, uncertainty=outcome.uncertainty.recalibrated(self.study))
        return outcome


def _alike(first: Result, second: Result) -> bool:
    return len({(x.status, *(y.shape for y in (x.frame, x.right) if y is not None)) for x in (first, second)}) == 1
