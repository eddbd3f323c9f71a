"""What the panel and the Python console call. docs/console.md is its reference."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from LungReconLib.client import packages
from LungReconLib.client.jobs import Job, Work
from LungReconLib.core.camera import Scope, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import replacing
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import IGNORE, ROLES, SIDES
from LungReconLib.core.settings import MOST_VIEWS, Settings
from LungReconLib.panel import desktop, nodules
from LungReconLib.panel.selection import forget_model
from LungReconLib.panel.session import REQUIREMENTS, session
from LungReconLib.panel.status import ADJUSTMENTS
from LungReconLib.panel.steps import Source, Steps, is_path, require
from LungReconLib.scene.layouts import FREE_VIEW, VIEWS_LAYOUT, singleton
from LungReconLib.scene.measures import met, nearest_pleura
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.segmentations import MARGIN_TAG, ROLE_TAG, segments_of

Callback = Callable[[Job], None] | None
PathLike = str | Path

MOST_COLLAPSE = 1.4  # times the mean
ADJUSTMENT_LIMITS = dict(zip(ADJUSTMENTS, (40, 40, 40, 40, 40, 180, 0.4)))
_UNDO_STEPS = 200
_BUILDING = {"Registering pairs": 5, "Meshing (lobes)": 2.5, "Meshing (paper)": 1.5, "Meshing (lung)": 1}
_TRAINING: dict[str, dict[str, float]] = {
    "fit": {
        "Simulating views": 4,
        "Learning to guess": 10,
        "Simulating pictures": 8,
        "Learning to see": 17,
        "Calibrating": 8,
    },
    "paper": {"Reading examples": 0.3, "Simulating pictures": 2, "Training the VAE": 4, "Training the CNN": 3},
}
_EVALUATING = {**_BUILDING, "Evaluating patients": 1000}


class Logic:
    """A step that needs the worker blocks and returns its result. Given a callback, it returns its Job at once."""

    def __init__(self) -> None:
        self.session = session()
        self.session.look_for_packages()
        self.store, self.status, self._steps = self.session.store, self.session.status, Steps(self.session)

    def _run(self, title: str, work: Work, callback: Callback, stages: Mapping[str, float] | None = None) -> Any:
        job = self.session.jobs.add(Job(title, work, callback, stages or {}))
        return job if callback else self.session.jobs.wait(job, desktop.process_events)

    def cancel(self) -> None:
        self.session.jobs.cancel()
        self.session.keep_up()

    def wait(self) -> None:
        """Until every job has ended and the models are up to date."""
        self._run("Reading the segmentation", self.session.upkeep.everything(), None)

    def install_packages(self) -> bool:
        """Asks first. Returns whether all are there now."""
        names = self.status.missing_packages
        if names and desktop.confirm(f"Download and install {', '.join(names)}? It takes some minutes."):
            try:
                if names != ["torch"]:
                    packages.install(
                        REQUIREMENTS, desktop.own_packages_folder(), self.session.workspace(), desktop.pip_install
                    )
                if "torch" in names:
                    desktop.install_torch(packages.TORCH.removeprefix("torch"))
            finally:
                self.session.look_for_packages()
                self.session.keep_up()
                self.session.changed()
        return not self.status.missing_packages

    # 1. Patient

    def load_sample(self, callback: Callback = None) -> Any:
        return self._run("Making the sample", self._steps.load_sample(), callback)

    def set_patient(
        self,
        segmentations: Source | Sequence[Source],
        side: str | None = None,
        label: str | None = None,
        callback: Callback = None,
    ) -> Any:
        _check_side(side)
        sources = segmentations if isinstance(segmentations, list | tuple) else [segmentations]
        return self._run("Reading the segmentation", self._steps.set_patient(sources, side, label), callback)

    def add_to_patient(self, segmentations: Sequence[Source], callback: Callback = None) -> Any:
        return self._run("Reading the segmentation", self._steps.set_patient(segmentations, None, None, True), callback)

    def set_side(self, side: str | None) -> None:
        _check_side(side)
        self.store.state.side = side or ""
        self.session.inputs_changed()

    def set_label(self, label: str) -> None:
        self.store.state.label = label.strip()
        self.session.changed()

    def set_role(self, segment_name: str, role: str) -> None:
        require(None if role in (*ROLES, IGNORE) else f"There is no role {role!r}. Use {', '.join(ROLES)} or {IGNORE}.")
        found = [x for x in segments_of(self.store.nodes("segmentation")) if x.name == segment_name]
        require(None if found else f"The patient has no segment named {segment_name!r}.")
        for segment in found:
            segment.segment.SetTag(ROLE_TAG, role)
        self.session.inputs_changed()

    def add_nodule(
        self, name: str, position: Sequence[float], diameter_mm: float, margin_mm: float = nodules.DEFAULT_MM["margin"]
    ) -> None:
        sizes = {"diameter": nodules.checked("diameter", diameter_mm), "margin": nodules.checked("margin", margin_mm)}
        node = nodules.clicked_node(self.store)
        index = node.AddControlPointWorld([float(x) for x in position], name)
        self.store.state.clicked[node.GetNthControlPointID(index)] = sizes
        self.session.inputs_changed()

    def place_nodule(self) -> None:
        """The user's next click in a slice becomes a nodule."""
        node, scene = nodules.clicked_node(self.store), self.store.scene
        selection = scene.GetFirstNodeByClass("vtkMRMLSelectionNode")
        selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
        selection.SetActivePlaceNodeID(node.GetID())
        scene.GetFirstNodeByClass("vtkMRMLInteractionNode").SwitchToSinglePlaceMode()
        self.session.changed()

    def change_nodule(
        self, name: str, new_name: str | None = None, diameter_mm: float | None = None, margin_mm: float | None = None
    ) -> None:
        nodule = self._nodule(name)
        given = {"diameter": diameter_mm, "margin": margin_mm}
        sizes = {size: nodules.checked(size, value) for size, value in given.items() if value is not None}
        if nodule.segment:
            require("A segmented nodule's size is changed in Segment Editor." if "diameter" in sizes else None)
            nodule.segment.segment.SetTag(MARGIN_TAG, str(sizes.get("margin", nodule.margin_mm)))
            if new_name:
                nodule.segment.segment.SetTag(ROLE_TAG, "tumor")  # its new name may not say so
                nodule.segment.segment.SetName(new_name)
        else:
            node = nodules.clicked_node(self.store)
            self.store.state.clicked.setdefault(nodule.point_id, {}).update(sizes)
            if new_name:
                node.SetNthControlPointLabel(node.GetNthControlPointIndexByID(nodule.point_id), new_name)
        self.session.inputs_changed()

    def remove_nodule(self, name: str) -> None:
        """A segment stays in its segmentation, without its role."""
        nodule = self._nodule(name)
        if nodule.segment:
            nodule.segment.segment.SetTag(ROLE_TAG, IGNORE)
        else:
            node = nodules.clicked_node(self.store)
            node.RemoveNthControlPoint(node.GetNthControlPointIndexByID(nodule.point_id))
            self.store.state.clicked.pop(nodule.point_id, None)
        self.session.inputs_changed()

    def _nodule(self, name: str) -> nodules.Nodule:
        for nodule in nodules.nodules_of(self.store):
            if nodule.name == name:
                return nodule
        raise InputError(f"The patient has no nodule named {name!r}.")

    # 2. Collapse model

    def open_model(self, path: PathLike, callback: Callback = None) -> Any:
        return self._run("Opening the model", self._steps.open_model(Path(path), Path(path).name), callback)

    def build_model(
        self, cohort: PathLike | Sequence[Sequence[Any]], side: str | None = None, callback: Callback = None
    ) -> Any:
        _check_side(side)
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
        _check_side(side)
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

    # 3. Plan the view

    def set_scope(self, calibration_or_degrees: PathLike | float, callback: Callback = None) -> Any:
        given: Any = calibration_or_degrees
        return self._run(
            "Reading the scope", self._steps.set_scope(Path(given) if is_path(given) else float(given)), callback
        )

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
        self.session.upkeep.set_view(view, own)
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

    # 4. Train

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

    # 5. Overlay

    def load_frame(self, path: PathLike, callback: Callback = None) -> Any:
        return self._run("Loading the frame", self._steps.load_frame(Path(path)), callback)

    def choose_frame(self, node: Node | None) -> None:
        self._steps.choose_frame(node)

    def estimate(self, frame: Source | None = None, mask: Source | None = None, callback: Callback = None) -> Any:
        return self._run("Estimating", self._steps.estimate(frame, mask, by_hand=False), callback)

    def result(self) -> dict[str, Any]:
        """As a frame of estimates.json, with any adjustments."""
        return self._steps.record()

    def show_overlay(self) -> None:
        self.store.state.showing = "overlay"
        self.show_layout(VIEWS_LAYOUT)
        self.session.changed()

    def show_layout(self, number: int) -> None:
        desktop.show_layout(number)
        self.session.display.scope_view.keep_out_others()
        self.session.watch_scope_view()

    def measurements(self) -> dict[str, dict[str, Any]]:
        require(self.status.why_no_estimate())
        self._steps.take_estimated_shape()
        display, estimate = self.session.display, self.status.estimate()
        assert estimate
        (inflated, collapsed), pinhole = display.models.lobes(), Scope.from_json(self.store.state.overlay["pinhole"])
        meshes = {x.name: x.mesh for x in map(display.models.structure, display.models.nodes("tumor"))}
        margins, regions = display.margins_mm(), self.status.regions()
        return {
            name: {
                "depth_mm": mark.depth_mm,
                "inflated_depth_mm": nearest_pleura(inflated, meshes[name]).depth_mm,
                "nearest_pleura": mark.position.tolist(),
                "sight": mark.sight(collapsed, estimate.world_to_camera, pinhole),
                "margin_mm": margins.get(name, 0.0),
                "region_mm": regions[name].radius_mm if name in regions else None,
                "drawn": name not in display.unsure,
            }
            for name, mark in display.marks.items()
        }

    # 6. Adjust by hand

    def align_by_hand(self, frame: Source | None = None, callback: Callback = None) -> Any:
        return self._run("Preparing the frame", self._steps.estimate(frame, None, by_hand=True), callback)

    def adjust(self, continuing: bool = False, **amounts: float) -> None:
        """Sets amounts, counted from the estimate. A `continuing` drag is undone together with its start."""
        require(self.status.why_no_estimate())
        history = self.store.state.overlay["adjustments"]
        for name, amount in amounts.items():
            limit = ADJUSTMENT_LIMITS.get(name, math.nan)
            require(None if abs(amount) <= limit else f"Adjust any of {ADJUSTMENT_LIMITS}, by at most that much.")
        row = [float(amounts.get(name, old)) for name, old in zip(ADJUSTMENTS, history[-1])]
        if continuing and len(history) > 1:
            history[-1] = row
        elif row != history[-1]:
            history.append(row)
            del history[1:-_UNDO_STEPS]
        self.store.state.showing = "overlay"
        self.session.changed()

    def undo(self) -> None:
        history = self.store.state.overlay.get("adjustments", [])
        if len(history) > 1:
            history.pop()
            self.session.changed()

    def keep_example(self, folder: PathLike, callback: Callback = None) -> Any:
        return self._run("Keeping the example", self._steps.keep_example(Path(folder)), callback)

    # 7. Export

    def export(self, folder: PathLike, callback: Callback = None) -> Any:
        return self._run("Exporting", self._steps.export(Path(folder)), callback)


def _check_side(side: str | None) -> None:
    require(None if side in (None, "", *SIDES) else f"The side is right or left, not {side!r}.")
