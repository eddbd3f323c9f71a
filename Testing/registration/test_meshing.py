from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.volumes import ellipsoid

from LungReconLib.core.geometry import transformed, unit
from LungReconLib.core.mesh import sphere
from LungReconLib.registration.body import body_of
from LungReconLib.registration.cuts import Coverage, coverage_of
from LungReconLib.registration.meshing import Template, wrap
from LungReconLib.simulation.phantom import Phantom


def assert_closed(mesh):
    edges = Counter(map(tuple, mesh.edges().tolist()))
    assert all(count == 1 and edges[b, a] == 1 for (a, b), count in edges.items())
    assert len(mesh.vertices) - len(edges) // 2 + len(mesh.triangles) == 2


@given(st.integers(8, 600))
def test_a_sphere_of_any_size_is_closed_and_faces_outwards(count):
    mesh = sphere(count)
    assert_closed(mesh)
    assert (np.einsum("ij,ij->i", mesh.area_vectors(), mesh.vertices[mesh.triangles[:, 0]]) > 0).all()


def test_surface_samples_are_finer_than_voxels():
    body = body_of(ellipsoid([10, 20, 30], 40, spacing=2.0), Coverage())
    offsets = body.points - [10, 20, 30]
    assert np.abs(np.linalg.norm(offsets, axis=1) - 40).mean() < 0.25
    assert (unit(offsets) * body.normals).sum(axis=1).min() > 0.97


@pytest.mark.parametrize("lobe", ["upper", "middle", "lower"])
def test_a_wrapped_lobe_has_its_volume(phantom, lobe):
    fit = wrap(body_of(phantom.lobe(lobe), Coverage()), 201)
    assert_closed(fit.mesh)
    assert fit.distance_mm < 1
    assert fit.mesh.volume_ml() == pytest.approx(phantom.lobe(lobe).volume_ml(), rel=0.02)


def test_a_template_lands_on_the_same_places_of_a_stretched_lobe(phantom):
    template = wrap(body_of(phantom.lobe("lower"), Coverage()), 402).mesh
    stretch = np.array([[1.15, 0, 0.05, 40], [0, 0.9, 0, -300], [0, 0.08, 1.1, 900], [0, 0, 0, 1]])
    fitted = Template(template).fitted_to(body_of(phantom.lobe("lower").moved(stretch), Coverage())).mesh
    assert np.linalg.norm(fitted.vertices - transformed(stretch, template.vertices), axis=1).mean() < 2.5


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_whole_lung_cropped_to_its_extent_has_no_cut(side):
    lobes = Phantom(3, side).lobes
    assert coverage_of(lobes.holding(lobes.voxels > 0).cropped().padded(1)).cuts == ()


@pytest.mark.parametrize(
    "beyond",
    [
        lambda points, centre: points[:, 2] - 60,
        lambda points, centre: -50 - points @ unit(np.array([0.1, -0.15, 1])),
        lambda points, centre: np.linalg.norm((points - centre)[:, :2], axis=1) - 80,
    ],
    ids=["flat", "oblique", "cylinder"],
)
def test_a_cut_is_found_and_is_not_surface(phantom, beyond):
    whole = phantom.lobes.holding(phantom.lobes.voxels > 0)
    cut = whole.holding(whole.voxels.copy())
    cut.voxels[whole.voxels] = beyond(whole.points(), whole.scan_centre) < 0
    body = body_of(cut, coverage_of(cut))
    assert len(body.coverage.cuts) == 1
    assert not whole.at(body.points + 3 * body.normals).any()
