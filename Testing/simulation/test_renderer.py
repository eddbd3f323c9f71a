import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from LungReconLib.core.camera import View
from LungReconLib.core.mesh import sphere
from LungReconLib.core.roles import is_lung
from LungReconLib.scope.canvas import rays_of
from LungReconLib.simulation.camera import random_field
from LungReconLib.simulation.dataset import synthetic_pictures
from LungReconLib.simulation.freeform_scenes import abdomen, dissection, flush_lobes, heaped_lobes
from LungReconLib.simulation.materials import MATERIALS
from LungReconLib.simulation.patterns import SIZE, standard_patterns
from LungReconLib.simulation.renderer import render
from LungReconLib.simulation.scene import Part, Scene, tube, wrapped
from LungReconLib.simulation.shading import PAINT_CHANNELS, paint

seeds = st.integers(0, 2**32 - 1)


@given(seeds)
def test_the_truth_of_a_ball_is_where_opencv_projects_it(seed):
    rng, ball = np.random.default_rng(seed), sphere(3000)
    centre, up = rng.uniform(-8, 8, 3), np.array([1.0, 0, 0])
    lobe = Part(ball.moved_to(centre + 15 * ball.vertices), 3, "lung", wrapped(15 * ball.vertices, up))
    pose = View(np.array([20.0, 0, -65]), np.zeros(3), up).strayed(rng.uniform(-5, 5, (1, 6)))[0]
    pinhole, field = random_field(rng)
    picture = render(Scene([lobe, abdomen(rng).parts[-1]]), pose, pinhole, field, standard_patterns(), rng)
    pixel = cv2.projectPoints(centre[None], cv2.Rodrigues(pose[:3, :3])[0], pose[:3, 3], pinhole.matrix, None)[0]
    x, y = np.rint(pixel.ravel()).astype(int)
    assert picture.mask[y, x] in (3, 254)
    lung = picture.mask == 3
    points = pinhole.back_projected(pinhole.pixels()[lung], picture.depth[lung])
    assert np.linalg.norm(points - (pose @ [*centre, 1])[:3], axis=1) == pytest.approx(15, abs=0.1)
    assert not picture.colour[~field].any() and (picture.mask[~field] == 255).all()


@given(seeds)
def test_a_tube_faces_outwards_and_has_a_cylinders_volume(seed):
    start, end = np.random.default_rng(seed).normal(0, 40, (2, 3))
    shares = np.array([0, 1e-6, 1 - 1e-6, 1])[:, None]
    mesh = tube(start + shares * (end - start), np.array([0, 3.0, 3, 0]), 254, "steel").mesh
    assert mesh.volume_ml() == pytest.approx(np.pi * 9 * np.linalg.norm(end - start) / 1000, rel=0.05)


@pytest.mark.parametrize("make", [abdomen, dissection, flush_lobes, heaped_lobes])
def test_only_an_abdomen_and_a_dissection_are_unfamiliar(make):
    rng, pose = np.random.default_rng(0), View(np.array([35.0, 0, 0]), np.zeros(3), np.eye(3)[2]).world_to_camera()
    picture = render(make(rng), pose, *random_field(rng), standard_patterns(), rng)
    assert picture.unfamiliar == (make in (abdomen, dissection))
    assert make is not abdomen or not is_lung(picture.mask).any()


def test_patterns_tile_without_a_seam():
    for pattern in standard_patterns().mipmaps[:, : SIZE**2].reshape(-1, SIZE, SIZE) / 65535:
        for picture in (pattern, pattern.T):
            steps = np.abs(np.diff(picture, axis=0, append=picture[:1])).mean(axis=1)
            assert steps[-1] <= 1.3 * steps[:-1].max()


@pytest.mark.parametrize("name", MATERIALS)
def test_a_material_is_a_possible_reflectance_and_differs_each_time(name):
    rng, uv, colours = np.random.default_rng(0), np.indices((32, 32), np.float32).transpose(1, 2, 0), []
    for _ in range(20):
        paint(
            painted := np.zeros((32, 32, PAINT_CHANNELS), np.float32),
            np.ones((32, 32)),
            uv,
            MATERIALS[name](standard_patterns(), rng),
        )
        assert np.isfinite(painted).all() and painted[..., :3].min() >= 0
        colours.append(painted[..., :3].mean(axis=(0, 1)))
    assert np.std(np.log(colours), axis=0).min() > 0.1


def test_the_data_set_has_every_kind_of_view_and_a_seed_repeats_it():
    pictures = list(synthetic_pictures(150, np.random.default_rng(2)))
    lung = np.array([is_lung(x.mask).sum() / x.field.sum() for x in pictures])
    angles = [2 * np.degrees(np.arctan(np.hypot(*rays_of(x.pinhole))[x.field].max())) for x in pictures]
    assert min(angles) < 60 and max(angles) > 110
    assert 0.03 < (lung == 0).mean() < 0.35 and ((lung > 0.1) & (lung < 0.9)).mean() > 0.5
    assert 0.3 < np.mean([(x.mask == 254).any() for x in pictures]) < 0.7
    assert any(x.ribbed.any() and (~x.ribbed & (x.mask == 0)).mean() > 0.2 for x in pictures)
    assert np.array_equal(next(synthetic_pictures(150, np.random.default_rng(2))).colour, pictures[0].colour)
