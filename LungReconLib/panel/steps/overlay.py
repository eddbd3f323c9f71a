"""The steps during surgery: from a frame to its overlay and its export."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from LungReconLib.client.jobs import Request, Work
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal, frame_record
from LungReconLib.core.files import replacing, unused_name
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import REGION
from LungReconLib.core.structure import Structure
from LungReconLib.panel.landmarks import paired
from LungReconLib.panel.status import overlay_of
from LungReconLib.panel.steps.base import Source, require
from LungReconLib.panel.steps.outline import OutlineSteps
from LungReconLib.scene import nodes


def _file_name(text: str) -> str:
    return "".join(c if c.isalnum() or c in " -_" else "_" for c in text).strip()[:60] or "unnamed"


class OverlaySteps(OutlineSteps):
    def estimate(self, frame: Source | None, mask: Source | None, by_hand: bool) -> Work:
        """By hand, the overlay starts from the planned view, and no training is needed."""
        self.session.stream.close()
        yield from self._ready()
        status, store = self.status, self.store
        require((status.why_no_plan() or status.why_no_optics()) if by_hand else status.why_not_estimate())
        store.state.overlay = {}  # however this ends, the last frame's overlay must not pass for this one's
        self.session.changed()
        frame = yield from self._frame(frame)
        yield from self.follow_clicks()
        labels = None if by_hand else self._mask(mask, frame)
        key, plan_key, pixels = status.overlay_key, status.plan_key, nodes.frame_of(frame)
        arguments: dict[str, Any] = {
            "patient": None if by_hand else self._patient_file(),
            "frame": pixels,
            "mask": labels,
        }
        arguments |= {"landmarks": paired(store) if status.outlines_frame else [], "optics": status.anchored_optics}
        outlined = None if labels is None else (yield from self.with_outline(pixels, labels))
        found = yield Request("estimate", {**arguments, "outlined": outlined[0] if outlined else self.outlined_file()})
        result = found["result"]
        if "anchored" in found and key == status.overlay_key:
            store.state.trained["anchored"] = {"for": key, "optics": found["anchored"]}
        if outlined and isinstance(result, Estimate):  # a mask that gives no estimate may be wrong
            self.learn(*outlined)
        if by_hand:
            view = status.view()
            require(None if view else "Plan the view in step 3.")
            assert view
            result = Estimate(np.array(store.state.coefficients), view.world_to_camera(), by_hand=True)
        self.take(
            {**found, "result": result},
            pixels,
            frame.GetName(),
            key,
            plan_key,
            None if by_hand else store.state.trained["key"],
        )
        try:
            yield from self.derived.shape_overlay()
        except BaseException:
            store.state.overlay = {}
            raise
        self.session.changed()
        return self.record()

    def take(
        self, found: dict[str, Any], pixels: Array, name: str, key: str, plan_key: str, patient: str | None
    ) -> None:
        """The worker's answer for a frame becomes the overlay. It is drawn once the models have its shape."""
        store, result = self.store, found["result"]
        for role, picture in (("frame", pixels), ("undistorted frame", found["picture"])):
            nodes.set_frame(store.own(role, "vtkMRMLVectorVolumeNode", f"LungRecon {role}"), picture)
        overlay = {
            "for": key,
            "name": name,
            "pinhole": found["pinhole"].to_json(),
            "plan": plan_key,
            "patient": patient,
        }
        overlay |= {part: found[part] for part in ("rim", "in_front", "pin", "seen", "scope") if part in found}
        overlay |= {"refusal": result.reason} if isinstance(result, Refusal) else overlay_of(result)
        store.state.overlay, store.state.showing = overlay, "overlay"

    def _result(self) -> Estimate | Refusal:
        require(self.status.why_no_result())
        return self.status.estimate() or Refusal(self.store.state.overlay["refusal"])

    def take_estimated_shape(self) -> None:
        """The models then have the estimate's shape, whatever the sliders of step 2 say."""
        if self.store.state.showing != "overlay":
            self.store.state.showing = "overlay"
            self.session.changed()

    def record(self) -> dict[str, Any]:
        result, display = self._result(), self.session.display
        self.take_estimated_shape()
        name, centres = self.store.state.overlay["name"], display.models.nodule_centres()
        covariances = {nodule: region.covariance for nodule, region in self.status.regions().items()}
        return frame_record(name, result, display.remaining_volume, centres, covariances, bool(display.unsure))

    def _overlay_arguments(self) -> Work:
        frame = self.store.get("frame")
        require(None if frame else "The frame has been deleted from the scene. Estimate it again.")
        return {
            "lung": (yield from self.derived.lung_files()),
            "patient": self.derived.overlays_patient(),
            "frame": nodes.frame_of(frame),
            "optics": self.status.optics,
            # The frame's own lens, which has followed any zoom. Scenes of the first release lack it.
            "scope": Scope.from_json(own) if (own := self.store.state.overlay.get("scope")) else None,
        }

    def keep_example(self, folder: Path) -> Work:
        yield from self._ready()
        require(self.status.why_no_estimate())
        arguments = yield from self._overlay_arguments()
        path = yield Request("keep_example", {**arguments, "estimate": self._result(), "folder": folder})
        self.store.state.examples = self.store.state.examples or str(folder)
        self.session.changed()
        return path

    def _export_folder(self, parent: Path, name: str) -> Path:
        parent.mkdir(parents=True, exist_ok=True)
        return parent / unused_name(_file_name(f"{self.status.label} {name}"), {path.name for path in parent.iterdir()})

    def _about(self) -> dict[str, Any]:
        """What the worker needs to draw as the views do."""
        display = self.session.display
        hidden = (display.models.structure(x) for x in display.models.nodes() if not x.GetDisplayNode().GetVisibility())
        return {
            "label": self.status.label,
            "margins_mm": display.margins_mm(),
            "hidden": [[x.role, x.name] for x in hidden],
        }

    def export(self, parent: Path) -> Work:
        """Into a new folder, so that no earlier export is replaced."""
        yield from self._ready()
        require(self.status.why_no_result())
        arguments, models, name = (
            (yield from self._overlay_arguments()),
            self.session.display.models,
            self.store.state.overlay["name"],
        )
        display = self.session.display
        self.take_estimated_shape()
        result, structures = self._result(), [(models.structure(node), node) for node in models.nodes()]
        with replacing(folder := self._export_folder(parent, name)) as aside:
            aside.mkdir()
            if isinstance(result, Refusal) and (picture := self.store.get("undistorted frame")):
                arguments["frame"] = nodes.frame_of(picture)  # which shows what was seen
            arguments |= {"name": name, "outcome": result, "in_front": self.store.state.overlay.get("in_front", [])}
            yield Request("export", {**arguments, **self._about(), "folder": aside})
            if isinstance(result, Estimate):
                shown = [
                    x for x, _ in structures if not display.withholds(x) and (x.role != REGION or result.uncertainty)
                ]
                yield from _write_models(aside, shown, result)
        return folder


def _write_models(folder: Path, structures: Sequence[Structure], estimate: Estimate) -> Work:
    written: set[str] = set()
    for structure in structures:
        title = unused_name(_file_name(nodes.title_of(structure.name, structure.role)).lower(), written)
        written.add(title)
        mesh = structure.collapsed(estimate.coefficients)
        node, storage = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelStorageNode()
        node.SetAndObservePolyData(nodes.polydata(mesh.vertices, mesh.triangles))
        storage.SetFileName(str(folder / f"{title}.stl"))
        if not storage.WriteData(node):
            raise InputError(f"{title}.stl: could not be written. Check the disk's free space.")
        yield None
