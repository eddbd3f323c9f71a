"""Estimating pictures, each on its own."""

from collections.abc import Iterator

from LungReconLib.core.camera import Optics
from LungReconLib.core.errors import concerning
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.progress import Progress
from LungReconLib.estimation.fitted import FitEstimator
from LungReconLib.perception.automatic import instruments_in, seen_in
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.optics import FieldChanged, anchored, scope_for
from LungReconLib.workflow.hints import Hints, fine_tuned_on
from LungReconLib.workflow.patient import Estimator
from LungReconLib.workflow.viewer import Answer


def each_alone(
    estimator: Estimator, footage: Footage, hints: Hints, optics: Optics, drawn: bool, progress: Progress
) -> Iterator[Answer]:
    """Frames with masks fine-tune the network."""
    if isinstance(estimator, FitEstimator) and hints.masks:
        estimator = fine_tuned_on(estimator, hints.outlined(footage), progress)
    for name, frame in footage.frames(footage.names):
        mask, scope, in_front, seen = hints.mask(name, frame), None, None, None
        with concerning(footage.source(name)):
            try:
                scope = scope_for(frame, optics := anchored(optics, frame))
                result = estimator.estimate(frame, mask, scope, hints.landmarks.get(name, ()))
            except FieldChanged as error:
                result = Refusal(str(error))
        if drawn and isinstance(result, Estimate):
            in_front = instruments_in(frame, mask, estimator.predictor)
        elif drawn:
            seen = seen_in(frame, mask, scope, estimator.predictor)
        yield Answer(name, frame, scope, result, in_front, seen=seen)
