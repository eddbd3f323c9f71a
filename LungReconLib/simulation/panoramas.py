"""All-round views of this chest from many places, each with another collapse. Pictures are matched against them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted
from LungReconLib.core.roles import WALL
from LungReconLib.core.threads import cores
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.rendering.raster import nearest_triangles
from LungReconLib.scope.canvas import fissures_of, halved
from LungReconLib.scope.lens import spanning

LOG_DISTANCE_STEP = 1 / 45  # so that 290 mm fit in a byte
_SIDE, _BATCH, _LEADING, _CLEAR_MM = 16, 100, 20, 4.0
_FACE = spanning(-np.ones(2), np.ones(2), 2 * _SIDE, 2 * _SIDE)
_TURNS = np.array([np.roll(np.diag([sign, 1, sign]), axis + 1, axis=1) for axis in range(3) for sign in (1, -1)])


@dataclass(frozen=True)
class Panoramas:
    """Cube maps along the CT's axes. Each map is (cells, panoramas) in bytes, so that one cell of all lies together."""

    positions: Array
    weights: Array  # of the thorax's unknowns
    lung: Array
    fissure: Array
    log_distance: Array

    def check(self, thorax: Thorax) -> None:
        """The matching kernel does not check its indices."""
        shapes = [x.shape for x in vars(self).values()]
        if shapes != [
            (count := len(self.positions), 3),
            (count, thorax.unknowns),
            *[(len(_TURNS) * _SIDE**2, count)] * 3,
        ]:
            raise ValueError("its panoramas are damaged")

    def only(self, kept: Array) -> "Panoramas":
        maps = (np.ascontiguousarray(x[:, kept]) for x in (self.lung, self.fissure, self.log_distance))
        return Panoramas(self.positions[kept], self.weights[kept], *maps)


def cells_of(directions: Array) -> Array:
    axis = np.abs(directions).argmax(axis=-1)
    face = 2 * axis + (np.take_along_axis(directions, axis[..., None], -1)[..., 0] < 0)
    x, y, z = np.moveaxis((_TURNS.astype(directions.dtype)[face] @ directions[..., None])[..., 0], -1, 0)
    column, row = (((v / z + 1) * (_SIDE / 2)).astype(np.int32).clip(0, _SIDE - 1) for v in (x, y))
    return (face * _SIDE + row) * _SIDE + column


def panoramas_from(
    thorax: Thorax, places: Array, count: int, rng: np.random.Generator, progress: Progress
) -> Panoramas:
    """At most `count`, from those of the places that are clear of the lung."""
    weights = rng.standard_normal((len(places), thorax.unknowns), np.float32)
    weights[:, _LEADING : thorax.components] = weights[:, thorax.components + 2 :] = 0  # details would only add noise
    clear = np.concatenate(
        [thorax.clearances(places[n : n + 500], weights[n : n + 500]) > _CLEAR_MM for n in range(0, len(places), 500)]
    )
    kept = np.flatnonzero(clear & (thorax.chest.beyond(places)[0] < 2))[:count]
    batches = np.array_split(kept, len(kept) // _BATCH + 1)
    with ThreadPoolExecutor(cores()) as pool:
        maps = pool.map(lambda x: _maps(thorax, places[x], weights[x]), batches)
        whole = np.concatenate(list(counted(maps, len(batches), "Simulating views", progress)), axis=2)
    return Panoramas(places[kept], weights[kept], *np.ascontiguousarray(whole))


def _maps(thorax: Thorax, positions: Array, weights: Array) -> Array:
    """(3, cells, panoramas)."""
    faces = np.zeros((3, len(_TURNS), _SIDE**2, len(positions)), np.uint8)
    if not len(positions):
        return faces.reshape(3, len(_TURNS) * _SIDE**2, 0)
    vertices, labels = thorax.vertices_for(weights), np.append(thorax.triangle_labels, WALL).astype(np.uint8)
    lengths = np.linalg.norm(_FACE.back_projected(_FACE.pixels(), 1.0), axis=2).astype(np.float32)
    for face, turn in enumerate(_TURNS):
        poses = np.dstack([np.tile(turn, (len(positions), 1, 1)), -positions @ turn.T])
        nearest, depth = nearest_triangles(vertices, thorax.mesh.triangles, thorax.backdrop, poses, _FACE)
        distance = np.log(np.nan_to_num(depth * lengths, posinf=5).clip(3, 280)) / LOG_DISTANCE_STEP
        # One tall picture, with a row of wall between the faces so that no fissure shows there.
        mask = np.pad(labels[nearest], ((0, 0), (0, 2), (0, 0)))
        fissure = fissures_of(mask.reshape(-1, _FACE.width), 2).reshape(mask.shape)[:, :-2]
        for n, values in enumerate((255.0 * (mask[:, :-2] != WALL), 255.0 * fissure, distance)):
            small = halved(cv2.convertScaleAbs(values.reshape(-1, _FACE.width).astype(np.float32)))
            faces[n, face] = small.reshape(len(positions), -1).T
    return faces.reshape(3, -1, len(positions))
