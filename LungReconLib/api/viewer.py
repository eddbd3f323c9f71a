"""From an estimate to what is shown and stored of it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import DISCLAIMER, Estimate, Refusal, caption_for, frame_record, state_lines, too_wide
from LungReconLib.core.files import file_digest
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import LOBE_LABELS, MARGIN, OUTSIDE_FIELD, WALL
from LungReconLib.core.settings import REGION_LIMIT_MM
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.core.structure import Structure, displaced, region_structure
from LungReconLib.core.uncertainty import Region
from LungReconLib.deformation.interior import Collapse
from LungReconLib.registration.ownership import shares
from LungReconLib.rendering.overlay import overlay_for
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.field import clear_part
from LungReconLib.scope.lens import pinhole_pixels, to_pinhole, undistorted_scope

ESTIMATES = "estimates.json"
_SAME_SHAPE_MM = 0.1


class Viewer:
    """Two threads may draw with one. `structures` keeps a shape while it hardly changes, so it is called in order."""

    def __init__(
        self,
        label: str,
        side: str,
        collapse: Collapse,
        structures: Callable[[Array], Sequence[Structure]],  # for coefficients; asked for only if something is drawn
        nodules: Mapping[str, Array],
        points: Mapping[str, Array],
        margins_mm: Mapping[str, float],
        limit_mm: float = REGION_LIMIT_MM,
    ) -> None:
        self.label, self.side, self.collapse, self._structures = label, side, collapse, structures
        self._nodules, self.user_points, self.margins_mm = list(nodules), list(points), margins_mm
        self.limit_mm = limit_mm
        self._positions = np.array([*nodules.values(), *points.values()]).reshape(-1, 3)
        self._shares = shares(collapse.labels, collapse.parts, self._positions)
        self._names, self._modes = [*nodules, *points], collapse.modes_at(self._positions, self._shares)
        self._anatomy: tuple[Array, Sequence[Structure]] = np.array(np.inf), []

    def collapsed_points(self, estimate: Estimate) -> dict[str, Array]:
        lying, held = displaced(self._positions, self._modes, estimate.coefficients), estimate.handling
        return dict(zip(self._names, lying + (held.displacements(lying, self._shares) if held else 0)))

    def _regions(self, estimate: Estimate, count: int | None = None) -> list[Region]:
        """Of the nodules, then of the user's points; or of the first `count` of them."""
        if estimate.uncertainty is None:
            return []
        pose, modes = estimate.world_to_camera, self._modes[:, :count]
        lying, held = displaced(self._positions[:count], modes, estimate.coefficients), estimate.handling
        seen = transformed(pose, lying + (held.displacements(lying, self._shares[:count]) if held else 0))
        covariances = estimate.uncertainty.covariances(seen, modes[1:] @ pose[:3, :3].T)
        if held:
            covariances += held.variances(lying, self._shares[:count])[:, None, None] * np.eye(3)
        return list(map(Region, seen, covariances))

    def regions(self, estimate: Estimate) -> dict[str, Region]:
        """Of the nodules."""
        return dict(zip(self._nodules, self._regions(estimate, len(self._nodules))))

    def covariances(self, estimate: Estimate) -> dict[str, Array]:
        return {name: region.covariance for name, region in zip(self._names, self._regions(estimate))}

    def structures(self, estimate: Estimate) -> list[Structure]:
        """What is drawn: a region that is wider than the margin stands in place of its nodule."""
        regions = self.regions(estimate)
        wide = too_wide(regions, self.limit_mm)
        surface = displaced(self.collapse.surfaces.mesh.vertices, self.collapse.modes, estimate.coefficients)
        before, anatomy = self._anatomy
        if not np.abs(surface - before).max() < _SAME_SHAPE_MM:  # as it mostly is, from frame to frame
            self._anatomy = surface, (anatomy := self._structures(estimate.coefficients))
        return [
            *(x for x in anatomy if not (x.role in ("tumor", MARGIN) and x.name in wide)),
            *(region_structure(name, region, estimate.world_to_camera) for name, region in regions.items()),
        ]

    def _drawn_points(self, estimate: Estimate) -> dict[str, Array]:
        wide = too_wide(self.regions(estimate), self.limit_mm)
        return {name: point for name, point in self.collapsed_points(estimate).items() if name not in wide}

    def record(self, name: str, result: Estimate | Refusal) -> dict[str, Any]:
        if isinstance(result, Refusal):
            return frame_record(name, result, 0, {}, {}, False)
        remaining = self.collapse.remaining_volume(result.coefficients)
        wide = bool(too_wide(self.regions(result), self.limit_mm))
        return frame_record(name, result, remaining, self.collapsed_points(result), self.covariances(result), wide)

    def captions(self, estimate: Estimate) -> list[str]:
        remaining = self.collapse.remaining_volume(estimate.coefficients)
        lines = state_lines(remaining, estimate, self.regions(estimate), self.margins_mm, self.limit_mm)
        return [caption_for(self.label, self.side), *lines]

    def index(
        self, method: str, folder: Path, files: Sequence[str], records: Sequence[Mapping[str, Any]]
    ) -> dict[str, Any]:
        """The content of estimates.json."""
        about = {"program": PROGRAM, "notice": DISCLAIMER, "label": self.label, "side": self.side, "method": method}
        return {**about, "files": {name: file_digest(folder / name) for name in files}, "frames": records}

    def overlay(
        self,
        frame: Array,
        scope: Scope,
        estimate: Estimate,
        structures: Sequence[Structure],
        in_front: Array | None,
        lines: Sequence[str],
    ) -> Array:
        points = self._drawn_points(estimate)
        seen = {
            name: transformed(estimate.world_to_camera, points[name]) for name in self.user_points if name in points
        }
        return overlay_for(scope).drawn(frame, structures, estimate, seen, lines, in_front)

    def snapshot(self, name: str, frame: Array, scope: Scope, estimate: Estimate) -> Snapshot:
        pinhole, points = undistorted_scope(scope), self._drawn_points(estimate)
        picture, captions = to_pinhole(frame, scope, pinhole), self.captions(estimate)
        return Snapshot(name, captions, picture, pinhole, estimate, self.structures(estimate), points)

    def mask(self, frame: Array, scope: Scope, estimate: Estimate) -> Array:
        """The frame's mask, if the estimate is right."""
        lobes = [structure for structure in self._structures(estimate.coefficients) if structure.role in LOBE_LABELS]
        pinhole = undistorted_scope(scope)
        raster = rasterize(joined(x.collapsed(estimate.coefficients) for x in lobes), estimate.world_to_camera, pinhole)
        labels = np.repeat([LOBE_LABELS[x.role] for x in lobes], [len(x.mesh.triangles) for x in lobes])
        drawn = np.append(labels, WALL).astype(np.uint8)[raster.triangle]
        mask = cv2.remap(drawn, pinhole_pixels(scope, pinhole), None, cv2.INTER_NEAREST, borderValue=OUTSIDE_FIELD)
        return np.where(clear_part(frame), mask, OUTSIDE_FIELD).astype(np.uint8)
