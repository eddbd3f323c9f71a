"""From an estimate to what is shown and stored of it."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.api.graphics import Illustrator, Style
from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import DISCLAIMER, Estimate, Refusal, caption_for, frame_record, state_lines, too_wide
from LungReconLib.core.files import file_digest
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.measures import Site
from LungReconLib.core.mesh import Mesh, joined
from LungReconLib.core.roles import LOBE_LABELS, MARGIN, OUTSIDE_FIELD, WALL
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.core.structure import Structure, region_structure
from LungReconLib.core.uncertainty import Region
from LungReconLib.deformation.meshes import DeformableMeshes, DeformablePoints
from LungReconLib.planning.margins import margins_around
from LungReconLib.planning.wedge import Wedge
from LungReconLib.rendering.graphics import Graphics
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.field import clear_part
from LungReconLib.scope.lens import pinhole_pixels, to_pinhole, undistorted_scope

ESTIMATES = "estimates.json"
_SAME_SHAPE_MM, _MOST_SITES = 0.1, 3


class Viewer:
    """`structures` keeps a shape while it hardly changes, so it is called in order."""

    def __init__(
        self,
        label: str,
        side: str,
        anatomy: DeformableMeshes,
        further: Mapping[str, Mesh],
        nodules: Mapping[str, Array],
        points: Mapping[str, Array],
        style: Style,
    ) -> None:
        self.label, self.side, self.collapse, self.style = label, side, anatomy.collapse, style
        self.anatomy, self.illustrator = anatomy, Illustrator(anatomy, side, further, style)
        self._nodules, self.user_points, self._names = list(nodules), list(points), [*nodules, *points]
        self._points = DeformablePoints(np.reshape([*nodules.values(), *points.values()], (-1, 3)), self.collapse)
        self._shaped: tuple[Array, Sequence[Structure]] = np.array(np.inf), []

    @cached_property
    def margins(self) -> DeformableMeshes:
        return margins_around(self.collapse.labels, self.collapse, self.anatomy.meshes, self.style.margins_mm)

    def collapsed_points(self, estimate: Estimate) -> dict[str, Array]:
        return dict(zip(self._names, self._points.under(estimate)))

    def _regions(self, estimate: Estimate, count: int | None = None) -> list[Region]:
        """Of the nodules, then of the user's points; or of the first `count` of them."""
        if estimate.uncertainty is None:
            return []
        seen = transformed(estimate.world_to_camera, self._points.under(estimate)[:count])
        return list(map(Region, seen, self._points.covariances(estimate, count)))

    def regions(self, estimate: Estimate) -> dict[str, Region]:
        """Of the nodules."""
        return dict(zip(self._nodules, self._regions(estimate, len(self._nodules))))

    def covariances(self, estimate: Estimate) -> dict[str, Array]:
        return {name: region.covariance for name, region in zip(self._names, self._regions(estimate))}

    def structures(self, estimate: Estimate) -> list[Structure]:
        """The whole anatomy. A region that is wider than the limit stands in place of its nodule."""
        regions = self.regions(estimate)
        wide = too_wide(regions, self.style.limit_mm)
        surface, (before, anatomy) = joined(self.anatomy.lobes(estimate).values()).vertices, self._shaped
        if not np.abs(surface - before).max() < _SAME_SHAPE_MM:  # as it mostly is, from frame to frame
            anatomy = [x for group in (self.anatomy, self.margins) for x in group.structures(estimate)]
            self._shaped = surface, (anatomy := [x for x in anatomy if [x.role, x.name] not in self.style.hidden])
        return [
            *(x for x in anatomy if not (x.role in ("tumor", MARGIN) and x.name in wide)),
            *(region_structure(name, region, estimate.world_to_camera) for name, region in regions.items()),
        ]

    def _drawn_points(self, estimate: Estimate) -> dict[str, Array]:
        wide = too_wide(self.regions(estimate), self.style.limit_mm)
        return {name: point for name, point in self.collapsed_points(estimate).items() if name not in wide}

    def record(self, name: str, result: Estimate | Refusal, sites: Mapping[str, Site]) -> dict[str, Any]:
        if isinstance(result, Refusal):
            return frame_record(name, result, 0, {}, {}, False)
        remaining = self.collapse.remaining_volume(result.coefficients)
        wide = bool(too_wide(self.regions(result), self.style.limit_mm))
        record = frame_record(name, result, remaining, self.collapsed_points(result), self.covariances(result), wide)
        return record | {"nodules": {nodule: x.record(result.world_to_camera) for nodule, x in sites.items()}}

    def captions(self, estimate: Estimate, sites: Mapping[str, Site]) -> list[str]:
        remaining, regions = self.collapse.remaining_volume(estimate.coefficients), self.regions(estimate)
        lines = state_lines(remaining, estimate, regions, self.style.margins_mm, self.style.limit_mm)
        drawn = [name for name in sites if name not in too_wide(regions, self.style.limit_mm)][:_MOST_SITES]
        lines += [sites[name].sentence(name) for name in drawn]
        lines += [self.wedges[name].sentence(name) for name in drawn if name in self.wedges]
        return [caption_for(self.label, self.side), *lines]

    @property
    def wedges(self) -> dict[str, Wedge]:
        """Those that are shown."""
        return self.illustrator.wedges if "staples" in self.illustrator.layers else {}

    def index(
        self, method: str, folder: Path, files: Sequence[str], records: Sequence[Mapping[str, Any]]
    ) -> dict[str, Any]:
        """The content of estimates.json."""
        about: dict[str, Any] = {
            "program": PROGRAM,
            "notice": DISCLAIMER,
            "label": self.label,
            "side": self.side,
            "method": method,
        }
        about |= {"wedges": {name: x.record() for name, x in self.wedges.items()}} if self.wedges else {}
        return {**about, "files": {name: file_digest(folder / name) for name in files}, "frames": records}

    def graphics(self, estimate: Estimate, sites: Mapping[str, Site]) -> Graphics:
        points = self._drawn_points(estimate) if self.user_points else {}
        points = {name: points[name] for name in self.user_points if name in points}
        structures = partial(self.structures, estimate)
        return self.illustrator.graphics(estimate, self.regions(estimate), sites, points, structures)

    def snapshot(self, name: str, frame: Array, scope: Scope, estimate: Estimate, captions: Sequence[str]) -> Snapshot:
        pinhole, points = undistorted_scope(scope), self._drawn_points(estimate)
        picture = to_pinhole(frame, scope, pinhole)
        return Snapshot(name, captions, picture, pinhole, estimate, self.structures(estimate), points)

    def mask(self, frame: Array, scope: Scope, estimate: Estimate) -> Array:
        """The frame's mask, if the estimate is right."""
        lobes = [structure for structure in self.anatomy.structures(estimate) if structure.role in LOBE_LABELS]
        pinhole = undistorted_scope(scope)
        raster = rasterize(joined(x.collapsed(estimate.coefficients) for x in lobes), estimate.world_to_camera, pinhole)
        labels = np.repeat([LOBE_LABELS[x.role] for x in lobes], [len(x.mesh.triangles) for x in lobes])
        drawn = np.append(labels, WALL).astype(np.uint8)[raster.triangle]
        mask = cv2.remap(drawn, pinhole_pixels(scope, pinhole), None, cv2.INTER_NEAREST, borderValue=OUTSIDE_FIELD)
        return np.where(clear_part(frame), mask, OUTSIDE_FIELD).astype(np.uint8)
