"""A made-up chest, with a known collapse: for the demo and the tests. No patient's data went into it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from LungReconLib.anatomy.morphology import rind_of
from LungReconLib.anatomy.volume import Volume, grid_spanning
from LungReconLib.core.geometry import Array, affine, smoothstep, transformed
from LungReconLib.core.roles import LOBE_LABELS, lateral, lobes_of
from LungReconLib.simulation.branching import draw_tube, grow_tree

# Shapes are laid out for a right lung of average size, with the origin under the carina.
_LOW, _HIGH = np.array([-62.0, -112, -150]), np.array([156.0, 112, 140])
_HILUM = np.array([34.0, -8, 2])
_CARINA = np.array([0.0, -8, 34])
_NODULE = np.array([110.0, 8, 34])
NODULE_MM = 16.0


def _rounded_max(first: Array, second: Array, radius: float) -> Array:
    return np.maximum(first, second) + np.maximum(radius - np.abs(first - second), 0) ** 2 / (4 * radius)


def _ellipsoid(x: Array, y: Array, z: Array, centre: tuple[float, ...], radii: tuple[float, ...]) -> Array:
    """Roughly the signed distance."""
    return (np.sqrt(sum(((v - c) / r) ** 2 for v, c, r in zip((x, y, z), centre, radii))) - 1) * min(radii)


@dataclass(frozen=True)
class Phantom:
    """Each seed gives another build, other fissures and another collapse."""

    seed: int = 0
    side: str = "right"
    spacing: float = 2.0

    def _draws(self, topic: int, count: int) -> Array:
        return np.random.default_rng([self.seed, topic]).uniform(-1, 1, count)

    @cached_property
    def _to_ras(self) -> Array:
        return affine(np.diag((1 + 0.08 * self._draws(0, 3)) * [lateral(self.side), 1, 1]), np.zeros(3))

    @cached_property
    def _grid(self) -> Volume:
        return grid_spanning(transformed(self._to_ras, np.array([_LOW, _HIGH])), self.spacing)

    def _coordinates(self) -> list[Array]:
        """The grid's x, y and z in the average chest, shaped to broadcast."""
        matrix = (np.linalg.inv(self._to_ras) @ self._grid.index_to_ras).astype(np.float32)
        indices = np.ogrid[tuple(map(slice, self._grid.voxels.shape))]
        return [indices[2 - axis].astype(np.float32) * matrix[axis, 2 - axis] + matrix[axis, 3] for axis in range(3)]

    @staticmethod
    def _wall(x: Array, y: Array, z: Array) -> Array:
        rise = np.maximum(z + 95, 0) / 218
        return ((np.abs((x - 48) / 92) ** 2.3 + np.abs((y + 4 * rise) / 94) ** 2.3 + rise**3.2) ** (1 / 2.3) - 1) * 88

    @staticmethod
    def _off_rib(y: Array, z: Array) -> Array:
        """Distance from the middle of the nearest rib. Ribs fall towards the front."""
        return np.abs((z + 0.38 * y) % 25 - 12.5)

    def rib_cover(self, points: Array) -> Array:
        """From 0 to 1: how squarely a rib lies behind each point of the pleura."""
        x, y, z = transformed(np.linalg.inv(self._to_ras), points).T
        return (1 - smoothstep(self._off_rib(y, z), 3, 7)) * smoothstep(self._wall(x, y, z), -8, 0)

    @cached_property
    def lobes(self) -> Volume:
        x, y, z = self._coordinates()
        tilt, level, flat, heart, dome = self._draws(1, 5).tolist()
        distance = self._wall(x, y, z)
        heart_x = -22 if self.side == "right" else 12
        for hollow, radius in (
            (x - 16 - 2 * np.sin(z / 30), 14),  # mediastinum
            (np.hypot(x, y + 66) - 33, 16),  # spine
            (_ellipsoid(x, y, z, (heart_x + 5 * heart, 34, -52), (70, 56, 62)), 14),
            (_ellipsoid(x, y, z, (52, 14, -165 + 8 * dome), (104, 122, 98)), 9),  # diaphragm
            (_ellipsoid(x, y, z, (16, -8, 2), (22, 22, 30)), 10),  # hilum
        ):
            distance = _rounded_max(distance, -hollow, radius)
        distance = _rounded_max(distance, -138 - z, 8)
        below_oblique = z + (1 + 0.12 * tilt) * (y + 14) + 6 - 7 * level + 4 * np.sin(x / 28) + 0.002 * y**2 < 0
        below_horizontal = z + 2 - 6 * flat + 0.0016 * ((x - 70) ** 2 + (y - 30) ** 2) < 0
        front = np.where(below_horizontal & (self.side == "right"), LOBE_LABELS["middle"], LOBE_LABELS["upper"])
        labels = np.where(below_oblique, np.uint8(LOBE_LABELS["lower"]), front.astype(np.uint8))
        return self._grid.holding(labels * (distance < 0))

    @property
    def lobe_names(self) -> tuple[str, ...]:
        return lobes_of(self.side)

    def lobe(self, name: str) -> Volume:
        return self.lobes.holding(self.lobes.voxels == LOBE_LABELS[name])

    @property
    def nodule_centre(self) -> Array:
        return transformed(self._to_ras, _NODULE)

    def _tubes(self, *tubes: tuple[Array, Array, float]) -> Volume:
        mask = self._grid.holding(np.zeros_like(self._grid.voxels))
        for start, end, radius in tubes:
            draw_tube(mask, transformed(self._to_ras, start), transformed(self._to_ras, end), radius)
        return mask

    def central_airways(self) -> Volume:
        other = _CARINA + np.array([-42, -2, -24])
        return self._tubes(
            (_CARINA + np.array([0, 16, 92]), _CARINA, 8.5),
            (_CARINA, _HILUM, 6.5),
            (_CARINA, other, 5.5),
            (other, other + np.array([-8, 12, 16]), 4),
            (other, other + np.array([-10, -10, -24]), 4.5),
        )

    def _branching(self, mask: Volume, root: Array, radius: float, topic: int) -> Volume:
        rng = np.random.default_rng([self.seed, topic])
        for name in self.lobe_names:
            tissue = self.lobe(name).points(round(5 / self.spacing))
            share = len(tissue) / len(self.lobes.points(round(5 / self.spacing)))
            grow_tree(mask, transformed(self._to_ras, root), tissue, radius * share ** (1 / 3), rng)
        return mask

    def segments(self) -> dict[str, Volume]:
        """By name, as a CT's segmentation has them. Where they overlap, later ones count."""
        x, y, z = self._coordinates()
        artery, vein = _HILUM + np.array([0, 9, 9]), _HILUM + np.array([0, 10, -16])
        ribs = (np.hypot((self._wall(x, y, z) - 8) / 3.5, self._off_rib(y, z) / 6) < 1) & (x > 12) & (z > -135)
        return {
            "ribs": self._grid.holding(ribs | (np.hypot(x, y + 72) < 20) & (z % 25 > 4)),
            **self.lobe_segments(),
            "pulmonary veins": self._branching(self._tubes((vein - [20, -6, 4], vein, 6)), vein, 6.0, 2),
            "pulmonary arteries": self._branching(self._tubes((artery - [24, -8, 0], artery, 7)), artery, 6.0, 3),
            "airways": self._branching(self.central_airways(), _HILUM, 5.0, 4),
            "tumor": self._tubes((_NODULE, _NODULE, NODULE_MM / 2)),
        }

    def scan(self, segments: Mapping[str, Volume]) -> Volume:
        """A CT of the segments, in Hounsfield units, to show under them."""
        x, y, z = self._coordinates()
        voxels = np.where(self._wall(np.maximum(x, 48), y, np.minimum(z, 70)) < 20, np.int16(40), np.int16(-1000))
        for name, mask in segments.items():
            voxels[mask.voxels] = {"ribs": 600, "airways": -1000, "tumor": 20}.get(
                name, -820 if "lobe" in name else 120
            )
        return self._grid.holding(voxels)

    def lobe_segments(self) -> dict[str, Volume]:
        return {f"{self.side} {name} lobe": self.lobe(name) for name in self.lobe_names}

    def collapsed(self, points: Array, lobe: str) -> Array:
        """The true collapse: held at the hilum, a lobe shrinks, sags towards the mediastinum and turns a little."""
        draws, own = self._draws(5, 2), self._draws(5 + LOBE_LABELS[lobe], 4)
        shrink = (0.78 + 0.03 * draws[0] + 0.012 * own[0]) * np.array([0.84 + 0.04 * draws[1], 1, 1])
        # Each lobe falls away from the others, which opens the fissures.
        apart = {"upper": [0, 0, 2.5], "middle": [0, 2.5, -0.5], "lower": [0, -2, -2.5]}[lobe]
        hilum = transformed(self._to_ras, _HILUM)
        offsets = points - hilum
        free = 1 - np.exp(-(offsets**2).sum(axis=1, keepdims=True) / 32**2)
        return points + free * (
            offsets @ (Rotation.from_rotvec(0.02 * own[1:]).as_matrix() * shrink).T - offsets + apart
        )

    @cached_property
    def grip(self) -> Array:
        """Where a grasper takes the collapsed lung: on the pleura beside the nodule."""
        pleura = self.lobe("upper").holding(rind_of(self.lobe("upper").voxels)).points()
        beside = transformed(self._to_ras, _NODULE + np.array([25, -16, -8]))
        return self.collapsed(pleura[[np.linalg.norm(pleura - beside, axis=1).argmin()]], "upper")[0]

    def pulled(self, collapsed: Array, pull: Array) -> Array:
        """The true motion when the grip moves by `pull`. It fades with distance, by another law than the tracker's."""
        distances = np.linalg.norm(collapsed - self.grip, axis=1, keepdims=True)
        return collapsed + pull * np.exp((4 - np.hypot(distances, 4)) / 32)

    def cone_beam(self, height_mm: float = 300) -> tuple[dict[str, Volume], Array]:
        """The collapsed lobes and the central airways in a C-arm's frame, and the transform from there to the CT."""
        draws = self._draws(10, 3)
        turn = Rotation.from_euler("zx", [90 + 10 * draws[0], 5 * draws[1]], degrees=True).as_matrix()
        to_ct = affine(turn, transformed(self._to_ras, _HILUM + np.array([20, 0, 10 * draws[2]])))
        grid = grid_spanning(np.array([[-1], [1]]) * [115, 115, height_mm / 2], self.spacing).moved(to_ct)
        segments = {}
        for name, lobe in zip(self.lobe_segments(), self.lobe_names):
            inflated = self.lobe(lobe)
            part = grid.around(self.collapsed(inflated.points(2), lobe), margin=3)
            wanted = part.centres()
            origins = wanted
            for _ in range(8):  # the collapse is a contraction, so this converges on its inverse
                origins = origins + wanted - self.collapsed(origins, lobe)
            segments[name] = part.holding(inflated.at(origins).reshape(part.voxels.shape))
        airways = self.central_airways().at(grid.centres())
        segments["airways"] = grid.holding(airways.reshape(grid.voxels.shape))
        return {name: mask.moved(np.linalg.inv(to_ct)) for name, mask in segments.items()}, to_ct
