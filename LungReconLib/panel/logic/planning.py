"""Steps 2 to 4: the collapse model, the views and the training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from LungReconLib.core.camera import View
from LungReconLib.core.files import PathLike, replacing
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.measures import met
from LungReconLib.core.settings import MOST_VIEWS, Settings
from LungReconLib.panel.logic.base import BaseLogic, Callback, check_side
from LungReconLib.panel.selection import forget_model
from LungReconLib.panel.steps.base import Source, is_path, require
from LungReconLib.scene.layouts import FREE_VIEW, singleton

MOST_COLLAPSE = 1.4  # times the mean
_BUILDING = {"Registering pairs": 5, "Meshing (lobes)": 2.5, "Meshing (paper)": 1.5, "Meshing (lung)": 1}
_TRAINING: dict[str, dict[str, float]] = {
    "fit": {
        "Simulating views": 5,
        "Training the pose network": 28,
        "Fine-tuning the segmentation network": 8,
        "Calibrating": 14,
    },
    "paper": {"Reading examples": 0.3, "Simulating pictures": 2, "Training the VAE": 4, "Training the CNN": 3},
}
_EVALUATING = {**_BUILDING, "Evaluating patients": 1000}


class PlanningLogic(BaseLogic):
    def open_model(self, path: PathLike, callback: Callback = None) -> Any:
        return self._run("Opening the model", self._steps.open_model(Path(path), Path(path).name), callback)

    def build_model(
        self, cohort: PathLike | Sequence[Sequence[Any]], side: str | None = None, callback: Callback = None
    ) -> Any:
        check_side(side)
        folder = Path(cohort) if is_path(cohort) else None
        given: Any = [] if folder else cohort
        pairs = [(ct, cbct, bool(rest[0] if rest else cbct.GetParentTransformNode())) for ct, cbct, *rest in given]
        return self._run("Building the model", self._steps.build_model(folder, pairs, side), callback, _BUILDING)

    def use_no_model(self) -> None:
        """The collapse is then simulated from this lung's mechanics."""
        forget_model(self.store)
        self.session.changed()
        self.session.keep_up()

    def set_cone_beam(self, segmentation: Source, aligned: bool | None = None, callback: Callback = None) -> Any:
        return self._run("Registering the cone-beam CT", self._steps.set_cone_beam(segmentation, aligned), callback)

    def use_no_cone_beam(self) -> None:
        self.store.discard("cone beam")
        self.store.state.cone_beam = {}
        self.session.changed()
        self.session.keep_up()

    def evaluate(
        self,
        cohort: PathLike,
        report: PathLike,
        side: str | None = None,
        pictures: int = Settings.pictures,
        callback: Callback = None,
    ) -> Any:
        check_side(side)
        settings = Settings(camera_range=self.store.state.camera_range, pictures=pictures)
        work = self._steps.evaluate(Path(cohort), side, settings, Path(report))
        return self._run("Evaluating", work, callback, _EVALUATING)

    def save_model(self, path: PathLike, overwrite: bool = False) -> None:
        self._save("model", Path(path), overwrite)

    def set_collapse(self, amount: float, components: Sequence[float] = ()) -> float:
        """In multiples of the mean collapse, and standard deviations. Returns the share of the volume that is left."""
        require(self.status.why_no_plan())
        within = 0 <= amount <= MOST_COLLAPSE and all(abs(weight) <= 3 for weight in components)
        require(None if within else f"The collapse must be from 0 to {MOST_COLLAPSE}, and components from -3 to 3.")
        coefficients = [float(amount), *map(float, components)][: self.session.display.models.mode_count]
        self.store.state.coefficients, self.store.state.showing = coefficients, "plan"
        self.session.changed()
        return self.session.display.remaining_volume

    def set_scope(self, calibration_or_degrees: PathLike | float, callback: Callback = None) -> Any:
        given: Any = calibration_or_degrees
        return self._run(
            "Reading the scope", self._steps.set_scope(Path(given) if is_path(given) else float(given)), callback
        )

    def calibrate(
        self, source: PathLike, board: Sequence[int], square_mm: float, output: PathLike, callback: Callback = None
    ) -> Any:
        work = self._steps.calibrate(Path(source), [*board, square_mm], Path(output))
        return self._run("Calibrating", work, callback)

    def open_view(self, path: PathLike, callback: Callback = None) -> Any:
        return self._run("Reading the view", self._steps.set_view_file(Path(path)), callback)

    def set_view(
        self, position: Sequence[float] | Array, focal_point: Sequence[float] | Array, view_up: Sequence[float] | Array
    ) -> None:
        self._place(View(np.array(position, float), np.array(focal_point, float), np.array(view_up, float)), own=True)

    def propose_view(self) -> None:
        require(self.status.why_no_plan())
        self._place(View.from_json(self.store.state.plan["view"]), own=False)

    def view_from_camera(self) -> None:
        """The 3D view's line of sight, from where it enters the chest."""
        require(self.status.why_no_plan())
        camera, (inflated, _) = singleton(self.store.scene, "Camera", FREE_VIEW), self.session.display.models.lobes()
        position, focal_point = np.array(camera.GetPosition()), np.array(camera.GetFocalPoint())
        sight = unit(focal_point - position)
        entry = met(inflated, inflated, position - 1000 * sight, sight)
        require(None if entry is not None else "The 3D view does not look at the lung. Centre it on the lung.")
        assert entry is not None
        port = position if (position - entry) @ sight > 0 else entry
        self.set_view(port, port + max((focal_point - port) @ sight, 30) * sight, camera.GetViewUp())

    def _place(self, view: View, own: bool) -> None:
        self.session.derived.set_view(view, own)
        self.store.state.showing = "plan"
        self.session.changed()

    def confirm_view(self, confirmed: bool = True) -> None:
        """A confirmed view's markups are locked."""
        if confirmed:
            if self.status.unchecked and not self.session.panel_open:
                self.wait()
            require(self.status.why_no_plan())
            view = self.status.view()
            require(None if view else "There is no view. Have one proposed.")
            assert view
            self.store.state.view |= {"for": self.status.lung_key, "confirmed": view.to_json(), "own": True}
        else:
            self.store.state.view.pop("for", None)
        self.session.changed()

    def keep_view(self) -> None:
        """The view stays planned, and the markups are free for another."""
        self.confirm_view()
        state = self.store.state
        require(None if len(state.more_views) + 1 < MOST_VIEWS else f"A patient can have at most {MOST_VIEWS} views.")
        if state.view["confirmed"] not in state.more_views:
            state.more_views.append(state.view["confirmed"])
        self.confirm_view(False)

    def drop_view(self, index: int) -> None:
        views = self.store.state.more_views
        require(None if 0 <= index < len(views) else f"There is no kept view {index}.")
        del views[index]
        self.session.changed()

    def train(
        self,
        examples: PathLike | None = None,
        camera_range: str | None = None,
        pictures: int = Settings.pictures,
        seed: int = Settings.seed,
        method: str = Settings.method,
        callback: Callback = None,
    ) -> Any:
        """Examples and range default to those of the panel; "" is no examples."""
        state = self.store.state
        settings = Settings(method, camera_range or state.camera_range, pictures=pictures, seed=seed)
        state.examples, state.camera_range = (
            state.examples if examples is None else str(examples),
            settings.camera_range,
        )
        work = self._steps.train(Path(state.examples) if state.examples else None, settings)
        return self._run("Training", work, callback, _TRAINING[method])

    def save_patient(self, path: PathLike, overwrite: bool = False) -> None:
        require(self.status.why_not_estimate())
        self._save("patient", Path(path), overwrite)

    def _save(self, role: str, path: Path, overwrite: bool) -> None:
        content = self.store.file_content(role)
        require(None if content else f"There is no {role} yet.")
        require(
            f"{path}: exists. Choose another name, or pass overwrite=True." if path.exists() and not overwrite else None
        )
        with replacing(path) as aside:
            aside.write_bytes(content)
