"""From an estimate to what is shown and stored of it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import DISCLAIMER, Estimate, Refusal, caption_for, frame_record, state_line
from LungReconLib.core.files import file_digest
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import LOBE_LABELS, OUTSIDE_FIELD, WALL
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.core.structure import Structure, displaced
from LungReconLib.rendering.overlay import Overlay
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.field import lit_part
from LungReconLib.scope.lens import pinhole_pixels, to_pinhole, undistorted_scope
from LungReconLib.shape.interior import Collapse

ESTIMATES = "estimates.json"


class Viewer:
    def __init__(
        self,
        label: str,
        side: str,
        collapse: Collapse,
        structures: Callable[[], Sequence[Structure]],  # asked for only if something is drawn
        nodules: Mapping[str, Array],
        points: Mapping[str, Array],
    ) -> None:
        self.label, self.side, self.collapse, self.structures = label, side, collapse, structures
        self.user_points, self.points = list(points), {**nodules, **points}
        self._positions = np.array(list(self.points.values())).reshape(-1, 3)
        self._modes = collapse.modes_at(self._positions)
        self._overlay: Overlay | None = None

    def collapsed_points(self, estimate: Estimate) -> dict[str, Array]:
        return dict(zip(self.points, displaced(self._positions, self._modes, estimate.coefficients)))

    def record(self, name: str, result: Estimate | Refusal) -> dict[str, Any]:
        if isinstance(result, Refusal):
            return frame_record(name, result, 0, {})
        return frame_record(
            name, result, self.collapse.remaining_volume(result.coefficients), self.collapsed_points(result)
        )

    def index(
        self, method: str, folder: Path, files: Sequence[str], records: Sequence[Mapping[str, Any]]
    ) -> dict[str, Any]:
        """The content of estimates.json."""
        about = {"program": PROGRAM, "notice": DISCLAIMER, "label": self.label, "side": self.side, "method": method}
        return {**about, "files": {name: file_digest(folder / name) for name in files}, "frames": records}

    def overlay(self, frame: Array, scope: Scope, estimate: Estimate) -> Array:
        if self._overlay is None or self._overlay.scope.to_json() != scope.to_json():
            self._overlay = Overlay(self.structures(), scope)
        remaining, points = self.collapse.remaining_volume(estimate.coefficients), self.collapsed_points(estimate)
        seen = {name: transformed(estimate.world_to_camera, points[name]) for name in self.user_points}
        captions = [caption_for(self.label, self.side), state_line(remaining, estimate)]
        return self._overlay.drawn(frame, estimate, seen, captions)

    def snapshot(self, name: str, frame: Array, scope: Scope, estimate: Estimate) -> Snapshot:
        pinhole, caption = undistorted_scope(scope), caption_for(self.label, self.side)
        picture = to_pinhole(frame, scope, pinhole)
        return Snapshot(name, caption, picture, pinhole, estimate, self.structures(), self.collapsed_points(estimate))

    def mask(self, frame: Array, scope: Scope, estimate: Estimate) -> Array:
        """The frame's mask, if the estimate is right."""
        lobes = [structure for structure in self.structures() if structure.role in LOBE_LABELS]
        pinhole = undistorted_scope(scope)
        raster = rasterize(joined(x.collapsed(estimate.coefficients) for x in lobes), estimate.world_to_camera, pinhole)
        labels = np.repeat([LOBE_LABELS[x.role] for x in lobes], [len(x.mesh.triangles) for x in lobes])
        drawn = np.append(labels, WALL).astype(np.uint8)[raster.triangle]
        mask = cv2.remap(drawn, pinhole_pixels(scope, pinhole), None, cv2.INTER_NEAREST, borderValue=OUTSIDE_FIELD)
        return np.where(lit_part(frame), mask, OUTSIDE_FIELD).astype(np.uint8)
