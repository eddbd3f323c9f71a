"""Pins on the tissue: over each nodule, or wherever the user has clicked. They follow its texture, with no model."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from LungReconLib.api.viewer import Viewer
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, Refusal, too_wide
from LungReconLib.core.files import unused_name
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.measures import nearest_pleura
from LungReconLib.core.mesh import joined
from LungReconLib.core.roles import LOBE_LABELS
from LungReconLib.deformation.meshes import DeformablePoints
from LungReconLib.perception.texture import Texture
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.field import clear_part, lit_part, rim_of, shrunk
from LungReconLib.scope.lens import distorted, pinhole_pixels, ray_through, to_pinhole, undistorted_scope
from LungReconLib.tracking.pin import Pin

NOTHING_TO_PIN = "this frame has no estimate, so there is nothing to pin. Pin on a frame with an overlay."
MOST_PINS = 12
_TRACKED_SIZE = 800
_EDGE_MM, _MOST_DETOUR_MM, _PARTED_MM = 12.0, 8.0, 6.0


@dataclass(frozen=True)
class PinSite:
    pixel: Array
    about: str = "where it was clicked"
    lung: Array | None = None  # in the frame
    anchor: DeformablePoints | None = None  # the same place on the model


@dataclass(frozen=True)
class PinState:
    name: str
    pixel: Array | None  # unless it is hidden
    line: str
    parted: bool = False  # from the model's place for it

    def record(self) -> dict[str, Any]:
        return {"pixel": None if self.pixel is None else np.round(self.pixel, 1).tolist(), "parted": self.parted}


def pin_site(viewer: Viewer, frame: Array, scope: Scope, result: Estimate, name: str) -> PinSite:
    """Over a nodule. A surgeon cuts there, so it must be sure."""
    region = (regions := viewer.regions(result))[name]
    if name in too_wide(regions, viewer.style.limit_mm):
        raise InputError(f"{name} is too unsure to pin, at {region.radius_mm:.0f} mm. Sweep the scope some more.")
    meshes = {x.name: x.collapsed(result.coefficients) for x in viewer.anatomy.structures(result)}
    own, names = viewer.illustrator.nodules[name], [x for x in meshes if x in LOBE_LABELS]
    lobes = joined(meshes[x] for x in sorted(names, key=lambda x: x != own.lobe))
    pinhole = undistorted_scope(scope.resized(480, 480 * scope.height // scope.width))
    # The nearest point of all may lie in a fissure, or just over the lung's horizon.
    depth = (raster := rasterize(lobes, result.world_to_camera, pinhole)).depth
    smooth = cv2.morphologyEx(np.nan_to_num(depth, posinf=1e4), cv2.MORPH_GRADIENT, np.ones((9, 9))) < _EDGE_MM
    clear = cv2.erode(to_pinhole(clear_part(frame).view(np.uint8), scope, pinhole, labels=True), None, iterations=8)
    shown = smooth & raster.covered & (raster.triangle < len(own.pleura.triangles)) & (clear > 0)
    surface = pinhole.back_projected(pinhole.pixels()[shown], depth[shown])
    depths = KDTree(transformed(result.world_to_camera, meshes[name].vertices)).query(surface, eps=0.05)[0]
    if not depths.min(initial=np.inf) <= nearest_pleura(lobes, meshes[name]).depth_mm + _MOST_DETOUR_MM:
        raise InputError(f"the surface over {name} is not in view. Turn the scope to it, and pin then.")
    x, y, z = surface[best := depths.argmin()]
    inflated = raster.weights[shown][best] @ own.pleura.vertices[lobes.triangles[raster.triangle[shown][best]]]
    return PinSite(
        distorted(scope, np.array([[x / z, y / z]]))[0],
        f"{depths.min():.0f} mm from {name}, which is 95% sure within a radius of {np.ceil(region.radius_mm):.0f} mm",
        cv2.remap(raster.covered.view(np.uint8), pinhole_pixels(scope, pinhole), None, cv2.INTER_NEAREST),
        DeformablePoints.on_lobe(inflated[None], viewer.collapse, own.lobe),
    )


class Pins:
    """Pixels are those of the frames, whatever their size."""

    def __init__(self) -> None:
        self._pins: dict[str, tuple[Pin, PinSite]] = {}
        self._found: dict[str, Array | None] = {}
        self._parted: dict[str, float] = {}  # by how many mm. It stands while there is no estimate

    def __len__(self) -> int:
        return len(self._pins)

    def add(self, name: str, frame: Array, site: PinSite) -> None:
        if len(self) >= MOST_PINS and name not in self._pins:
            raise InputError(f"there are {MOST_PINS} pins already.")
        if not self._pins:
            self._field = cv2.erode(
                clear_part(small := shrunk(frame, _TRACKED_SIZE)).view(np.uint8), None, iterations=6
            )
            self._rim = rim_of(lit_part(small)).astype(np.float32)
        tissue = self._field if site.lung is None else cv2.resize(site.lung, self._field.shape[::-1])
        texture = self._texture(frame)
        self._pins[name] = Pin(texture, (site.pixel + 0.5) / self._scale - 0.5, tissue), site
        self._found[name], self._parted[name] = self._pins[name][0].pixel, 0.0

    def add_at(self, frame: Array, pixel: ArrayLike) -> None:
        """On any tissue, such as a mark of dye or cautery."""
        place, size = np.asarray(pixel, float), frame.shape[1::-1]
        if place.shape != (2,) or not ((place >= 0) & (place < size)).all():
            raise InputError(f"a pin must be a pixel (x, y) of the frame's {size[0]}×{size[1]}.")
        self.add(unused_name("click", self._pins), frame, PinSite(place))

    def add_over_nodules(
        self, viewer: Viewer, frame: Array, scope: Scope | None, result: Estimate | Refusal
    ) -> list[str]:
        """Returns why some got none. If none did, that is an error."""
        if isinstance(result, Refusal) or scope is None:
            raise InputError(NOTHING_TO_PIN)
        if not viewer.regions(result):
            raise InputError("there is no nodule with a region to pin. Add one, and do not adjust the overlay by hand.")
        faults = []
        for name in viewer.illustrator.nodules:
            try:
                self.add(name, frame, pin_site(viewer, frame, scope, result, name))
            except InputError as error:
                faults.append(str(error))
        if len(faults) == len(viewer.illustrator.nodules):
            raise InputError(" ".join(faults))
        return faults

    def follow(self, frame: Array, jump: bool = False) -> None:
        texture = self._texture(frame) if self._pins else None
        for name, (pin, _) in self._pins.items():
            assert texture
            if jump:
                pin.let_go()
            self._found[name] = pin.follow(texture)

    def states(self, scope: Scope | None = None, result: Estimate | Refusal | None = None) -> list[PinState]:
        """Given the frame's estimate, each is compared with the model."""
        found = []
        for name, (pin, site) in self._pins.items():
            title, place = "The pin" if len(self) == 1 else f"The pin {name}", self._found[name]
            if cv2.pointPolygonTest(self._rim, pin.pixel.tolist(), False) < 0:
                found.append(PinState(name, None, f"{title} is outside the picture"))
            elif place is None:
                found.append(PinState(name, None, f"{title} is hidden: its tissue is not found in this frame"))
            else:
                pixel = (place + 0.5) * self._scale - 0.5
                if site.anchor and scope and isinstance(result, Estimate):
                    (seen,) = transformed(result.world_to_camera, site.anchor.under(result))
                    self._parted[name] = float(np.linalg.norm(seen - seen[2] * ray_through(scope, pixel)))
                parted = self._parted[name] > _PARTED_MM
                flag = f"The pin and {name} have parted by {self._parted[name]:.0f} mm: one of the two is wrong"
                found.append(PinState(name, pixel, flag if parted else f"Pinned {site.about}", parted))
        return found

    def _texture(self, frame: Array) -> Texture:
        self._scale = np.divide(frame.shape[1::-1], self._field.shape[::-1])
        return Texture.of(cv2.resize(frame, self._field.shape[::-1], interpolation=cv2.INTER_AREA), self._field)
