"""Where the work stands: which results still hold, and why a step cannot be taken yet."""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from LungReconLib.core.camera import Optics, View, optics_from_json
from LungReconLib.core.estimate import UNLABELLED, Estimate
from LungReconLib.core.handling import Handling
from LungReconLib.core.roles import LOBE_LABELS
from LungReconLib.core.settings import LAYOUTS
from LungReconLib.core.uncertainty import Region, Uncertainty
from LungReconLib.scene import nodes
from LungReconLib.scene.outline import FRAME, OUTLINE
from LungReconLib.scene.segmentations import segments_of
from LungReconLib.scene.store import Store

ADJUSTMENTS = ("right", "down", "forward", "pan", "tilt", "roll", "collapse")
OUT_OF_DATE = "Out of date: the segmentation, model or scope has changed"
_PIVOT_MM = 100.0


def key_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def picture_key(frame: nodes.Node) -> str:
    pixels = nodes.pixels_of(frame)
    return key_of(pixels.shape, zlib.crc32(pixels[::5, ::5].tobytes()))


def overlay_of(estimate: Estimate) -> dict[str, Any]:
    """As the state holds it."""
    content = {name: getattr(estimate, name).tolist() for name in ("coefficients", "world_to_camera")}
    if uncertainty := estimate.uncertainty:  # thousands of numbers, and the state is saved at every move of a slider
        packed = base64.b64encode(uncertainty.covariance.astype("<f8").tobytes()).decode()
        content["uncertainty"] = {**vars(uncertainty), "covariance": packed}
    if estimate.handling:
        content["handling"] = {name: np.asarray(value).tolist() for name, value in vars(estimate.handling).items()}
    return {**content, "by_hand": estimate.by_hand, "adjustments": [[0.0] * len(ADJUSTMENTS)]}


def estimate_in(overlay: Mapping[str, Any]) -> Estimate:
    """Without the user's adjustments."""
    coefficients, uncertainty = np.array(overlay["coefficients"]), overlay.get("uncertainty")
    if uncertainty:
        covariance = np.frombuffer(base64.b64decode(uncertainty["covariance"]), "<f8").reshape(
            5 + len(coefficients), -1
        )
        uncertainty = Uncertainty(**{**uncertainty, "covariance": covariance})
    held: dict[str, Any] = {name: np.array(value)[()] for name, value in overlay.get("handling", {}).items()}
    handling = Handling(**held) if held else None
    return Estimate(coefficients, np.array(overlay["world_to_camera"]), overlay["by_hand"], uncertainty, handling)


class Status:
    """A `why_not_…` is a sentence for the user, or None if the step can be taken."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.unchecked = False  # the segmentation may have changed since its fingerprint was taken
        self.missing_packages: list[str] = []

    @property
    def side(self) -> str:
        return self.store.state.side or self.store.state.found.get("side", "")

    @property
    def label(self) -> str:
        return self.store.state.label or UNLABELLED

    @property
    def reading_key(self) -> str:
        return key_of(self.store.state.anatomy, self.store.state.side)

    @property
    def lung_key(self) -> str:
        return key_of(self.store.state.anatomy, self.side)

    @property
    def collapse_key(self) -> str:
        return key_of(self.lung_key, self.store.state.model.get("digest"), self.store.state.cone_beam.get("key"))

    @property
    def opened(self) -> bool:
        """Whether the collapse is that of a patient's file. It is until the anatomy, the model or the scan changes."""
        return self.store.state.opened.get("for") == self.collapse_key

    @property
    def plan_key(self) -> str:
        return self.store.state.opened["key"] if self.opened else self.collapse_key

    @property
    def other_sides_model(self) -> bool:
        return self.store.state.model.get("side", self.side) != self.side and not self.opened

    @property
    def training_key(self) -> str:
        state = self.store.state
        given = [state.ports, state.scope_angle] if state.ports or state.scope_angle is not None else []
        return key_of(self.plan_key, state.view["confirmed"] if self.view_confirmed else None, state.more_views, *given)

    @property
    def overlay_key(self) -> str:
        return key_of(self.plan_key, self.store.state.optics.get("optics"))

    @property
    def session_key(self) -> str:
        state = self.store.state
        return key_of(self.overlay_key, state.trained.get("key"), state.outlined.get("key"), state.study)

    @property
    def optics(self) -> Optics:
        return optics_from_json(self.store.state.optics["optics"])

    @property
    def layout(self) -> str | None:
        """If both eyes share a picture."""
        return self.store.state.eyes if self.store.state.eyes in LAYOUTS else None

    @property
    def has_lobes(self) -> bool:
        return any(segment.role in LOBE_LABELS for segment in segments_of(self.store.nodes("segmentation")))

    @property
    def planned(self) -> bool:
        plan = self.store.state.plan
        return plan.get("for") == self.plan_key and plan.get("count") == len(self.store.nodes("structure"))

    @property
    def view_confirmed(self) -> bool:
        return self.store.state.view.get("for") == self.lung_key

    @property
    def trained(self) -> bool:
        current = self.store.state.trained.get("for") == self.training_key
        return current and not self.unchecked and self.store.get("patient") is not None

    @property
    def overlay_current(self) -> bool:
        overlay = self.store.state.overlay
        drawn = "refusal" in overlay or "regions" in overlay
        return overlay.get("for") == self.overlay_key and drawn and self.planned and not self.unchecked

    @property
    def outlines_frame(self) -> bool:
        """Whether the outline and the landmarks are of the picture that the chosen frame holds now."""
        frame, outline = self.store.get("chosen frame"), self.store.state.outline
        if not (frame and outline and self.store.get(OUTLINE) and self.store.get(FRAME) and nodes.is_picture(frame)):
            return False
        return bool(outline["of"] == picture_key(frame))

    def planned_views(self) -> list[View]:
        views = self.store.state.more_views
        confirmed = [self.store.state.view["confirmed"]] if self.view_confirmed else []
        return [View.from_json(x) for x in (*views, *(x for x in confirmed if x not in views))]

    def view(self) -> View | None:
        """As the markups have it now."""
        node = self.store.get("view")
        if node is None or node.GetNumberOfControlPoints() != 2:
            return None
        port, focal_point = (np.array(node.GetNthControlPointPositionWorld(n)) for n in range(2))
        return View(port, focal_point, np.array(self.store.state.view["up"]))

    def estimate(self) -> Estimate | None:
        """With the user's adjustments; None where no overlay may be shown."""
        overlay = self.store.state.overlay
        if not self.overlay_current or "world_to_camera" not in overlay:
            return None
        estimate = estimate_in(overlay)
        pose, coefficients = estimate.world_to_camera, estimate.coefficients
        right, down, forward, pan, tilt, roll, collapse = overlay["adjustments"][-1]
        if not any(overlay["adjustments"][-1]):
            return estimate
        _, below, ahead, position = np.linalg.inv(pose)[:3].T
        aside = _PIVOT_MM * np.tan(np.radians([pan, tilt])) + [right, down]
        camera = View(position, position + _PIVOT_MM * ahead, -below)
        coefficients[0] += collapse
        pose = camera.strayed(np.array([[right, down, forward, *aside, roll]]))[0]
        return Estimate(coefficients, pose, by_hand=True, handling=estimate.handling)

    def regions(self) -> dict[str, Region]:
        """By nodule. An overlay that has been moved by hand has none."""
        overlay = self.store.state.overlay
        if not self.overlay_current or "refusal" in overlay or any(overlay["adjustments"][-1]):
            return {}
        return {name: Region(*map(np.array, region)) for name, region in overlay["regions"].items()}

    def why_no_worker(self) -> str | None:
        return "Install the missing packages first." if self.missing_packages else None

    def why_no_lung(self) -> str | None:
        found = self.store.state.found
        if not self.store.nodes("segmentation"):
            return "Choose the patient's segmentation in step 1."
        if not self.has_lobes:
            return "Say which segments are the lobes, or the lung, in step 1."
        if self.unchecked or found.get("for") != self.reading_key:
            return self.why_no_worker() or "The segmentation is still being read."
        return found.get("error")

    def why_not_build(self) -> str | None:
        return self.why_no_worker() or (None if self.side else "Choose the side, or the patient, in step 1.")

    def why_no_plan(self) -> str | None:
        state = self.store.state
        if reason := self.why_no_lung():
            return reason
        if self.other_sides_model:
            return f"The model is of {state.model['side']} lungs. In step 2, take one of {self.side} lungs, or none."
        if self.planned:
            return None
        error = state.plan.get("error") if state.plan.get("for") == self.plan_key else None
        return error or self.why_no_worker() or "This lung's collapse is still being worked out."

    def why_no_optics(self) -> str | None:
        return (
            None if self.store.state.optics else "Load the scope's calibration, or give its field of view, in step 3."
        )

    def why_not_train(self) -> str | None:
        return self.why_no_worker() or self.why_no_plan() or self.why_no_optics()

    def why_not_estimate(self) -> str | None:
        if reason := self.why_not_train():
            return reason
        if self.trained:
            return None
        return "The training is out of date. Train again in step 4." if self.store.state.trained else "Train in step 4."

    def why_no_teacher(self) -> str | None:
        state = self.store.state
        return None if state.outlined or state.examples else "Outline one frame by clicking, and learn from it, first."

    def why_no_result(self) -> str | None:
        if not self.store.state.overlay:
            return "Estimate a frame in step 5."
        if self.unchecked:
            return "The segmentation is being checked for changes."
        if "waiting" in self.store.state.overlay:
            return f"No overlay yet: {self.store.state.overlay['refusal']}."
        return None if self.overlay_current else f"{OUT_OF_DATE}."

    def why_no_estimate(self) -> str | None:
        refusal = self.store.state.overlay.get("refusal")
        return self.why_no_result() or (f"Refused: {refusal}." if refusal else None)
