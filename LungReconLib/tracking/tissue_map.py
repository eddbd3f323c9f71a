"""A map of the tissue in view, and the camera within it. Its unit is about a millimetre: only stereo tells size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from LungReconLib.core.camera import Scope, positions_of
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.perception.texture import Texture
from LungReconLib.tracking import patches
from LungReconLib.tracking.bundle import Sightings, adjust, focal_ratio, locate

_MOST_POINTS, _MOST_KEYFRAMES, _SPACING = 1200, 24, 32
_LEAST_LIKENESS, _LEAST_REFOUND, _MOST_SOUGHT = 0.7, 0.8, 80
_LEAST_FLOWED = 0.75
_GUESSED_DEPTH, _SETTLED_DEPTH = 0.3, 0.06  # standard deviations, as shares of the depth
_MEASURED_DEPTH, _INDEPENDENT = 0.02, 40  # by stereo, beside its own error; and for how many points all count
_WALLS_WORTH = 0.25
_SWAY_MM = (1.5, 0.3)  # of the lung with heart and breath: up and down, and across
_USUAL_DEPTH, _OUTLIER, _UNSETTLED, _BENT_MM = 50.0, 5.0, 3.0, 0.7


@dataclass(frozen=True)
class Ground:
    """What a keyframe shows, in the tracked picture's pixels."""

    lung: Array  # clear of edges, where a patch would span two depths
    wall: Array
    log_depth: Array  # up to a constant, unless stereo has measured it
    spread: Array | None = None  # its error, if stereo has
    offset_sigma: float = 0.0  # and that which all its inverse depths share


@dataclass(frozen=True)
class Tracked:
    lung_points: int  # that agree with the camera
    kept: float  # the share of the last frame's lung points that are still recognised
    bent: float  # the share of the recognised points that have left their place


class TissueMap:
    def __init__(self, pinhole: Scope, texture: Texture, up: Array) -> None:
        """The first camera is the map's frame, in which `up` is against gravity."""
        self.pinhole, self.up, self.mm = pinhole, up, 1.0  # a fit to the patient corrects the last two
        self.keyframes: dict[int, Sightings] = {}  # by frame
        self._looks: dict[int, tuple[Texture, Array]] = {}  # of each keyframe, and its points' warps
        self.now = Sightings(np.zeros(0, int), np.zeros((0, 2)), np.zeros((0, 2, 2)), np.eye(4), np.zeros(3))
        self.used, self.on_wall, self.settled, self._followed = np.zeros((4, _MOST_POINTS), bool)
        self.positions, self._guesses = np.zeros((2, _MOST_POINTS, 3))
        self.spreads, self._first_poses = np.zeros((_MOST_POINTS, 3, 3)), np.zeros((_MOST_POINTS, 4, 4))
        self._patches = np.zeros((_MOST_POINTS, patches.SIDE, patches.SIDE), np.uint8)
        self.births, self._warps = np.zeros(_MOST_POINTS, int), np.zeros((_MOST_POINTS, 2, 3))
        # Of points that stereo has measured: the inverse depth in their first camera, and its error as a share.
        self._measured, self._doubts = np.zeros(_MOST_POINTS), np.full(_MOST_POINTS, _GUESSED_DEPTH)
        self._offset, self._offset_sigma = 0.0, 0.0  # that the measured inverse depths share, as far as it is found
        self.size_sigma: float | None = None  # as a share, if the map is metric
        self._texture, self._noise, self._rng = texture, 1.0, np.random.default_rng(0)

    @property
    def _sway(self) -> Array:
        along = np.outer(self.up, self.up)
        return self.mm**2 * (along / _SWAY_MM[0] ** 2 + (np.eye(3) - along) / _SWAY_MM[1] ** 2) * self._noise**2

    def follow(self, texture: Texture, after_gap: bool = False) -> Tracked:
        """Finds the last frame's points again, then the camera, then points that have come back into view."""
        before = np.flatnonzero(self._followed)
        last, warps = self._warps[before], self._warps[before]
        warps[:, :, 2], shared = patches.flowed(self._texture, texture, warps[:, :, 2])
        warps[:, :, :2] = shared @ warps[:, :, :2]
        previous, self._texture = self._texture, texture
        view = self._matched(before, warps, _LEAST_LIKENESS)
        # Where frames were dropped, the scope may have outrun the flow.
        outrun = after_gap and len(view.points) < _LEAST_FLOWED * len(before)
        if outrun and (leapt := patches.leapt(previous, texture, last)) is not None:
            view = self._matched(before, leapt, _LEAST_LIKENESS)
        kept = float((~self.on_wall[view.points]).sum() / max((~self.on_wall[before]).sum(), 1))
        self.locate(view, (30, 8, 2))
        again = self._matched(*self._expected(view), _LEAST_REFOUND)
        pairs = ((getattr(view, name), getattr(again, name)) for name in ("points", "rays", "information"))
        count, view = len(view.points), Sightings(*map(np.concatenate, pairs), view.pose, view.shift)  # type: ignore[call-arg]
        deviations, misses = self.locate(view, (1, 1)).T
        # A point whose depth is only guessed may be far off without having moved. The next keyframe corrects it.
        adjusted = self.settled[view.points] & (self.births[view.points] < max(self.keyframes))
        agree = deviations < _OUTLIER * self._noise * np.where(adjusted, 1, _UNSETTLED)
        lung = ~self.on_wall[view.points]
        # A point that leaves its place is still followed, or a slow pull on the lung would never add up.
        followed = agree | (np.arange(len(agree)) < count)
        self._followed[:] = False
        self._followed[view.points[followed]] = True
        self.now, astray = view.only(agree), ~agree & (misses * self.mm > _BENT_MM)
        # If most of the lung moves, the camera goes with it, and it is the wall that seems to.
        # But glints slide on the wall, and the mediastinum moves with the lung, so the wall counts for less.
        of_lung, of_wall = (astray[followed & kind].sum() / max((followed & kind).sum(), 30) for kind in (lung, ~lung))
        return Tracked(int((agree & lung).sum()), kept, float(max(of_lung, _WALLS_WORTH * of_wall)))

    def relocalise(self, texture: Texture, index: int) -> Tracked:
        """As `follow`, but from a keyframe, whatever has happened since."""
        (self._texture, warps), self.now = self._looks[index], replace(self.keyframes[index])
        self._warps[self.now.points], self._followed[:] = warps[self.now.points], False
        self._followed[self.now.points] = True
        return self.follow(texture, after_gap=True)

    def focal_ratio(self) -> float:
        """The true focal length over the given one. Turning the scope shows it; without that, this is 1."""
        views = list(self.keyframes.values())
        points, order = np.flatnonzero(self.used), np.cumsum(self.used) - 1
        packed = [replace(x.only(self.used[x.points]), points=order[x.points[self.used[x.points]]]) for x in views]
        return focal_ratio(packed, self.positions[points], self.on_wall[points], self._sway, self._noise)

    def locate(self, view: Sightings, noise_scales: tuple[float, ...]) -> Array:
        return locate(
            view, self.positions, self.on_wall, self.spreads, self._sway, [self._noise * x for x in noise_scales]
        )

    def _matched(self, points: Array, warps: Array, least: float) -> Sightings:
        likeness, information = patches.matched(self._texture.fine, self._patches[points], warps)
        good = likeness > least
        good[good] = patches.plausible(warps[good]) & (values_at(self._texture.own, warps[good, :, 2]) > 0)
        self._warps[points[good]], focal = warps[good], self.pinhole.matrix[0, 0]
        rays = (warps[good, :, 2] - self.pinhole.matrix[:2, 2]) / focal
        return Sightings(points[good], rays, information[good] * focal**2, self.now.pose, self.now.shift)

    def _expected(self, view: Sightings) -> tuple[Array, Array]:
        """Some of the lost points that should be in view, with their warps, as if each had faced its first camera."""
        lost = self.used.copy()
        lost[view.points] = False
        points = np.flatnonzero(lost)
        seen = view.in_camera(self.positions[points], self.on_wall[points])
        rays = seen[:, :2] / seen[:, 2:].clip(1e-3)
        pixels = rays * self.pinhole.matrix[0, 0] + self.pinhole.matrix[:2, 2]
        first = self._first_poses[points]
        depths = (first[:, 2, :3] * self.positions[points]).sum(axis=1) + first[:, 2, 3]
        axes = view.pose[:3, :3] @ first[:, :2, :3].swapaxes(1, 2) * (depths / seen[:, 2].clip(1e-3))[:, None, None]
        warps = np.dstack([axes[:, :2] - rays[..., None] * axes[:, 2:], pixels])
        inside = np.flatnonzero((seen[:, 2] > 5) & (values_at(self._texture.own, pixels) > 0))
        chosen = self._rng.permutation(inside[patches.plausible(warps[inside])])[:_MOST_SOUGHT]
        return points[chosen], warps[chosen]

    def novelty(self) -> float:
        """How far the camera is from the nearest keyframe; from 1 on, it would add something."""
        return float(_gaps([self.now], list(self.keyframes.values())).min())

    def unlike(self, indices: Sequence[int], count: int, first: Sequence[int]) -> list[int]:
        """So many of these keyframes: the `first`, the latest, and then those furthest from the rest."""
        views, chosen = [self.keyframes[x] for x in indices], [*first[-count // 2 :], indices[-1]]
        gaps = _gaps(views, views)
        while len(set(chosen)) < min(count, len(indices)):
            nearest = np.where(np.isin(indices, chosen), -1, gaps[np.isin(indices, chosen)].min(axis=0))
            chosen.append(indices[int(nearest.argmax())])
        return sorted(set(chosen))

    def add_keyframe(self, index: int, ground: Ground, worth: Mapping[int, float]) -> None:
        """With new points where there are none. When there are too many, the keyframe that adds least goes."""
        self.keyframes[index] = replace(self.now)
        if len(self.keyframes) > _MOST_KEYFRAMES:
            names, views = list(self.keyframes), list(self.keyframes.values())
            gaps = np.sort(_gaps(views, views), axis=1)[:, 1:3].sum(axis=1) * [worth.get(x, 1) for x in names]
            del self.keyframes[names[1 + gaps[1:-2].argmin()]]
        for noise_scale in (2, 1) if len(self.keyframes) > 1 else ():
            self.refine(noise_scale)
        self._add_points(index, ground)
        self._remember(index)

    def _remember(self, index: int) -> None:
        self._looks[index] = self._texture, self._warps.copy()
        self._looks = {x: self._looks[x] for x in self.keyframes}

    def refine(self, noise_scale: float = 1) -> None:
        views = list(self.keyframes.values())
        self.used[:] = False
        self.used[np.concatenate([view.points for view in views])] = True
        self._followed &= self.used
        points, order = np.flatnonzero(self.used), np.cumsum(self.used) - 1
        packed, positions = [replace(view, points=order[view.points]) for view in views], self.positions[points]
        # Once parallax has settled a point, its guess only steadies the step: guesses err together, and would add up.
        # A measured one keeps it, and so holds the map at its size.
        measured, doubts = self._measured[points] > 0, self._doubts[points]
        guesses = np.where((self.settled[points] & ~measured)[:, None], positions, self._guesses[points])
        sights = positions - positions_of(self._first_poses[points])
        along = unit(sights) / (doubts[:, None] * np.linalg.norm(sights, axis=1, keepdims=True).clip(5))
        guessed = (along[:, :, None] * along[:, None] + 1e-4 * np.eye(3)) * self._noise**2
        spreads, misses = adjust(
            packed, positions, self.on_wall[points], guesses, guessed, self._sway, noise_scale * self._noise
        )
        self.positions[points], self.spreads[points] = positions, spreads
        depth_spread = np.einsum("ni,nij,nj->n", along, spreads, along) * self._noise**2
        self.settled[points] = measured | (depth_spread < (_SETTLED_DEPTH / _GUESSED_DEPTH) ** 2)
        if measured.any():
            self._correct_offset(points[measured], depth_spread[measured])
        for (index, view), moved, missed in zip(list(self.keyframes.items()), packed, misses):
            kept = view.only(missed < 2 * noise_scale * _OUTLIER * self._noise)
            self.keyframes[index] = replace(kept, pose=moved.pose, shift=moved.shift)
        if len(misses[-1]):  # real tissue is not quite rigid
            self._noise = float(np.clip(0.7 * self._noise + 0.3 * np.median(misses[-1]), 1, 5))

    def _correct_offset(self, points: Array, unexplained: Array) -> None:
        """Eyes that have turned apart put far tissue too near. Motion knows how far is to near, and so shows it.

        `unexplained` is the share of each depth's variance that parallax has left.
        """
        first = self._first_poses[points]
        inverses = 1 / ((first[:, 2, :3] * self.positions[points]).sum(axis=1) + first[:, 2, 3]).clip(5)
        measured, slopes = self._measured[points], np.column_stack([np.ones(len(points)), inverses])
        noise, misses = self._doubts[points] * inverses, measured - self._offset - inverses
        trusted = unexplained < 0.3
        weights = trusted / (noise**2 + misses**2) * min(_INDEPENDENT / max(int(trusted.sum()), 1), 1)
        covariance = np.linalg.inv(slopes.T * weights @ slopes + np.diag([self._offset_sigma**-2, 1.0]))
        self._offset = float((covariance @ (slopes.T * weights @ (measured - inverses)))[0])
        self.size_sigma = float(np.sqrt(covariance[0, 0]) / np.median(inverses))
        origins = positions_of(first)
        guessed = (first[:, 2, :3] * (self._guesses[points] - origins)).sum(axis=1)
        self._guesses[points] = (
            origins + (self._guesses[points] - origins) / (guessed * (measured - self._offset).clip(2e-3))[:, None]
        )

    def _add_points(self, index: int, ground: Ground) -> Array:
        view, focal = self.keyframes[index], self.pinhole.matrix[0, 0]
        known = view.rays * focal + self.pinhole.matrix[:2, 2]
        pixels = patches.corners_in(self._texture.fine, ground.lung | ground.wall, known, _SPACING)
        if (short := len(pixels) - int((~self.used).sum())) > 0:
            self._forget(short)
        points = np.flatnonzero(~self.used)[: len(pixels)]
        pixels = pixels[: len(points)]
        on_wall, log_depths = values_at(ground.wall, pixels), values_at(ground.log_depth, pixels)
        spreads = np.full(len(pixels), np.inf) if ground.spread is None else values_at(ground.spread, pixels)
        measured, inverses = spreads < _SETTLED_DEPTH, np.exp(-log_depths.astype(float))
        if len(known):  # the network's depth, bent to pass through the points nearby
            depths = view.in_camera(self.positions[view.points], self.on_wall[view.points])[:, 2].clip(1)
            weights = 1 / (((pixels[:, None] - known) ** 2).sum(axis=2) + _SPACING**2) ** 2
            weights *= np.where(on_wall[:, None] == self.on_wall[view.points], 1, 1e-3)
            log_depths = log_depths + weights @ (np.log(depths) - values_at(ground.log_depth, known)) / weights.sum(
                axis=1
            )
        elif len(pixels) and ground.spread is None:
            log_depths = log_depths - np.median(log_depths) + np.log(_USUAL_DEPTH)
        if measured.any() and (self.size_sigma or not len(known)):  # a map that one eye began has another unit
            log_depths = np.where(measured, -np.log((inverses - self._offset).clip(2e-3)), log_depths)
            self._offset_sigma = ground.offset_sigma
            self.size_sigma = self.size_sigma or ground.offset_sigma / float(np.median(inverses))
        measured &= self.size_sigma is not None
        self._measured[points] = inverses * measured
        self._doubts[points] = np.where(measured, np.hypot(spreads, _MEASURED_DEPTH), _GUESSED_DEPTH)
        seen, to_map = self.pinhole.back_projected(pixels, np.exp(log_depths.astype(float))), np.linalg.inv(view.pose)
        self.positions[points] = self._guesses[points] = transformed(to_map, seen) - on_wall[:, None] * view.shift
        along = self._doubts[points, None] * seen @ to_map[:3, :3].T
        self.spreads[points] = along[:, :, None] * along[:, None] / self._noise**2
        self.used[points], self._followed[points], self.settled[points], self.on_wall[points] = (
            True,
            True,
            measured,
            on_wall,
        )
        self._patches[points], self._first_poses[points] = patches.cut_out(self._texture.fine, pixels), view.pose
        self._warps[points], self.births[points] = np.dstack([np.tile(np.eye(2), (len(points), 1, 1)), pixels]), index
        exact = np.tile(np.eye(2) * (focal / 0.3) ** 2, (len(points), 1, 1))
        self.keyframes[index] = self.now = Sightings(
            np.append(view.points, points),
            np.vstack([view.rays, seen[:, :2] / seen[:, 2:]]),
            np.vstack([view.information, exact]),
            view.pose,
            view.shift,
        )
        return points

    def _forget(self, count: int) -> None:
        """The lost points that fewest keyframes show."""
        sightings = np.bincount(np.concatenate([x.points for x in self.keyframes.values()]), minlength=_MOST_POINTS)
        lost = np.flatnonzero(self.used & ~self._followed)
        self.used[lost[np.argsort(sightings[lost], kind="stable")[:count]]] = False
        self.keyframes = {index: view.only(self.used[view.points]) for index, view in self.keyframes.items()}


def values_at(picture: Array, pixels: Array) -> Array:
    """Nothing, outside it."""
    x, y = np.rint(np.nan_to_num(pixels).clip(-1, 1e5)).astype(int).T
    inside = (x >= 0) & (y >= 0) & (x < picture.shape[1]) & (y < picture.shape[0])
    return picture[y * inside, x * inside] * inside


def _gaps(first: list[Sightings], second: list[Sightings]) -> Array:
    ours, theirs = (np.array([view.pose for view in views]) for views in (first, second))
    turns = np.linalg.norm(ours[:, None, :3, :3] - theirs[:, :3, :3], axis=(2, 3)) / np.sqrt(2)
    return np.linalg.norm(positions_of(ours)[:, None] - positions_of(theirs), axis=2) / 2.5 + turns / np.radians(7)
