"""Estimating pictures, each on its own."""

from collections.abc import Iterator

from LungReconLib.core.camera import Optics
from LungReconLib.core.errors import concerning
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.progress import Progress
from LungReconLib.estimation.fitted import FitEstimator
from LungReconLib.estimation.instruments import instruments_in
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.optics import FieldChanged, anchored, scope_for
from LungReconLib.workflow.hints import Hints, taught_by
from LungReconLib.workflow.patient import Estimator
from LungReconLib.workflow.viewer import Answer


def each_alone(
    estimator: Estimator, footage: Footage, hints: Hints, optics: Optics, drawn: bool, progress: Progress
) -> Iterator[Answer]:
    """Frames with masks teach their look."""
    if isinstance(estimator, FitEstimator) and hints.masks:
        estimator = taught_by(estimator, hints.outlined(footage), progress)
    for name, frame in footage.frames(footage.names):
        mask, scope, in_front = hints.mask(name, frame), None, None
        with concerning(footage.source(name)):
            try:
                scope = scope_for(frame, optics := anchored(optics, frame))
                result = estimator.estimate(frame, mask, scope, hints.landmarks.get(name, ()))
            except FieldChanged as error:
                result = Refusal(str(error))
        if drawn and isinstance(result, Estimate):
            in_front = instruments_in(frame, mask, estimator.eyes)
        yield Answer(name, frame, scope, result, in_front)
