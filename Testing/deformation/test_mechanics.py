from dataclasses import replace

import numpy as np
import pytest

from LungReconLib.anatomy.isosurfaces import decimated, lobe_surface
from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.transforms import write_transform
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.api.planning import LungFiles, plan_for, plan_of
from LungReconLib.core.structure import displaced
from LungReconLib.deformation.chest import Chest
from LungReconLib.deformation.fissures import across_fissures
from LungReconLib.deformation.mechanics import Lobe, collapses, plausible_conditions


class Bench:
    def __init__(self, lung):
        self.chest = Chest.around(lung.labels, lung.side)
        self.meshes = [decimated(lobe_surface(lung.mask(name)), 1000) for name in lung.lobes]
        self.lobes = [Lobe.of(mesh, lung.mask(name).points(3)) for mesh, name in zip(self.meshes, lung.lobes)]
        self.points = np.vstack([lobe.surface for lobe in self.lobes])
        self.conditions = plausible_conditions(self.lobes, self.chest, 8, np.random.default_rng(1))
        self.conditions.giving_way_mm[:], self.conditions.adhesion[:] = 0, np.inf

    def solve(self, **changes):
        return collapses(self.lobes, self.chest, replace(self.conditions, **changes), np.random.default_rng(2))

    def motion(self, **changes):
        return np.hstack([lobe.basis.values(lobe.surface) @ x for lobe, x in zip(self.lobes, self.solve(**changes))])


@pytest.fixture(scope="module")
def bench(lung):
    return Bench(lung)


def test_each_lobe_keeps_the_volume_asked_of_it(bench):
    wanted = np.linspace(0.2, 0.8, 8)
    for mesh, lobe, solved in zip(bench.meshes, bench.lobes, bench.solve(volume_left=np.tile(wanted, (3, 1)).T)):
        volumes = [mesh.moved_to(mesh.vertices + lobe.basis.values(mesh.vertices) @ x).volume_ml() for x in solved]
        assert np.divide(volumes, mesh.volume_ml()) == pytest.approx(wanted, rel=0.2)


def test_the_lung_is_held_at_the_hilum_sags_and_stays_in_the_chest(bench):
    motion, weightless = bench.motion(), bench.motion(weight=np.zeros((8, 3)))
    assert np.linalg.norm(bench.chest.hilum() - [34, -8, 2]) < 22  # where the phantom's bronchus enters
    nearest = np.linalg.norm(bench.points - bench.conditions.hilum[:, None], axis=2).argmin(axis=1)
    lengths = np.linalg.norm(motion, axis=2)
    assert lengths[range(8), nearest].mean() < 0.25 * lengths.mean()
    assert ((motion - weightless).mean(axis=1) @ bench.chest.up < -1).all()
    assert np.percentile(bench.chest.beyond(bench.points + motion)[0], 95) < 3


def test_lobes_slide_unless_fused_and_do_not_pass_through_each_other(bench):
    normals, owner = np.vstack([x.normals for x in bench.lobes]), np.repeat(range(3), len(bench.lobes[0].surface))
    ours, theirs, across = across_fissures(bench.points, normals, owner)
    free, fused = (bench.motion(fused_mm=np.full((8, 3, 3), reach)) for reach in (0, 500))
    assert np.percentile(((free[:, ours] - free[:, theirs]) * across).sum(axis=2), 95) < 3
    slips = [np.linalg.norm(x[:, ours] - x[:, theirs], axis=2).mean() for x in (free, fused)]
    assert slips[1] < 0.75 * slips[0]


def test_an_adhesion_holds_its_part_of_the_pleura(bench):
    outermost = (bench.points @ bench.chest.up).argmax()
    free, stuck = (
        bench.motion(adhesion=np.tile(x, (8, 1)))[:, outermost] for x in ([np.inf] * 3, bench.points[outermost])
    )
    assert np.linalg.norm(stuck, axis=1).mean() < 0.7 * np.linalg.norm(free, axis=1).mean()


def test_more_knowledge_centres_the_model_better_and_narrows_it(case, model, phantom, tmp_path):
    segments, to_ct = phantom.cone_beam()
    write_segmentation(tmp_path / "cbct.seg.nrrd", segments)
    write_transform(tmp_path / "t.tfm", to_ct)
    points, files = phantom.lobe("upper").points(12), LungFiles([case / "ct.seg.nrrd"], "right")
    true, errors, spreads = phantom.collapsed(points, "upper") - points, [], []
    for known in ({}, {"model": model}, {"cbct": tmp_path / "cbct.seg.nrrd", "transform": tmp_path / "t.tfm"}):
        mean, *components = plan_for(replace(files, **known)).collapse.modes_at(points)
        errors.append(np.linalg.norm(mean - true, axis=1).mean())
        spreads.append(np.sqrt(np.square(components).sum(axis=(0, 2))).mean())
    assert errors[2] < min(errors[1], 1.5) and errors[1] < errors[0] < np.linalg.norm(true, axis=1).mean()
    assert spreads[2] < spreads[1] < spreads[0]
    assert (np.divide(errors, spreads) < 1.5).all()


def test_a_lung_without_lobes_collapses_as_one(case):
    roles = {f"right {lobe} lobe": "lung" for lobe in ("upper", "middle", "lower")}
    collapse = plan_of(read_lung([case / "ct.seg.nrrd"], "right", roles)[0], None, None, "fit").collapse
    assert list(collapse.parts) == ["lung"]
    assert 0.3 < collapse.remaining_volume(np.ones(1)) < 0.6
    assert collapse.least_volume_ratio(np.ones((1, 1))) > 0
    vertices = collapse.surfaces.mesh.vertices
    assert displaced(vertices, collapse.modes, np.ones(1)) == pytest.approx(
        vertices + collapse.splines[0].displacements(vertices)[:, :3], abs=0.01
    )
