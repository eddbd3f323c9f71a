import cv2
import numpy as np
import pytest
from support.projection import pixel_of

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import unit
from LungReconLib.core.mesh import sphere
from LungReconLib.rendering.captions import write_captions
from LungReconLib.rendering.graphics import Graphics, Target
from LungReconLib.rendering.overlay import Overlay

SCOPE = Scope(960, 540, np.array([[500.0, 0, 520], [0, 520, 240], [0, 0, 1]]), np.array([-0.25, 0.06, 0.004, 0, 0]))
FRAME = cv2.circle(np.zeros((540, 960, 3), np.uint8), (520, 240), 420, (150, 70, 70), -1)
CLEAR = cv2.resize((FRAME[..., 0] > 0) * np.uint8(255), (320, 180), interpolation=cv2.INTER_NEAREST)


def ball(centre, radius):
    return sphere(300).moved_to(sphere(300).vertices * radius + centre)


def drawn(clear=CLEAR, **content):
    graphics = Graphics({"lower": ball([20, 20, 130], 90)}, **content)
    return Overlay(SCOPE).drawn(FRAME, graphics, np.eye(4), clear, []).astype(int)


def green(picture):
    return picture[..., 1] - picture[..., 0] > 40


def centre_of(region):
    return np.argwhere(region).mean(axis=0)[::-1]


def test_the_tumor_and_points_are_drawn_where_the_lens_puts_them():
    tumor, point = [55, 30, 80], [-25, 35, 90]
    picture = drawn(targets=[Target("", None, ball(tumor, 2))], points={"": np.array(point, float)})
    assert centre_of(green(picture)) == pytest.approx(pixel_of(tumor, SCOPE), abs=0.8)
    assert centre_of(picture.min(axis=2) > 235) == pytest.approx(pixel_of(point, SCOPE), abs=0.8)


def test_a_lobe_is_only_outlined_and_nothing_is_drawn_outside_the_field_or_on_an_instrument():
    changed = (drawn(outlined=["lower"]) != FRAME).any(axis=2)
    assert 0.002 < changed.mean() < 0.03 and not changed[:, 945:].any()
    assert (drawn(CLEAR * 0, solids=[("veins", ball([0, 0, 60], 9))]) == FRAME).all()


def test_deeper_vessels_are_fainter_and_never_hide_the_tumor():
    shallow, deep, behind = [0, 10, 55], [25, 10, 110], [40, 60, 120]
    vessels = [("arteries", ball(centre, 5)) for centre in (shallow, deep, np.array(behind) / 2)]
    picture = drawn(solids=vessels, targets=[Target("", None, ball(behind, 4))])
    (x, y), (far_x, far_y) = pixel_of(shallow, SCOPE).astype(int), pixel_of(deep, SCOPE).astype(int)
    assert picture[y, x, 2] > picture[far_y, far_x, 2] + 60 > FRAME[far_y, far_x, 2] + 65
    assert centre_of(green(picture)) == pytest.approx(pixel_of(behind, SCOPE), abs=2)


def test_without_colour_a_hidden_nodule_a_plain_one_and_a_region_all_differ():
    nodule, (x, y) = ball([0, 0, 80], 8), pixel_of([0, 0, 80], SCOPE).astype(int)
    targets = Target("", None, nodule), Target("", None, nodule, advice="lift"), Target("", nodule.vertices)
    shares = [(drawn(targets=[x_]) != FRAME).any(axis=2)[y - 25 : y + 25, x - 25 : x + 25].mean() for x_ in targets]
    assert shares[0] == 1 and 0.2 < shares[1] < 0.7 and shares[2] == 0


def test_a_line_is_whole_on_the_near_pleura_and_faint_on_the_far_one():
    lobe = sphere(4000).moved_to(sphere(4000).vertices * 90 + [20, 20, 130])
    sight = (lobe.vertices - [20, 20, 130]) @ unit(np.array([20.0, 20, 130]))
    near, far = (drawn(lines=[("margin", lobe.isoline(sight - x))]) for x in (-85, 70))
    assert ((near[..., 1] > 230).sum() > 1000) and (far[..., 1] > 230).sum() == 0 and (far != FRAME).any()


def test_a_nodule_out_of_view_gets_an_arrow_towards_it():
    picture = drawn(targets=[Target("tumor", None, ball([200, 0, 40], 5))])
    assert centre_of(green(picture))[0] > 620


@pytest.mark.parametrize("size", [(540, 960), (720, 720)])
def test_a_long_caption_is_not_cut_off_at_the_edge(size):
    picture = np.zeros((*size, 3), np.uint8)
    write_captions(picture, ["Wedge of tumor: 135 ml inflated, with a 20 mm margin. Crosses arteries. " * 4], {})
    assert picture[:, size[1] * 3 // 4 :].any() and not picture[:, -2:].any()
