"""Estimates by the published method.

Its networks answer any picture and say nothing of their error. So a frame is refused if it holds no outline, or
if the lung that they estimate does not lie where the frame shows lung.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.baseline.contours import LEAST_CONTOUR, Sampling
from LungReconLib.baseline.observation import Observation, observe
from LungReconLib.baseline.training import PaperNetworks
from LungReconLib.core.camera import Scope, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.deformation.interior import Collapse
from LungReconLib.rendering.raster import silhouettes

NEEDS_MASKS = "this patient was trained without example frames, so every frame needs a mask"
_LEAST_FIELD = 0.08
_LEAST_CONTRAST = 0.03  # the spread of log colour; below it, a frame is one flat colour
_MOST_MISMATCH = 0.2  # of the field, between the mask and the estimate
_LEAST_CORRELATION = 0.4  # between the frame's lung colour and the estimate


def _log_colour(observation: Observation) -> Array:
    """Of the visible pixels, about their mean."""
    values = np.log(cv2.GaussianBlur(observation.colour, (0, 0), 2)[observation.visible > 0] + np.float32(8))
    return values - values.mean(axis=0)


def lung_colour(examples: Sequence[Observation]) -> Array:
    """The direction in log colour that best tells lung from wall in the examples."""
    products, sums = 1e-6 * np.eye(3), np.zeros(3)
    for example in examples:
        if example.lung is not None and example.visible.any():
            colour = _log_colour(example)
            products, sums = products + colour.T @ colour, sums + (example.lung[example.visible > 0] / 255) @ colour
    return np.linalg.solve(products, sums)


@dataclass(frozen=True)
class PaperEstimator:
    collapse: Collapse
    sampling: Sampling
    pinhole: Scope
    networks: PaperNetworks
    lung_colour: Array | None  # None without example frames

    summary = ""
    method = "paper"
    predictor = None  # it cannot tell instruments

    @property
    def views(self) -> list[View]:
        return [self.sampling.view]

    @property
    def needs_masks(self) -> bool:
        return self.lung_colour is None and self.networks.translator is not None

    def estimate(
        self, frame: Array, mask: Array | None, scope: Scope, landmarks: Sequence[Landmark] = ()
    ) -> Estimate | Refusal:
        if landmarks:
            raise InputError("the published method takes no landmarks. Leave them out, or train the default method.")
        if mask is None and self.needs_masks:
            return Refusal(f"no mask: {NEEDS_MASKS}")
        observation = observe(frame, mask, scope, self.pinhole)
        if reason := _unusable(observation):
            return Refusal(reason)
        mesh = self.collapse.surfaces.mesh
        parameters = self.networks.parameters_for(observation, mesh.vertices)[None]
        omega, pose = self.sampling.omegas(parameters), self.sampling.poses(parameters)
        if not self._agrees(observation, silhouettes(mesh, self.collapse.modes[0], omega, pose, self.pinhole)[0]):
            return Refusal("the estimated lung does not match the picture: hold the scope as in the planned view")
        return Estimate(omega, pose[0])

    def _agrees(self, observation: Observation, silhouette: Array) -> bool:
        shown = observation.visible > 0
        if observation.lung is not None:
            return bool((observation.lung != silhouette)[shown].mean() <= _MOST_MISMATCH)
        if self.lung_colour is None:
            return True
        estimated = silhouette[shown]
        likeness = _log_colour(observation) @ self.lung_colour
        return bool(np.ptp(estimated) and np.corrcoef(likeness, estimated)[0, 1] >= _LEAST_CORRELATION)


def _unusable(observation: Observation) -> str | None:
    shown = observation.visible > 0
    if shown.mean() < _LEAST_FIELD:
        return "too little in view: the frame is dark or hidden"
    if observation.lung is None:
        return "no lung in view: the frame is blank" if _log_colour(observation).std() < _LEAST_CONTRAST else None
    if not observation.lung[shown].any():
        return "no lung in view"
    if observation.contour().mean() < 255 * LEAST_CONTOUR / 2:
        return "the lung's edge is not in view: draw the scope back until the chest wall shows"
    return None
