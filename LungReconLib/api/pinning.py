"""Pinning the surface point over the nodule to the tissue, and following it."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from LungReconLib.api.viewer import Viewer
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal, too_wide
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.measures import nearest_pleura
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import LOBE_LABELS
from LungReconLib.perception.texture import Texture
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.field import clear_part, lit_part, rim_of, shrunk
from LungReconLib.scope.lens import distorted, pinhole_pixels, to_pinhole, undistorted_scope
from LungReconLib.tracking.pin import Pin

NOTHING_TO_PIN = "this frame has no estimate, so there is nothing to pin. Pin on a frame with an overlay."
_TRACKED_SIZE = 800
_EDGE_MM, _MOST_DETOUR_MM = 12.0, 8.0


def pin_site(viewer: Viewer, frame: Array, scope: Scope | None, result: Estimate | Refusal) -> tuple[Array, str, Array]:
    """The pixel over the largest nodule, what to say of it, and the lung. A surgeon cuts there, so it must be sure."""
    if isinstance(result, Refusal) or scope is None:
        raise InputError(NOTHING_TO_PIN)
    if not (regions := viewer.regions(result)):
        raise InputError("there is no nodule with a region to pin. Add one, and do not adjust the overlay by hand.")
    name, region = next(iter(regions.items()))
    if name in too_wide(regions, viewer.limit_mm):
        raise InputError(f"{name} is too unsure to pin, at {region.radius_mm:.0f} mm. Sweep the scope some more.")
    meshes = {
        (x.role, x.name): x.collapsed(result.coefficients)
        for x in viewer.structures(result)
        if x.role == "tumor" or x.role in LOBE_LABELS
    }
    lobes = joined(mesh for (role, _), mesh in meshes.items() if role in LOBE_LABELS)
    nodule, pinhole = (
        meshes["tumor", name],
        undistorted_scope(scope.resized(480, 480 * scope.height // scope.width)),
    )
    # The nearest point of all may lie in a fissure, or just over the lung's horizon.
    depth = rasterize(lobes, result.world_to_camera, pinhole).depth
    smooth = cv2.morphologyEx(np.nan_to_num(depth, posinf=1e4), cv2.MORPH_GRADIENT, np.ones((9, 9))) < _EDGE_MM
    clear = cv2.erode(to_pinhole(clear_part(frame).view(np.uint8), scope, pinhole, labels=True), None, iterations=8)
    shown = smooth & np.isfinite(depth) & (clear > 0)
    surface = pinhole.back_projected(pinhole.pixels()[shown], depth[shown])
    depths = KDTree(transformed(result.world_to_camera, nodule.vertices)).query(surface, eps=0.05)[0]
    if not depths.min(initial=np.inf) <= nearest_pleura(lobes, nodule).depth_mm + _MOST_DETOUR_MM:
        raise InputError(f"the surface over {name} is not in view. Turn the scope to it, and pin then.")
    x, y, z = surface[depths.argmin()]
    lung = cv2.remap(np.isfinite(depth).view(np.uint8), pinhole_pixels(scope, pinhole), None, cv2.INTER_NEAREST)
    about = f"{depths.min():.0f} mm from {name}, which is 95% within {np.ceil(region.radius_mm):.0f} mm"
    return distorted(scope, np.array([[x / z, y / z]]))[0], about, lung


class TissuePin:
    """Pixels are those of the frames, whatever their size."""

    def __init__(self, frame: Array, pixel: Array, about: str, lung: Array | None = None) -> None:
        self._field = cv2.erode(clear_part(shrunk(frame, _TRACKED_SIZE)).view(np.uint8), None, iterations=6)
        tissue = self._field if lung is None else cv2.resize(lung, self._field.shape[::-1])
        self._pin, self._about = Pin(self._texture(frame), (pixel + 0.5) / self._scale(frame) - 0.5, tissue), about
        self._rim, self._outside = rim_of(lit_part(shrunk(frame, _TRACKED_SIZE))).astype(np.float32), False
        self.pixel: Array | None = pixel

    @classmethod
    def over_nodule(cls, viewer: Viewer, frame: Array, scope: Scope | None, result: Estimate | Refusal) -> "TissuePin":
        return cls(frame, *pin_site(viewer, frame, scope, result))

    def follow(self, frame: Array, jump: bool = False) -> None:
        if jump:
            self._pin.let_go()
        found = self._pin.follow(self._texture(frame))
        self._outside = cv2.pointPolygonTest(self._rim, self._pin.pixel.tolist(), False) < 0
        self.pixel = None if found is None or self._outside else (found + 0.5) * self._scale(frame) - 0.5

    @property
    def line(self) -> str:
        if self._outside:
            return "The pin is outside the picture"
        return (
            "The pin is hidden: its tissue is not found in this frame"
            if self.pixel is None
            else f"Pinned {self._about}"
        )

    def _scale(self, frame: Array) -> Array:
        return np.divide(frame.shape[1::-1], self._field.shape[::-1])

    def _texture(self, frame: Array) -> Texture:
        return Texture.of(cv2.resize(frame, self._field.shape[::-1], interpolation=cv2.INTER_AREA), self._field)
