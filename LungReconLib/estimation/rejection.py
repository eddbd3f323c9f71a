"""Why a frame gets no estimate, and what would make an estimate surer."""

import cv2
import numpy as np

from LungReconLib.core.config import RejectionConfig
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.deformation.fissures import across_fissures
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.evidence import Evidence
from LungReconLib.estimation.fit import Hypothesis
from LungReconLib.estimation.landmarks import MOST_MISS_MM, LandmarkResiduals
from LungReconLib.scope.canvas import Picture

_GLANCE = (160, 128)
DARK = "too little in view: the frame is dark or hidden"
AMBIGUOUS = "the picture could be of more than one place: show a fissure and more of the lung's edge, or film a survey"
OTHER_SIDE = (
    "a lung of the other side fits better: check the patient and the side, and that the picture is not mirrored"
)
OTHER_PATIENT = "another chest fits nearly as well as this patient's: check the patient"
LANDMARKS = "the landmarks do not agree with the picture: check both points of each"
MISMATCH = (
    "the fitted lung does not match the picture: check the patient and side, and that nothing holds the lung; "
    "or outline it by clicking"
)


def wrong_focal(ratio: float) -> str:
    way = "short" if ratio > 1 else "long"
    return f"the calibration's focal length is about {abs(1 / ratio - 1):.0%} too {way} for this video: calibrate again"


def wrong_scale(ratio: float) -> str:
    way = "smaller" if ratio > 1 else "larger"
    return f"stereo makes the chest {abs(1 / ratio - 1):.0%} {way} than the CT's: check the patient, or calibrate again"


def picture_fault(colour: Array, field: Array, config: RejectionConfig) -> str | None:
    """From its colours alone. The light is at the lens, so any view of a cavity has near and far in it."""
    colour, field = (cv2.resize(x.view(np.uint8), _GLANCE, interpolation=cv2.INTER_NEAREST) for x in (colour, field))
    inner = cv2.erode(field, np.ones((9, 9))) > 0
    colours = np.array([x[inner] for x in cv2.split(cv2.GaussianBlur(colour, (0, 0), 1.5))], np.float32)
    if not colours.size or np.percentile(colours.max(axis=0), 90) < 25:
        return DARK
    mean, contrast = colours.mean(axis=1), np.log(colours + 8).std(axis=1).max()
    if contrast >= config.least_contrast:
        return None
    if np.ptp(mean) < 0.3 * mean.max():
        return "thick smoke or fog: let it clear, or wipe the lens"
    return "red-out, or the lens is against tissue: draw the scope back, or wipe the lens"


def evidence_fault(picture: Picture, evidence: Evidence, config: RejectionConfig) -> str | None:
    if evidence.shown.mean() < (1 - config.most_hidden) * picture.field.mean():
        return (
            "what look like instruments hide most of the view: remove them, draw the scope back, or outline by clicking"
        )
    if evidence.unfamiliar > config.most_unfamiliar:
        return (
            "this does not look like a wide view of a chest: draw the scope back or, if it is, outline it by clicking"
        )
    lung = evidence.lung[evidence.shown]
    if (np.abs(lung - 0.5) < 0.35).mean() > config.most_vague:
        return (
            "lung and chest wall cannot be told apart in this picture: outline it by clicking, or draw the scope back"
        )
    if (lung > 0.5).mean() < config.least_lung:
        return "no lung was found: draw the scope back from the tissue or, if there is lung, outline it by clicking"
    if evidence.edges.lengths @ evidence.edges.on_outline < config.least_outline_rad:
        return "the lung's edge is not in view: draw the scope back until the chest wall shows"
    return None


def landmark_fault(landmarks: LandmarkResiduals | None, pose: Array, weights: Array) -> str | None:
    if landmarks is None:
        return None
    misses = np.linalg.norm(landmarks.misses(pose, weights), axis=1)
    if misses.max() <= MOST_MISS_MM:
        return None
    return f"the landmark {landmarks.names[misses.argmax()]!r} stays {misses.max():.0f} mm off: check both its points"


def fit_fault(hypothesis: Hypothesis, config: RejectionConfig) -> str | None:
    apart = hypothesis.lost_outline > config.most_lost_outline or hypothesis.other_tissue > config.most_other_tissue
    if apart or not hypothesis.cost <= config.most_cost:
        return MISMATCH
    return None


def advice_for(picture: Picture, evidence: Evidence, thorax: Thorax, weights: Array, world_to_camera: Array) -> str:
    """What this picture lacks most."""
    edges = evidence.edges
    if evidence.shown.mean() < 0.8 * picture.field.mean():
        return "take the instruments out of the picture"
    if edges.lengths @ ~edges.on_outline < 0.5:
        count = len(thorax.lung_modes)
        outer = np.flatnonzero(thorax.chest.ribbed(thorax.inflated[:count]) > 0.5)[::3]
        normals = thorax.mesh.moved_to(thorax.inflated).vertex_normals()
        fissures = outer[across_fissures(thorax.inflated[outer], normals[outer], thorax.labels[outer])[0]]
        if len(fissures):
            x, y, z = transformed(world_to_camera, thorax.vertices_for(weights)[fissures]).mean(axis=0)
            if z > 0:
                return f"point the scope further {_way(x, y)}, or draw it back, until a fissure shows"
    if evidence.lung[evidence.shown].mean() > 0.65:
        way = _way(*(edges.lengths * edges.on_outline @ edges.normals))
        return f"point the scope further {way}, to show more of the lung's edge and the ribs"
    return "draw the scope back, to show more of the lung's edge and fissures"


def _way(x: float, y: float) -> str:
    return ("right" if x > 0 else "left") if abs(x) > abs(y) else ("down" if y > 0 else "up")
