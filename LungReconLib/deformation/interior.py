"""A patient's collapse: the model on this lung's surfaces, and everything inside following them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from LungReconLib.anatomy.lung import Lung
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.settings import OMEGA_REACH
from LungReconLib.core.structure import displaced
from LungReconLib.deformation.cohort import correspond
from LungReconLib.deformation.model import ShapeModel, Surfaces, carried
from LungReconLib.registration.cuts import widest_end
from LungReconLib.registration.layouts import Parts, check_lobe_order, layouts_from
from LungReconLib.registration.meshing import Template
from LungReconLib.registration.ownership import owners, shares
from LungReconLib.registration.pairs import MOST_DISTANCE_MM
from LungReconLib.registration.warp import Warp, blended, spline_through

log = logging.getLogger(__name__)

_SMOOTHINGS_MM = (2.0, 10.0, 50.0, 250.0, 2000.0)
_LEAST_VOLUME_RATIO = 0.02
_MOST_CUT = 0.25  # of the largest section: only the tip of the apex or of a recess may be missing
_BEND_MM = 5.0  # the length over which a tree passes from one lobe's motion to another's


@dataclass(frozen=True)
class Collapse:
    labels: Volume
    parts: Parts
    surfaces: Surfaces
    modes: Array  # on the surfaces' vertices
    splines: Sequence[Warp]  # one per part, each with three columns per mode. Lobes slide, so no spline spans two

    def mixed(self, weights: Array) -> "Collapse":
        """With other modes: each is a row of weights for these."""
        mixing = np.kron(weights.T, np.eye(3))
        splines = [Warp(x.basis, x.coefficients @ mixing) for x in self.splines]
        return replace(self, modes=np.tensordot(weights, self.modes, axes=1), splines=splines)

    def modes_at(self, points: Array, point_shares: Array | None = None) -> Array:
        if point_shares is None:
            point_shares = shares(self.labels, self.parts, points)
        return blended(self.splines, point_shares, points).reshape(len(points), len(self.modes), 3).swapaxes(0, 1)

    def shares_of_lobe(self, lobe: str, count: int) -> Array:
        return np.tile([float(lobe in lobes) for lobes in self.parts.values()], (count, 1))

    def shares_along(self, tree: Mesh) -> Array:
        """Shares are evened out along the tree, not through space.

        So a branch bends where it leaves its lobe, and one that only runs beside a fissure ignores the other lobe.
        """
        edges, count = tree.edges(), len(tree.vertices)
        weights = 1 / np.bincount(edges[:, 0], minlength=count)[edges[:, 0]]
        averaging = sparse.csr_array((weights.astype(np.float32), edges.T), (count, count))
        step_mm = np.linalg.norm(np.subtract(*tree.vertices[edges[:1000].T]), axis=1).mean()
        even = shares(self.labels, self.parts, tree.vertices).astype(np.float32)
        for _ in range(int(np.clip(2 * (_BEND_MM / step_mm) ** 2, 5, 100))):
            even = averaging @ even
        return even

    @cached_property
    def _inflated_ml(self) -> float:
        return self.surfaces.mesh.volume_ml()

    def remaining_volume(self, coefficients: Array) -> float:
        """As a share of the inflated lung's."""
        mesh = self.surfaces.mesh
        return mesh.moved_to(displaced(mesh.vertices, self.modes, coefficients)).volume_ml() / self._inflated_ml

    def least_volume_ratio(self, coefficients: Array) -> float:
        """The smallest Jacobian determinant in the lung, for any row of coefficients. At 0 the lung folds."""
        points = self.labels.points(5)
        least = np.inf
        for spline, owned in zip(self.splines, owners(self.labels.at(points), self.parts).T):
            inside = points[owned]
            gradients = (spline.basis.gradients(inside) @ spline.coefficients).reshape(3, len(inside), -1, 3)
            strains = np.einsum("ck,dpka->cpad", coefficients, gradients[:, :, : coefficients.shape[1]])
            least = min(least, np.linalg.det(np.eye(3) + strains).min(initial=np.inf))
        return float(least)


def check_lobes(lung: Lung) -> None:
    check_lobe_order(lung)
    if widest_end(lung.mask()) > _MOST_CUT:  # the cut would pass for the lung's edge, and for the chest's
        raise InputError("the scan cuts the lung off above or below. Give a CT of the whole lung, at full inspiration.")
    if lung.side == "right" and lung.lobes == ("upper", "lower"):
        log.warning("This right lung has no middle lobe. Unless the upper lobe includes it, the estimate will be off.")


def collapse_of(lung: Lung, models: Mapping[str, ShapeModel], finest: str) -> Collapse:
    """Carries the cohort's collapse to this lung, in the finest layout that both have and that fits."""
    for layout in (layout for layout in layouts_from(finest) if layout in models):
        model = models[layout]
        found = correspond(lung, layout, {name: Template(mesh) for name, mesh in model.template.meshes.items()})
        if found and found.distance_mm <= MOST_DISTANCE_MM:
            if layout != finest:
                log.warning("The lobes of this lung or of the model cannot be told apart, so some move as one.")
            modes = carried(model.modes, model.template, found.surfaces)
            return _unfolded(lung.labels, found.parts, found.surfaces, modes)
    raise InputError(f"the model's {lung.side} lung cannot be fitted to this one. Check the segmentation and --side.")


def _unfolded(labels: Volume, parts: Parts, surfaces: Surfaces, modes: Array) -> Collapse:
    """With the least smoothing under which the deepest collapse that an estimate can give does not fold."""
    deepest = np.array([[1 + OMEGA_REACH]])
    for smoothing in _SMOOTHINGS_MM:
        splines = [
            spline_through(mesh.vertices, np.hstack(list(own)), smoothing)
            for mesh, own in zip(surfaces.meshes.values(), surfaces.split(modes))
        ]
        smoothed = Collapse(labels, parts, surfaces, modes, splines)
        if smoothed.least_volume_ratio(deepest) > _LEAST_VOLUME_RATIO:
            return smoothed
    raise InputError("the model's mean collapse would fold this lung. Check the segmentation and the model's report.")
