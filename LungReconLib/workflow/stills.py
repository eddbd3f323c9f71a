"""Estimating pictures, each on its own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.progress import Progress, even_share
from LungReconLib.estimation.fitted import FitEstimator
from LungReconLib.estimation.teaching import taught
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.landmarks import read_landmarks
from LungReconLib.scope.optics import FieldChanged, anchored, scope_for
from LungReconLib.scope.pictures import read_mask
from LungReconLib.workflow.patient import Estimator

_MOST_TEACHERS = 32


class Answer(NamedTuple):
    name: str
    frame: Array
    scope: Scope | None  # None if the calibration does not hold for this frame
    result: Estimate | Refusal


@dataclass(frozen=True)
class Given:
    """What the user has said of some frames."""

    masks: Mapping[str, Path]
    landmarks: Mapping[str, Sequence[Landmark]]

    @classmethod
    def read(cls, footage: Footage, masks: Path | None, landmarks: Path | None) -> "Given":
        marks = read_landmarks(landmarks) if landmarks else {}
        if footage.video:
            marks = {footage.named(name): found for name, found in marks.items()}
        if landmarks and not marks.keys() & set(footage.names):
            raise InputError(f"{landmarks}: names none of these frames. The first is {footage.names[0]!r}.")
        return cls(footage.masks_in(masks), marks)

    def mask(self, name: str, frame: Array) -> Array | None:
        return read_mask(self.masks[name], frame) if name in self.masks else None

    def outlined(self, footage: Footage) -> Iterator[tuple[Array, Array]]:
        frames = footage.frames(even_share(list(self.masks), _MOST_TEACHERS))
        return ((frame, read_mask(self.masks[name], frame)) for name, frame in frames)


def taught_by(estimator: FitEstimator, outlined: Iterable[tuple[Array, Array]], progress: Progress) -> FitEstimator:
    return taught(estimator, [x for x in (example_on_canvas(*pair) for pair in outlined) if x], progress)


def each_alone(
    estimator: Estimator, footage: Footage, given: Given, optics: Optics, progress: Progress
) -> Iterator[Answer]:
    """Frames with masks teach their look."""
    if isinstance(estimator, FitEstimator) and given.masks:
        estimator = taught_by(estimator, given.outlined(footage), progress)
    for name, frame in footage.frames(footage.names):
        mask, scope = given.mask(name, frame), None
        with concerning(footage.source(name)):
            try:
                scope = scope_for(frame, optics := anchored(optics, frame))
                result = estimator.estimate(frame, mask, scope, given.landmarks.get(name, ()))
            except FieldChanged as error:
                result = Refusal(str(error))
        yield Answer(name, frame, scope, result)
