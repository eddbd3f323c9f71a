"""What a patient of a cohort has to be scored against, and the scores."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from LungReconLib.anatomy.lung import Lung
from LungReconLib.anatomy.morphology import rind_of
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import reading
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.core.roles import IGNORED, WALL
from LungReconLib.core.structure import displaced
from LungReconLib.core.uncertainty import Region
from LungReconLib.deformation.interior import Collapse
from LungReconLib.registration.cuts import coverage_of
from LungReconLib.registration.pairs import Pair
from LungReconLib.scope.landmarks import read_landmarks
from LungReconLib.scope.lens import ray_through

_SAME_NODULE_MM = 20.0  # from where registration expects it


@dataclass(frozen=True)
class NoduleScore:
    error_mm: float
    region_mm: float | None = None
    inside: bool | None = None


@dataclass(frozen=True)
class Score:
    """Of one method on one frame. A measure is None where the cohort has no truth for it."""

    refusal: str | None = None
    nodules: Mapping[str, NoduleScore] = field(default_factory=dict)
    surface_mm: float | None = None
    outline_px: float | None = None
    dye_mm: float | None = None
    by_hand: bool = False


class Scan:
    """The cone-beam CT as truth, in the CT's frame. It knows nothing of the camera."""

    def __init__(self, nodules: Mapping[str, Array], collapsed: Lung, pair: Pair) -> None:
        mask = collapsed.mask()
        self._coverage, self._surface = coverage_of(mask), KDTree(mask.holding(rind_of(mask.voxels)).points())
        self._outer = pair.inflated.enclosure(*pair.inflated.lobes)
        self.nodules: dict[str, Array] = {}
        self.sources: dict[str, str] = {}
        seen = [nodule.centroid() for nodule in collapsed.nodules.values()]
        for name, centre in nodules.items():
            expected = centre + pair.displacements(centre[None])[0]
            near = [x for x in seen if np.linalg.norm(x - expected) < _SAME_NODULE_MM]
            self.nodules[name] = min(near, key=lambda x: float(np.linalg.norm(x - expected)), default=expected)
            self.sources[name] = "cone-beam CT" if near else "registration"

    def surface_mm(self, collapse: Collapse, estimate: Estimate) -> float:
        """From the estimated pleura to the scanned one, where the scan shows it."""
        mesh = collapse.surfaces.mesh
        pleura = ~self._outer.at(mesh.vertices + 5 * mesh.vertex_normals())  # a fissure may not show in the scan
        points = displaced(mesh.vertices, collapse.modes, estimate.coefficients)[pleura]
        points = points[self._coverage.shows(points, 3.0)]
        return float(self._surface.query(points)[0].mean())

    def nodule_scores(
        self, centres: Mapping[str, Array], collapse: Collapse, estimate: Estimate
    ) -> dict[str, NoduleScore]:
        scores = {}
        for name, true in self.nodules.items():
            modes = collapse.modes_at(centres[name][None])
            found = displaced(centres[name][None], modes, estimate.coefficients)
            scores[name] = NoduleScore(float(np.linalg.norm(found - true)))
            if estimate.uncertainty:
                region = Region(found[0], estimate.uncertainty.in_chest().covariances(found, modes[1:])[0])
                scores[name] = replace(scores[name], region_mm=region.radius_mm, inside=region.holds(true))
        return scores


def outline_px(drawn: Array, true: Array) -> float | None:
    """The mean distance between the two masks' edges of lung against wall, both ways."""
    shown = cv2.erode(((true < IGNORED) & (drawn < IGNORED)).view(np.uint8), np.ones((5, 5))) > 0
    ours, theirs = (
        shown & (cv2.morphologyEx((x == WALL).view(np.uint8), cv2.MORPH_GRADIENT, None) > 0) for x in (drawn, true)
    )
    if not (ours.any() and theirs.any()):
        return None
    gaps = [
        cv2.distanceTransform((~a).view(np.uint8), cv2.DIST_L2, 5)[b].mean()
        for a, b in ((ours, theirs), (theirs, ours))
    ]
    return float(np.mean(gaps))


@dataclass(frozen=True)
class Dye:
    """A mark on the pleura, known in the CT and clicked in frames. No method is told of it."""

    position: Array
    pixels: Mapping[str, Array]

    @classmethod
    def read(cls, path: Path) -> "Dye":
        marks = {name: found[0] for name, found in read_landmarks(path).items()}
        return cls(next((x.position for x in marks.values()), np.zeros(3)), {x: y.pixel for x, y in marks.items()})

    def miss_mm(self, frame: str, scope: Scope, collapse: Collapse, estimate: Estimate) -> float | None:
        """From the estimated mark to the line of sight through the clicked one."""
        if frame not in self.pixels:
            return None
        moved = displaced(self.position[None], collapse.modes_at(self.position[None]), estimate.coefficients)[0]
        found, sight = transformed(estimate.world_to_camera, moved), unit(ray_through(scope, self.pixels[frame]))
        return float(np.linalg.norm(found - sight * max(found @ sight, 0)))


def used_in_theatre(folder: Path, scan: Scan | None) -> dict[str, Score]:
    """By frame: the estimates that were exported into a patient's folder, adjusted by hand or not."""
    scores = {}
    for path in sorted(folder.rglob("estimates.json")):
        with reading(path, "the estimates.json that LungRecon wrote"):
            for frame in json.loads(path.read_bytes())["frames"]:
                if frame["status"] != "ok":
                    scores[frame["name"]] = Score(frame["reason"])
                    continue
                to_ct = np.linalg.inv(frame["world_to_camera"])
                found = {name: transformed(to_ct, np.array(point)) for name, point in frame["points"].items()}
                truths = {name: true for name, true in (scan.nodules if scan else {}).items() if name in found}
                nodules = {name: NoduleScore(float(np.linalg.norm(found[name] - x))) for name, x in truths.items()}
                scores[frame["name"]] = Score(nodules=nodules, by_hand=frame["adjusted_by_hand"])
    return scores
