"""Patches of tissue. Each is matched with how it first looked, so its track does not drift."""

import cv2
import numpy as np
from numba import njit

from LungReconLib.core.geometry import Array
from LungReconLib.core.kernels import kernel
from LungReconLib.perception.texture import Texture

RADIUS = 10
SIDE = 2 * RADIUS + 3  # with a border, for its slopes
_DOWN, _ACROSS = np.indices((2 * RADIUS + 1,) * 2, np.float32).reshape(2, -1) - RADIUS
_STIFFNESS = 30.0  # against stretching a patch further than expected
_LEAST_PAIRS, _LAYERS = 6, 4
# OpenCV is twice as quick with a window that is a multiple of 8.
_FLOW = {"winSize": (16, 16), "maxLevel": 3, "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)}


def corners_in(texture: Array, allowed: Array, taken: Array, spacing: int) -> Array:
    """The best corner of each grid cell that has no `taken` pixel, so that faint tissue has its share."""
    strength = cv2.cornerMinEigenVal(cv2.pyrDown(texture), 7) * (allowed[::2, ::2] > 0)
    side = spacing // 2
    rows, columns = np.array(strength.shape) // side
    cells = strength[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
    cells = cells.reshape(rows, columns, -1)
    free = cells.max(axis=2) > 2e-5
    x, y = (taken // spacing).astype(int).clip(0, [columns - 1, rows - 1]).T
    free[y, x] = False
    (y, x), (down, across) = np.nonzero(free), np.divmod(cells.argmax(axis=2)[free], side)
    return 2.0 * np.column_stack([x * side + across, y * side + down])


def cut_out(texture: Array, pixels: Array) -> Array:
    return np.array([cv2.getRectSubPix(texture, (SIDE, SIDE), x) for x in pixels.tolist()], np.uint8).reshape(
        -1, SIDE, SIDE
    )


def recognised(before: Texture, after: Texture, within: Array) -> tuple[Array, Array] | None:
    """Pixels of the same tissue in both, however far it has moved, by SIFT. Some pairs are wrong."""
    finder = cv2.SIFT.create(800)
    (ours, looks), (theirs, others) = (
        finder.detectAndCompute(x.fine, mask) for x, mask in ((before, within & before.own), (after, after.own))
    )
    if min(len(ours), len(theirs)) < _LEAST_PAIRS:
        return None
    pairs = [a for a, b in cv2.BFMatcher().knnMatch(looks, others, k=2) if a.distance < 0.8 * b.distance]
    ends = np.array([(ours[x.queryIdx].pt, theirs[x.trainIdx].pt) for x in pairs], np.float32)
    return (ends[:, 0].copy(), ends[:, 1].copy()) if len(pairs) >= _LEAST_PAIRS else None


def leapt(before: Texture, after: Texture, warps: Array) -> Array | None:
    """The warps after a motion that is too large for the flow. Each moves as the recognised tissue nearest it does."""
    if (pairs := recognised(before, after, before.own)) is None:
        return None
    moves, (start, end) = [], pairs
    for _ in range(_LAYERS):  # near and far tissue move apart
        if len(start) < _LEAST_PAIRS:
            break
        move, agree = cv2.estimateAffine2D(start, end, ransacReprojThreshold=5)
        if move is None or agree.sum() < _LEAST_PAIRS:
            break
        own = agree[:, 0] > 0
        moves.append((move, np.linalg.norm(warps[:, None, :, 2] - start[own], axis=2).min(axis=1)))
        start, end = start[~own], end[~own]
    if not moves:
        return None
    nearest = np.array([move for move, _ in moves])[np.argmin([gaps for _, gaps in moves], axis=0)]
    return nearest[..., :2] @ warps + nearest * [0, 0, 1]


def flowed(before: Texture, after: Texture, pixels: Array) -> tuple[Array, Array]:
    """Roughly where pixels have gone, and the linear part of the motion that most of them share."""
    if len(pixels) < 3:
        return pixels, np.eye(2)
    start = pixels.astype(np.float32)
    moved = 2 * cv2.calcOpticalFlowPyrLK(before.coarse, after.coarse, start / 2, None, **_FLOW)[0]
    shared, _ = cv2.estimateAffinePartial2D(start, moved, ransacReprojThreshold=4, maxIters=100)
    if shared is None or not 0.5 < np.linalg.det(shared[:, :2]) < 2:
        return moved, np.eye(2)
    usual = pixels @ shared[:, :2].T + shared[:, 2]
    astray = np.linalg.norm(moved - usual, axis=1) > 8 + 2 * np.median(np.linalg.norm(moved - pixels, axis=1))
    return np.where(astray[:, None], usual, moved), shared[:, :2]


@kernel(nogil=True, fastmath=True, error_model="numpy")
def matched(texture: Array, patches: Array, warps: Array) -> tuple[Array, Array]:
    """Moves each affine warp (2, 3), from patch to picture, to the best match.

    Returns each match's correlation, and what it knows of its place: the inverse covariance (2, 2), in pixels.
    """
    count, (height, width) = (2 * RADIUS + 1) ** 2, texture.shape
    likeness, information = np.zeros(len(patches)), np.zeros((len(patches), 2, 2))
    slopes, first, now = np.empty((6, count), np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    room, places, even = (
        np.empty((6, count), np.float32),
        np.empty(count, np.uint32),
        np.full(count, 1 / count, np.float32),
    )
    for n in range(len(patches)):
        patch, warp, k = patches[n], warps[n], 0
        for y in range(1, SIDE - 1):
            for x in range(1, SIDE - 1):
                slopes[2, k] = (np.float32(patch[y, x + 1]) - np.float32(patch[y, x - 1])) * np.float32(0.5)
                slopes[5, k] = (np.float32(patch[y + 1, x]) - np.float32(patch[y - 1, x])) * np.float32(0.5)
                first[k] = patch[y, x]
                k += 1
        for row in (0, 3):
            for k in range(count):
                slope = slopes[row + 2, k] * np.float32(1 / RADIUS)
                slopes[row, k], slopes[row + 1, k] = slope * _ACROSS[k], slope * _DOWN[k]
        first -= _dot(first, even)
        contrast, products = np.sqrt(_dot(first, first)) + 1e-3, np.empty((6, 6))
        for i in range(6):
            for j in range(i + 1):
                products[i, j] = products[j, i] = _dot(slopes[i], slopes[j])
        for i in range(6):
            products[i, i] += 1.0 if i % 3 == 2 else _STIFFNESS + 0.03 * (products[2, 2] + products[5, 5])
        inverse, step, pull = np.linalg.inv(products), np.empty(6), np.empty(6)
        for _ in range(8):
            reach_x = RADIUS * (abs(warp[0, 0]) + abs(warp[0, 1])) + 1
            reach_y = RADIUS * (abs(warp[1, 0]) + abs(warp[1, 1])) + 1
            if not (reach_x < warp[0, 2] < width - 1 - reach_x and reach_y < warp[1, 2] < height - 1 - reach_y):
                likeness[n] = 0
                break
            _sample(texture, warp, now, room, places)
            now -= _dot(now, even)
            now *= np.float32(contrast / (np.sqrt(_dot(now, now)) + 1e-3))
            likeness[n] = _dot(now, first) / contrast**2
            now -= first
            for i in range(6):
                pull[i] = _dot(slopes[i], now)
            for i in range(6):
                step[i] = _dot(inverse[i], pull) / (1 if i % 3 == 2 else RADIUS)
            for row in range(2):  # the patch would have to move by the step, so the warp moves back by it
                a, b = warp[row, 0], warp[row, 1]
                for column in range(3):
                    warp[row, column] -= a * step[column] + b * step[3 + column]
            if abs(step[2]) + abs(step[5]) < 0.03:
                break
        # Neighbouring pixels share their noise.
        noise = 8 * (2 * (1 - likeness[n]) * contrast**2 / count + 1)
        a, b, c, d = warp[0, 0], warp[0, 1], warp[1, 0], warp[1, 1]
        xx, xy, yy = inverse[2, 2] * noise, inverse[2, 5] * noise, inverse[5, 5] * noise
        uu, vv = a * a * xx + 2 * a * b * xy + b * b * yy + 0.04, c * c * xx + 2 * c * d * xy + d * d * yy + 0.04
        uv = a * c * xx + (a * d + b * c) * xy + b * d * yy
        information[n, 0, 0], information[n, 1, 1] = vv / (uu * vv - uv * uv), uu / (uu * vv - uv * uv)
        information[n, 0, 1] = information[n, 1, 0] = -uv / (uu * vv - uv * uv)
    return likeness, information


@njit(inline="always", fastmath=True)
def _dot(first: Array, second: Array) -> float:
    total = np.float32(0)
    for k in range(len(first)):
        total += np.float32(first[k] * second[k])
    return total  # type: ignore[return-value]


@njit(inline="always", fastmath=True)
def _sample(texture: Array, warp: Array, into: Array, room: Array, places: Array) -> None:
    """In three loops, of which all but the look-up are vectorised. `room` (6, n) and `places` are scratch space."""
    width, flat, single = np.uint32(texture.shape[1]), texture.reshape(-1), np.float32
    a, b, c = single(warp[0, 0]), single(warp[0, 1]), single(warp[0, 2])
    d, e, f = single(warp[1, 0]), single(warp[1, 1]), single(warp[1, 2])
    for k in range(len(into)):
        x, y = a * _ACROSS[k] + b * _DOWN[k] + c, d * _ACROSS[k] + e * _DOWN[k] + f
        i, j = np.int32(x), np.int32(y)
        places[k], room[4, k], room[5, k] = j * width + i, x - single(i), y - single(j)
    for k in range(len(into)):
        above, below, one = np.uint64(places[k]), np.uint64(places[k] + width), np.uint64(1)
        room[0, k], room[1, k], room[2, k], room[3, k] = flat[above], flat[above + one], flat[below], flat[below + one]
    for k in range(len(into)):
        upper = room[0, k] + (room[1, k] - room[0, k]) * room[4, k]
        into[k] = upper + (room[2, k] + (room[3, k] - room[2, k]) * room[4, k] - upper) * room[5, k]


def plausible(warps: Array) -> Array:
    """Whether a patch is stretched no further than it can be recognised."""
    (a, b), (c, d) = warps[:, :, :2].transpose(1, 2, 0)
    turning, shearing = np.hypot(a + d, c - b) / 2, np.hypot(a - d, c + b) / 2
    most, least = turning + shearing, np.abs(turning - shearing)  # its singular values
    return (most < 2.2) & (least > 0.5) & (most < 1.9 * least)
