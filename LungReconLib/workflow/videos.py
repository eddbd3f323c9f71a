"""Estimating a video: as a sweep or live, with a pin and the start of the resection."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import cv2
import numpy as np

from LungReconLib.core.camera import Optics
from LungReconLib.core.errors import concerning
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.estimation.episode import Given
from LungReconLib.estimation.fitted import FitEstimator
from LungReconLib.estimation.following import Followed, Live, Located, sweep
from LungReconLib.perception.automatic import instruments_in, seen_in
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.optics import rescaled
from LungReconLib.scope.steady import WORKING_SIZE
from LungReconLib.scope.video import frame_name
from LungReconLib.workflow.hints import Hints
from LungReconLib.workflow.marking import Marking
from LungReconLib.workflow.viewer import Answer, Viewer

RESECTING = "the resection has started, and the lung is no longer the one that was planned on"
DAMAGED = "the frame is damaged"


@dataclass(frozen=True)
class Course:
    """Frames are counted from 0."""

    live: bool = False
    pin_at: int | None = None
    resection_at: int | None = None


def given_frame(
    index: int, seconds: float, small: Array, size: Sequence[int], mask: Array | None, landmarks: Sequence[Landmark]
) -> Given:
    """The mask and the landmarks are of a frame of this `size`, which has been shrunk."""
    scale = np.divide(small.shape[1::-1], size)
    mask = None if mask is None else cv2.resize(mask, small.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return Given(index, seconds, small, mask, [replace(x, pixel=(x.pixel + 0.5) * scale - 0.5) for x in landmarks])


def followed(
    estimator: FitEstimator, footage: Footage, hints: Hints, optics: Optics, course: Course
) -> Iterator[Followed]:
    """For every frame, in order."""
    video = footage.video
    assert video
    size, end = (video.width, video.height), len(video) if course.resection_at is None else course.resection_at
    with concerning(footage.path):
        optics = rescaled(optics, *size)

    def frames() -> Iterator[Given]:
        for x in takewhile(lambda x: x.index < end, video.frames(longest=WORKING_SIZE)):
            name = frame_name(x.index)
            mask = hints.mask(name, video.frame(x.index)) if name in hints.masks else None
            yield given_frame(x.index, x.seconds, x.picture, size, mask, hints.landmarks.get(name, ()))

    count = 0
    for found in map(Live(estimator, optics).follow, frames()) if course.live else sweep(estimator, optics, frames()):
        yield from (Followed(index, None, Refusal(DAMAGED)) for index in range(count, found.index))
        yield replace(found, scope=found.scope and found.scope.resized(*size))
        count = found.index + 1
    for index in range(count, len(video)):
        yield Followed(index, None, Refusal(DAMAGED if index < end else RESECTING))


def until_resection(results: Sequence[Followed], index: int | None) -> list[Followed]:
    return [x if index is None or x.index < index else Followed(x.index, None, Refusal(RESECTING)) for x in results]


def answers_for(
    results: Iterable[Followed],
    estimator: FitEstimator,
    footage: Footage,
    hints: Hints,
    course: Course,
    viewer: Viewer,
    drawn: bool,
) -> Iterator[Answer]:
    """A sweep's answers come late, so its frames are read a second time if they are needed."""
    video = footage.video
    assert video
    pictures, marking = video.frames() if drawn or course.pin_at is not None else iter(()), None
    ahead, quick = next(pictures, None), replace(estimator.predictor, mirroring=False)
    for found in results:
        name, frame, in_front, seen = frame_name(found.index), None, None, None
        result = found.result.estimate() if isinstance(found.result, Located) else found.result
        if ahead and ahead.index == found.index:
            frame, ahead = ahead.picture, next(pictures, None)
        if frame is not None and marking:
            marking.follow(frame)
        if frame is not None and found.index == course.pin_at:
            with concerning(footage.source(name)):
                marking = Marking.over_nodule(viewer, frame, found.scope, result)
        if frame is not None and drawn and isinstance(result, Estimate):
            in_front = instruments_in(frame, hints.mask(name, frame), estimator.predictor)
        elif frame is not None and drawn:
            seen = seen_in(frame, hints.mask(name, frame), found.scope, quick)
        pin, line = (marking.pixel, marking.line) if marking and frame is not None else (None, "")
        yield Answer(name, frame, found.scope, result, in_front, pin, line, seen)
