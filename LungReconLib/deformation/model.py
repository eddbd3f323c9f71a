"""The statistical shape model: the mean and principal components of how corresponding vertices move."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from LungReconLib.anatomy.lung import Lung
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh, joined
from LungReconLib.core.progress import even_share

MOST_COMPONENTS, _MOST_LEFT_OUT = 20, 64


@dataclass(frozen=True)
class Surfaces:
    """One lung's corresponding meshes, with the centre and spread of its volume, which say how large it is."""

    meshes: Mapping[str, Mesh]
    centre: Array
    spread: Array  # the symmetric square root of the volume's covariance

    @classmethod
    def of(cls, lung: Lung, meshes: Mapping[str, Mesh]) -> "Surfaces":
        points = lung.labels.points(3)
        variances, axes = np.linalg.eigh(np.cov(points.T))
        return cls(meshes, points.mean(axis=0), axes * np.sqrt(variances) @ axes.T)

    @property
    def mesh(self) -> Mesh:
        return joined(self.meshes.values())

    def split(self, values: Array) -> list[Array]:
        """Cuts values (..., vertices, 3) into those of each mesh."""
        return np.split(values, np.cumsum([len(mesh.vertices) for mesh in self.meshes.values()])[:-1], axis=-2)


def carried(fields: Array, source: Surfaces, target: Surfaces) -> Array:
    """Displacement fields (..., vertices, 3) of one lung, as a lung of another size and shape would have them.

    They are stretched as the whole lung is. That leaves each vertex short of its partner, because fissures lie
    differently, and a vertex further from the hilum must move further. So each lobe's mean strain acts on the gap.
    """
    stretch = target.spread @ np.linalg.inv(source.spread)
    parts = []
    for name, field in zip(source.meshes, source.split(fields @ stretch.T)):
        landed = (source.meshes[name].vertices - source.centre) @ stretch.T + target.centre
        strain = np.linalg.pinv(landed - landed.mean(axis=0)) @ field
        parts.append(field + (target.meshes[name].vertices - landed) @ strain)
    return np.concatenate(parts, axis=-2)


@dataclass(frozen=True)
class ShapeModel:
    template: Surfaces  # the cohort's mean lung
    modes: Array  # the mean displacement, then one standard deviation of each component
    variance_explained: Array  # each component's share


@dataclass(frozen=True)
class LeaveOneOut:
    """Mean vertex errors on a pair, of a model made from the others."""

    no_collapse_mm: float
    mean_mm: float
    components_mm: float  # with the best weights for the components: what the model could do at most


def fit_model(lungs: Sequence[Surfaces], displacements: Sequence[Array]) -> ShapeModel:
    template, fields, products = _on_mean_lung(lungs, displacements)
    return ShapeModel(template, *_principal_modes(fields, products))


def leave_one_out(lungs: Sequence[Surfaces], displacements: Sequence[Array]) -> dict[int, LeaveOneOut]:
    """By the pair's place. Each takes as long as a model does, so of a large cohort an even share is left out."""
    (template, fields, products), errors = _on_mean_lung(lungs, displacements), {}
    for left_out in even_share(range(len(lungs)), _MOST_LEFT_OUT):
        lung, truth = lungs[left_out], displacements[left_out]
        others = np.delete(np.arange(len(lungs)), left_out)
        modes, _ = _principal_modes(fields[others], products[np.ix_(others, others)])
        mean, *_ = modes = carried(modes, template, lung)
        components = modes[1:].reshape(len(modes) - 1, truth.size).T
        best = mean + (components @ np.linalg.lstsq(components, (truth - mean).ravel())[0]).reshape(-1, 3)
        errors[left_out] = LeaveOneOut(*(float(np.linalg.norm(truth - x, axis=1).mean()) for x in (0, mean, best)))
    return errors


def _on_mean_lung(lungs: Sequence[Surfaces], displacements: Sequence[Array]) -> tuple[Surfaces, Array, Array]:
    """That lung, the displacements as it would have them, and their inner products."""
    template = _mean_lung(lungs)
    fields = np.array([carried(field, lung, template) for lung, field in zip(lungs, displacements)])
    flat = fields.reshape(len(fields), -1)
    return template, fields, flat @ flat.T


def _mean_lung(lungs: Sequence[Surfaces]) -> Surfaces:
    spread = np.mean([lung.spread for lung in lungs], axis=0)
    meshes = {}
    for name, mesh in lungs[0].meshes.items():
        whitened = [(lung.meshes[name].vertices - lung.centre) @ np.linalg.inv(lung.spread) for lung in lungs]
        meshes[name] = mesh.moved_to(np.mean(whitened, axis=0) @ spread)
    return Surfaces(meshes, np.zeros(3), spread)


def _principal_modes(fields: Array, products: Array) -> tuple[Array, Array]:
    """From the fields' inner products, which every leave-one-out model shares."""
    count = len(fields)
    centring = np.eye(count) - 1 / count
    energies, mixes = (x[..., ::-1] for x in np.linalg.eigh(centring @ products @ centring))
    kept = min(int((energies > 1e-6).sum()), count - 1, MOST_COMPONENTS)
    weights = np.vstack([np.full(count, 1 / count), mixes[:, :kept].T / np.sqrt(max(count - 1, 1))])
    return np.tensordot(weights, fields, axes=1), energies[:kept] / max(energies.sum(), 1e-6)
