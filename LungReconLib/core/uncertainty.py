"""How sure an estimate is, and of each point."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from LungReconLib.core.errors import TEXT_BYTES, reading
from LungReconLib.core.geometry import Array

CHI2_95 = 7.815  # for three degrees of freedom
CALIBRATED_ON = "simulations of this patient"  # for a picture


@dataclass(frozen=True)
class RegionCalibration:
    """What a hospital's own study has found."""

    scale: float  # of covariances
    patients: int

    @classmethod
    def read(cls, path: Path) -> "RegionCalibration":
        with reading(path, "the .regions.json that evaluate wrote", most_bytes=TEXT_BYTES):
            content = json.loads(path.read_bytes())
            if not content["patients"]:
                raise ValueError("that study had too few patients with a mark")
            if not (1 <= content["scale"] < 1e4 and content["patients"] >= 1):
                raise ValueError("its scale or its number of patients cannot be")
            return cls(float(content["scale"]), int(content["patients"]))


@dataclass(frozen=True)
class Uncertainty:
    covariance: Array  # of a small turn (radians) and shift (mm) in the camera's frame, then of the components
    detail_mm: float  # what no mode can show, in each direction
    advice: str  # how to get a surer frame
    surveyed: bool = False  # it is of a tissue map, which was also compared with a rival chest
    stereo: bool = False  # both eyes have measured depth
    studied: int = 0  # so many patients have recalibrated it

    def recalibrated(self, study: RegionCalibration) -> "Uncertainty":
        covariance, detail_mm = study.scale * self.covariance, study.scale**0.5 * self.detail_mm
        return replace(self, covariance=covariance, detail_mm=detail_mm, studied=study.patients)

    @property
    def calibrated_on(self) -> str:
        if self.studied:
            return f"your study of {self.studied} patients"
        if self.surveyed:
            return "simulated surveys of other lungs"
        return "simulated stereo pictures of other lungs" if self.stereo else CALIBRATED_ON

    def in_chest(self) -> "Uncertainty":
        """Of where the lung lies in the chest, wherever the camera is."""
        known = np.arange(len(self.covariance)) >= 6
        return replace(self, covariance=self.covariance * known * known[:, None])

    def covariances(self, points: Array, components: Array) -> Array:
        """(n, 3, 3), for collapsed points and their components (components, n, 3), all in the camera's frame."""
        turning = np.cross(np.eye(3)[:, None], points)
        slopes = np.concatenate([turning, np.broadcast_to(np.eye(3)[:, None], turning.shape), components])
        slopes = slopes.transpose(1, 2, 0)
        return slopes @ self.covariance @ slopes.swapaxes(1, 2) + self.detail_mm**2 * np.eye(3)


@dataclass(frozen=True)
class Region:
    """The ellipsoid that holds a nodule's centre 95 times in 100, in the camera's frame."""

    centre: Array
    covariance: Array

    @property
    def radius_mm(self) -> float:
        """Its longest half-axis."""
        return float(np.sqrt(CHI2_95 * np.linalg.eigvalsh(self.covariance)[-1]))

    def holds(self, point: Array) -> bool:
        return bool((point - self.centre) @ np.linalg.solve(self.covariance, point - self.centre) <= CHI2_95)

    def surface(self, unit_sphere: Array) -> Array:
        return self.centre + unit_sphere @ np.linalg.cholesky(CHI2_95 * self.covariance).T

    def sentence(self, name: str, margin_mm: float, limit_mm: float) -> str:
        sight = self.centre / max(float(np.linalg.norm(self.centre)), 1e-9)
        aside = np.eye(3) - np.outer(sight, sight)
        across = np.sqrt(CHI2_95 * np.linalg.eigvalsh(aside @ self.covariance @ aside)[-1])
        deep = np.sqrt(CHI2_95 * sight @ self.covariance @ sight)
        sizes = f"{name}: 95% sure within a radius of {np.ceil(self.radius_mm):.0f} mm"
        sizes += f" ({across:.0f} across, {deep:.0f} in depth)"
        if self.radius_mm > limit_mm:
            return f"{sizes}. Not drawn, as that is over {limit_mm:g} mm"
        return f"{sizes}. Wider than its {margin_mm:g} mm margin" if 0 < margin_mm < self.radius_mm else sizes
