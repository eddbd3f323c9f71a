"""The scope's field: the part of a frame that shows the patient."""

from dataclasses import dataclass

import cv2
import numpy as np

from LungReconLib.core.geometry import Array

_DARK = 12  # of 255: video black with its noise
_WORKING_WIDTH = 320


@dataclass(frozen=True)
class Circle:
    centre: Array
    radius: float


def lit_part(frame: Array) -> Array:
    """The convex hull of the largest lit region: shadows within the field count, burnt-in text outside does not."""
    inside = np.zeros(frame.shape[:2], np.uint8)
    if len(outline := _outline(frame)):
        cv2.fillConvexPoly(inside, cv2.convexHull(np.rint(outline).astype(np.int32)), 1)
    return inside.view(bool)


def field_circle(frame: Array) -> Circle | None:
    """None if the field's rim is not in the picture."""
    outline, size = _outline(frame), np.array(frame.shape[1::-1])
    tolerance = 1.5 * max(size[0] / _WORKING_WIDTH, 1)
    rim = outline[((outline > 2 * tolerance) & (outline < size - 2 * tolerance)).all(axis=1)]
    if len(rim) < 40:
        return None
    rng, best = np.random.default_rng(0), np.zeros(len(rim), bool)
    for _ in range(60):  # shadows and black bars break the rim, so most of its points decide
        trial = _circle_through(rim[rng.choice(len(rim), 3, replace=False)])
        on_it = np.abs(np.linalg.norm(rim - trial.centre, axis=1) - trial.radius) < tolerance
        if on_it.sum() > best.sum() and trial.radius < size.max():
            best = on_it
    return _circle_through(rim[best]) if best.mean() > 0.5 else None


def rim_of(region: Array) -> Array:
    """A polygon (n, 2) around a region of one piece; the picture's corners if it is empty."""
    outlines, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * region.shape[::-1]
    return cv2.approxPolyDP(max(outlines, key=cv2.contourArea), 1.0, closed=True).reshape(-1, 2)


def _circle_through(points: Array) -> Circle:
    x, y, offset = np.linalg.lstsq(np.column_stack([2 * points, np.ones(len(points))]), (points**2).sum(axis=1))[0]
    return Circle(np.array([x, y]), float(np.sqrt(max(offset + x * x + y * y, 0))))


def _outline(frame: Array) -> Array:
    height, width = frame.shape[:2]
    scale = max(width / _WORKING_WIDTH, 1)
    size = np.maximum(np.rint(np.array([width, height]) / scale), 1).astype(int)
    red, green, blue = cv2.split(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
    lit = cv2.morphologyEx((np.maximum(np.maximum(red, green), blue) > _DARK).view(np.uint8), cv2.MORPH_OPEN, None)
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return np.zeros((0, 2))
    points = max(outlines, key=cv2.contourArea).reshape(-1, 2)
    # The first and last pixel map onto the frame's first and last, so a field that fills the frame loses none.
    return points * (np.array([width, height]) - 1) / np.maximum(size - 1, 1)
