"""From registered pairs to one shape model per layout."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from LungReconLib.anatomy.lung import Lung
from LungReconLib.core.geometry import Array
from LungReconLib.deformation.model import Surfaces
from LungReconLib.registration.body import Body, body_of
from LungReconLib.registration.cuts import Coverage
from LungReconLib.registration.layouts import VERTICES, Parts, parts_of
from LungReconLib.registration.meshing import Template, wrap
from LungReconLib.registration.pairs import Pair

_CANDIDATES = 15  # enough to find a typical lung among


@dataclass(frozen=True)
class Correspondence:
    surfaces: Surfaces
    parts: Parts
    distance_mm: float  # between mesh and segmentation, for the worst part


def correspond(lung: Lung, layout: str, templates: Mapping[str, Template]) -> Correspondence | None:
    """The templates' meshes on this lung, or None if it lacks a lobe that the layout needs."""
    parts = parts_of(lung, layout)
    if parts is None:
        return None
    fits = {name: templates[name].fitted_to(body) for name, body in _bodies(lung, parts).items()}
    surfaces = Surfaces.of(lung, {name: fit.mesh for name, fit in fits.items()})
    return Correspondence(surfaces, parts, max(fit.distance_mm for fit in fits.values()))


def vertex_displacements(pair: Pair, found: Correspondence) -> Array:
    meshes = found.surfaces.meshes
    return np.concatenate([pair.displacements(meshes[name].vertices, lobes) for name, lobes in found.parts.items()])


def typical_templates(lungs: list[Lung], layout: str) -> dict[str, Template]:
    """For each part, a mesh of the one whose shape is nearest the others'. All lungs must have the layout."""
    candidates = [_bodies(lung, parts_of(lung, layout) or {}) for lung in lungs[:_CANDIDATES]]
    templates = {}
    for name in candidates[0]:
        moments = np.array([np.cov(bodies[name].inside.T).ravel() for bodies in candidates])
        typical = np.linalg.norm(moments[:, None] - moments, axis=2).sum(axis=1).argmin()
        templates[name] = Template(wrap(candidates[typical][name], VERTICES[layout]).mesh)
    return templates


def _bodies(lung: Lung, parts: Parts) -> dict[str, Body]:
    return {name: body_of(lung.enclosure(*lobes), Coverage()) for name, lobes in parts.items()}
