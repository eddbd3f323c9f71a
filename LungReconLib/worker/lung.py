"""The worker's steps before surgery."""

import shutil
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from LungReconLib.core.camera import Optics, View
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress
from LungReconLib.core.settings import Settings
from LungReconLib.core.structure import Structure, region_structure
from LungReconLib.core.uncertainty import Region
from LungReconLib.worker.sessions import loaded_patient

if TYPE_CHECKING:
    from LungReconLib.api.planning import LungFiles, Plan
    from LungReconLib.api.viewer import Viewer
    from LungReconLib.deformation.meshes import DeformableMeshes

Content = Mapping[str, Any]

_SLIDER_MODES = 6  # the mean and five components
_WALL_COLOUR = (70, 28, 28)


class LungSteps:
    """Slicer writes changed inputs under new names, so what was loaded from a name stays true."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._plans: dict[Any, Any] = {}  # for the latest lung: by patient, and without one
        self._last_viewer: tuple[Plan, Viewer] | None = None
        self._last_margins: tuple[Plan, Mapping[str, float], DeformableMeshes] | None = None

    def _plan(self, lung: Content, patient: Path | None = None) -> "Plan":
        """An estimate's coefficients are those of the patient that made it, so then the collapse is that patient's."""
        from LungReconLib.api.planning import plan_for

        if self._plans.get("lung") != lung:
            self._plans = {"lung": lung, None: plan_for(_lung_files(lung))}
        if patient not in self._plans:
            assert patient
            self._plans[patient] = replace(
                self._plans[None], collapse=loaded_patient(patient, self.progress).estimator.collapse
            )
        return self._plans[patient]

    def _margins(self, plan: "Plan", margins_mm: Mapping[str, float]) -> "DeformableMeshes":
        if self._last_margins is None or self._last_margins[0] is not plan or self._last_margins[1] != margins_mm:
            self._last_margins = (plan, margins_mm, plan.margins(margins_mm))
        return self._last_margins[2]

    def _viewer(
        self, plan: "Plan", label: str, margins_mm: Mapping[str, float], hidden: Sequence[Sequence[str]] = ()
    ) -> "Viewer":
        from LungReconLib.api.viewer import Viewer

        def shown(coefficients: Array) -> list[Structure]:
            groups = (plan.deformable, self._margins(plan, margins_mm))
            return [x for group in groups for x in group.structures(coefficients) if [x.role, x.name] not in hidden]

        return Viewer(label, plan.lung.side, plan.collapse, shown, plan.nodule_centres, {}, margins_mm)

    def _regions(self, plan: "Plan", estimate: Estimate) -> tuple[dict[str, Region], Content]:
        """And as the scene's state holds them."""
        if self._last_viewer is None or self._last_viewer[0] is not plan:
            self._last_viewer = plan, self._viewer(plan, "", {})
        regions = self._last_viewer[1].regions(estimate)
        return regions, {name: [x.centre.tolist(), x.covariance.tolist()] for name, x in regions.items()}

    def sample(self, folder: Path) -> dict[str, Array]:
        from LungReconLib.simulation.phantom_files import write_sample

        return write_sample(folder, self.progress)

    def for_slicer(self, paths: Sequence[Path], folder: Path) -> list[Path]:
        from LungReconLib.api.importing import for_slicer

        return for_slicer(paths, folder)

    def inspect(self, segmentations: Sequence[Path], side: str | None, titles: Mapping[str, str]) -> Content:
        from LungReconLib.api.inspection import inspect

        return inspect(segmentations, side, {}, titles)

    def build_model(self, cohort: Path | None, pairs: Mapping[str, Content], side: str, output: Path) -> Content:
        """From a cohort folder, or from pairs of `ct` and `cbct` that are `aligned` already or not."""
        from LungReconLib.api.cohorts import build_model, pairs_in
        from LungReconLib.api.registration import PairFiles

        same = _identity_beside(output)
        given = {name: PairFiles(x["ct"], x["cbct"], same if x["aligned"] else None) for name, x in pairs.items()}
        return build_model(pairs_in(cohort) if cohort else given, side, {}, output, self.progress)

    def describe_model(self, path: Path) -> Content:
        from LungReconLib.storage.archive import digest
        from LungReconLib.storage.model import load_model

        model = load_model(path)
        shape = next(iter(model.layouts.values()))
        return {
            "side": model.side,
            "pairs": model.pairs,
            "digest": digest([path]),
            "variance": shape.variance_explained.tolist(),
        }

    def evaluate(self, cohort: Path, side: str, settings: Settings, output: Path) -> list[list[str]]:
        from LungReconLib.evaluation.study import Study, evaluate

        return evaluate(Study(cohort, side, settings=settings), output, self.progress)

    def pack(self, folder: Path) -> Path:
        return Path(shutil.make_archive(str(folder), "zip", folder))

    def plan(self, lung: Content) -> Content:
        plan = self._plan(lung)
        return {"structures": plan.deformable.structures(modes=_SLIDER_MODES), "view": plan.proposed_view()}

    def margins(self, lung: Content, margins_mm: Mapping[str, float]) -> list[Structure]:
        return self._margins(self._plan(lung), margins_mm).structures(modes=_SLIDER_MODES)

    def shape(
        self, lung: Content, patient: Path | None, estimate: Estimate, margins_mm: Mapping[str, float]
    ) -> Content:
        """Where each model lies under the estimate, and each nodule's covariance."""
        plan = self._plan(lung, patient)
        groups, (regions, listed) = (plan.deformable, self._margins(plan, margins_mm)), self._regions(plan, estimate)
        return {
            "moves": [
                [x.role, x.name, x.estimated] for group in groups for x in group.structures(estimate.coefficients, 0)
            ],
            "ellipsoids": [region_structure(name, x, estimate.world_to_camera) for name, x in regions.items()],
            "regions": listed,
        }

    def optics(self, source: Path | float) -> Content:
        """The calibration or field of view, and an empty picture through it for the simulated view."""
        from LungReconLib.scope.calibration import read_scope
        from LungReconLib.scope.field import rim_of
        from LungReconLib.scope.lens import pinhole_for, to_pinhole, undistorted_scope

        if isinstance(source, Path):
            optics: Optics = (scope := read_scope(source))
            pinhole = undistorted_scope(small := scope.resized(640, round(640 * scope.height / scope.width)))
            seen = to_pinhole(np.ones((small.height, small.width), np.uint8), small, pinhole) > 0
        else:
            optics, pinhole = source, pinhole_for(source, 640, 640)
            seen = np.linalg.norm(pinhole.pixels() - pinhole.matrix[:2, 2], axis=2) < 320
        picture = (seen[..., None] * _WALL_COLOUR).astype(np.uint8)
        return {"optics": optics, "pinhole": pinhole, "picture": picture, "rim": rim_of(seen).tolist()}

    def calibrate(self, source: Path, board: Sequence[Any], output: Path) -> list[str]:
        from LungReconLib.api.calibration import calibrate
        from LungReconLib.scope.chessboard import Board

        return calibrate(source, Board(*board), output, self.progress)

    def read_view(self, path: Path) -> View:
        from LungReconLib.scope.calibration import read_view

        return read_view(path)

    def train(
        self,
        lung: Content,
        optics: Optics,
        views: Sequence[View],
        examples: Path | None,
        label: str,
        settings: Settings,
        output: Path,
    ) -> Content:
        from LungReconLib.api.training import Case, train

        patient = train(Case(_lung_files(lung), optics, views, examples, label), settings, output, self.progress)
        return {
            "needs_masks": patient.estimator.needs_masks,
            "summary": patient.estimator.summary,
            "method": settings.method,
        }

    def load_patient(self, lung: Content, path: Path) -> None:
        """Ahead of the first frame."""
        self._plan(lung, path).deformable.structures()


def _lung_files(lung: Content) -> "LungFiles":
    """The cone-beam CT comes as `pack` left it, and is `aligned` already or not."""
    from LungReconLib.api.planning import LungFiles

    files = LungFiles(lung["segmentations"], lung["side"], lung.get("model"), titles=lung["titles"])
    if "cbct" not in lung:
        return files
    folder = lung["cbct"].with_suffix("")
    with zipfile.ZipFile(lung["cbct"]) as packed:
        packed.extractall(folder)
    return replace(files, cbct=folder, transform=_identity_beside(folder) if lung["aligned"] else None)


def _identity_beside(path: Path) -> Path:
    from LungReconLib.anatomy.transforms import write_transform

    write_transform(same := path.with_name("identity.tfm"), np.eye(4))
    return same
