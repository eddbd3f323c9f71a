"""Render and compare: Gauss-Newton steps on the camera, the lung and the wall, against one picture's evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from LungReconLib.core.camera import Scope
from LungReconLib.core.config import FitConfig
from LungReconLib.core.geometry import Array, affine
from LungReconLib.core.mesh import Mesh
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.evidence import Evidence
from LungReconLib.estimation.landmarks import LandmarkResiduals
from LungReconLib.estimation.residuals import MARGIN, DepthResiduals, Drawn, EdgeResiduals, Residuals, chest_residuals
from LungReconLib.planning.ports import Port
from LungReconLib.rendering.raster import rasterize

_NUDGE = 1e-3
# Times a pose, these are its derivatives for a small turn and move in the camera's frame.
TWISTS = np.array([affine(np.cross(x[:3], np.eye(3)).T, x[3:]) - np.diag([0, 0, 0, 1]) for x in np.eye(6)])


@dataclass(frozen=True)
class Hypothesis:
    """An explanation of the picture. All but its unknowns are those from before its last step."""

    port: Port
    unknowns: Array  # the camera numbers, the thorax's unknowns and the depth's flaws, all in standard deviations
    cost: float
    information: Array  # its lower Cholesky factor
    lost_outline: float
    other_tissue: float
    prior_cost: float = 0.0  # of its pose, which `cost` leaves out

    @cached_property
    def pose(self) -> Array:
        return self.port.poses(self.unknowns[None, :6])[0]

    @property
    def score(self) -> float:
        return self.cost + self.prior_cost

    @property
    def start(self) -> tuple[Array, Array]:
        return self.pose, self.unknowns[6:]


def pose_with_jacobian(port: Port, unknowns: Array) -> tuple[Array, Array]:
    poses = port.poses(unknowns[:6] + _NUDGE * np.eye(7, 6, -1))
    return poses[0], (poses[1:] - poses[0]) / _NUDGE


def twists_of(pose: Array, jacobian: Array) -> Array:
    """(6, n): the small turn and move, in the camera's frame, that each derivative of its pose makes."""
    twists = jacobian @ np.linalg.inv(pose)
    return np.vstack([twists[:, [2, 0, 1], [1, 2, 0]].T, twists[:, :3, 3].T])


def stepped(
    port: Port, unknowns: Array, square: Array, gradient: Array, cost: float, misfits: tuple[float, float]
) -> Hypothesis:
    """One Gauss-Newton step, for the picture's JᵀJ, Jᵀr and cost, and the priors."""
    information = linalg.cholesky(square + np.eye(len(gradient)), lower=True, check_finite=False)
    step = linalg.cho_solve((information, True), gradient + unknowns, check_finite=False)
    return Hypothesis(port, unknowns - step, cost + unknowns[6:] @ unknowns[6:] / 2, information, *misfits)


class OtherEye(NamedTuple):
    """The right eye's edges, which take the network's time, and so are found only if they are asked for."""

    from_left: Array
    evidence: Callable[[], Evidence | None]


class Fit:
    def __init__(
        self,
        thorax: Thorax,
        evidence: Evidence,
        config: FitConfig,
        landmarks: LandmarkResiduals | None = None,
        right: OtherEye | None = None,
    ) -> None:
        self.config, self.landmarks, self._right = config, landmarks, right
        self.thorax, self.edges, self.depth = thorax, EdgeResiduals(evidence, config), DepthResiduals(evidence, config)
        self.size = 6 + thorax.unknowns + self.depth.flaws.shape[1]
        grid, matrix = evidence.grid, evidence.grid.matrix.copy()
        matrix[:2, 2] += MARGIN
        wide = Scope(grid.width + 2 * MARGIN, grid.height + 2 * MARGIN, matrix)
        self._pinholes = {1: wide, 2: wide.resized(2 * wide.width, 2 * wide.height)}

    def drawn(self, mesh: Mesh, pose: Array, jacobian: Array, scale: int, size: int) -> Drawn:
        raster = rasterize(mesh, pose, self._pinholes[scale], self.thorax.backdrop)
        return Drawn(self.thorax, mesh, pose, jacobian, raster, self._pinholes[scale], scale, size)

    @cached_property
    def _right_fit(self) -> "Fit | None":
        evidence = self._right and self._right.evidence()
        return Fit(self.thorax, evidence, self.config) if evidence else None

    def edge_residuals(self, drawn: Drawn, noise_scale: float) -> Residuals:
        """The last steps, at full resolution, take both eyes. They err much alike, so together they count as one."""
        left = self.edges(drawn, noise_scale)
        if drawn.scale == 1 or not (self._right and (other := self._right_fit)):
            return left
        poses = self._right.from_left @ drawn.pose, self._right.from_left @ drawn.pose_jacobian
        right = other.edges(other.drawn(drawn.mesh, *poses, drawn.scale, drawn.unknowns), noise_scale)
        rows, residuals = (np.concatenate(x) * 0.5**0.5 for x in zip(left[:2], right[:2]))
        return Residuals(rows, residuals, (left.cost + right.cost) / 2, left.misfit)

    def step(self, port: Port, unknowns: Array, noise_scale: float, scale: int = 1) -> Hypothesis:
        """The noise scale widens every tolerance, for a start that is still far off."""
        mesh = self.thorax.shaped(unknowns[6 : 6 + self.thorax.unknowns])
        drawn = self.drawn(mesh, *pose_with_jacobian(port, unknowns), scale, self.size)
        edges, depth = self.edge_residuals(drawn, noise_scale), self.depth(drawn, unknowns, noise_scale)
        terms = [
            edges,
            depth,
            chest_residuals(drawn, self.config),
            *([self.landmarks(drawn, unknowns, noise_scale)] if self.landmarks else []),
        ]
        rows, residuals = (
            np.concatenate([x.rows for x in terms], dtype=float),
            np.concatenate([x.residuals for x in terms]),
        )
        cost = sum(term.cost for term in terms)
        return stepped(port, unknowns, rows.T @ rows, residuals @ rows, cost, (edges.misfit, depth.misfit))
