"""Fitting the thorax to a tissue map: to its keyframes' edges, and to its points on the lung and on the wall.

Tracking has fixed the cameras to each other and to the points, so they are one rigid rig. Its unknowns are those of
one picture, for its mean camera, and then its size, which the ribs or stereo give.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from LungReconLib.core.camera import positions_of
from LungReconLib.core.config import VideoConfig
from LungReconLib.core.geometry import Array, affine, transformed, unit
from LungReconLib.core.roles import WALL
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.comparison import smooth_normals
from LungReconLib.estimation.evidence import Evidence
from LungReconLib.estimation.fit import TWISTS, Fit, Hypothesis, pose_with_jacobian, stepped, twists_of
from LungReconLib.estimation.initial_estimate import Cloud
from LungReconLib.estimation.residuals import MARGIN, Drawn, Residuals, chest_residuals, robust
from LungReconLib.perception.stereo_depth import BASELINE_SIGMA
from LungReconLib.planning.ports import Port
from LungReconLib.tracking.bundle import Sightings
from LungReconLib.tracking.tissue_map import TissueMap

_SIZE_SPREAD = 0.5  # of the log of the rig's size
_MOST_POINTS = 450
_USUAL_ANGLES = (0, 30, 45)


@dataclass(frozen=True)
class Keyframe:
    fit: Fit
    evidence: Evidence
    from_user: bool  # with a mask or landmarks


@dataclass(frozen=True)
class Placement:
    """Where a tissue map lies in the CT, and the thorax's shape."""

    world_to_map: Array  # rigid, to the map in millimetres
    mm: float  # per unit of the map
    weights: Array

    def pose_of(self, in_map: Array) -> Array:
        return in_mm(in_map, self.mm) @ self.world_to_map


def in_mm(pose: Array, mm: float) -> Array:
    return affine(pose[:3, :3], mm * pose[:3, 3])


@dataclass(frozen=True)
class KnownShape:
    """What an earlier map has taught of the lung's components, beyond their prior."""

    rows: Array
    goals: Array

    @classmethod
    def of(cls, weights: Array, covariance: Array) -> "KnownShape":
        variances, axes = np.linalg.eigh(2 * covariance)  # wider, because the lung goes on emptying
        variances, axes = variances[variances < 0.7], axes[:, variances < 0.7].T
        roots = np.sqrt(1 / variances - 1)
        return cls(roots[:, None] * axes, roots * (axes @ weights[: len(covariance)]) / (1 - variances))

    def __call__(self, unknowns: Array) -> Residuals:
        rows = np.pad(self.rows, ((0, 0), (6, len(unknowns) - 6 - self.rows.shape[1])))
        residuals = rows @ unknowns - self.goals
        return Residuals(rows, residuals, float(residuals @ residuals / 2))


@dataclass(frozen=True)
class _Points:
    """Those that one view is to explain, in its camera's frame and the map's units."""

    positions: Array
    on_wall: Array
    spreads: Array
    counts: Array


class MultiViewFit:
    def __init__(
        self,
        thorax: Thorax,
        tissue: TissueMap,
        keyframes: Mapping[int, Keyframe],
        config: VideoConfig,
        scope_angle: float | None,
        known: KnownShape | None = None,
    ) -> None:
        """A copy of the map as it is now."""
        self.thorax, self.keyframes, self._mm = thorax, list(keyframes.values()), tissue.mm
        self._known, self._size_sigma = known, tissue.size_sigma and float(np.hypot(tissue.size_sigma, BASELINE_SIGMA))
        self.size, self.config = 7 + thorax.unknowns, config
        views = [tissue.keyframes[index] for index in keyframes]
        poses = np.array([view.pose for view in views])
        turn = Rotation.from_matrix(poses[:, :3, :3]).mean().as_matrix()
        self._middle = affine(turn, -turn @ positions_of(poses).mean(axis=0))
        self._relative = poses @ np.linalg.inv(self._middle)
        self._worth = len(views) ** (config.views_exponent - 1)
        self.edge_length = self._worth * sum(x.fit.edges.seen.lengths.sum() for x in self.keyframes)

        # Each point goes to the view that shows it nearest its middle.
        off_axis = np.full((len(views), len(tissue.used)), np.inf)
        for row, view in zip(off_axis, views):
            row[view.points] = np.linalg.norm(view.rays, axis=1)
        points = np.flatnonzero(tissue.used & tissue.settled & np.isfinite(off_axis).any(axis=0))
        on_wall, owners = tissue.on_wall[points], off_axis[:, points].argmin(axis=0)
        # The wall is taken at the middle of its sway.
        positions = tissue.positions[points] + on_wall[:, None] * np.mean([x.shift for x in views], axis=0)
        crowds = KDTree(positions).query_ball_point(
            positions, np.take(config.alike_mm, on_wall) / self._mm, return_length=True
        )
        kept = np.sort(np.argsort(crowds * (0.05 + points * 0.618 % 1))[:_MOST_POINTS])  # crowds are thinned
        crowds = KDTree(positions[kept]).query_ball_point(
            positions, np.take(config.alike_mm, on_wall) / self._mm, return_length=True
        )
        self.points, self._points = len(kept), []
        for n, pose in enumerate(poses):
            own = kept[owners[kept] == n]
            spreads = self._mm**2 * pose[:3, :3] @ tissue.spreads[points[own]] @ pose[:3, :3].T
            self._points.append(_Points(transformed(pose, positions[own]), on_wall[own], spreads, 1 / crowds[own]))
        cameras, shifts = (
            np.array([getattr(x, name) for x in tissue.keyframes.values()]) for name in ("pose", "shift")
        )
        self._pivot = pivot_of(cameras, shifts, scope_angle, config.pivot_wander_mm / self._mm)
        clouds = [_in_map(x.evidence, view, tissue) for x, view in zip(self.keyframes, views)]
        places, lung, fissure = map(np.concatenate, zip(*((x.points, x.lung, x.fissure) for x in clouds)))
        self.cloud = Cloud(transformed(self._middle, places), lung, fissure, bool(self._size_sigma))

    def in_chest(self, thorax: Thorax) -> "MultiViewFit":
        """The same evidence against another. Landmarks and a known shape are of this one, and stay behind."""
        other = copy(self)
        other.thorax, other._known = thorax, None
        other.keyframes = [replace(x, fit=Fit(thorax, x.evidence, x.fit.config)) for x in self.keyframes]
        return other

    def drawn(self, best: Hypothesis) -> list[tuple[Drawn, Array]]:
        """Each keyframe's view, with the pixels that it shows."""
        mesh = self.thorax.shaped(best.unknowns[6:-1])
        pairs = zip(self.keyframes, self.poses(best))
        return [(x.fit.drawn(mesh, pose, TWISTS, 1, 0), np.pad(x.evidence.shown, MARGIN)) for x, pose in pairs]

    def start_at(self, pose: Array, weights: Array, mm: float) -> tuple[Array, Array]:
        """For a pose of the mean camera."""
        return pose, np.append(weights, np.log(mm / self._mm) / _SIZE_SPREAD)

    def start_from(self, placement: Placement) -> tuple[Array, Array]:
        return self.start_at(placement.pose_of(self._middle), placement.weights, placement.mm)

    def placement(self, hypothesis: Hypothesis) -> Placement:
        mm = float(self._mm * np.exp(_SIZE_SPREAD * hypothesis.unknowns[-1]))
        return Placement(np.linalg.inv(in_mm(self._middle, mm)) @ hypothesis.pose, mm, hypothesis.unknowns[6:-1])

    def poses(self, hypothesis: Hypothesis) -> list[Array]:
        """Of the keyframes' evidence."""
        mm = self.placement(hypothesis).mm
        return [in_mm(relative, mm) @ hypothesis.pose for relative in self._relative]

    def change(self, best: Hypothesis) -> Array:
        """How the unknowns move the placement: a small turn and move of the map, the log of its size, its weights."""
        placement, (middle, jacobian) = self.placement(best), pose_with_jacobian(best.port, best.unknowns)
        back = np.linalg.inv(in_mm(self._middle, placement.mm))
        change = np.zeros((7 + self.thorax.components, self.size))
        change[:6, :6] = twists_of(back @ middle, back @ jacobian)
        change[3:6, -1], change[6, -1] = _SIZE_SPREAD * back[:3, 3], _SIZE_SPREAD
        change[7:, 6 : 6 + self.thorax.components] = np.eye(self.thorax.components)
        return change

    def step(self, port: Port, unknowns: Array, noise_scale: float, scale: int = 1) -> Hypothesis:
        size, (middle, jacobian) = self.size, pose_with_jacobian(port, unknowns)
        mesh, mm = self.thorax.shaped(unknowns[6:-1]), self._mm * np.exp(_SIZE_SPREAD * unknowns[-1])
        all_rows, all_residuals, cost, lost, far = [], [], 0.0, [], 0.0
        for n, (keyframe, relative, points) in enumerate(zip(self.keyframes, self._relative, self._points)):
            relative, fit = in_mm(relative, mm), keyframe.fit
            drawn = fit.drawn(mesh, relative @ middle, TWISTS @ relative @ middle, scale, size)
            edges, surface = (
                fit.edge_residuals(drawn, noise_scale),
                _point_residuals(drawn, points, mm, noise_scale * mm / self._mm, self.config),
            )
            terms = [(edges, self._worth), (surface, 1.0)]
            terms += [(fit.landmarks(drawn, unknowns, noise_scale), 1.0)] if fit.landmarks else []
            terms += [(chest_residuals(drawn, fit.config), 1.0)] if n == 0 else []
            rows = np.concatenate([term.rows * np.float32(worth**0.5) for term, worth in terms], dtype=float)
            rows[:, -1] += rows[:, 3:6] @ (_SIZE_SPREAD * relative[:3, 3])
            rows[:, :6] = rows[:, :6] @ twists_of(drawn.pose, relative @ jacobian)
            all_rows.append(rows)
            all_residuals += [term.residuals * worth**0.5 for term, worth in terms]
            cost, far = cost + sum(term.cost * worth for term, worth in terms), far + surface.misfit
            lost.append(edges.misfit)
        priors = [self._pivot_residuals(middle, jacobian, mm), *([self._known(unknowns)] if self._known else [])]
        priors += [self._size_residuals(mm, self._size_sigma)] if self._size_sigma else []
        rows = np.concatenate([*all_rows, *(x.rows for x in priors)])
        residuals, cost = (
            np.concatenate([*all_residuals, *(x.residuals for x in priors)]),
            cost + sum(x.cost for x in priors),
        )
        misfits = float(np.median(lost)), far / max(self.points, 1)
        return stepped(port, unknowns, rows.T @ rows, residuals @ rows, cost, misfits)

    def _size_residuals(self, mm: float, sigma: float) -> Residuals:
        """Stereo has measured the size. The ribs can still overrule it, which then shows a wrong calibration."""
        (root,), (cost,) = robust(np.array([miss := np.log(mm) / sigma]), np.ones(1))
        return Residuals(
            np.eye(1, self.size, self.size - 1) * root * _SIZE_SPREAD / sigma, np.array([root * miss]), cost
        )

    def _pivot_residuals(self, middle: Array, jacobian: Array, mm: float) -> Residuals:
        """The shaft turns about a point in the chest wall."""
        if (pivot := self._pivot) is None:
            return Residuals(np.zeros((0, self.size)), np.zeros(0), 0.0)
        seen = mm * transformed(self._middle, pivot)
        position = transformed(np.linalg.inv(middle), seen)
        (beyond,), (outward,) = self.thorax.chest.beyond(position[None])
        miss, gradient = (
            (beyond - self.config.pivot_mm) / self.config.pivot_sigma_mm,
            middle[:3, :3] @ outward / self.config.pivot_sigma_mm,
        )
        (root,), (cost,) = robust(np.array([miss]), np.ones(1))
        row = np.zeros((1, self.size))
        row[0, :6], row[0, -1] = -(jacobian @ [*position, 1])[:, :3] @ gradient, _SIZE_SPREAD * seen @ gradient
        return Residuals(root * row, np.array([root * miss]), cost)


def _in_map(evidence: Evidence, view: Sightings, tissue: TissueMap) -> Cloud:
    """The network's depth, at the size that the tracked points give it."""
    cloud, seen = Cloud.of(evidence), view.in_camera(tissue.positions[view.points], tissue.on_wall[view.points])
    nearest = (unit(seen) @ unit(cloud.points).T).argmax(axis=1)
    ratios = seen[:, 2] / cloud.points[nearest, 2]
    size = np.median(ratios) if len(ratios) else 1.0
    return replace(cloud, points=transformed(np.linalg.inv(view.pose), size * cloud.points))


def pivot_of(poses: Array, shifts: Array, scope_angle: float | None, wander: float) -> Array | None:
    """Where the shafts of these cameras meet. None if they do not, as when the scope is turned on its camera."""
    found, tips = [], positions_of(poses) - shifts
    for angle in np.radians(_USUAL_ANGLES if scope_angle is None else [scope_angle]):
        shafts = np.array([0, -np.sin(angle), np.cos(angle)]) @ poses[:, :3, :3]
        across = np.eye(3) - shafts[:, :, None] * shafts[:, None]
        if np.linalg.eigvalsh(across.mean(axis=0))[0] > np.radians(5) ** 2:
            pivot = np.linalg.solve(across.sum(axis=0), (across @ tips[..., None]).sum(axis=0))[:, 0]
            found.append((np.linalg.norm(across @ (tips - pivot)[..., None], axis=1).mean(), pivot))
    return min((x for x in found if x[0] < wander), key=lambda x: x[0], default=(0, None))[1]


def _point_residuals(drawn: Drawn, points: _Points, mm: float, noise_scale: float, config: VideoConfig) -> Residuals:
    """Each point's height over the surface that is drawn where it shows. Its misfit counts those that are far off.

    The noise scale grows with the rig, or a small rig would fit any surface better than a large one.
    """
    pinhole, raster, mesh, seen = drawn.pinhole, drawn.raster, drawn.mesh, mm * points.positions
    pixels = drawn.pixels_of(seen)
    triangles = raster.triangle.ravel()[pixels]
    same = (triangles >= 0) & ((drawn.thorax.triangle_labels[triangles] == WALL) == points.on_wall)
    pixels, seen, least = pixels[same], seen[same], np.take(config.surface_sigma_mm, points.on_wall)
    normals = unit(smooth_normals(mesh.vertices, mesh.triangles, *drawn.places(pixels))) @ drawn.pose[:3, :3].T
    at = np.column_stack(np.divmod(pixels, pinhole.width)[::-1]).astype(float)
    heights = (normals * (pinhole.back_projected(at, raster.depth.ravel()[pixels]) - seen)).sum(axis=1)
    noise = noise_scale * np.sqrt(least[same] ** 2 + np.einsum("ni,nij,nj->n", normals, points.spreads[same], normals))
    roots, costs = robust(heights / noise, points.counts[same])
    roots, rows = roots / noise, drawn.no_rows(len(pixels))
    drawn.add_gradients(rows, pixels, normals * roots[:, None])
    rows[:, -1] = -_SIZE_SPREAD * ((normals * seen).sum(axis=1) + heights) * roots
    lost = robust(config.far_point_mm / least[~same], points.counts[~same])[1].sum()
    return Residuals(
        rows,
        heights * roots,
        float(costs.sum() + lost),
        float((~same).sum() + (np.abs(heights) > config.far_point_mm).sum()),
    )
