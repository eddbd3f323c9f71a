"""Overlay pictures: the estimated anatomy, drawn over the frame as the scope took it."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array, smoothstep, transformed, unit
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import COLOURS, LOBE_LABELS, MARGIN, REGION, TREES
from LungReconLib.core.structure import Structure
from LungReconLib.rendering.captions import write_captions, write_label
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.field import lit_part
from LungReconLib.scope.lens import pinhole_pixels, undistorted_scope

_DRAWN_WIDTH = 1440  # whatever the frame's size, so that lines are equally bold
_FADED_MM = 70.0  # this far behind the pleura, a tree is at its faintest
_MOST_LABELS = 12


class _Layer:
    """Structures drawn together, the nearest at each pixel. Lists of values run over the covered pixels."""

    def __init__(self, structures: Sequence[Structure], estimate: Estimate, pinhole: Scope) -> None:
        meshes = [structure.collapsed(estimate.coefficients) for structure in structures]
        mesh = joined(meshes)
        mesh = mesh.moved_to(transformed(estimate.world_to_camera, mesh.vertices))
        raster = rasterize(mesh, np.eye(4), pinhole)
        self.covered, self.depth = raster.covered, raster.depth
        owners = np.repeat(np.arange(1, len(meshes) + 1), [len(part.triangles) for part in meshes])
        self.owner = np.append(owners, 0).astype(np.uint16)[raster.triangle]
        self.colour = np.array([COLOURS[s.role] for s in structures], np.float32)[self.owner[self.covered] - 1]
        # The light is at the lens.
        facing = np.abs((mesh.vertex_normals() * unit(mesh.vertices)).sum(axis=1, keepdims=True))
        self.facing = raster.interpolated(mesh, facing)[self.covered, 0]

    def rim(self, width: int) -> Array:
        """Covered pixels beside another structure or the background."""
        brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width + 1,) * 2)
        return (cv2.morphologyEx(self.owner, cv2.MORPH_GRADIENT, brush) > 0)[self.covered]

    def shaded(self) -> Array:
        """Lit, and dark just behind a nearer branch, which shows what crosses in front."""
        behind = self.depth[self.covered] - cv2.erode(self.depth, np.ones((7, 7), np.uint8))[self.covered]
        light = (0.3 + 0.7 * self.facing) * (1 - 0.6 * smoothstep(behind, 2, 8))
        return self.colour * light[:, None] + 50 * self.facing[:, None] ** 24


class Overlay:
    """Draws the frames of one calibration."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.pinhole = undistorted_scope(scope.resized(_DRAWN_WIDTH, round(_DRAWN_WIDTH * scope.height / scope.width)))
        self._pixels = pinhole_pixels(scope, self.pinhole)

    def drawn(
        self,
        frame: Array,
        structures: Sequence[Structure],
        estimate: Estimate,
        points: Mapping[str, Array],
        captions: Sequence[str],
        in_front: Array | None = None,
    ) -> Array:
        """`points` are in the camera's frame. Nothing is drawn over what is `in_front`, from 0 to 255."""
        paint, tumor = self._painted(structures, estimate)
        for point in points.values():
            if (pixel := self._projected(point)) is not None:
                cv2.circle(paint, pixel, 7, (0, 0, 0, 255), -1, cv2.LINE_AA)
                cv2.circle(paint, pixel, 5, (255, 255, 255, 255), -1, cv2.LINE_AA)
        for name, point in points.items() if len(points) <= _MOST_LABELS else ():
            if (pixel := self._projected(point)) is not None:
                write_label(paint, name, (pixel[0] + 12, pixel[1] + 8))
        field = lit_part(frame)
        paint = cv2.remap(cv2.GaussianBlur(paint, (3, 3), 0.7), self._pixels, None, cv2.INTER_LINEAR)
        paint = cv2.copyTo(paint, field.view(np.uint8))
        if in_front is not None:
            paint = cv2.multiply(paint, cv2.merge([~cv2.resize(in_front, field.shape[::-1])] * 4), scale=1 / 255)
        clear = cv2.cvtColor(~paint[..., 3], cv2.COLOR_GRAY2RGB)
        picture = cv2.add(cv2.multiply(frame, clear, scale=1 / 255), cv2.cvtColor(paint, cv2.COLOR_RGBA2RGB))
        roles = list(dict.fromkeys(structure.role for structure in structures))
        hidden = {"tumor", REGION} & set(roles) and not cv2.remap(tumor, self._pixels, None, cv2.INTER_NEAREST)[
            field
        ].any()
        write_captions(picture, [*captions, "The tumor is out of view"] if hidden else captions, roles)
        return picture

    def _projected(self, point: Array) -> tuple[int, int] | None:
        x, y, z = self.pinhole.matrix @ point
        return (
            (round(x / z), round(y / z)) if 0 < x < z * self.pinhole.width and 0 < y < z * self.pinhole.height else None
        )

    def _painted(self, structures: Sequence[Structure], estimate: Estimate) -> tuple[Array, Array]:
        """Premultiplied RGBA as the pinhole camera sees it, and where the tumor is."""
        size = (self.pinhole.height, self.pinhole.width)
        paint = np.zeros((*size, 4), np.float32)

        def layer(*roles: str) -> _Layer | None:
            chosen = [structure for structure in structures if structure.role in roles]
            return _Layer(chosen, estimate, self.pinhole) if chosen else None

        def lay(where: _Layer, colour: Array, opacity: Array) -> None:
            alpha = opacity.astype(np.float32)[:, None]
            flat, index = paint.reshape(-1, 4), np.flatnonzero(where.covered)
            flat[index] = (
                flat[index] * (1 - alpha) + np.pad(colour.clip(0, 255), ((0, 0), (0, 1)), constant_values=255) * alpha
            )

        lobes, trees, tumor = layer(*LOBE_LABELS), layer(*TREES), layer("tumor")
        if lobes:
            lay(lobes, lobes.colour, np.where(lobes.rim(2), 0.9, 0.06 + 0.4 * (1 - lobes.facing) ** 3))
        if trees:
            # Beyond the lung's outline, trees lie in the mediastinum or behind the wall: deep, too.
            pleura = np.nan_to_num(lobes.depth, posinf=-_FADED_MM)[trees.covered] if lobes else trees.depth.min()
            under = trees.depth[trees.covered] - pleura
            deep = smoothstep(under, 0, _FADED_MM)
            lay(trees, trees.shaded() * (1 - 0.35 * deep[:, None]), 0.92 - 0.62 * deep)
        if margin := layer(MARGIN):
            lay(margin, margin.colour, np.where(margin.rim(2), 0.9, 0.1))
        region = layer(REGION)
        if region:
            lay(region, region.colour, np.where(region.rim(3), 1, 0.08 + 0.3 * (1 - region.facing) ** 2))
        if tumor:
            # The tumor is never hidden: branches in front only dim it, and its outline stays whole.
            covered = trees.depth[tumor.covered] < tumor.depth[tumor.covered] if trees else False
            rim = tumor.rim(3)
            lay(
                tumor,
                np.where(rim[:, None], tumor.colour, tumor.shaded()),
                np.where(rim, 1, np.where(covered, 0.5, 0.92)),
            )
        shown = tumor or region
        return cv2.convertScaleAbs(paint), shown.covered.view(np.uint8) if shown else np.zeros(size, np.uint8)
