"""What a session makes of one frame. All that is shown, measured or exported comes from it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from LungReconLib.api.pinning import PinState
from LungReconLib.api.viewer import Viewer
from LungReconLib.core.camera import Scope
from LungReconLib.core.config import CONFIG
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal, caption_for
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.measures import CutMargin, Site
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import MARGIN, REGION
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.core.structure import Structure
from LungReconLib.networks.prediction import Predictor
from LungReconLib.perception.automatic import instruments_in, seen_in
from LungReconLib.perception.rectification import Rectifier
from LungReconLib.perception.stereo_depth import StereoDepth
from LungReconLib.planning.wedge import cut_margin
from LungReconLib.rendering.captions import draw_pin
from LungReconLib.rendering.graphics import Graphics
from LungReconLib.rendering.overlay import overlay_for
from LungReconLib.rendering.previews import Segmentation, preview
from LungReconLib.scope.field import clear_part, lit_part, shrunk
from LungReconLib.scope.lens import distorted, ray_through
from LungReconLib.scope.stereo import Packing
from LungReconLib.scope.undistorter import WORKING_SIZE

_GLANCE = 320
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
    pins: Sequence[PinState] = ()
    seconds: float | None = None  # when a live frame was taken
    like: "Result | None" = field(default=None, repr=False)  # a frame just before: what was seen there holds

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
        """The whole anatomy."""
        return self.viewer.structures(self.outcome) if isinstance(self.outcome, Estimate) else []

    @cached_property
    def nodules(self) -> dict[str, Site]:
        """Each nodule's `lobe`, the `face` that it lies under, its `mark` there, and what hides it."""
        return self.viewer.illustrator.sites(self.outcome) if isinstance(self.outcome, Estimate) else {}

    @cached_property
    def graphics(self) -> Graphics | None:
        return self.viewer.graphics(self.outcome, self.nodules) if isinstance(self.outcome, Estimate) else None

    @property
    def pin(self) -> Array | None:
        """The first pin's pixel, unless it is hidden."""
        return self.pins[0].pixel if self.pins else None

    @cached_property
    def small(self) -> tuple[Array, Array]:
        """The frame at a glance, and its field."""
        assert self.frame is not None
        if self.like:
            return self.like.small
        step = max(max(self.frame.shape) // (2 * _GLANCE), 1)
        return (small := shrunk(self.frame[step // 2 :: step, step // 2 :: step], _GLANCE)), lit_part(small)

    @cached_property
    def instruments(self) -> Array | None:
        """Of an answered frame: where they are, from 0 to 255, over the whole frame but smaller."""
        if self.frame is None or isinstance(self.outcome, Refusal):
            return None
        return self.like.instruments if self.like else instruments_in(*self.small, self.mask, self.predictor)

    @cached_property
    def seen(self) -> Segmentation | None:
        """Of a refused frame: what was taken for lung, and what was in doubt."""
        if self.frame is None or isinstance(self.outcome, Estimate):
            return None
        return self.like.seen if self.like else seen_in(self.frame, self.mask, self.scope, self.predictor)

    @cached_property
    def right_eye(self) -> "Result | None":
        """Of stereo: the same result in the right camera's frame, on its picture."""
        if self.right is None:
            return None
        eye, outcome = self.scope and self.scope.right, self.outcome
        if eye and isinstance(outcome, Estimate):
            outcome = outcome.seen_from(eye.from_left)
        pins = [replace(x, pixel=self._in_right_eye(x.pixel)) for x in self.pins]
        other = Result(
            self.name, outcome, self.right, eye.lens if eye else None, self.viewer, self.predictor, pins=pins
        )
        other.like = self.like and self.like.right_eye
        other.graphics, other.captions = self.graphics, self.captions  # text that differs would flicker in 3D
        return other

    def _in_right_eye(self, pixel: Array | None) -> Array | None:
        if pixel is not None and self.scope and (eye := self.scope.right):
            with suppress(InputError):
                ray = ray_through(self.scope, pixel)
                x, y, z = transformed(eye.from_left, ray / self._depth.inverse_depths(ray)[0])
                return distorted(eye.lens, np.array([[x / z, y / z]]))[0] if z > 0 else None
        return None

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
        return self._depth.distance(self._rays(start, end))

    def cut_margins(self, start: ArrayLike, end: ArrayLike) -> dict[str, CutMargin]:
        """What a cut would leave around each nodule. It is taken to run straight away from the scope.

        Args:
            start: A pixel (x, y) at one end of the stapler.
            end: One at its other end.
        """
        if not (isinstance(estimate := self.outcome, Estimate) and (regions := self.viewer.regions(estimate))):
            raise InputError("a margin needs a nodule with a region: an answered frame that was not moved by hand.")
        rays, nodules = self._rays(start, end), self.viewer.illustrator.nodules
        return {name: cut_margin(x, estimate, regions[name].covariance, rays) for name, x in nodules.items()}

    def _rays(self, start: ArrayLike, end: ArrayLike) -> Array:
        assert self.scope
        pixels, size = np.array([start, end], float), (self.scope.width, self.scope.height)
        if pixels.shape != (2, 2) or not ((pixels >= 0) & (pixels < size)).all():
            raise InputError(f"both ends must be pixels (x, y) of the frame's {size[0]}×{size[1]}.")
        return np.array([ray_through(self.scope, x) for x in pixels])

    @cached_property
    def captions(self) -> list[str]:
        """What the overlay says."""
        if isinstance(self.outcome, Estimate):
            lines = self.viewer.captions(self.outcome, self.nodules)
            lines += [ONE_EYE] * bool(self.right is not None and (x := self.outcome.uncertainty) and not x.stereo)
        else:
            lines = [caption_for(self.viewer.label, self.viewer.side), f"No overlay: {self.reason}"]
        return lines + [x.line for x in self.pins]

    def overlay(self) -> Array:
        """An RGB array of the frame's size. A refused frame says why, shows what was seen in it, and keeps its pin.

        Eyes that came in one picture are both drawn, in that layout. Of two pictures, `right_eye` has the other.
        """
        if self.frame is None:
            raise InputError(f"frame {self.name} has no picture to draw on: it is damaged, or was not asked for.")
        if self.graphics:
            picture = self.drawn(self.frame, self.scope, self.captions)
        else:
            picture = preview(self.frame, self.seen, self.captions, whole_size=True)
        for pin in (x for x in self.pins if x.pixel is not None):
            draw_pin(picture, np.asarray(pin.pixel), pin.parted)
        return self.packing.joined(picture, self.right_eye.overlay()) if self.packing and self.right_eye else picture

    def drawn(self, picture: Array, scope: Scope | None, captions: Sequence[str] = ()) -> Array:
        """The graphics of an answered frame, over it at any size."""
        assert self.graphics and scope and isinstance(self.outcome, Estimate) and self.instruments is not None
        clear = ~self.instruments * cv2.erode(self.small[1].view(np.uint8), None)
        return overlay_for(scope).drawn(picture, self.graphics, self.outcome.world_to_camera, clear, captions)

    def record(self) -> dict[str, Any]:
        """The frame's entry in estimates.json."""
        pins = {x.name: x.record() for x in self.pins}
        pinned = {"pin": pins[self.pins[0].name]["pixel"], "pins": pins} if pins else {}
        return self.viewer.record(self.name, self.outcome, self.nodules) | pinned

    def snapshot(self) -> Snapshot:
        """Of an answered frame, for a Slicer scene."""
        assert self.frame is not None and self.scope and isinstance(self.outcome, Estimate)
        return self.viewer.snapshot(self.name, self.frame, self.scope, self.outcome, self.captions)
