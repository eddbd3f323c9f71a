"""Lines on premultiplied RGBA. Each has a dark edge, so that it shows on any tissue and in any light."""

import cv2
import numpy as np

from LungReconLib.core.geometry import Array, unit

_BITS, _FAR = 3, 1e4  # of OpenCV's fixed-point drawing; pixels
_DASH_PX, _HATCH_PX, _ARROW_PX = 12.0, 11, (14, 70)
Colour = tuple[int, int, int]


def _fixed(pixels: Array) -> Array:
    return np.rint(pixels.clip(-_FAR, _FAR) * 2**_BITS).astype(np.int32, order="C")


def stroke(paint: Array, lines: list[Array] | Array, colour: Colour, width: int, opacity: float = 1.0) -> None:
    """Each line is a row of pixels (n, 2)."""
    points = list(map(_fixed, lines)) if isinstance(lines, list) else list(_fixed(lines))
    if len(points):
        cv2.polylines(paint, points, False, (0, 0, 0, 170 * opacity), width + 2, cv2.LINE_8, _BITS)
        cv2.polylines(paint, points, False, [opacity * x for x in (*colour, 255)], width, cv2.LINE_8, _BITS)


def closed(polygon: Array) -> Array:
    return np.vstack([polygon, polygon[:1]])


def dashes(polygon: Array) -> Array:
    """(n, 2, 2), along its outline."""
    line = closed(polygon.clip(-_FAR, _FAR))
    along = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
    steps = np.linspace(0, along[-1], 2 * max(round(along[-1] / (2 * _DASH_PX)), 3), endpoint=False)
    return np.column_stack([np.interp(steps, along, x) for x in line.T]).reshape(-1, 2, 2)


def hatch(paint: Array, polygon: Array, colour: Colour) -> None:
    corners = np.rint(polygon.clip(-_FAR, _FAR)).astype(np.int32)
    low, high = corners.min(axis=0).clip(0), corners.max(axis=0).clip(0)
    window = paint[low[1] : high[1], low[0] : high[0]]
    if window.size:
        inside = cv2.fillConvexPoly(np.zeros(window.shape[:2], np.uint8), corners - low, 1) > 0
        window[inside & (np.add.outer(*map(np.arange, inside.shape)) % _HATCH_PX < 3)] = (*colour, 255)


def arrow(start: Array, way: Array) -> list[Array]:
    way = unit(way)
    tip, aside = start + _ARROW_PX[1] * way, 0.6 * np.array([-way[1], way[0]])
    return [np.array([start, tip]), tip - _ARROW_PX[0] * np.array([way + aside, 0 * way, way - aside])]


def outlines(region: Array) -> list[Array]:
    """Smoothed, and without the stretches that only follow the picture's edge."""
    found = []
    for contour in cv2.findContours(region.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(points := contour[:, 0].astype(np.float32)) > 24:
            inner = ((points > 0) & (points < np.array(region.shape[::-1]) - 1)).all(axis=1)
            smooth = closed(np.mean([np.roll(points, n, axis=0) for n in range(-3, 4)], axis=0))
            runs = np.split(np.arange(len(smooth)), np.flatnonzero(np.diff(inner)) + 1)
            found += [smooth[[*run[::3], run[-1]]] for run in runs if len(run) > 3 and inner[run[0]]]
    return found
