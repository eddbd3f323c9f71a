"""The scope's optics and pose. Cameras look along z, with x right, y down and pixel centres on integers."""

from dataclasses import dataclass, field

import numpy as np

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array, unit


@dataclass(frozen=True)
class Scope:
    """A calibration. Without distortion it is a pinhole camera, which is what the rasterizer draws."""

    width: int
    height: int
    matrix: Array
    distortion: Array = field(default_factory=lambda: np.zeros(5))

    def resized(self, width: int, height: int) -> "Scope":
        """The same rays on another grid of pixels."""
        x, y = width / self.width, height / self.height
        scale = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        return Scope(width, height, scale @ self.matrix, self.distortion)

    def back_projected(self, pixels: Array, depth: Array | float) -> Array:
        """Points in the camera's frame, for pixels (..., 2) of an undistorted picture."""
        rays = np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1) @ np.linalg.inv(self.matrix).T
        return rays * np.asarray(depth)[..., None]

    def pixels(self) -> Array:
        """Every pixel's (x, y), of shape (height, width, 2)."""
        return np.stack(np.meshgrid(np.arange(float(self.width)), np.arange(float(self.height))), axis=-1)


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
        sight = self.focal_point - self.position
        if np.linalg.norm(sight) < 1:
            raise InputError("position and focal_point coincide. Put the focal point on the lung.")
        if np.linalg.norm(np.cross(unit(sight), unit(self.view_up))) < 0.05:
            raise InputError("view_up lies along the line of sight. Give the direction that is up in the picture.")

    def world_to_camera(self) -> Array:
        return self.strayed(np.zeros((1, 6)))[0]

    def strayed(self, numbers: Array) -> Array:
        """World-to-camera matrices (n, 4, 4) for rows of camera numbers.

        A row moves the position right, down and forward, then the focal point right and down (all in mm, along
        the planned camera's axes), and last rolls the camera (degrees).
        """
        axes = _axes(self.focal_point - self.position, self.view_up)
        positions = self.position + numbers[:, :3] @ axes
        level = _axes(self.focal_point + numbers[:, 3:5] @ axes[:2] - positions, self.view_up)
        cos, sin = (f(np.radians(numbers[:, 5:6])) for f in (np.cos, np.sin))
        right, down, forward = level.transpose(1, 0, 2)
        poses = np.tile(np.eye(4), (len(numbers), 1, 1))
        poses[:, :3, :3] = np.stack([cos * right + sin * down, cos * down - sin * right, forward], axis=1)
        poses[:, :3, 3] = -np.einsum("nij,nj->ni", poses[:, :3, :3], positions)
        return poses


def _axes(sight: Array, up: Array) -> Array:
    forward = unit(sight)
    right = unit(np.cross(forward, up))
    return np.stack([right, np.cross(forward, right), forward], axis=-2)
