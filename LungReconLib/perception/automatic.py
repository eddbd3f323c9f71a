"""What the segmentation network finds in a frame, with no help: the lung's outline, instruments, and its doubt."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.config import CONFIG
from LungReconLib.core.geometry import Array, smoothstep
from LungReconLib.core.roles import IGNORED, OUTSIDE_FIELD
from LungReconLib.networks.prediction import Prediction, Predictor
from LungReconLib.networks.pretrained import GRID
from LungReconLib.perception.appearance import settled
from LungReconLib.perception.cropped import Cropped, DarkFrame, regridded
from LungReconLib.perception.outline import LABELS, Outline, mask_from
from LungReconLib.rendering.previews import Segmentation
from LungReconLib.scope.canvas import CANVAS, Picture, on_canvas
from LungReconLib.scope.field import shrunk
from LungReconLib.scope.lens import pinhole_pixels, spanning

_USUAL_REACH = 0.75  # x/z at the field's edge. The lens hardly changes what tissue or an instrument looks like
_SEEN_SIZE = 640
_LEAST_LUNG = 0.2  # of the field, against which doubt is weighed where there is less
_ORDER = [0, 2, 1]  # a prediction's classes, as the LABELS have them


def predicted(cropped: Cropped, predictor: Predictor) -> Prediction:
    """Over the frame's box, whose lens need not be known."""
    size = np.array(cropped.picture.shape[1::-1])
    colour, field = (
        cv2.resize(x, CANVAS, interpolation=cv2.INTER_AREA if (size > CANVAS).all() else cv2.INTER_LINEAR)
        for x in (cropped.picture, cropped.field[cropped.box].view(np.uint8))
    )
    shown, reach = cv2.erode(field, None) > 0, _USUAL_REACH * size / size.max()
    return predictor.predict(Picture(spanning(-reach, reach, *CANVAS), colour * shown[..., None], shown))


def scores_of(cropped: Cropped, prediction: Prediction) -> Array:
    """(3, GRID²), for the `LABELS`."""
    return settled(cropped, regridded(prediction.probabilities[..., _ORDER], GRID).T)


def unfamiliarity(cropped: Cropped, prediction: Prediction) -> float:
    """The probability that the frame is not a wide view of a chest."""
    return float(regridded(prediction.unfamiliar[..., None], GRID)[cropped.shown].mean())


def automatic_outline(cropped: Cropped, predictor: Predictor) -> Outline:
    """Lobes are not named: the fit does that."""
    prediction = predicted(cropped, predictor)
    scores, doubt = scores_of(cropped, prediction), regridded(prediction.doubt[..., None], GRID)[:, 0]
    undecided = (doubt > 0.5)[cropped.shown].mean() / max((scores[2] > 0.5)[cropped.shown].mean(), _LEAST_LUNG)
    if unfamiliarity(cropped, prediction) > CONFIG.rejection.most_unfamiliar:
        undecided = np.inf
    return Outline(_segmentation(mask_from(cropped, scores, LABELS), prediction, cropped.pasted), scores, undecided)


def instruments_in(small: Array, field: Array, mask: Array | None, predictor: Predictor | None) -> Array:
    """From 0 to 255, over a small copy of the frame, so that they can be drawn in front of the overlay."""
    if mask is not None and (mask == IGNORED).any():
        return cv2.resize(
            (mask == IGNORED).view(np.uint8) * np.uint8(255), field.shape[::-1], None, 0, 0, cv2.INTER_AREA
        )
    try:
        cropped = Cropped(small, field)
    except DarkFrame:
        predictor = None
    if predictor is None:
        return np.zeros(small.shape[:2], np.uint8)
    chances = predicted(cropped, replace(predictor, mirroring=False)).probabilities[..., 2]
    return cropped.pasted(smoothstep(cv2.resize(chances, CANVAS), 0.35, 0.65))


def seen_in(frame: Array, mask: Array | None, scope: Scope | None, predictor: Predictor | None) -> Segmentation | None:
    """What an estimate goes by, to be shown where it is refused. None if it never got as far as looking."""
    if predictor is None or scope is None:
        return None if mask is None else Segmentation(mask)
    small = shrunk(frame, _SEEN_SIZE)
    size, lens = small.shape[1::-1], scope.resized(*small.shape[1::-1])
    labels = None if mask is None else cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    if (picture := on_canvas(small, labels, lens)) is None:
        return None
    prediction, pixels = predictor.predict(picture), pinhole_pixels(lens, picture.pinhole)

    def pasted(values: Array) -> Array:
        fine = cv2.resize(cv2.convertScaleAbs(values, alpha=255), CANVAS) * picture.field
        return cv2.remap(fine, pixels, None, cv2.INTER_LINEAR)

    if labels is None:
        scores = np.array([pasted(prediction.probabilities[..., n]) for n in _ORDER])
        labels = np.where(scores.max(axis=0) > 60, np.array(LABELS, np.uint8)[scores.argmax(axis=0)], OUTSIDE_FIELD)
    return _segmentation(labels, prediction, pasted)


def _segmentation(mask: Array, prediction: Prediction, pasted: Callable[[Array], Array]) -> Segmentation:
    borders = smoothstep(prediction.fissure, 0.05, 0.5)
    maps = prediction.doubt, prediction.ribbed, borders, prediction.occlusion
    return Segmentation(mask, *map(pasted, maps))
