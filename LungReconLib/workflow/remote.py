"""The steps that a worker answers by name. Each imports what it needs, so that the quick ones start quickly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from LungReconLib.core.camera import Optics, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.files import unused_name, write_json
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress
from LungReconLib.core.roles import OUTSIDE_FIELD
from LungReconLib.core.settings import Settings
from LungReconLib.core.structure import Structure

if TYPE_CHECKING:
    from LungReconLib.workflow.patient import Patient
    from LungReconLib.workflow.planning import Plan
    from LungReconLib.workflow.viewer import Viewer

Content = Mapping[str, Any]

_SLIDER_MODES = 6  # the mean and five components
_WALL_COLOUR = (70, 28, 28)


class Steps:
    """Slicer writes changed inputs under new names, so what was loaded from a name stays true."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._last_plan: tuple[Content, Plan] | None = None

    def _plan(self, lung: Content) -> "Plan":
        from LungReconLib.workflow.planning import LungFiles, plan_for

        if self._last_plan is None or self._last_plan[0] != lung:
            self._last_plan = (lung, plan_for(LungFiles(**lung)))
        return self._last_plan[1]

    def _viewer(self, lung: Content, label: str, structures: Callable[["Plan"], list[Structure]]) -> "Viewer":
        from LungReconLib.workflow.viewer import Viewer

        plan = self._plan(lung)
        return Viewer(label, plan.lung.side, plan.collapse, lambda: structures(plan), plan.nodule_centres, {})

    def sample(self, folder: Path) -> dict[str, Array]:
        from LungReconLib.workflow.phantoms import write_sample

        return write_sample(folder, self.progress)

    def inspect(self, segmentations: Sequence[Path], side: str | None, titles: Mapping[str, str]) -> Content:
        from LungReconLib.workflow.inspection import inspect

        return inspect(segmentations, side, {}, titles)

    def build_model(self, cohort: Path | None, pairs: Mapping[str, Content], side: str, output: Path) -> Content:
        """From a cohort folder, or from pairs of `ct` and `cbct` that are `aligned` already or not."""
        from LungReconLib.anatomy.transforms import write_transform
        from LungReconLib.workflow.cohorts import build_model, pairs_in
        from LungReconLib.workflow.registration import PairFiles

        same = output.with_name("identity.tfm")
        write_transform(same, np.eye(4))
        given = {name: PairFiles(x["ct"], x["cbct"], same if x["aligned"] else None) for name, x in pairs.items()}
        return build_model(pairs_in(cohort) if cohort else given, side, {}, output, self.progress)

    def describe_model(self, path: Path) -> Content:
        from LungReconLib.workflow.archive import digest
        from LungReconLib.workflow.model import load_model

        model = load_model(path)
        shape = model.layouts.get("paper") or model.layouts["lung"]
        return {
            "side": model.side,
            "pairs": model.pairs,
            "digest": digest([path]),
            "variance": shape.variance_explained.tolist(),
        }

    def plan(self, lung: Content) -> Content:
        plan = self._plan(lung)
        return {"structures": _for_sliders(plan.structures), "view": plan.proposed_view()}

    def margins(self, lung: Content, margins_mm: Mapping[str, float]) -> list[Structure]:
        return _for_sliders(self._plan(lung).margins(margins_mm))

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

    def read_view(self, path: Path) -> View:
        from LungReconLib.scope.calibration import read_view

        return read_view(path)

    def train(
        self,
        lung: Content,
        optics: Optics,
        view: View,
        examples: Path | None,
        label: str,
        settings: Settings,
        output: Path,
    ) -> Content:
        from LungReconLib.workflow.planning import LungFiles
        from LungReconLib.workflow.training import Case, train

        patient = train(Case(LungFiles(**lung), optics, view, examples, label), settings, output, self.progress)
        return {"needs_masks": patient.estimator.needs_masks}

    def load_patient(self, path: Path) -> None:
        """Ahead of the first frame."""
        _patient(path)

    def read_frame(self, path: Path) -> Array:
        from LungReconLib.scope.pictures import read_frame

        return read_frame(path)

    def estimate(self, patient: Path | None, frame: Array, mask: Path | Array | None, optics: Optics) -> Content:
        """Without a patient, the frame is only undistorted, to be aligned by hand."""
        from LungReconLib.scope.field import lit_part, rim_of
        from LungReconLib.scope.lens import scope_for, to_pinhole, undistorted_scope
        from LungReconLib.scope.pictures import checked_mask, read_mask

        scope = scope_for(frame, optics)
        pinhole, result = undistorted_scope(scope), None
        if patient:
            labels = (
                read_mask(mask, frame)
                if isinstance(mask, Path)
                else None
                if mask is None
                else checked_mask(mask, frame)
            )
            result = _patient(patient).estimator.estimate(frame, labels, scope)
        rim = rim_of(to_pinhole(lit_part(frame).view(np.uint8), scope, pinhole)).tolist()
        return {"pinhole": pinhole, "picture": to_pinhole(frame, scope, pinhole), "rim": rim, "result": result}

    def keep_example(self, lung: Content, frame: Array, optics: Optics, estimate: Estimate, folder: Path) -> Path:
        """Named by number and blanked outside the field, so that it carries no patient's name."""
        from LungReconLib.scope.lens import scope_for
        from LungReconLib.scope.pictures import write_picture

        mask = self._viewer(lung, "", lambda plan: plan.structures).mask(frame, scope_for(frame, optics), estimate)
        name = unused_name("example", {path.stem for kind in ("frames", "masks") for path in (folder / kind).glob("*")})
        write_picture(folder / "masks" / f"{name}.png", mask)
        write_picture(folder / "frames" / f"{name}.png", frame * (mask != OUTSIDE_FIELD)[..., None])
        return folder / "frames" / f"{name}.png"

    def export(
        self,
        lung: Content,
        label: str,
        name: str,
        frame: Array,
        optics: Optics,
        result: Estimate | Refusal,
        margins_mm: Mapping[str, float],
        hidden: Sequence[Sequence[str]],
        folder: Path,
    ) -> None:
        from LungReconLib.scope.lens import scope_for
        from LungReconLib.scope.pictures import write_picture
        from LungReconLib.workflow.viewer import ESTIMATES

        def shown(plan: "Plan") -> list[Structure]:
            return [x for x in (*plan.structures, *plan.margins(margins_mm)) if [x.role, x.name] not in hidden]

        viewer, files = self._viewer(lung, label, shown), []
        if isinstance(result, Estimate):
            files = ["overlay.png"]
            write_picture(folder / files[0], viewer.overlay(frame, scope_for(frame, optics), result))
        write_json(folder / ESTIMATES, viewer.index(Settings.method, folder, files, [viewer.record(name, result)]))

    def run(self, step: str, arguments: Content) -> Any:
        if step.startswith("_") or step == "run" or not hasattr(Steps, step):
            raise InputError(f"the worker has no step {step!r}. Restart Slicer after updating LungRecon.")
        return getattr(self, step)(**arguments)


def _for_sliders(structures: Sequence[Structure]) -> list[Structure]:
    return [replace(structure, modes=structure.modes[:_SLIDER_MODES]) for structure in structures]


@lru_cache(1)
def _patient(path: Path) -> "Patient":
    from LungReconLib.workflow.patient import load_patient

    return load_patient(path)
