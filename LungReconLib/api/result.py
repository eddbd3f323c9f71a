"""What a session makes of one frame. All that is shown, measured or exported comes from it."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from LungReconLib.api.viewer import Viewer
from LungReconLib.core.camera import Scope
from LungReconLib.core.config import CONFIG
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal, caption_for
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import MARGIN, REGION
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.core.structure import Structure
from LungReconLib.networks.prediction import Predictor
from LungReconLib.perception.automatic import instruments_in, seen_in
from LungReconLib.perception.rectification import Rectifier
from LungReconLib.perception.stereo_depth import StereoDepth
from LungReconLib.rendering.captions import draw_pin
from LungReconLib.rendering.previews import Segmentation, preview
from LungReconLib.scope.field import clear_part, shrunk
from LungReconLib.scope.lens import distorted, ray_through
from LungReconLib.scope.stereo import Packing
from LungReconLib.scope.undistorter import WORKING_SIZE

ONE_EYE = "One eye only: stereo has measured no depth"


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
    right: Array | None = field(default=None, repr=False)  # of stereo, whose left eye the frame is
    packing: Packing | None = field(default=None, repr=False)  # if both came in one picture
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

    @cached_property
    def right_eye(self) -> "Result | None":
        """Of stereo: the same result in the right camera's frame, on its picture."""
        if self.right is None:
            return None
        eye, outcome, pin = self.scope and self.scope.right, self.outcome, None
        if eye and isinstance(outcome, Estimate):
            outcome = outcome.seen_from(eye.from_left)
        if eye and self.scope and self.pin is not None:
            with suppress(InputError):
                ray = ray_through(self.scope, self.pin)
                x, y, z = transformed(eye.from_left, ray / self._depth.inverse_depths(ray)[0])
                pin = distorted(eye.lens, np.array([[x / z, y / z]]))[0] if z > 0 else None
        other = Result(
            self.name,
            outcome,
            self.right,
            eye.lens if eye else None,
            self.viewer,
            self.predictor,
            pin=pin,
            pin_line=self.pin_line,
        )
        other.structures, other.captions = self.structures, self.captions  # text that differs would flicker in 3D
        return other

    @cached_property
    def _depth(self) -> StereoDepth:
        if self.frame is None or self.right is None or self.scope is None:
            raise InputError("only a stereo pair that fits its calibration can be measured.")
        left, right = shrunk(self.frame, WORKING_SIZE), shrunk(self.right, WORKING_SIZE)
        rectifier = Rectifier(self.scope.resized(*left.shape[1::-1]), clear_part(left), clear_part(right))
        return StereoDepth.of(rectifier.rectified(left, right), CONFIG.stereo)

    def ruler(self, start: ArrayLike, end: ArrayLike) -> tuple[float, float]:
        """The straight distance between two points of tissue in mm, and how far off it may be 95 times in 100.

        It needs stereo, and works on a refused frame too.

        Args:
            start: A pixel (x, y) of the left eye.
            end: Another.
        """
        depth, pixels = self._depth, np.array([start, end], float)
        assert self.scope
        if pixels.shape != (2, 2) or not ((pixels >= 0) & (pixels < [self.scope.width, self.scope.height])).all():
            raise InputError(
                f"the ruler's ends must be pixels (x, y) of the left eye's {self.scope.width}×{self.scope.height}."
            )
        return depth.distance(np.array([ray_through(self.scope, x) for x in pixels]))

    @cached_property
    def captions(self) -> list[str]:
        """What the overlay says."""
        if isinstance(self.outcome, Estimate):
            lines = self.viewer.captions(self.outcome)
            lines += [ONE_EYE] * bool(self.right is not None and (x := self.outcome.uncertainty) and not x.stereo)
        else:
            lines = [caption_for(self.viewer.label, self.viewer.side), f"No overlay: {self.reason}"]
        return lines + [self.pin_line] * bool(self.pin_line)

    def overlay(self) -> Array:
        """An RGB array of the frame's size. A refused frame says why, shows what was seen in it, and keeps its pin.

        Eyes that came in one picture are both drawn, in that layout. Of two pictures, `right_eye` has the other.
        """
        if self.frame is None:
            raise InputError(f"frame {self.name} has no picture to draw on: it is damaged, or was not asked for.")
        if isinstance(self.outcome, Estimate) and self.scope:
            picture = self.viewer.overlay(
                self.frame, self.scope, self.outcome, self.structures, self.instruments, self.captions
            )
        else:
            picture = preview(self.frame, self.seen, self.captions, whole_size=True)
        if self.pin is not None:
            draw_pin(picture, self.pin)
        return self.packing.joined(picture, self.right_eye.overlay()) if self.packing and self.right_eye else picture

    def record(self) -> dict[str, Any]:
        """The frame's entry in estimates.json."""
        pin = {"pin": None if self.pin is None else np.round(self.pin, 1).tolist()} if self.pin_line else {}
        return self.viewer.record(self.name, self.outcome) | pin

    def snapshot(self) -> Snapshot:
        """Of an answered frame, for a Slicer scene."""
        assert self.frame is not None and self.scope and isinstance(self.outcome, Estimate)
        return self.viewer.snapshot(self.name, self.frame, self.scope, self.outcome)
