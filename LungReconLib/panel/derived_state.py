"""Keeps up what derives from the segmentation: its fingerprint, the lung, the models and the margins."""

import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from LungReconLib.client import remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask
from LungReconLib.core.camera import Scope, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import replacing
from LungReconLib.core.messages import Drawing, FrameView, LungSource, SessionSource, Shape, ShownFrame
from LungReconLib.core.roles import MARGIN, REGION
from LungReconLib.core.uncertainty import RegionCalibration
from LungReconLib.panel.display import Display
from LungReconLib.panel.nodules import inputs_of
from LungReconLib.panel.status import Status, estimate_in, key_of
from LungReconLib.scene import nodes
from LungReconLib.scene.segmentations import FURTHER_KEY, same_fingerprint
from LungReconLib.scene.store import Store

# The library's messages speak of the command line's options.
_PANEL_WORDS = {
    "Give --side right or --side left": "Choose the side",
    "--side": "the side",
    "or use --role NAME=tumor": "or add a nodule in step 1",
    " (--masks). With --examples": ". With example frames",
    " with --scope": "",
    "Give --stereo": "In step 3, choose",
    ", and a stereo calibration as --scope": ", and load a stereo calibration",
    "Make one with calibrate, and give it as --scope": "Make or load one in step 3",
    "--download again": "get the models again",
    "Add --download to fetch them once from huggingface.co (244 MB), or give their folder with --weights": (
        "Outline a frame in step 5 while there is a network, or choose their folder there"
    ),
    "--transform, or cbct_to_ct.tfm in a cohort": "as its parent transform, or as cbct_to_ct.tfm in a cohort",
}


def in_panel_words(message: str) -> str:
    """Without the worker's temporary files, which the user has never seen."""
    message = re.sub(r"(^|(?<=: ))((?!: ).)*LungRecon-\w{8}[/\\]((?!: ).)*: ", "", message, flags=re.MULTILINE)
    for ours, theirs in _PANEL_WORDS.items():
        message = message.replace(ours, theirs)
    return message


class DerivedState:
    def __init__(
        self, store: Store, status: Status, display: Display, workspace: Callable[[], Path], changed: Callable[[], None]
    ) -> None:
        self.store, self.status, self.display = store, status, display
        self._workspace, self._changed = workspace, changed
        self.edits = 0  # counts the events that may have changed the segments
        self._exported: tuple[list[Any], Path, dict[str, str]] | None = None

    def forget(self) -> None:
        self._exported = None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._workspace()))

    def stored_file(self, role: str, key: str) -> Path:
        """The model or the patient that the scene holds, as a file."""
        path = self._workspace() / f"{role}-{key}"
        if not path.exists():
            if not (content := self.store.file_content(role)):
                raise InputError(f"The {role} has been deleted from the scene. Make or open it again.")
            with replacing(path) as aside:
                aside.write_bytes(content)
        return path

    def model_file(self) -> Path | None:
        return self.stored_file("model", self.store.state.model["digest"]) if self.store.state.model else None

    def patient_file(self) -> Path:
        return self.stored_file("patient", self.store.state.trained["key"])

    def outlined_file(self) -> Path | None:
        key = self.store.state.outlined.get("key")
        return self.stored_file("outlined frames", key) if key else None

    def session_source(self) -> SessionSource:
        study = RegionCalibration(**self.store.state.study) if self.store.state.study else None
        status = self.status
        return SessionSource(status.session_key, self.patient_file(), self.outlined_file(), status.optics, study)

    def shown_frame(self, role: str = "frame") -> ShownFrame:
        node, right, overlay = self.store.get(role), self.store.get("right frame"), self.store.state.overlay
        if node is None:
            raise InputError("The frame has been deleted from the scene. Estimate it again.")
        scope = Scope.from_json(overlay["scope"]) if "scope" in overlay else None
        frame = ShownFrame(
            overlay["name"], nodes.frame_of(node), self.status.optics, scope, overlay.get("in_front", [])
        )
        stereo = right and role == "frame" and "packing" in overlay
        return replace(frame, right=nodes.frame_of(right), packing=overlay["packing"]) if stereo else frame

    def check_segments(self) -> Work[None]:
        self.store.check_version()
        while self.status.unchecked:
            edits = self.edits
            fingerprint = yield from inputs_of(self.store).fingerprint()
            if edits == self.edits:
                state = self.store.state
                state.further = [row for row in fingerprint if row[0].startswith(FURTHER_KEY)]
                fingerprint = [row for row in fingerprint if row not in state.further]
                # An edit that was undone gives the trained anatomy back, with its results.
                known = (
                    x for x in (state.anatomy, state.trained.get("anatomy", [])) if same_fingerprint(x, fingerprint)
                )
                state.anatomy, self.status.unchecked = next(known, fingerprint), False
                self._changed()

    def _export(self) -> Work[tuple[Path, dict[str, str]]]:
        anatomy = self.store.state.anatomy + self.store.state.further
        if self._exported is None or self._exported[0] != anatomy:
            if self._exported:
                shutil.rmtree(self._exported[1])
            self._exported, edits = None, self.edits
            inputs, folder = inputs_of(self.store), self.new_folder() / "segments"
            yield from inputs.export(folder)
            if edits != self.edits:
                yield from self.check_segments()
                return (yield from self._export())
            self._exported = (anatomy, folder, inputs.titles | inputs.further)
        return self._exported[1:]

    def lung(self) -> Work[LungSource]:
        folder, titles = yield from self._export()
        state, side = self.store.state, self.status.side
        if self.status.opened:
            return LungSource(folder, side, titles, opened=self.stored_file("patient", state.opened["key"]))
        scan = self.stored_file("cone beam", state.cone_beam["key"] + ".zip") if state.cone_beam else None
        return LungSource(folder, side, titles, self.model_file(), scan, state.cone_beam.get("aligned", False))

    def drawing(self, patient_key: str | None) -> Work[Drawing]:
        """For estimates of this trained patient."""
        lung, state = (yield from self.lung()), self.store.state
        patient, display = self.stored_file("patient", patient_key) if patient_key else None, self.display
        style = state.margins.get("mm", {}), state.region_limit_mm, display.hidden(), [state.preset], state.wedge
        return Drawing(lung, patient, self.status.label, *style)

    def shape_overlay(self) -> Work[None]:
        """Gives every model its place under the estimate, if there is one of this anatomy."""
        overlay = self.store.state.overlay
        if overlay.get("plan") == self.status.plan_key and "refusal" not in overlay:
            drawing = yield from self.drawing(overlay["patient"])
            yield from self.take_shape((yield from ask(remote.lung.shape, drawing, estimate_in(overlay))))

    def take_shape(self, shape: Shape) -> Work[None]:
        overlay, models = self.store.state.overlay, self.display.models
        overlay["unmoved"] = not shape.moves  # the models have the shape of an earlier frame
        if shape.moves:
            yield from models.set_estimated(shape.moves)
            yield from models.replace(REGION, shape.ellipsoids)
        overlay["regions"] = {name: [x.centre.tolist(), x.covariance.tolist()] for name, x in shape.regions.items()}

    def everything(self) -> Work[None]:
        """Errors in the user's data are kept in the state, where the steps that they block show them."""
        status, state = self.status, self.store.state
        yield from self.check_segments()
        if status.missing_packages or not status.has_lobes:
            return
        if state.found.get("for") != status.reading_key:
            folder, titles = yield from self._export()
            key = status.reading_key
            try:
                state.found = {"for": key, **(yield from ask(remote.files.inspect, folder, state.side or None, titles))}
            except InputError as error:
                state.found = {"for": key, "error": in_panel_words(str(error))}
            self._changed()
        failed = state.plan.get("for") == status.plan_key and "error" in state.plan
        if not (status.why_no_lung() or status.planned or failed or status.other_sides_model):
            yield from self._plan()
        if status.planned and not self.margins_current():
            lung = yield from self.lung()
            key, margins_mm = self._margins_key(), self.display.margins_mm()
            margins = yield from ask(remote.lung.margins, lung, margins_mm)
            state.margins = {"mm": margins_mm}
            yield from self.display.models.replace(MARGIN, margins)
            yield from self.shape_overlay()
            state.margins |= {"for": key, "count": len(self.store.nodes(MARGIN))}
            self._changed()
        if "drawn_for" in state.overlay and status.overlay_current and "refusal" not in state.overlay:
            yield from self._redraw()
        if status.unchecked:
            yield from self.everything()

    def _redraw(self) -> Work[None]:
        """If the user has changed what is to be shown."""
        overlay, key = self.store.state.overlay, self.display.drawing_key()
        if overlay["drawn_for"] != key and self.store.get("frame") and self.margins_current():
            drawing = yield from self.drawing(overlay["patient"])
            view = yield from ask(remote.frames.redraw, drawing, self.shown_frame(), estimate_in(overlay))
            if self.store.state.overlay is overlay:
                self.take_drawn(view, key)
                self._changed()

    def take_drawn(self, view: FrameView, key: str) -> None:
        if view.drawn is not None:
            nodes.set_frame(self.store.own("drawn frame", "vtkMRMLVectorVolumeNode", "LungRecon overlay"), view.drawn)
            self.store.state.overlay |= {"drawn_for": key, "captions": view.captions, "nodules": view.nodules}

    def _plan(self) -> Work[None]:
        state, lung = self.store.state, (yield from self.lung())
        key, first = self.status.plan_key, not self.store.nodes("structure")
        try:
            plan = yield from ask(remote.lung.plan, lung)
        except InputError as error:
            state.plan = {"for": key, "error": in_panel_words(str(error))}
        else:
            state.plan, state.margins = {}, {}
            state.overlay.pop("regions", None)  # the new models have yet to take the estimate's shape
            yield from self.display.models.replace("structure", plan.structures)
            state.plan = {"for": key, "count": len(plan.structures), "view": plan.view.to_json()}
            self.display.place_ribs(plan.ribs)
            state.plan["ports"] = {name: place.round(1).tolist() for name, place in plan.ports.items()}
            other_side = state.view.get("side") != self.status.side
            state.more_views = [] if other_side else state.more_views
            if other_side or not state.view.get("own") or self.store.get("view") is None:
                self.set_view(plan.view, own=False)
            if first or other_side:
                self.display.face_lung()
            if first:  # the inflated segments would hide the collapsed lung
                for display in filter(None, (node.GetDisplayNode() for node in self.store.nodes("segmentation"))):
                    display.SetVisibility3D(False)
        self._changed()

    def _margins_key(self) -> str:
        return key_of(self.status.plan_key, self.display.margins_mm())

    def margins_current(self) -> bool:
        margins = self.store.state.margins
        return margins.get("count") == len(self.store.nodes(MARGIN)) and margins["for"] == self._margins_key()

    def set_view(self, view: View, own: bool) -> None:
        """`own` marks a view that the user chose, which a new proposal must not replace."""
        state = self.store.state
        self.display.place_view(view)
        state.view = {"up": view.view_up.tolist(), "side": self.status.side, "own": own}

    def note_view(self) -> None:
        """After the markups have moved, the view has to be confirmed again."""
        view, node = self.store.state.view, self.store.get("view")
        positions = (
            [node.GetNthControlPointPositionWorld(n) for n in range(node.GetNumberOfControlPoints())] if node else []
        )
        confirmed = view.get("confirmed")
        if not (
            confirmed
            and len(positions) == 2
            and np.allclose(positions, [confirmed["position"], confirmed["focal_point"]], atol=0.01)
        ):
            view.pop("for", None)
            view["own"] = True
