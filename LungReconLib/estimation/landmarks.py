"""The user's landmarks in the fit: each collapsed point must lie on the line of sight through its pixel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.core.landmark import Landmark
from LungReconLib.deformation.interior import Collapse
from LungReconLib.estimation.comparison import add_gradients
from LungReconLib.estimation.residuals import Drawn, Residuals
from LungReconLib.registration.ownership import nearest_lobe
from LungReconLib.scope.lens import ray_through

_NOISE_MM = 1.0  # of two clicks, and of what no mode can show
_MOST_OUTSIDE_MM = 8.0
MOST_MISS_MM = 5 * _NOISE_MM


@dataclass(frozen=True)
class LandmarkResiduals:
    names: list[str]
    points: Array  # at the mean collapse
    modes: Array  # (points, 3, components)
    across: Array  # (points, 2, 3): the directions across each line of sight

    @classmethod
    def of(cls, landmarks: Sequence[Landmark], collapse: Collapse, scope: Scope) -> "LandmarkResiduals":
        positions = np.array([x.position for x in landmarks])
        for x, outside in zip(landmarks, nearest_lobe(collapse.labels, positions, _MOST_OUTSIDE_MM)[1]):
            if outside > _MOST_OUTSIDE_MM:
                raise InputError(f"the landmark {x.name!r} is not on this lung. Give its place in the CT, in RAS.")
            if not ((x.pixel >= -0.5) & (x.pixel < [scope.width, scope.height])).all():
                raise InputError(f"the landmark {x.name!r} is outside the frame of {scope.width}×{scope.height}.")
        sights = unit(np.array([ray_through(scope, x.pixel) for x in landmarks]))
        mean, *components = collapse.modes_at(positions)
        modes = np.ascontiguousarray(np.transpose(components, (1, 2, 0)), np.float32)
        return cls([x.name for x in landmarks], positions + mean, modes, np.linalg.svd(sights[:, None])[2][:, 1:])

    def misses(self, pose: Array, weights: Array) -> Array:
        """(points, 2), in mm."""
        return (self.across @ transformed(pose, self._moved(weights))[..., None])[..., 0]

    def _moved(self, weights: Array) -> Array:
        return self.points + self.modes @ weights[: self.modes.shape[2]]

    def __call__(self, drawn: Drawn, unknowns: Array, noise_scale: float) -> Residuals:
        """No outlier is let go: a landmark is honoured, or the frame is refused."""
        count, noise = 2 * len(self.points), _NOISE_MM * noise_scale
        rows, residuals = drawn.no_rows(count), self.misses(drawn.pose, unknowns[6:]).ravel() / noise
        corners, gradients = np.arange(count, dtype=np.int32)[:, None] // 2, self.across.reshape(-1, 3) / noise
        shape = self._moved(unknowns[6:]), self.modes, self.modes
        add_gradients(
            rows, corners, np.ones((count, 1), np.float32), gradients, *shape, drawn.pose, drawn.pose_jacobian
        )
        return Residuals(rows, residuals, float(residuals @ residuals / 2))
