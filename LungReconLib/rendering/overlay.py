"""Overlay pictures: the estimated anatomy, drawn over the frame as the scope took it."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.core.kernels import kernel
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import BORDER, COLOURS, MARK, REGION, STAPLES
from LungReconLib.rendering.captions import legend_of, write_captions, write_label
from LungReconLib.rendering.graphics import Graphics, Target
from LungReconLib.rendering.layers import paint_solids
from LungReconLib.rendering.lines import arrow, closed, dashes, hatch, outlines, stroke
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.lens import LensKey, distorted, lens_key, lens_of, pinhole_pixels, undistorted_scope

_DRAWN_WIDTH, _LOBES_WIDTH = 1080, 480  # whatever the frame's size, so that lines are equally bold
_MOST_LABELS, _NEAREST_MM, _ON_SURFACE_MM = 12, 2.0, 2.5
_TILE = 16
_WIDTHS = {STAPLES: 4, BORDER: 1}
_CROSS = 9 * np.array([[[-1.0, -1], [1, 1]], [[-1, 1], [1, -1]]])


class Overlay:
    """Draws the frames of one calibration."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.pinhole = undistorted_scope(scope.resized(_DRAWN_WIDTH, round(_DRAWN_WIDTH * scope.height / scope.width)))
        self._coarse = self.pinhole.resized(_LOBES_WIDTH, _LOBES_WIDTH * self.pinhole.height // self.pinhole.width)
        self._pixels = pinhole_pixels(scope, self.pinhole)
        low, high = (
            bound(self._pixels, np.ones((_TILE, _TILE), np.uint8), anchor=(0, 0))[::_TILE, ::_TILE]
            for bound in (cv2.erode, cv2.dilate)
        )
        # The part of the paint that each tile of the frame can show.
        self._boxes = np.dstack([low - 2, high + 3]).clip(0, [self.pinhole.width, self.pinhole.height] * 2).astype(int)

    def drawn(self, frame: Array, graphics: Graphics, pose: Array, clear: Array, captions: Sequence[str]) -> Array:
        """`clear` is from 0 to 255 and smaller: the field, without instruments. Without captions there is no legend."""
        paint = np.zeros((self.pinhole.height, self.pinhole.width, 4), np.uint8)
        solid = [("tumor", x.mesh) for x in graphics.targets if x.mesh and not x.advice]
        solids = [(role, x.moved_to(transformed(pose, x.vertices))) for role, x in (*graphics.solids, *solid)]
        paint_solids(paint, solids, depth := self._lobes(paint, graphics, pose), self.pinhole)
        depth = cv2.dilate(depth, None) + _ON_SURFACE_MM
        for role, lines in graphics.lines:
            self._on_pleura(paint, role, transformed(pose, lines), depth)
        labels = [label for target in graphics.targets for label in self._target(paint, target, pose, clear, depth)]
        for name, point in graphics.points.items():
            if len(pixel := self._projected(transformed(pose, point[None]))):
                stroke(paint, np.array([[pixel[0], pixel[0]]]), (255, 255, 255), 8)
                labels += [(name, pixel[0] + [10, 0])] * bool(name and len(graphics.points) <= _MOST_LABELS)
        picture = self._laid(cv2.blur(paint, (2, 2), anchor=(0, 0)), frame, clear)
        for text, pixel in labels:
            if (at := self._in_frame(pixel)) is not None:
                write_label(picture, text, at, size=max(len(picture) // 34, 9), within=True)
        if captions:
            write_captions(picture, captions, legend_of(_roles(graphics)))
        return picture

    def _laid(self, paint: Array, frame: Array, clear: Array) -> Array:
        """Most of the paint is empty, so only the tiles that show some are visited."""
        sums, (left, top, right, bottom) = cv2.integral(cv2.extractChannel(paint, 3)), self._boxes.transpose(2, 0, 1)
        tiles = np.argwhere(sums[bottom, right] - sums[bottom, left] != sums[top, right] - sums[top, left])
        _composite(picture := frame.copy(), paint, self._pixels, cv2.resize(clear, frame.shape[1::-1]), _TILE * tiles)
        return picture

    def _lobes(self, paint: Array, graphics: Graphics, pose: Array) -> Array:
        """Outlines them, and returns their depth."""
        mesh = joined(graphics.lobes.values())
        raster, start = rasterize(mesh, pose, self._coarse, len(mesh.triangles)), 0
        to_paint = self.pinhole.matrix @ np.linalg.inv(self._coarse.matrix)
        for role, lobe in graphics.lobes.items():
            start, first = start + len(lobe.triangles), start
            if role in graphics.outlined:
                lines = outlines((raster.triangle >= first) & (raster.triangle < start))
                stroke(paint, [x * to_paint.diagonal()[:2] + to_paint[:2, 2] for x in lines], COLOURS[role], 2, 0.75)
        return raster.depth

    def _on_pleura(self, paint: Array, role: str, lines: Array, depth: Array) -> None:
        """Where the lung hides a line, it is dotted and faint."""
        lines = lines[(lines[..., 2] > _NEAREST_MM).all(axis=1)]
        seen, pixels = self._seen(lines.mean(axis=1), depth), self._projected(lines.reshape(-1, 3)).reshape(-1, 2, 2)
        if role != BORDER:
            stroke(paint, pixels[~seen][:, [0, 0]], COLOURS[role], 2, 0.6)
        stroke(paint, pixels[seen], COLOURS[role], _WIDTHS.get(role, 2))

    def _seen(self, points: Array, depth: Array) -> Array:
        x, y = np.rint(self._projected(points, self._coarse)).clip(0, np.array(depth.shape[::-1]) - 1).astype(int).T
        return points[:, 2] < depth[y, x]

    def _target(self, paint: Array, target: Target, pose: Array, clear: Array, depth: Array) -> list[tuple[str, Array]]:
        """Returns words, with their pixels."""
        points = target.mesh.vertices if target.mesh else target.region
        assert points is not None
        if target.region is not None and len(ring := self._hull(transformed(pose, target.region))):
            stroke(paint, dashes(ring), COLOURS[REGION], 2)
        centre, hull = transformed(pose, points.mean(axis=0)), self._hull(transformed(pose, points))
        if not self._shows(hull, clear):
            start = self.pinhole.matrix[:2, 2] + 0.25 * self.pinhole.height * unit(centre[:2])
            stroke(paint, arrow(start, centre[:2]), COLOURS["tumor"], 4)
            return [(f"{target.name} is out of view", start - 30 * unit(centre[:2]))]
        if target.mesh is None:
            return []
        if target.advice:
            hatch(paint, hull, COLOURS["tumor"])
        stroke(paint, [closed(hull)], COLOURS["tumor"], 2)
        if target.mark is not None and (mark := transformed(pose, target.mark[None]))[0, 2] > _NEAREST_MM:
            seen = not target.advice or self._seen(mark, depth)[0]
            stroke(paint, (self._projected(mark) + _CROSS)[: 2 * seen], COLOURS[MARK], 3)
        if not target.advice or target.way is None:
            return []
        turned, middle = pose[:3, :3] @ target.way, hull.mean(axis=0)
        way = unit(turned[:2] - turned[2] * centre[:2] / max(centre[2], _NEAREST_MM) + [0, -1e-3])
        stroke(paint, arrow(middle + (((hull - middle) @ way).max() + 6) * way, way), (255, 255, 255), 4)
        below = hull[:, 1].max() + 28 if way[1] < 0.3 else hull[:, 1].min() - 16
        return [(target.advice, np.array([hull[:, 0].min(), below]))]

    def _shows(self, hull: Array, clear: Array) -> bool:
        scale, pixels = len(clear) / self.scope.height, [*hull[::4], hull.mean(axis=0)] if len(hull) else []
        parts = cv2.findContours(clear, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        rim = cv2.convexHull(np.vstack(parts)) if parts else None
        places = filter(None, map(self._in_frame, reversed(pixels)))
        return rim is not None and any(cv2.pointPolygonTest(rim, (scale * x, scale * y), False) > 0 for x, y in places)

    def _hull(self, points: Array) -> Array:
        pixels = self._projected(points).astype(np.float32)
        return cv2.convexHull(pixels)[:, 0].astype(float) if len(pixels) > 2 else np.zeros((0, 2))

    def _projected(self, points: Array, pinhole: Scope | None = None) -> Array:
        """Of those that lie before the lens."""
        seen = points[points[:, 2] > _NEAREST_MM] @ (pinhole or self.pinhole).matrix.T
        return seen[:, :2] / seen[:, 2:]

    def _in_frame(self, pixel: Array) -> tuple[int, int] | None:
        if not ((pixel >= 0) & (pixel < [self.pinhole.width, self.pinhole.height])).all():
            return None
        x, y = distorted(self.scope, self.pinhole.back_projected(pixel[None], 1.0)[:, :2])[0]
        return round(x), round(y)


def _roles(graphics: Graphics) -> list[str]:
    targets = graphics.targets
    found = [*graphics.outlined, *(role for role, _ in (*graphics.solids, *graphics.lines))]
    found += ["tumor"] * any(x.mesh for x in targets) + [REGION] * any(x.region is not None for x in targets)
    return list(dict.fromkeys(found + [MARK] * any(x.mark is not None for x in targets)))


@kernel(nogil=True, fastmath=True)
def _composite(picture: Array, paint: Array, pixels: Array, clear: Array, tiles: Array) -> None:
    """Bends the paint through the lens, and lays it on the tiles that have these corners."""
    height, width = paint.shape[:2]
    for row in range(len(tiles) * _TILE):
        y, left = tiles[row // _TILE, 0] + row % _TILE, tiles[row // _TILE, 1]
        for x in range(left, min(left + _TILE, picture.shape[1]) if y < len(picture) else left):
            u, v = pixels[y, x, 0] - np.float32(0.5), pixels[y, x, 1] - np.float32(0.5)  # the blur has moved it
            if not (clear[y, x] and 0 <= u < width - 1 and 0 <= v < height - 1):
                continue
            i, j = np.uint32(u), np.uint32(v)
            k, n = np.uint32(i + 1), np.uint32(j + 1)
            if not paint[j, i, 3] | paint[j, k, 3] | paint[n, i, 3] | paint[n, k, 3]:
                continue
            right, down, share = u - np.float32(i), v - np.float32(j), np.float32(clear[y, x]) / np.float32(255)
            upper, lower = share - share * down, share * down
            a, b, c, d = upper - upper * right, upper * right, lower - lower * right, lower * right
            kept = 1 - (a * paint[j, i, 3] + b * paint[j, k, 3] + c * paint[n, i, 3] + d * paint[n, k, 3]) / 255
            for z in range(3):
                laid = a * paint[j, i, z] + b * paint[j, k, z] + c * paint[n, i, z] + d * paint[n, k, z]
                picture[y, x, z] = np.uint8(min(kept * picture[y, x, z] + laid + 0.5, 255.0))


def overlay_for(scope: Scope) -> Overlay:
    return _overlay(lens_key(scope))


@lru_cache(4)
def _overlay(key: LensKey) -> Overlay:
    return Overlay(lens_of(key))
