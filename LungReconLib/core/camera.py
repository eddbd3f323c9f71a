"""The scope's optics and pose. Cameras look along z, with x right, y down and pixel centres on integers."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array, affine, unit
from LungReconLib.core.settings import check_scope_angle


@dataclass(frozen=True)
class Scope:
    """A calibration. Without distortion it is a pinhole camera, which is what the rasterizer draws."""

    width: int
    height: int
    matrix: Array
    distortion: Array = field(default_factory=lambda: np.zeros(5))
    rim: Array | None = None  # the field's centre and radius across, when calibrated; all 0 if it filled the picture
    guessed: bool = False  # its focal length and distortion were not measured
    angle: float | None = None  # degrees that the line of sight tips down from the shaft, if that is known
    right: "RightEye | None" = None  # of a stereo scope, whose left eye the rest describes

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Scope":
        arrays: dict[str, Any] = {name: np.array(value) for name, value in content.items() if isinstance(value, list)}
        arrays["right"] = content.get("right") and RightEye.from_json(content["right"])
        return cls(**content | arrays)

    def to_json(self) -> dict[str, Any]:
        content = {name: np.asarray(value).tolist() for name, value in vars(self).items() if name != "right"}
        return content | ({"right": self.right.to_json()} if self.right else {})

    def resized(self, width: int, height: int) -> "Scope":
        """The same rays on another grid of pixels."""
        x, y = width / self.width, height / self.height
        scale = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        rim = self.rim
        if rim is not None and rim[2]:
            rim = np.append(scale[:2] @ [*rim[:2], 1], x * rim[2])
        right = self.right and replace(self.right, lens=self.right.lens.resized(width, height))
        return replace(self, width=width, height=height, matrix=scale @ self.matrix, rim=rim, right=right)

    def back_projected(self, pixels: Array, depth: Array | float) -> Array:
        """Points in the camera's frame, for pixels (..., 2) of an undistorted picture."""
        rays = np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1) @ np.linalg.inv(self.matrix).T
        return rays * np.asarray(depth)[..., None]

    def pixels(self) -> Array:
        """Every pixel's (x, y), of shape (height, width, 2)."""
        return np.stack(np.meshgrid(np.arange(float(self.width)), np.arange(float(self.height))), axis=-1)


@dataclass(frozen=True)
class RightEye:
    lens: Scope
    from_left: Array  # 4×4, between the cameras' frames, in mm
    drift_rad: float = 0.0  # by how much the eyes were found to have turned against each other since calibration

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "RightEye":
        return cls(Scope.from_json(content["lens"]), np.array(content["from_left"]), content["drift_rad"])

    def to_json(self) -> dict[str, Any]:
        return {"lens": self.lens.to_json(), "from_left": self.from_left.tolist(), "drift_rad": self.drift_rad}

    @property
    def position(self) -> Array:
        """In the left camera's frame."""
        return positions_of(self.from_left)

    @property
    def baseline_mm(self) -> float:
        return float(np.linalg.norm(self.position))


Optics = Scope | float  # a calibration, or a field of view in degrees


def optics_to_json(optics: Optics) -> dict[str, Any] | float:
    return optics.to_json() if isinstance(optics, Scope) else optics


def optics_from_json(content: dict[str, Any] | float) -> Optics:
    return Scope.from_json(content) if isinstance(content, dict) else float(content)


@dataclass(frozen=True)
class View:
    """Where the surgeon plans to hold the scope."""

    position: Array
    focal_point: Array
    view_up: Array
    scope_angle: float = 30.0  # degrees that the line of sight tips down from the shaft

    def __post_init__(self) -> None:
        for name in ("position", "focal_point", "view_up"):
            vector = getattr(self, name)
            if vector.shape != (3,) or not np.isfinite(vector).all():
                raise InputError(f"{name} must be three finite numbers.")
        check_scope_angle(self.scope_angle)
        sight = self.focal_point - self.position
        if np.linalg.norm(sight) < 1:
            raise InputError("position and focal_point coincide. Put the focal point on the lung.")
        if np.linalg.norm(np.cross(unit(sight), unit(self.view_up))) < 0.05:
            raise InputError("view_up lies along the line of sight. Give the direction that is up in the picture.")

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "View":
        position, focal_point, up = (np.array(content[key], float) for key in ("position", "focal_point", "view_up"))
        return cls(position, focal_point, up, float(content.get("scope_angle", cls.scope_angle)))

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    def world_to_camera(self) -> Array:
        return self.strayed(np.zeros((1, 6)))[0]

    def strayed(self, numbers: Any, xp: Any = np) -> Any:
        """World-to-camera matrices (n, 4, 4) for rows of camera numbers.

        A row moves the position right, down and forward, then the focal point right and down (all in mm, along
        the planned camera's axes), and last rolls the camera (degrees). Training passes torch as `xp`, for gradients.
        """
        position, focal_point, up, last_row = (
            xp.asarray(np.tile(vector, (len(numbers), 1)), dtype=numbers.dtype, device=numbers.device)
            for vector in (self.position, self.focal_point, self.view_up, [0, 0, 0, 1])
        )
        planned = xp.stack(_axes(focal_point[:1] - position[:1], up[:1], xp), axis=1)[0]
        position = position + numbers[:, :3] @ planned
        right, down, forward = _axes(focal_point + numbers[:, 3:5] @ planned[:2] - position, up, xp)
        roll = xp.deg2rad(numbers[:, 5:6])
        cos, sin = xp.cos(roll), xp.sin(roll)
        rotation = xp.stack([cos * right + sin * down, cos * down - sin * right, forward], axis=1)
        return xp.concat([xp.concat([rotation, -rotation @ position[..., None]], axis=2), last_row[:, None]], axis=1)

    def numbers_for(self, world_to_camera: Array) -> Array:
        """The row for which `strayed` gives this pose. It has to look the same way, to within a right angle."""
        planned, position = self.world_to_camera()[:3, :3], positions_of(world_to_camera)
        sight, aside = planned @ world_to_camera[2, :3], planned @ (position - self.focal_point)
        numbers = np.array(
            [*planned @ (position - self.position), *(aside - aside[2] * sight / max(sight[2], 0.1))[:2], 0]
        )
        cos, sin = self.strayed(numbers[None])[0, :2, :3] @ world_to_camera[0, :3]
        return np.append(numbers[:5], np.degrees(np.arctan2(sin, cos)))


def rolled(degrees: float) -> Array:
    """From a camera's frame to that of the same camera, rolled as in `View.strayed`."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return affine(np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]), np.zeros(3))


def positions_of(world_to_camera: Array) -> Array:
    return -np.einsum("...ij,...i->...j", world_to_camera[..., :3, :3], world_to_camera[..., :3, 3])


def _axes(sight: Any, up: Any, xp: Any) -> tuple[Any, Any, Any]:
    forward, right = (v / xp.linalg.norm(v, axis=-1, keepdims=True) for v in (sight, xp.linalg.cross(sight, up)))
    return right, xp.linalg.cross(forward, right), forward
