"""The ways in which a drawn thorax is compared with a picture's evidence.

Costs are negative log probabilities. Neighbouring residuals share their error, so each counts for the length or
area that it stands for, over the length or area within which errors are alike. Angles are in radians.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.config import FitConfig
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.mesh import Mesh
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.comparison import add_gradients, drawn_edges, nearest_edges, smooth_normals
from LungReconLib.estimation.evidence import WALL_BIT, Evidence, joined_edges
from LungReconLib.perception.stereo_depth import BASELINE_SIGMA
from LungReconLib.rendering.raster import Raster

MARGIN = 16  # pixels of the grid that are drawn beyond the field, so that an edge just outside can be pulled in
_WAVES = 6  # across the picture, of the flaws in the network's log depth


@dataclass(frozen=True)
class Drawn:
    thorax: Thorax
    mesh: Mesh
    pose: Array
    pose_jacobian: Array  # for each camera number
    raster: Raster
    pinhole: Scope
    scale: int  # its pixels per pixel of the evidence
    unknowns: int

    def no_rows(self, count: int) -> Array:
        return np.zeros((count, self.unknowns), np.float32)

    def pixels_of(self, points: Array) -> Array:
        """The flat indices of the pixels nearest to where points in the camera's frame show."""
        last = [self.pinhole.width - 1, self.pinhole.height - 1]
        pixels = np.rint((points @ self.pinhole.matrix.T)[:, :2] / points[:, 2:].clip(1e-3)).clip(0, last)
        return (pixels @ [1, self.pinhole.width]).astype(int)

    def places(self, pixels: Array) -> tuple[Array, Array]:
        """For flat indices of pixels: the corners of the triangles there, and their weights."""
        return self.mesh.triangles[self.raster.triangle.ravel()[pixels]], self.raster.weights.reshape(-1, 3)[pixels]

    def add_gradients(self, rows: Array, pixels: Array, gradients: Array) -> None:
        modes = self.thorax.lung_modes, self.thorax.wall_modes
        add_gradients(rows, *self.places(pixels), gradients, self.mesh.vertices, *modes, self.pose, self.pose_jacobian)


class Residuals(NamedTuple):
    rows: Array  # the weighted residuals' gradients
    residuals: Array
    cost: float
    misfit: float = 0.0  # in the term's own plain measure


def robust(errors: Array, counts: Array) -> tuple[Array, Array]:
    """Student's t with two degrees of freedom: the root of each standardised error's weight, and its cost."""
    growth = 1 + errors**2 / 2
    return np.sqrt(1.5 * counts / growth), 1.5 * counts * np.log(growth)


class EdgeResiduals:
    """Each seen point pulls the nearest drawn edge, and each drawn point is pulled to the nearest seen edge.

    A drawn fissure may go to the rim of what is shown instead: one that is not seen most likely lies beyond it.
    Its misfit is the share of the seen outline that has no drawn one near it.
    """

    def __init__(self, evidence: Evidence, config: FitConfig) -> None:
        self.seen, self.grid, self.config = evidence.edges, evidence.grid.matrix, config
        self.goals = joined_edges(evidence.edges, evidence.rim)
        self.clear = np.pad(evidence.clear, MARGIN)
        self.unseen_fissure = 1.0 if evidence.lobes_known else config.unseen_fissure

    def __call__(self, drawn: Drawn, noise_scale: float) -> Residuals:
        seen, raster, matrix, config = self.goals, drawn.raster, drawn.pinhole.matrix, self.config
        rays, steps, sides, carriers = drawn_edges(raster.triangle, raster.depth, drawn.thorax.triangle_labels, matrix)
        to_drawn, to_seen = nearest_edges(seen.rays, seen.normals, seen.sides, rays, steps, sides)
        to_drawn = to_drawn[: len(self.seen.rays)]
        x, y = np.rint(rays * self.grid.diagonal()[:2] + self.grid[:2, 2]).astype(int).T + MARGIN
        shown = np.flatnonzero(self.clear[y, x])
        ours, theirs = np.append(to_drawn, shown), np.append(np.arange(len(to_drawn)), to_seen[shown])
        lengths = np.pi / 4 / (steps[shown, ::-1] @ matrix.diagonal()[:2])  # a staircase is longer than its line
        lengths[sides[shown].min(axis=1) != WALL_BIT] *= self.unseen_fissure
        counts, paired = np.append(self.seen.lengths, lengths) / (2 * config.edge_span_rad), (ours >= 0) & (theirs >= 0)
        lost = robust(np.array(config.far_edge_rad / (2 * config.edge_sigma_rad * noise_scale)), counts[~paired].sum())[
            1
        ]

        ours, theirs = ours[paired], theirs[paired]
        rays, normals, depths = rays[ours], seen.normals[theirs], raster.depth.ravel()[carriers[ours, 0]]
        misses, noise = (
            rays - seen.rays[theirs],
            noise_scale * np.hypot(config.edge_sigma_rad, config.surface_sigma_mm / depths),
        )
        across = (misses * normals).sum(axis=1)
        along = np.abs(misses[:, 0] * normals[:, 1] - misses[:, 1] * normals[:, 0]) - 1.5 / self.grid[0, 0]
        distances = np.hypot(across, along.clip(0)).clip(0, config.far_edge_rad)
        roots, costs = robust(distances / noise, counts[paired])
        roots, rows = roots / noise, drawn.no_rows(len(ours))
        gradients = np.column_stack([normals, -(normals * rays).sum(axis=1)]) * (roots / depths / 2)[:, None]
        for pixels in carriers[ours].T:
            drawn.add_gradients(rows, pixels, gradients)

        near = to_drawn >= 0
        near[near] = distances[: near.sum()] < 5 * config.edge_sigma_rad
        outline = self.seen.lengths * self.seen.on_outline
        return Residuals(
            rows, across * roots, float(costs.sum() + lost), float(outline @ ~near / (outline.sum() + 1e-9))
        )


class DepthResiduals:
    """On a lattice of pixels away from edges. The network's depth has flaws that span the picture; they are fitted too.

    Its misfit is the share of the picture that is drawn as other tissue than it shows.
    """

    def __init__(self, evidence: Evidence, config: FitConfig) -> None:
        grid, step, self.config, stereo = evidence.grid, 3, config, evidence.offset_sigma
        even = cv2.morphologyEx(evidence.labels & WALL_BIT, cv2.MORPH_GRADIENT, None) == 0
        even &= evidence.shown & (cv2.dilate(evidence.fissure, None) < 0.3)
        y, x = (step * i + 1 for i in np.nonzero(even[1::step, 1::step]))
        self.pixels, self.labels = np.column_stack([x, y]) + MARGIN, evidence.labels[y, x]
        self.rays = grid.back_projected(np.column_stack([x, y]).astype(float), 1.0)
        jumps = cv2.morphologyEx(evidence.log_depth, cv2.MORPH_GRADIENT, None)[y, x]
        self.noise = np.hypot(config.depth_sigma, np.hypot(evidence.spread[y, x] * (1 if stereo else 0.3), 0.3 * jumps))
        lung = self.labels != WALL_BIT
        self.counts = step**2 / grid.matrix.diagonal().prod() / np.where(lung, config.lung_area_sr, config.wall_area_sr)
        relative = evidence.log_depth[y, x] - evidence.log_depth[evidence.shown].mean()
        i, j = np.array([(i, j) for i in range(_WAVES) for j in range(_WAVES - i) if i or j]).T
        waves = np.cos(np.outer(x + 0.5, np.pi * i / grid.width)) * np.cos(np.outer(y + 0.5, np.pi * j / grid.height))
        waves *= config.depth_wave_sigma / np.hypot(i, j)
        overall = [np.full(len(x), 2.0), config.depth_gain_sigma * relative, config.depth_offset_sigma * (lung - 0.5)]
        self.flaws = np.column_stack([*overall, waves * lung[:, None], waves * ~lung[:, None]])
        self.log_depths = relative + np.log(80)
        if stereo:  # its flaws are those of the calibration: of the baseline, and of all disparities alike
            self.log_depths, self.flaws = evidence.log_depth[y, x], config.stereo_flaws * self.flaws
            self.flaws[:, 0], self.flaws[:, 1] = BASELINE_SIGMA, stereo * np.exp(self.log_depths)

    def __call__(self, drawn: Drawn, unknowns: Array, noise_scale: float) -> Residuals:
        raster, count, config = drawn.raster, self.flaws.shape[1], self.config
        pixels = drawn.scale * (self.pixels[:, 0] + drawn.pinhole.width * self.pixels[:, 1])
        triangles = raster.triangle.ravel()[pixels]
        same = (triangles >= 0) & ((1 << drawn.thorax.triangle_labels[triangles]) & self.labels > 0)
        pixels, flaws, mesh = pixels[same], self.flaws[same], drawn.mesh
        depths = raster.depth.ravel()[pixels]
        normals = unit(smooth_normals(mesh.vertices, mesh.triangles, *drawn.places(pixels))) @ drawn.pose[:3, :3].T
        heights = np.minimum((normals * self.rays[same]).sum(axis=1), -0.15) * depths  # of the surface over the lens
        misses = np.log(depths) - self.log_depths[same] - flaws @ unknowns[-count:]
        noise = noise_scale * np.hypot(self.noise[same], config.surface_sigma_mm / heights)
        roots, costs = robust(misses / noise, self.counts[same])
        roots, rows = roots / noise, drawn.no_rows(len(pixels))
        drawn.add_gradients(rows, pixels, normals * (roots / heights)[:, None])
        rows[:, -count:] = -flaws * roots[:, None]
        cost = costs.sum() + config.other_tissue_cost * self.counts[~same].sum()
        return Residuals(rows, misses * roots, float(cost), float(np.count_nonzero(~same) / max(len(same), 1)))


def chest_residuals(drawn: Drawn, config: FitConfig) -> Residuals:
    """The lung stays within the ribs."""
    thorax, step = drawn.thorax, 8
    beyond, outward = thorax.chest.beyond(drawn.mesh.vertices[: len(thorax.lung_modes) : step])
    out = np.flatnonzero((beyond > config.past_ribs_mm) & (outward @ thorax.chest.up > -0.3))
    rows, residuals = drawn.no_rows(len(out)), config.rib_stiffness_per_mm * (beyond[out] - config.past_ribs_mm)
    rows[:, 6 : 6 + thorax.components] = (
        config.rib_stiffness_per_mm * (outward[out, None] @ thorax.lung_modes[step * out])[:, 0]
    )
    return Residuals(rows, residuals, float(residuals @ residuals / 2))
