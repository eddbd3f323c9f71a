import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from LungReconLib.core.mesh import sphere
from LungReconLib.core.uncertainty import Region, Uncertainty


@given(st.integers(0, 10**6))
def test_a_region_holds_95_of_100_points_that_are_truly_turned_shifted_and_deformed(seed):
    rng = np.random.default_rng(seed)
    point, components = rng.normal([0, 0, 90], 25), rng.normal(0, 2, (4, 1, 3))
    root = rng.standard_normal((10, 10)) * np.array([0.01] * 3 + [1] * 3 + [0.3] * 4)[:, None]
    draws = rng.standard_normal((4000, 10)) @ root.T
    moved = Rotation.from_rotvec(draws[:, :3]).apply(point + draws[:, 6:] @ components[:, 0]) + draws[:, 3:6]
    moved += rng.normal(0, 1.5, moved.shape)
    region = Region(point, Uncertainty(root @ root.T, 1.5, "").covariances(point[None], components)[0])
    assert np.mean([region.holds(x) for x in moved[:1500]]) == pytest.approx(0.95, abs=0.025)
    assert region.covariance == pytest.approx(np.cov(moved.T), abs=0.1 * region.covariance.max())


def test_a_region_is_stated_and_drawn_at_its_size():
    region = Region(np.array([0.0, 0, 80]), np.diag([2.0, 3, 8]) ** 2)
    assert region.sentence("tumor", 25, 30) == "tumor: 95% sure within a radius of 23 mm (8 across, 22 in depth)"
    assert "Wider than its 20 mm margin" in region.sentence("tumor", 20, 30)
    assert "Not drawn" in region.sentence("tumor", 25, 20)
    assert np.ptp(region.surface(sphere(2000).vertices), axis=0) / 2 == pytest.approx([5.6, 8.4, 22.4], abs=0.1)
