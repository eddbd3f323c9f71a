import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.vtk_silhouettes import VtkSilhouettes

from LungReconLib.baseline.contours import Sampling, simulate
from LungReconLib.core.camera import Scope, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.mesh import Mesh, joined, sphere
from LungReconLib.core.progress import silent
from LungReconLib.rendering.raster import rasterize, silhouettes

PINHOLE = Scope(180, 120, np.array([[90.0, 0, 96.3], [0, 105, 55.1], [0, 0, 1]]))
BALL = sphere(201)
# The second reaches past the camera.
LOBES = joined(
    [
        BALL.moved_to(BALL.vertices * [40, 30, 50] + [0, 30, 100]),
        BALL.moved_to(BALL.vertices * [60, 25, 70] + [0, 45, 10]),
    ]
)
VIEW = View(np.zeros(3), np.array([0.0, 10, 100]), np.array([0.0, -1, 0]))


def test_silhouettes_are_vtks_but_for_edge_pixels():
    rng = np.random.default_rng(0)
    displacement, amounts = -0.1 * LOBES.vertices, rng.uniform(0, 1, 60)
    poses = VIEW.strayed(rng.uniform(-30, 30, (60, 6)))  # some of them inside the lung
    ours = silhouettes(LOBES, displacement, amounts, poses, PINHOLE)
    theirs = VtkSilhouettes(LOBES, PINHOLE)(displacement, amounts, poses)
    edges = np.array([cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, None) for mask in theirs])
    assert 0.2 < (theirs > 0).mean() < 0.8
    assert (ours != theirs).mean() < 1e-4
    assert (ours == theirs)[edges == 0].all()


@given(arrays(float, (3, 3), elements=st.integers(-80, 80).map(lambda n: n * 1.013 + 0.37)))
def test_depth_and_weights_are_where_each_ray_meets_the_triangle(corners):
    corners = corners + np.array([0, 0, 40])
    mesh, edges = Mesh(corners, np.array([[0, 1, 2]])), corners[1:] - corners[0]
    normal = np.cross(*edges)
    if abs(normal @ corners[0]) < 100:
        return
    rays = PINHOLE.back_projected(PINHOLE.pixels(), 1.0)
    along = rays @ np.linalg.inv(corners)  # a ray meets the triangle if it is a positive mix of the corners
    raster = rasterize(mesh, np.eye(4), PINHOLE)
    assert raster.covered[(along > 1e-9).all(axis=2)].all()
    assert not raster.covered[(along < -1e-9).any(axis=2)].any()
    hits = rays[raster.covered] * raster.depth[raster.covered, None]
    assert np.allclose(raster.interpolated(mesh, corners)[raster.covered], hits, atol=1e-2)


def test_the_nearer_surface_wins_and_a_closed_mesh_has_no_cracks():
    meshes = [BALL.moved_to(BALL.vertices * radius + [0, 0, z]) for radius, z in ((10, 50), (500, 0))]
    raster = rasterize(joined(meshes), np.eye(4), PINHOLE)
    assert raster.covered.all()
    assert raster.depth[55, 96] == pytest.approx(40, abs=0.3)


def test_simulated_pictures_cover_the_range_and_all_show_an_outline():
    sampling = Sampling(VIEW, np.array([10.0, 25, 10, 10, 10, 0]))
    result = simulate(LOBES, 0 * LOBES.vertices, sampling, PINHOLE, 700, np.random.default_rng(0), silent)
    assert result.contours.any(axis=(1, 2)).all()
    assert np.ptp(result.parameters, axis=0) == pytest.approx([2, 2, 2, 2, 2, 0, 2], abs=0.25)
    assert sampling.omegas(result.parameters).min() == pytest.approx(0.95, abs=0.002)
    assert result.contours[(result.masks > 40) & (result.masks < 215)].min() > 200


def test_a_view_that_faces_away_is_refused():
    away = Sampling(View(np.zeros(3), np.array([0.0, -100, 0]), np.array([0.0, 0, 1])), np.full(6, 5.0))
    with pytest.raises(InputError, match="does not show from the planned view"):
        simulate(LOBES, 0 * LOBES.vertices, away, PINHOLE, 200, np.random.default_rng(0), silent)
