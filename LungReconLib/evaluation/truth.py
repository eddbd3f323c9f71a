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
from LungReconLib.api.result import Result
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import TEXT_BYTES, reading
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.files import json_in_any_case
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.core.measures import met
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import IGNORED, LOBE_LABELS, WALL
from LungReconLib.core.structure import displaced
from LungReconLib.core.uncertainty import Region
from LungReconLib.deformation.interior import Collapse
from LungReconLib.deformation.meshes import DeformableMeshes, DeformablePoints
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
    mark_mm: float | None = None
    dye_chi2: float | None = None  # its squared miss across the line of sight, in standard deviations
    margin_mm: float | None = None  # predicted, less the specimen's
    margin_inside: bool | None = None
    lobe_right: bool | None = None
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

    def scored(self, score: Score, frame: str, scope: Scope, anatomy: DeformableMeshes, estimate: Estimate) -> Score:
        if frame not in self.pixels:
            return score
        pose, mark = estimate.world_to_camera, DeformablePoints(self.position[None], anatomy.collapse)
        (found,), sight = transformed(pose, mark.under(estimate)), unit(ray_through(scope, self.pixels[frame]))
        miss, lobes = found - sight * max(found @ sight, 0), joined(anatomy.lobes(estimate).values())
        # On the pleura, as a ruler on the lung would have it. Where the estimate has no lung, the nearest point counts.
        lobes = lobes.moved_to(transformed(pose, lobes.vertices))
        if (clicked := met(lobes, lobes, np.zeros(3), sight)) is None:
            gaps = np.linalg.norm(lobes.vertices - np.outer((lobes.vertices @ sight).clip(0), sight), axis=1)
            clicked = (lobes.vertices[gaps.argmin()] @ sight) * sight
        score = replace(score, dye_mm=float(np.linalg.norm(miss)), mark_mm=float(np.linalg.norm(found - clicked)))
        if estimate.uncertainty is None:
            return score
        covariance, across = mark.covariances(estimate)[0], np.linalg.svd(sight[None])[2][1:]
        return replace(
            score, dye_chi2=float(across @ miss @ np.linalg.solve(across @ covariance @ across.T, across @ miss))
        )


@dataclass(frozen=True)
class Operation:
    """What the surgeon and the pathologist found, of the largest nodule."""

    lobe: str | None = None
    margin_mm: float | None = None  # measured on the specimen
    frame: str | None = None  # that shows the stapler closed
    stapler: Array | None = None  # the pixels of its two ends

    @classmethod
    def read(cls, path: Path) -> "Operation":
        form = '{"lobe": "upper", "margin_mm": 14, "frame": "000412", "stapler": [[x, y], [x, y]]}'
        with reading(path, f"JSON like {form}", most_bytes=TEXT_BYTES):
            content = json_in_any_case(path)
            if (lobe := content.get("lobe") and content["lobe"].strip().lower()) not in (None, *LOBE_LABELS):
                raise ValueError(f"there is no lobe {lobe!r}")
            if "margin_mm" not in content:
                return cls(lobe)
            if not 0 <= (margin_mm := float(content["margin_mm"])) < 200:
                raise ValueError("the margin must be from 0 to 200 mm")
            return cls(lobe, margin_mm, str(content["frame"]), np.array(content["stapler"], float).reshape(2, 2))

    def scored(self, score: Score, result: Result) -> Score:
        if not result.nodules:
            return score
        name, site = next(iter(result.nodules.items()))
        score = replace(score, lobe_right=site.lobe == self.lobe) if self.lobe else score
        if result.name != self.frame or self.margin_mm is None or self.stapler is None or not result.covariances:
            return score
        cut = result.cut_margins(*self.stapler)[name]
        # A specimen is measured deflated, so it is compared with the lung as it lay.
        doubt = (cut.most_mm - cut.least_mm) / 2 * (cut.collapsed_mm / cut.mm if cut.mm else 1)
        miss = cut.collapsed_mm - self.margin_mm
        return replace(score, margin_mm=miss, margin_inside=abs(miss) <= doubt)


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
