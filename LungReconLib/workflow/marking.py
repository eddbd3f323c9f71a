"""Pinning the surface point over the nodule to the tissue, and following it."""

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal, too_wide
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.measures import IN_VIEW, nearest_pleura
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import LOBE_LABELS
from LungReconLib.scope.field import clear_part, shrunk
from LungReconLib.scope.lens import distorted, undistorted_scope
from LungReconLib.tracking.patches import Texture
from LungReconLib.tracking.pin import Pin
from LungReconLib.workflow.viewer import Viewer

_TRACKED_SIZE = 800


class Marking:
    """Pixels are those of the frames, whatever their size."""

    def __init__(self, frame: Array, pixel: Array, about: str) -> None:
        self._field = cv2.erode(clear_part(shrunk(frame, _TRACKED_SIZE)).view(np.uint8), None, iterations=6)
        self._pin, self._about = Pin(self._texture(frame), (pixel + 0.5) / self._scale(frame) - 0.5), about
        self.pixel: Array | None = pixel

    @classmethod
    def over_nodule(cls, viewer: Viewer, frame: Array, scope: Scope | None, result: Estimate | Refusal) -> "Marking":
        """The first nodule, which is the largest. A surgeon cuts at a pin, so its estimate has to be sure."""
        if isinstance(result, Refusal) or scope is None:
            raise InputError("this frame has no estimate, so there is nothing to pin. Pin on a frame with an overlay.")
        if not (regions := viewer.regions(result)):
            raise InputError("there is no nodule with a region to pin. Add one, and do not adjust the overlay by hand.")
        name, region = next(iter(regions.items()))
        if name in too_wide(regions, viewer.margins_mm):
            raise InputError(f"{name} is too unsure to pin, at {region.radius_mm:.0f} mm. Sweep the scope some more.")
        meshes = {
            (x.role, x.name): x.collapsed(result.coefficients)
            for x in viewer.structures(result)
            if x.role == "tumor" or x.role in LOBE_LABELS
        }
        lobes = joined(mesh for (role, _), mesh in meshes.items() if role in LOBE_LABELS)
        mark = nearest_pleura(lobes, meshes["tumor", name])
        seen = transformed(result.world_to_camera, mark.position)
        pixel = distorted(scope, seen[None, :2] / max(seen[2], 1e-3))[0]
        x, y = np.rint(pixel).clip(0, [scope.width - 1, scope.height - 1]).astype(int)
        if (sight := mark.sight(lobes, result.world_to_camera, undistorted_scope(scope))) != IN_VIEW or not clear_part(
            frame
        )[y, x]:
            sight = "is outside the field" if sight == IN_VIEW else sight
            raise InputError(f"the surface over {name} {sight}. Bring it into view, and pin then.")
        return cls(
            frame, pixel, f"over {name}, {mark.depth_mm:.0f} mm deep; 95% within {np.ceil(region.radius_mm):.0f} mm"
        )

    def follow(self, frame: Array) -> None:
        found = self._pin.follow(self._texture(frame))
        self.pixel = None if found is None else (found + 0.5) * self._scale(frame) - 0.5

    @property
    def line(self) -> str:
        return "The pin's tissue is not in view" if self.pixel is None else f"Pinned {self._about}"

    def _scale(self, frame: Array) -> Array:
        return np.divide(frame.shape[1::-1], self._field.shape[::-1])

    def _texture(self, frame: Array) -> Texture:
        return Texture.of(cv2.resize(frame, self._field.shape[::-1], interpolation=cv2.INTER_AREA), self._field)
