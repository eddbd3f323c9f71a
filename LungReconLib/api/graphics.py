"""Choosing what an overlay shows. What takes long to work out is kept, so that a frame takes little."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from LungReconLib.core.estimate import Estimate, too_wide
from LungReconLib.core.geometry import Array, transformed, unit
from LungReconLib.core.measures import Site
from LungReconLib.core.mesh import Mesh, sphere
from LungReconLib.core.names import is_segment
from LungReconLib.core.presets import layers_for
from LungReconLib.core.roles import BORDER, FURTHER, LOBE_LABELS, MARGIN, REGION, STAPLES, TREES
from LungReconLib.core.settings import REGION_LIMIT_MM
from LungReconLib.core.structure import Structure
from LungReconLib.core.uncertainty import Region
from LungReconLib.deformation.meshes import DeformableMeshes, DeformablePoints
from LungReconLib.planning.nodules import Nodule
from LungReconLib.planning.segments import borders_on
from LungReconLib.planning.wedge import Wedge, planned_wedge
from LungReconLib.rendering.graphics import Graphics, Target

MOST_MEASURED = 10  # nodules come largest first; the others are drawn, but get no mark, ring or wedge
_NEAR_MM = 20.0  # the least reach of the vessels and airways that are drawn


@dataclass(frozen=True)
class Style:
    """The user's choices."""

    margins_mm: Mapping[str, float] = field(default_factory=dict)
    limit_mm: float = REGION_LIMIT_MM
    show: Sequence[str] = ()
    wedge: Sequence[float] = (0, 0, 0)  # how the largest nodule's is moved
    hidden: Collection[Sequence[str]] = ()  # roles and names


class Illustrator:
    def __init__(self, anatomy: DeformableMeshes, side: str, further: Mapping[str, Mesh], style: Style) -> None:
        self.anatomy, self._side, self._further, self._style = anatomy, side, further, style
        self.layers = layers_for(style.show, further)
        self._names = [name for name, role in anatomy.roles.items() if role == "tumor"]

    @cached_property
    def nodules(self) -> dict[str, Nodule]:
        return {name: Nodule(name, self.anatomy, self._side, self._further) for name in self._names[:MOST_MEASURED]}

    @cached_property
    def wedges(self) -> dict[str, Wedge]:
        """Of the nodules that have a margin."""
        return {
            name: planned_wedge(x, mm, self.anatomy.meshes, (0, 0, 0) if n else self._style.wedge)
            for n, (name, x) in enumerate(self.nodules.items())
            if (mm := self._style.margins_mm.get(name))
        }

    def sites(self, estimate: Estimate) -> dict[str, Site]:
        lobes = self.anatomy.lobes(estimate) if self.nodules else {}
        return {name: nodule.site(estimate, lobes) for name, nodule in self.nodules.items()}

    def _shows(self, role: str, name: str) -> bool:
        return [role, name] not in self._style.hidden

    def _following(self, mesh: Mesh) -> tuple[Mesh, DeformablePoints]:
        collapse = self.anatomy.collapse
        return mesh, DeformablePoints(mesh.vertices, collapse, collapse.shares_along(mesh))

    @cached_property
    def _meshes(self) -> dict[str, tuple[Mesh, DeformablePoints]]:
        return {name: self._following(self.anatomy.meshes[name]) for name in self._names}

    @cached_property
    def _near(self) -> list[tuple[str, str, Mesh, DeformablePoints]]:
        """Each nodule's part of each tree."""
        found = []
        for role in (x for x in TREES if x in self.anatomy.meshes and x not in self.layers and self._shows(x, x)):
            tree = self.anatomy.meshes[role]
            taken = np.zeros(len(tree.vertices), bool)
            for name, nodule in self.nodules.items() if "near" in self.layers else ():
                reach = max(self._style.margins_mm.get(name, 0), _NEAR_MM)
                near = KDTree(nodule.surface).query(tree.vertices, eps=0.05, distance_upper_bound=reach)[0] < reach
                if len((part := tree.part(near & ~taken)[0]).triangles):
                    found.append((name, role, *self._following(part)))
                taken |= near
        return found

    @cached_property
    def _lines(self) -> list[tuple[str | None, str, DeformablePoints]]:
        """Each with the nodule that it belongs to, and its role."""
        found: list[tuple[str | None, str, str, Array]] = []
        for lobe in (x for x in self.anatomy.meshes if x in LOBE_LABELS and "borders" in self.layers):
            found.append((None, BORDER, lobe, borders_on(self.anatomy.meshes[lobe], self._further)))
        for name, nodule in self.nodules.items():
            if (mm := self._style.margins_mm.get(name)) and "margins" in self.layers and self._shows(MARGIN, name):
                found.append((name, MARGIN, nodule.lobe, nodule.ring(mm)))
            if mm and "staples" in self.layers:
                found.append((name, STAPLES, nodule.lobe, self.wedges[name].line))
        return [
            (name, role, DeformablePoints.on_lobe(lines.reshape(-1, 3), self.anatomy.collapse, lobe))
            for name, role, lobe, lines in found
            if len(lines)
        ]

    @cached_property
    def _shown_further(self) -> DeformableMeshes:
        """Segments would hide everything, so they are drawn whole only by name."""
        shown = {
            name: mesh
            for name, mesh in self._further.items()
            if name in self.layers or ("further" in self.layers and not is_segment(name))
        }
        return DeformableMeshes(shown, self.anatomy.collapse, FURTHER)

    def graphics(
        self,
        estimate: Estimate,
        regions: Mapping[str, Region],
        sites: Mapping[str, Site],
        points: Mapping[str, Array],
        structures: Callable[[], Sequence[Structure]],
    ) -> Graphics:
        """The whole `structures` take long, and are asked for only if they are shown."""
        lobes, wide, layers = self.anatomy.lobes(estimate), too_wide(regions, self._style.limit_mm), self.layers
        whole = layers & set(TREES) | ({*LOBE_LABELS, MARGIN} if "surfaces" in layers else set())
        chosen = [x for x in (structures() if whole else ()) if x.role in whole]
        chosen += self._shown_further.structures(estimate) if self._shown_further.meshes else []
        solids = [(x.role, x.collapsed(estimate.coefficients)) for x in chosen]
        solids += [(role, x.moved_to(y.under(estimate))) for name, role, x, y in self._near if name not in wide]
        lines = [(role, x.under(estimate).reshape(-1, 2, 3)) for name, role, x in self._lines if name not in wide]
        targets = (self._target(x, estimate, regions.get(x), sites.get(x), x in wide, lobes) for x in self._names)
        outlined = [x for x in lobes if "lobes" in layers and self._shows(x, x)]
        return Graphics(lobes, outlined, [x for x in targets if x.mesh or x.region is not None], solids, lines, points)

    def _target(
        self,
        name: str,
        estimate: Estimate,
        region: Region | None,
        site: Site | None,
        wide: bool,
        lobes: Mapping[str, Mesh],
    ) -> Target:
        ellipsoid = None
        if region and self._shows(REGION, name):
            ellipsoid = transformed(np.linalg.inv(estimate.world_to_camera), region.surface(sphere(600).vertices))
        if wide or not self._shows("tumor", name):
            return Target(name, ellipsoid)
        mesh = self._meshes[name][0].moved_to(self._meshes[name][1].under(estimate))
        if site is None:
            return Target(name, ellipsoid, mesh)
        way = site.mark.normal
        if site.behind:
            way = unit(lobes[site.behind].vertices.mean(axis=0) - lobes[site.lobe].vertices.mean(axis=0))
        return Target(name, ellipsoid, mesh, site.mark.position if "marks" in self.layers else None, site.advice, way)
