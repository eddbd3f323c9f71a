"""What the user has said of some frames: masks and landmarks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.progress import Progress, even_share
from LungReconLib.estimation.fine_tuning import fine_tuned
from LungReconLib.estimation.fitted import FitEstimator
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.landmarks import read_landmarks
from LungReconLib.scope.pictures import read_mask

_MOST_TEACHERS = 32


@dataclass(frozen=True)
class Hints:
    masks: Mapping[str, Path]
    landmarks: Mapping[str, Sequence[Landmark]]

    @classmethod
    def read(cls, footage: Footage, masks: Path | None, landmarks: Path | None) -> "Hints":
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


def fine_tuned_on(estimator: FitEstimator, outlined: Iterable[tuple[Array, Array]], progress: Progress) -> FitEstimator:
    return fine_tuned(estimator, [x for x in (example_on_canvas(*pair) for pair in outlined) if x], progress)
