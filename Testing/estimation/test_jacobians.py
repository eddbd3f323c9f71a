"""Analytic derivatives against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from LungReconLib.core.camera import View
from LungReconLib.core.geometry import affine, transformed
from LungReconLib.estimation.comparison import add_gradients
from LungReconLib.estimation.fit import TWISTS, pose_with_jacobian, twists_of
from LungReconLib.planning.ports import Port
from LungReconLib.tracking import bundle

PORT = Port(View(np.array([120.0, 0, -20]), np.array([80.0, 5, 50]), np.array([1.0, 0, 0])), np.full(6, 20.0))
seeds = st.integers(0, 2**32 - 1)


def differences(function, size, step=1e-4):
    """(outputs, size), about zero."""
    return np.transpose([(function(x) - function(-x)) / (2 * step) for x in step * np.eye(size)])


@given(seeds)
def test_the_gradient_of_a_surface_point_for_pose_lung_and_wall(seed):
    """Edges, depths, map points and landmarks all reach the unknowns through this one chain."""
    rng = np.random.default_rng(seed)
    vertices, numbers = rng.normal(80, 30, (6, 3)), rng.normal(0, 1, 6)
    lung_modes, wall_modes = (rng.normal(0, 3, (3, 3, count)).astype(np.float32) for count in (4, 2))
    corners, weights = np.arange(6, dtype=np.int32).reshape(2, 3), rng.dirichlet([1] * 3, 2).astype(np.float32)
    directions, rows = rng.normal(0, 1, (2, 3)), np.zeros((2, 12), np.float32)

    def residuals(step):
        moved = vertices + np.vstack([lung_modes @ step[6:10], wall_modes @ step[10:]])
        points = (weights[..., None] * moved[corners]).sum(axis=1)
        return (directions * transformed(PORT.poses((numbers + step[:6])[None])[0], points)).sum(axis=1)

    add_gradients(
        rows, corners, weights, directions, vertices, lung_modes, wall_modes, *pose_with_jacobian(PORT, numbers)
    )
    assert rows == pytest.approx(differences(residuals, 12), abs=0.05)


@given(seeds)
def test_twists_are_the_turn_and_shift_that_the_pose_makes(seed):
    numbers = np.random.default_rng(seed).normal(0, 1, 6)
    pose, jacobian = pose_with_jacobian(PORT, numbers)

    def motion(step):
        change = PORT.poses((numbers + step)[None])[0] @ np.linalg.inv(pose)
        return np.append(Rotation.from_matrix(change[:3, :3]).as_rotvec(), change[:3, 3])

    assert twists_of(pose, jacobian) == pytest.approx(differences(motion, 6), abs=0.02)
    assert twists_of(pose, TWISTS @ pose) == pytest.approx(np.eye(6), abs=1e-9)


@given(seeds, st.booleans())
def test_the_reprojection_jacobian_of_bundle_adjustment(seed, on_wall):
    rng = np.random.default_rng(seed)
    pose = affine(Rotation.from_rotvec(rng.normal(0, 0.2, 3)).as_matrix(), rng.normal(0, 5, 3))
    shift, position, jacobian = rng.normal(0, 1, 3), rng.normal([0, 0, 80], 10), np.zeros((2, 12))

    def ray(step):
        view = bundle.Sightings(np.zeros(1, int), np.zeros((1, 2)), np.eye(2)[None], pose, shift)
        view.move(step[:9])
        x, y, z = view.in_camera((position + step[9:])[None], np.array([on_wall]))[0]
        return np.array([x, y]) / z

    assert bundle._linearised.py_func(pose, shift, position, on_wall, np.zeros(2), jacobian) == pytest.approx(
        ray(np.zeros(12))
    )
    assert jacobian == pytest.approx(differences(ray, 12), abs=1e-6)
