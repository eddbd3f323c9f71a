import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from LungReconLib.core.geometry import unit
from LungReconLib.core.mesh import sphere

CENTRE = np.array([10.0, -300, 40])
BALL = sphere(2000).moved_to(CENTRE + 30 * sphere(2000).vertices)


@given(arrays(float, 3, elements=st.floats(-15, 15)))
def test_a_ray_meets_a_ball_where_the_quadratic_says(aim):
    origin = CENTRE + np.array([100, 20, -5])
    direction = unit(CENTRE + aim - origin)
    along = (CENTRE - origin) @ direction
    expected = origin + (along - np.sqrt(30**2 - ((CENTRE - origin) ** 2).sum() + along**2)) * direction
    triangle, weights = BALL.first_hit(origin, direction)
    assert weights @ BALL.vertices[BALL.triangles[triangle]] == pytest.approx(expected, abs=0.2)
    assert BALL.first_hit(origin, -direction) is None


def test_volume_and_centroid():
    assert BALL.volume_ml() == pytest.approx(4 / 3 * np.pi * 27, rel=0.005)
    assert BALL.centroid() == pytest.approx(CENTRE, abs=0.01)
