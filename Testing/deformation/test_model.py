import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from LungReconLib.core.mesh import sphere
from LungReconLib.deformation.model import Surfaces, carried, fit_model, leave_one_out
from LungReconLib.registration.warp import spline_through

BALL = sphere(60)
small = arrays(float, (3, 3), elements=st.floats(-0.3, 0.3))


def lung_of(radii, centre=(0, 0, 0), lobe_shift=0.0):
    mesh = BALL.moved_to(BALL.vertices * radii + centre + lobe_shift)
    return Surfaces({"lung": mesh}, np.array(centre, float), np.diag(radii))


@given(arrays(float, 3, elements=st.floats(30, 120)), arrays(float, 3, elements=st.floats(-10, 10)))
def test_shrinking_towards_the_hilum_stays_that_in_a_lung_of_any_shape(radii, lobe_shift):
    source, target = lung_of([50.0, 70, 100]), lung_of(radii, (200, -30, 800), lobe_shift)
    hilum = np.array([-0.8, 0.1, 0])

    def shrinking(lung):
        return -0.25 * (lung.mesh.vertices - lung.centre - lung.spread @ hilum)

    assert carried(shrinking(source), source, target) == pytest.approx(shrinking(target), abs=1e-6)


def test_components_are_those_of_the_sample_covariance():
    rng, lung = np.random.default_rng(0), lung_of([50.0, 70, 100])
    fields = rng.normal(size=(9, 2)) * [5, 1] @ rng.normal(size=(2, 180)) + rng.normal(size=180)
    pairs = [lung] * 9, list(fields.reshape(9, 60, 3))
    model, errors = fit_model(*pairs), list(leave_one_out(*pairs).values())
    components = model.modes[1:].reshape(-1, 180)
    assert model.modes[0].ravel() == pytest.approx(fields.mean(axis=0))
    assert components.T @ components == pytest.approx(np.cov(fields.T), abs=1e-6)
    variances = np.linalg.eigvalsh(np.cov(fields.T))[::-1]
    assert model.variance_explained == pytest.approx(variances[:2] / variances.sum())
    missed = (fields[0] - fields[1:].mean(axis=0)).reshape(60, 3)
    assert errors[0].mean_mm == pytest.approx(np.linalg.norm(missed, axis=1).mean())
    assert errors[0].components_mm == pytest.approx(0, abs=1e-6)


def test_the_pair_left_out_has_no_part_in_its_own_model():
    fields = np.random.default_rng(0).normal(size=(4, 60, 3))
    errors = leave_one_out([lung_of([50.0, 70, 100])] * 4, list(fields))
    assert all(error.components_mm > 0.7 * error.mean_mm for error in errors.values())


@given(small, st.floats(0, 500))
def test_the_interior_follows_an_affine_surface_exactly(strain, smoothing):
    surface, inside = 60 * BALL.vertices + 300, np.random.default_rng(0).uniform(270, 330, (20, 3))
    spline = spline_through(surface, surface @ strain.T + 4, smoothing)
    assert spline.displacements(inside) == pytest.approx(inside @ strain.T + 4, abs=1e-6)
    assert spline.jacobians(inside) == pytest.approx(np.broadcast_to(np.eye(3) + strain, (20, 3, 3)), abs=1e-6)


def test_jacobians_match_finite_differences():
    rng = np.random.default_rng(0)
    spline, points = spline_through(60 * BALL.vertices, rng.normal(0, 3, (60, 3)), 2), rng.uniform(-30, 30, (20, 3))
    differences = np.stack(
        [(spline(points + step) - spline(points - step)) / 2e-3 for step in 1e-3 * np.eye(3)], axis=2
    )
    assert spline.jacobians(points) == pytest.approx(differences, abs=1e-5)
