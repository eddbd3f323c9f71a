"""Text and logos that a recorder has drawn over the picture."""

import cv2
import numpy as np

from LungReconLib.core.geometry import Array

Box = tuple[float, float, float, float]

_WORKING_ROWS = 540
_LETTER_HEIGHTS, _LEAST_LETTERS, _MOST_BLOBS = (6, 45), 4, 1500
_SHARP, _BAND = 28, 0.08
_LEAST_BAR = 0.45  # of the picture's width
_LEAST_PLATE = 12  # pixels each way


def burnt_in_boxes(frame: Array) -> Array:
    """Rows of left, top, right and bottom, with a margin."""
    scale = max(round(len(frame) / _WORKING_ROWS), 1)
    small = cv2.resize(frame, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA) if scale > 1 else frame
    green = cv2.extractChannel(small, 1)  # in which tissue is dark, and white, yellow and green letters are bright
    boxes = np.array([*_lines(green), *_logos(small, green), *_status_bars(small)]).reshape(-1, 4)
    return np.rint(boxes * scale).astype(int).clip(0)


def may_be_writing(frame: Array) -> Array:
    """Far more than `burnt_in_boxes` finds, for a picture that is passed on, where losing tissue costs little.

    It is the bands where recorders write, and every sharp thin mark of any colour, with room for its neighbours.
    """
    size, found = max(round(len(frame) / 45), 7) | 1, np.zeros(frame.shape[:2], np.uint8)
    for channel in cv2.split(frame):
        sharp = cv2.morphologyEx(channel, cv2.MORPH_GRADIENT, None) > _SHARP
        for kind in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT):
            found |= sharp & (cv2.morphologyEx(channel, kind, np.ones((size, size), np.uint8)) > _SHARP)
    found = cv2.dilate(found, np.ones((size, 2 * size), np.uint8))
    band = round(_BAND * len(frame))
    found[:band] = found[-band:] = 1
    return found.view(bool)


def _lines(green: Array) -> list[Box]:
    """Glints are bright and small too, but do not stand in a row, at one height, on one baseline."""
    strokes = cv2.morphologyEx(green, cv2.MORPH_TOPHAT, np.ones((9, 9), np.uint8)) > 50
    blobs = cv2.connectedComponentsWithStats(strokes.view(np.uint8))[2][1:]
    blobs = blobs[(blobs[:, 3] >= _LETTER_HEIGHTS[0]) & (blobs[:, 3] <= _LETTER_HEIGHTS[1])][:_MOST_BLOBS]
    left, top, width, height, _ = blobs[blobs[:, 2] < 5 * blobs[:, 3]].T
    right, bottom = left + width, top + height
    gaps = np.maximum(left[:, None] - right, left - right[:, None])
    alike = (np.abs(bottom[:, None] - bottom) <= 1) & (np.abs(np.log(height[:, None] / height)) < 0.45)
    rows = alike & (gaps < 3 * height[:, None])
    boxes = []
    for n in np.flatnonzero((rows & (np.abs(top[:, None] - top) <= 1)).sum(axis=1) >= _LEAST_LETTERS):
        # A short word further along belongs to the line too.
        line = (np.abs(bottom + top - bottom[n] - top[n]) < height[n]) & (gaps[n] < 6 * height[n])
        margin = 0.7 * height[n]
        boxes.append(
            (left[line].min() - 2 * margin, top[n] - margin, right[line].max() + 2 * margin, bottom[n] + margin)
        )
    return boxes


def _status_bars(picture: Array) -> list[Box]:
    """A console's strip along the top or the bottom. It ends in a straight line, as no tissue does."""
    height, width = picture.shape[:2]
    boxes: list[Box] = []
    for way in (1, -1):
        band = picture[::way, ::4][: height // 6 + 2].astype(np.int16)
        straight = np.flatnonzero((np.abs(band[2:] - band[:-2]).max(axis=2) > _SHARP / 2).mean(axis=1) > _LEAST_BAR)
        strip = band[: straight[-1] if len(straight) else 0]
        # A black bar is no part of the field as it is.
        if (
            strip.size
            and strip[:-2].max(initial=0) > _SHARP
            and np.median(np.abs(np.diff(strip, axis=1)).max(axis=2)) <= 2
        ):
            rows = straight[-1] + 6
            boxes.append((0, 0, width, rows) if way > 0 else (0, height - rows, width, height))
    return boxes


def _logos(picture: Array, green: Array) -> list[Box]:
    """Patches of one even colour: rectangles with sharp sides, and any shape in a colour that tissue never has."""
    red, blue = (cv2.extractChannel(picture, n) for n in (0, 2))
    ripple = cv2.max(*(cv2.morphologyEx(x, cv2.MORPH_GRADIENT, None) for x in (red, green)))
    _, patches, stats, _ = cv2.connectedComponentsWithStats((ripple <= 3).view(np.uint8), connectivity=4)
    boxes = []
    for n in np.flatnonzero((stats[:, 4] >= 3 * _LEAST_PLATE) & (stats[:, 2] * stats[:, 3] < green.size / 8)):
        x, y, width, height, _ = stats[n]
        box = np.s_[y : y + height, x : x + width]
        own, around = patches[box] == n, ripple[max(y - 5, 0) : y + height + 5, max(x - 5, 0) : x + width + 5]
        vivid = np.maximum(green[box][own], blue[box][own]).mean() > red[box][own].mean() + 80
        sides = (
            np.median(side)
            for side in (around[:6].max(0), around[-6:].max(0), around[:, :6].max(1), around[:, -6:].max(1))
        )
        boxy = min(width, height) >= _LEAST_PLATE and own.mean() > 0.75
        if n and (vivid or (boxy and sum(side > 15 for side in sides) >= 3)):
            boxes.append((x - 10, y - 10, x + width + 10, y + height + 10))
    return boxes
