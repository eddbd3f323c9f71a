from dataclasses import replace

import numpy as np
import pytest

from LungReconLib.anatomy.isosurfaces import surfaces_of
from LungReconLib.anatomy.lung import read_lung
from LungReconLib.api.planning import LungFiles, plan_for
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import transformed
from LungReconLib.deformation.interior import collapse_of
from LungReconLib.deformation.meshes import DeformableMeshes
from LungReconLib.planning.ports import propose_view
from LungReconLib.registration.warp import spline_through
from LungReconLib.storage.model import load_model

MEAN = np.ones(1)


@pytest.fixture(scope="module")
def layouts(model):
    return load_model(model).layouts


@pytest.fixture(scope="module")
def collapse(lung, layouts):
    return collapse_of(lung, layouts, "lobes")


def mean_error(collapse, phantom):
    errors = []
    for lobe in phantom.lobe_names:
        points = phantom.lobe(lobe).points(8)
        errors += [*np.linalg.norm(points + collapse.modes_at(points)[0] - phantom.collapsed(points, lobe), axis=1)]
    return np.mean(errors)


def test_the_papers_layout_has_402_vertices_and_796_triangles(lung, layouts):
    paper = collapse_of(lung, layouts, "paper")
    assert paper.parts == {"upper": ("upper", "middle"), "lower": ("lower",)}
    assert (len(paper.surfaces.mesh.vertices), len(paper.surfaces.mesh.triangles)) == (402, 796)


def test_the_mean_collapse_comes_near_a_new_patients(collapse, phantom):
    assert mean_error(collapse, phantom) < 4  # its points move some 22 mm
    assert 0.3 < collapse.remaining_volume(MEAN) < 0.5


def test_a_larger_patient_elsewhere_collapses_in_proportion(lung, layouts, collapse):
    larger = np.array([[1.2, 0, 0, 50], [0, 1.2, 0, -400], [0, 0, 1.2, 1000], [0, 0, 0, 1]])
    points = lung.labels.points(10)
    found = collapse_of(lung.moved(larger), layouts, "lobes").modes_at(transformed(larger, points))[0]
    assert np.linalg.norm(found - 1.2 * collapse.modes_at(points)[0], axis=1).mean() < 0.5


def test_a_lung_without_lobes_is_a_lung_with_one(case, layouts, phantom):
    whole, _ = read_lung([case / "ct.seg.nrrd"], "right", dict.fromkeys(phantom.lobe_segments(), "lung"))
    collapse = collapse_of(whole, layouts, "paper")
    assert list(collapse.parts) == ["lung"]
    assert mean_error(collapse, phantom) < 5


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ({"right upper lobe": "lower", "right lower lobe": "upper"}, "lower lobe lies above"),
        ({"right lower lobe": "ignore"}, "lower lobe is missing"),
    ],
)
def test_lobes_that_are_not_a_whole_lungs_are_refused(case, roles, cause):
    with pytest.raises(InputError, match=cause):
        plan_for(LungFiles([case / "ct.seg.nrrd"], "right", roles=roles))


def test_no_small_tetrahedron_in_a_lobe_turns_inside_out(collapse, phantom):
    for lobe in phantom.lobe_names:
        corners = (phantom.lobe(lobe).points(4)[:, None] + 0.1 * np.eye(4, 3, -1)).reshape(-1, 3)
        moved = corners + 1.05 * collapse.modes_at(corners, collapse.shares_of_lobe(lobe, len(corners)))[0]
        moved = moved.reshape(-1, 4, 3)
        assert np.linalg.det((moved[:, 1:] - moved[:, :1]) / 0.1).min() > 0.1


def test_a_rough_model_is_smoothed_and_a_folding_one_refused(lung, layouts):
    shape = layouts["paper"]
    rough = replace(shape, modes=shape.modes + np.random.default_rng(0).normal(0, 6, shape.modes.shape))
    collapse = collapse_of(lung, {"paper": rough}, "paper")
    parts = zip(collapse.surfaces.meshes.values(), collapse.surfaces.split(collapse.modes))
    unsmoothed = replace(collapse, splines=[spline_through(mesh.vertices, np.hstack(list(x)), 2) for mesh, x in parts])
    assert unsmoothed.least_volume_ratio(MEAN[None]) < 0 < collapse.least_volume_ratio(MEAN[None])
    mirroring = replace(shape, modes=shape.template.mesh.vertices[None] * [-1.5, 0, 0])
    with pytest.raises(InputError, match="fold"):
        collapse_of(lung, {"paper": mirroring}, "paper")


def test_trees_stay_unbroken_and_the_trachea_stays_still(lung, collapse, phantom):
    structures = {structure.name: structure for structure in DeformableMeshes(surfaces_of(lung), collapse).structures()}
    for role in ("arteries", "veins", "airways"):
        before, after = structures[role].mesh, structures[role].collapsed(MEAN)
        lengths = [np.linalg.norm(np.subtract(*mesh.vertices[before.edges().T]), axis=1) for mesh in (before, after)]
        assert (lengths[1] - lengths[0]).max() < 1.5
        inside = lung.labels.at(before.vertices) > 0
        following = before.vertices[inside] + collapse.modes_at(before.vertices[inside])[0]
        assert np.median(np.linalg.norm(after.vertices[inside] - following, axis=1)) < 0.01
    assert not collapse.modes_at(np.array([[-45.0, -8, 10]])).any()
    tumor = structures["tumor"].collapsed(MEAN).vertices.mean(axis=0)
    assert np.linalg.norm(tumor - phantom.collapsed(phantom.nodule_centre[None], "upper")) < 5


@pytest.mark.parametrize("nodule", [[110, 8, 34], [60, 0, 95], [100, -40, -80], [90, 55, -30]])
def test_the_proposed_port_is_at_the_wall_and_faces_the_nodule(lung, collapse, nodule):
    nodule = np.array(nodule, float)
    view = propose_view(collapse, "right", nodule)
    assert lung.labels.at(view.position + np.array([[0, 0, 0], [12, 0, 0]])).astype(bool).tolist() == [True, False]
    x, y, z = transformed(view.world_to_camera(), nodule + collapse.modes_at(nodule[None])[0, 0])
    assert np.degrees(np.arctan2(np.hypot(x, y), z)) < 25
