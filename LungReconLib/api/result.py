"""What a session makes of one frame. All that is shown, measured or exported comes from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from LungReconLib.api.viewer import Viewer
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal, caption_for
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import MARGIN, REGION
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.core.structure import Structure
from LungReconLib.networks.prediction import Predictor
from LungReconLib.perception.automatic import instruments_in, seen_in
from LungReconLib.rendering.captions import draw_pin
from LungReconLib.rendering.previews import Segmentation, preview


@dataclass
class Result:
    """The estimate for one frame, or the reason why it has none.

    Positions are in millimetres, in the camera's frame: x right, y down and z forward. A refused frame has no points,
    covariances or meshes.
    """

    name: str
    outcome: Estimate | Refusal
    frame: Array | None = field(repr=False)  # None if a video's frame is damaged, or was not asked for
    scope: Scope | None = field(repr=False)  # None if the calibration does not hold for this frame
    viewer: Viewer = field(repr=False)
    predictor: Predictor | None = field(default=None, repr=False)
    mask: Array | None = field(default=None, repr=False)
    pin: Array | None = None  # its pixel, unless it is hidden
    pin_line: str = ""

    @property
    def status(self) -> str:
        """Either "ok" or "refused"."""
        return "ok" if isinstance(self.outcome, Estimate) else "refused"

    @property
    def reason(self) -> str | None:
        """Why the frame was refused, and what to do about it."""
        return self.outcome.reason if isinstance(self.outcome, Refusal) else None

    @property
    def world_to_camera(self) -> Array | None:
        """The camera's pose: a 4×4 matrix from the CT's RAS to the camera's frame."""
        return self.outcome.world_to_camera if isinstance(self.outcome, Estimate) else None

    @property
    def points(self) -> dict[str, Array]:
        """Each nodule's centre and each of the session's points, by name."""
        if not isinstance(estimate := self.outcome, Estimate):
            return {}
        found = self.viewer.collapsed_points(estimate)
        return {name: transformed(estimate.world_to_camera, point) for name, point in found.items()}

    @property
    def covariances(self) -> dict[str, Array]:
        """Of the `points`, 3×3 and in mm². The published method gives none."""
        return self.viewer.covariances(self.outcome) if isinstance(self.outcome, Estimate) else {}

    @property
    def meshes(self) -> dict[str, Mesh]:
        """The collapsed lobes, trees and nodules, each with `vertices` and `triangles`.

        A nodule that is too unsure to be drawn is left out, as it is of the overlay.
        """
        if not isinstance(estimate := self.outcome, Estimate):
            return {}
        drawn = (x for x in self.structures if x.role not in (MARGIN, REGION))
        meshes = {x.name: x.collapsed(estimate.coefficients) for x in drawn}
        return {name: x.moved_to(transformed(estimate.world_to_camera, x.vertices)) for name, x in meshes.items()}

    @cached_property
    def structures(self) -> list[Structure]:
        """What is drawn."""
        return self.viewer.structures(self.outcome) if isinstance(self.outcome, Estimate) else []

    @cached_property
    def instruments(self) -> Array | None:
        """Of an answered frame: where they are, from 0 to 255, over the whole frame but smaller."""
        if self.frame is None or isinstance(self.outcome, Refusal):
            return None
        return instruments_in(self.frame, self.mask, self.predictor)

    @cached_property
    def seen(self) -> Segmentation | None:
        """Of a refused frame: what was taken for lung, and what was in doubt."""
        if self.frame is None or isinstance(self.outcome, Estimate):
            return None
        return seen_in(self.frame, self.mask, self.scope, self.predictor)

    def overlay(self) -> Array:
        """An RGB array of the frame's size. A refused frame says why, shows what was seen in it, and keeps its pin."""
        if self.frame is None:
            raise InputError(f"frame {self.name} has no picture to draw on: it is damaged, or was not asked for.")
        viewer, lines = self.viewer, [self.pin_line] * bool(self.pin_line)
        if isinstance(self.outcome, Estimate) and self.scope:
            picture = viewer.overlay(self.frame, self.scope, self.outcome, self.structures, self.instruments, lines)
        else:
            lines = [caption_for(viewer.label, viewer.side), f"No overlay: {self.reason}", *lines]
            picture = preview(self.frame, self.seen, lines, whole_size=True)
        if self.pin is not None:
            draw_pin(picture, self.pin)
        return picture

    def record(self) -> dict[str, Any]:
        """The frame's entry in estimates.json."""
        pin = {"pin": None if self.pin is None else np.round(self.pin, 1).tolist()} if self.pin_line else {}
        return self.viewer.record(self.name, self.outcome) | pin

    def snapshot(self) -> Snapshot:
        """Of an answered frame, for a Slicer scene."""
        assert self.frame is not None and self.scope and isinstance(self.outcome, Estimate)
        return self.viewer.snapshot(self.name, self.frame, self.scope, self.outcome)
