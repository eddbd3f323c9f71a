import cv2
import numpy as np
import pytest
from support.projection import pixel_of

from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.mesh import sphere
from LungReconLib.core.structure import Structure
from LungReconLib.rendering.overlay import Overlay

SCOPE = Scope(960, 540, np.array([[500.0, 0, 520], [0, 520, 240], [0, 0, 1]]), np.array([-0.25, 0.06, 0.004, 0, 0]))
FRAME = cv2.circle(np.zeros((540, 960, 3), np.uint8), (520, 240), 420, (150, 70, 70), -1)
SHIFT = np.array([5.0, -3, 2])


def ball(role, centre, radius):
    mesh = sphere(300)
    return Structure(role, role, mesh.moved_to(mesh.vertices * radius + centre - SHIFT), np.tile(SHIFT, (1, 300, 1)))


def drawn(*structures, points=None):
    structures = [ball("lower", [20, 20, 130], 90), *structures]
    return (
        Overlay(SCOPE).drawn(FRAME, structures, Estimate(np.ones(1), np.eye(4)), points or {}, ["caption"]).astype(int)
    )


def centre_of(region):
    region[:, :250] = False  # the legend
    return np.argwhere(region).mean(axis=0)[::-1]


def test_the_tumor_and_points_are_drawn_where_the_lens_puts_them():
    tumor, point = [55, 30, 80], [-25, 35, 90]
    picture = drawn(ball("tumor", tumor, 2), points={"": np.array(point, float)})
    assert centre_of(picture[..., 1] - picture[..., 0] > 40) == pytest.approx(pixel_of(tumor, SCOPE), abs=0.7)
    assert centre_of(picture.min(axis=2) > 235) == pytest.approx(pixel_of(point, SCOPE), abs=0.7)


def test_the_frame_shows_through_the_lobe_and_is_untouched_elsewhere():
    picture = drawn()
    assert 0 < np.abs(picture[300, 600] - FRAME[300, 600]).max() < 30
    assert (picture[60:400, :130] == FRAME[60:400, :130]).all()
    assert (picture[:, 945:] == 0).all()


def test_deeper_vessels_are_fainter_and_never_hide_the_tumor():
    shallow, deep, behind = [0, 10, 55], [25, 10, 110], [40, 60, 120]
    vessels = [ball("arteries", centre, 5) for centre in (shallow, deep, np.array(behind) / 2)]
    picture = drawn(*vessels, ball("tumor", behind, 4))
    (x, y), (far_x, far_y) = pixel_of(shallow, SCOPE).astype(int), pixel_of(deep, SCOPE).astype(int)
    assert picture[y, x, 2] > picture[far_y, far_x, 2] + 80 > drawn()[far_y, far_x, 2] + 85
    assert centre_of((picture[..., 1] > 200) & (picture[..., 2] < 130)) == pytest.approx(
        pixel_of(behind, SCOPE), abs=1.5
    )


def test_with_the_lobes_hidden_a_tree_is_not_faint():
    tree = ball("arteries", [0, 0, 80], 10)
    alone = Overlay(SCOPE).drawn(FRAME, [tree], Estimate(np.ones(1), np.eye(4)), {}, [])
    assert alone[240, 520, 2] > 220
