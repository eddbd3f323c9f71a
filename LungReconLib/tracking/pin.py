"""A point that is pinned to the tissue's texture. It needs no model, calibration or camera.

Patches around it share one set of coordinates on the tissue, in which it is the origin. So it stays put while an
instrument hides it, and new patches take over as the scope moves in. The first ones are never forgotten.
"""

import cv2
import numpy as np

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.perception.texture import Texture
from LungReconLib.tracking import patches

_REACH, _NEAR, _SPACING = 130, 30.0, 18  # pixels: where patches are taken, and within which they count most
_MOST_PATCHES, _LEAST_PATCHES, _LEAST_LIKENESS = 600, 6, 0.72
_LEAST_SHARE, _MOST_VAGUE = 0.45, 1.5  # of the patches; pixels, by which one could slide along an edge
_MOST_DOUBT = 4.0  # pixels
_SEEK_EVERY = 5  # frames


class Pin:
    def __init__(self, texture: Texture, pixel: Array, tissue: Array) -> None:
        """Patches are taken only from `tissue`, 1 or 0, because what lies behind its edge moves otherwise."""
        self._tissue, self._inherited = tissue, 0.0
        self._texture, self._to_picture = texture, np.column_stack([np.eye(2), pixel])
        self._first = texture, self._to_picture
        self._patches = np.zeros((0, patches.SIDE, patches.SIDE), np.uint8)
        self._on_tissue = np.zeros((0, 3, 3))  # from each patch to the tissue's coordinates
        self._warps, self._doubts, self._followed = np.zeros((0, 2, 3)), np.zeros(0), np.zeros(0, bool)
        self._lost_for = 0
        self._add(0.0)
        if len(self._patches) < _LEAST_PATCHES:
            raise InputError("the tissue there has too little texture to hold a pin. Move the scope closer.")

    def follow(self, texture: Texture) -> Array | None:
        """Its pixel, or None while the tissue around it cannot be recognised."""
        own, warps = np.flatnonzero(self._followed), self._warps.copy()
        moved, shared = patches.flowed(self._texture, texture, warps[own, :, 2])
        warps[own] = np.dstack([shared @ warps[own, :, :2], moved])
        self._texture, self._followed = texture, np.zeros(len(warps), bool)
        self._match(own, warps[own])
        last = self._to_picture
        # A few patches match anywhere, so most of those that are tried have to.
        if not (held := self._fit(_LEAST_SHARE * len(own)) is not None):
            self._followed[:], self._to_picture = False, last
            if self._lost_for % _SEEK_EVERY == 0:
                self._seek()
            self._lost_for += 1
        rest = np.flatnonzero(~self._followed)
        expected = self._to_picture @ self._on_tissue[rest]
        likely = patches.plausible(expected) & (np.linalg.norm(expected[:, :, 2] - self.pixel, axis=1) < 1.5 * _REACH)
        self._match(tried := rest[likely][:150], expected[likely][:150])
        if (doubt := self._fit(0 if held else _LEAST_SHARE * len(tried))) is None:
            self._followed[:], self._to_picture = False, last
            return None
        self._lost_for = 0
        self._add(doubt)
        return self.pixel.copy() if doubt < _MOST_DOUBT else None

    def let_go(self) -> None:
        """Before a frame that does not follow the last."""
        self._followed[:], self._lost_for = False, 0

    @property
    def pixel(self) -> Array:
        """Where it was last put, however doubtfully."""
        return self._to_picture[:, 2]

    def _match(self, which: Array, warps: Array) -> None:
        likeness, information = patches.matched(self._texture.fine, self._patches[which], warps)
        good = likeness > _LEAST_LIKENESS
        good[good] = patches.plausible(warps[good]) & (np.linalg.eigvalsh(information[good])[:, 0] > _MOST_VAGUE**-2)
        self._warps[which[good]], self._followed[which[good]] = warps[good], True

    def _fit(self, least: float) -> float | None:
        """Moves the tissue's coordinates onto the patches. Returns the pin's doubt in pixels."""
        own = np.flatnonzero(self._followed)
        if len(own) < _LEAST_PATCHES:
            return None
        places, pixels = self._on_tissue[own, :, 2], self._warps[own, :, 2]
        start, _ = cv2.estimateAffine2D(places[:, :2].copy(), pixels.copy(), ransacReprojThreshold=6, maxIters=200)
        if start is None:
            return None
        fitted, zoom = start, np.sqrt(abs(np.linalg.det(start[:, :2])))
        # Tissue curves, so a patch says less the further it is from the pin.
        variances = (
            0.5 + (zoom * self._doubts[own]) ** 2 + (zoom * np.linalg.norm(places[:, :2], axis=1) / _NEAR) ** 4 / 4
        )
        for slack in (6, 3, 2):
            misses = np.linalg.norm(places @ fitted.T - pixels, axis=1)
            weights = 1 / (variances * (1 + misses**2 / (slack**2 * variances)) ** 2)
            inverse = np.linalg.inv((places.T * weights) @ places + 1e-9 * np.eye(3))
            fitted = (inverse @ (places.T * weights) @ pixels).T
        agree = misses < 3 + 3 * np.sqrt(variances)
        self._followed[own[~agree]] = False
        if agree.sum() < max(least, _LEAST_PATCHES) or np.linalg.det(fitted[:, :2]) <= 0:
            return None
        self._to_picture, self._inherited = fitted, float(np.average(self._doubts[own], weights=weights))
        return float(np.sqrt(inverse[2, 2]))

    def _add(self, doubt: float) -> None:
        to_tissue = np.linalg.inv(np.vstack([self._to_picture, [0, 0, 1]]))
        around = cv2.circle(np.zeros_like(self._texture.own), np.rint(self.pixel).astype(int).tolist(), _REACH, 1, -1)
        taken = self._warps[self._followed, :, 2]
        if np.count_nonzero(np.linalg.norm(taken - self.pixel, axis=1) < _REACH / 2) > 20:
            return
        to_now = self._to_picture @ np.linalg.inv(np.vstack([self._first[1], [0, 0, 1]]))
        around &= cv2.warpAffine(self._tissue, to_now, around.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        allowed = cv2.erode(around & self._texture.own, np.ones((2 * patches.RADIUS - 3,) * 2, np.uint8))
        pixels = patches.corners_in(self._texture.fine, allowed, taken, _SPACING)
        warps = np.tile(np.eye(3), (len(pixels), 1, 1))
        warps[:, :2, 2] = pixels
        inherited = np.hypot(doubt * np.sqrt(np.linalg.det(to_tissue)), self._inherited + 0.5) if doubt else 0.0
        # When there are too many, the latest of the lost ones go.
        kept = np.ones(len(self._patches), bool)
        kept[np.flatnonzero(~self._followed)[::-1][: max(len(kept) + len(pixels) - _MOST_PATCHES, 0)]] = False
        self._patches = np.concatenate([self._patches[kept], patches.cut_out(self._texture.fine, pixels)])
        self._on_tissue = np.concatenate([self._on_tissue[kept], to_tissue @ warps])
        self._warps = np.concatenate([self._warps[kept], warps[:, :2]])
        self._doubts = np.append(self._doubts[kept], np.full(len(pixels), inherited))
        self._followed = np.append(self._followed[kept], np.ones(len(pixels), bool))

    def _seek(self) -> None:
        """Anywhere in the picture, by how the tissue looked when it was pinned. The patches then have to confirm it."""
        first, to_first = self._first
        around = cv2.circle(np.zeros_like(first.own), np.rint(to_first[:, 2]).astype(int).tolist(), 2 * _REACH, 1, -1)
        if pairs := patches.recognised(first, self._texture, around):
            move, _ = cv2.estimateAffine2D(*pairs, ransacReprojThreshold=3)
            if move is not None:
                self._to_picture = move @ np.vstack([to_first, [0, 0, 1]])
