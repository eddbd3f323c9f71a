"""What is known of this lung's collapse before any picture: a mean, and the ways in which it may differ.

Mechanics, a cohort and the patient's own cone-beam CT each give fields on the same smooth functions of each lobe.
Smooth fields of each lobe's own are added, and all are condensed into one set of components.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import linalg

from LungReconLib.anatomy.isosurfaces import decimated
from LungReconLib.anatomy.lung import Lung
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.mesh import Mesh
from LungReconLib.deformation.chest import Chest
from LungReconLib.deformation.interior import Collapse
from LungReconLib.deformation.mechanics import Lobe, collapses, plausible_conditions
from LungReconLib.deformation.model import Surfaces
from LungReconLib.registration.pairs import Pair
from LungReconLib.registration.warp import Warp, smooth_fields

_SIMULATIONS, _COMPONENTS = 96, 72
_TWIST_DEGREES = 3.0
_TRIANGLES = 4500  # of all lobes, as the fit draws them
# Spreads are weighted so that together they are about as wide as the cohort's. After a scan, the lung still moves.
_COHORT_WEIGHT, _MECHANICS_WEIGHT, _SCANNED_WEIGHT = 0.8, 0.5, 0.25
# The smooth fields: their standard deviation and length in mm, and how many modes are kept of them.
_WHOLE_LUNG, _EACH_LOBE = (2.0, 100, 10), ((2.5, 60, 10), (1.3, 25, 30))


def prior_collapse(
    lung: Lung, meshes: Mapping[str, Mesh], chest: Chest, cohort: Collapse | None, scan: Pair | None
) -> Collapse:
    """`meshes` are the lobes as users see them."""
    surfaces = {name: decimated(meshes[name], _TRIANGLES // len(lung.lobes)) for name in lung.lobes}
    lobes = {name: Lobe.of(mesh, lung.mask(name).points(3)) for name, mesh in surfaces.items()}
    mean, spreads = _simulated(list(lobes.values()), chest)
    if cohort:
        parts = [cohort.modes_at(x.samples, cohort.shares_of_lobe(name, len(x.samples))) for name, x in lobes.items()]
        mean, *components = np.concatenate(parts, axis=1)
        spreads = np.array([*(_COHORT_WEIGHT * x for x in components), *(_MECHANICS_WEIGHT * spreads)])
    spreads = np.vstack([spreads, _twists(list(lobes.values()), mean, chest) * (_MECHANICS_WEIGHT if cohort else 1)])
    if scan:
        mean = np.vstack([scan.displacements(x.samples, (name,)) for name, x in lobes.items()])
        spreads = spreads * _SCANNED_WEIGHT
        if scan.rival is not None:  # so that the regions hold either way
            collapsed = np.vstack([x.samples for x in lobes.values()]) + mean
            spreads = np.vstack([spreads, [(transformed(scan.rival, collapsed) - collapsed) / 2]])
    spreads = np.vstack([spreads, _own_fields(list(lobes.values()))]).reshape(-1, mean.size)
    mixes = np.linalg.eigh(spreads @ spreads.T)[1][:, ::-1][:, :_COMPONENTS]
    modes = np.vstack([mean[None], (mixes.T @ spreads).reshape(-1, *mean.shape)])
    parts = np.split(modes, np.cumsum([len(lobe.samples) for lobe in lobes.values()])[:-1], axis=1)
    splines = [Warp(x.basis, np.hstack(list(x.coefficients(part)))) for x, part in zip(lobes.values(), parts)]
    on_surfaces = np.vstack([spline.displacements(x.vertices) for spline, x in zip(splines, surfaces.values())])
    on_surfaces = on_surfaces.reshape(len(on_surfaces), -1, 3).swapaxes(0, 1).astype(np.float32)
    return Collapse(lung.labels, {name: (name,) for name in lobes}, Surfaces.of(lung, surfaces), on_surfaces, splines)


def _simulated(lobes: Sequence[Lobe], chest: Chest) -> tuple[Array, Array]:
    """The mean, and fields whose outer products sum to the covariance."""
    rng = np.random.default_rng(0)
    simulated = collapses(lobes, chest, plausible_conditions(lobes, chest, _SIMULATIONS, rng), rng)
    fields = np.concatenate([lobe.basis.values(lobe.samples) @ x for lobe, x in zip(lobes, simulated)], axis=1)
    return fields.mean(axis=0), (fields - fields.mean(axis=0)) / np.sqrt(len(fields) - 1)


def _twists(lobes: Sequence[Lobe], mean: Array, chest: Chest) -> Array:
    """Each collapsed lobe may turn or flop about the hilum, about any axis. (fields, samples, 3)."""
    arms = np.vstack([x.samples for x in lobes]) + mean - chest.hilum()
    owners = np.repeat(np.eye(len(lobes)), [len(x.samples) for x in lobes], axis=1)
    turns = np.radians(_TWIST_DEGREES) * np.cross(np.eye(3)[:, None], arms)
    return (owners[:, None, :, None] * turns).reshape(-1, *mean.shape)


def _own_fields(lobes: Sequence[Lobe]) -> Array:
    """(fields, samples, 3)."""
    whole = _WHOLE_LUNG[0] * smooth_fields(np.vstack([x.samples for x in lobes]), *_WHOLE_LUNG[1:])
    own = [np.hstack([mm * smooth_fields(x.samples, length, count) for mm, length, count in _EACH_LOBE]) for x in lobes]
    scalars = np.hstack([whole, linalg.block_diag(*own)])
    return np.einsum("sf,ab->fasb", scalars, np.eye(3)).reshape(-1, len(scalars), 3)
