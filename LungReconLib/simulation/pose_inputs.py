"""The pose network's input: where lung and fissures are and how far away, on one coarse grid of rays."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.camera import Scope, positions_of
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import OUTSIDE_FIELD, WALL
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.planning.ports import Port
from LungReconLib.rendering.raster import nearest_triangles
from LungReconLib.scope.canvas import fissures_of, halved
from LungReconLib.scope.lens import spanning

POSE_INPUT_SIZE = 32
POSE_INPUT = spanning(np.full(2, -0.8), np.full(2, 0.8), POSE_INPUT_SIZE, POSE_INPUT_SIZE)
_FINE = POSE_INPUT.resized(2 * POSE_INPUT_SIZE, 2 * POSE_INPUT_SIZE)
_LEAST_CLEARANCE_MM = 5.0
_BATCH = 250


@dataclass(frozen=True)
class Shots:
    """Cameras and collapses that could be."""

    numbers: Array
    weights: Array
    poses: Array


def possible_shots(thorax: Thorax, port: Port, trials: int, rng: np.random.Generator) -> Shots:
    """Those of the trials whose camera is in the chest and clear of the lung."""
    numbers = rng.uniform(-1, 1, (trials, 6)) * port.reach
    poses = port.view.strayed(numbers)
    positions = positions_of(poses)
    inside = thorax.chest.beyond(positions)[0] < 4
    weights = rng.standard_normal((inside.sum(), thorax.unknowns), np.float32)
    clear = thorax.clearances(positions[inside], weights) > _LEAST_CLEARANCE_MM
    return Shots(numbers[inside][clear], weights[clear], poses[inside][clear])


def pose_inputs_from(thorax: Thorax, port: Port, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Inputs (n, size, size, 4) that show the lung's edge, with their unknowns in standard deviations.

    There are fewer than `count` if the port seldom shows it.
    """
    labels, found, truths = np.append(thorax.triangle_labels, OUTSIDE_FIELD).astype(np.uint8), [], []
    for _ in range(8 * count // _BATCH + 1):
        shots = possible_shots(thorax, port, _BATCH, rng)
        if not len(shots.poses):
            continue
        vertices = thorax.vertices_for(shots.weights)
        nearest, depth = nearest_triangles(vertices, thorax.mesh.triangles, thorax.backdrop, shots.poses, _FINE)
        mask = labels[nearest.reshape(-1, _FINE.width)]
        shown = mask != OUTSIDE_FIELD
        maps = (shown, shown & (mask != WALL), fissures_of(mask), np.log(depth.reshape(mask.shape).clip(5, 300)))
        small = cv2.merge([halved(x.astype(np.float32)) for x in maps]).reshape(-1, POSE_INPUT_SIZE, POSE_INPUT_SIZE, 4)
        shown_share, lung_share = small[:, 5:-5, 5:-5, :2].mean(axis=(1, 2)).T
        useful = (shown_share > 0.9) & (lung_share > 0.04) & (lung_share < 0.98)
        found.append(small[useful])
        truths.append(np.hstack([shots.numbers / port.spread, shots.weights])[useful])
        if sum(map(len, found)) >= count:
            break
    empty = np.zeros((0, POSE_INPUT_SIZE, POSE_INPUT_SIZE, 4), np.float32), np.zeros((0, 6 + thorax.unknowns))
    return np.concatenate([empty[0], *found])[:count], np.concatenate([empty[1], *truths])[:count]


def pose_input_of(grid: Scope, shown: Array, maps: Sequence[Array]) -> Array:
    """From a picture's chance of lung, fissures and log depth."""
    weighted = cv2.merge([(x * shown).astype(np.float32) for x in (shown, *maps)])
    to_grid = (grid.matrix @ np.linalg.inv(POSE_INPUT.resized(4 * POSE_INPUT_SIZE, 4 * POSE_INPUT_SIZE).matrix))[:2]
    fine = cv2.warpAffine(weighted, to_grid, (4 * POSE_INPUT_SIZE,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    pose_input = halved(halved(fine))
    pose_input[..., 1:] /= pose_input[..., :1].clip(1e-3)
    pose_input[..., 2] *= grid.matrix.diagonal()[:2].mean() / _FINE.matrix[0, 0] * 2  # for lines that are as bold
    return pose_input
