from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.projection import pixel_of

from LungReconLib.core.camera import Scope
from LungReconLib.scope.canvas import on_canvas
from LungReconLib.scope.field import clear_part, field_of, lit_part
from LungReconLib.scope.optics import FieldChanged, anchored, scope_for
from LungReconLib.scope.pictures import read_frame
from LungReconLib.scope.video import Video

SCOPE = Scope(640, 360, np.array([[400.0, 0, 330], [0, 410, 170], [0, 0, 1]]), np.array([-0.2, 0.05, 0, 0, 0]))
TISSUE = cv2.resize(
    np.random.default_rng(0).uniform(70, 200, (20, 30, 1)) * [1, 0.5, 0.45], (640, 360), interpolation=2
)


def framed(x, y, radius, squash=1.0, black=2):
    inside = np.hypot(*np.moveaxis((SCOPE.pixels() - [x, y]) / [1, squash], 2, 0)) < radius
    noise = np.random.default_rng(1).normal(0, 1.5, TISSUE.shape) * inside[..., None]
    return (np.where(inside[..., None], TISSUE, black) + noise).clip(0, 255).astype(np.uint8), inside


@given(
    st.floats(280, 360), st.floats(150, 210), st.floats(140, 270), st.sampled_from([1, 0.75, 1.33]), st.integers(0, 30)
)
def test_the_circle_is_found_whatever_the_black_and_the_pixels_shape(x, y, radius, squash, black):
    frame, inside = framed(x, y, radius, squash, black)
    circle = field_of(frame).circle
    assert [*circle.centre, circle.radii[0]] == pytest.approx([x, y, radius], abs=1.5)
    assert (lit_part(frame) == inside).mean() > 0.99


@pytest.mark.parametrize("black", [0, 16])
@pytest.mark.parametrize("radius", [250, 2000])
def test_black_bars_are_outside_even_with_a_logo_against_the_picture(black, radius):
    frame, inside = framed(320, 180, radius, black=black)
    frame[:40] = frame[-30:] = black
    inside[:40] = inside[-30:] = False
    frame[10:40, 300:340] = 200
    assert (lit_part(frame) == inside).mean() > 0.99
    assert not lit_part(frame)[:38].any()


def test_burnt_in_text_and_logos_are_no_part_of_what_is_looked_at():
    frame, inside = framed(320, 180, 280)
    clean = frame.copy()
    assert np.array_equal(clear_part(clean), lit_part(clean))
    cv2.putText(frame, "DOE Jane 1961-04-02", (20, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1)
    cv2.putText(frame, "LIGHT 80", (380, 320), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (60, 255, 60), 1)
    cv2.circle(frame, (480, 90), 18, (0, 140, 255), -1)
    cv2.rectangle(frame, (150, 250), (220, 290), (235, 235, 235), -1)
    assert not clear_part(frame)[(frame != clean).any(axis=2)].any()
    assert clear_part(frame)[inside].mean() > 0.85
    assert on_canvas(frame, None, SCOPE).colour[..., 1].max() < 130


@given(st.floats(-30, 30), st.floats(-25, 25), st.floats(0.75, 1.15))
def test_the_calibration_follows_a_field_that_is_moved_and_zoomed(dx, dy, zoom):
    calibration = anchored(SCOPE, framed(322, 175, 220)[0])
    followed, point = scope_for(framed(322 + dx, 175 + dy, 220 * zoom)[0], calibration), [0.3, -0.2, 1]
    wanted = (pixel_of(point, SCOPE) - [322, 175]) * zoom + [322 + dx, 175 + dy]
    assert pixel_of(point, followed) == pytest.approx(wanted, abs=1.2)


def test_a_rim_that_comes_or_goes_is_refused():
    with pytest.raises(FieldChanged, match="zoom out"):
        scope_for(framed(320, 180, 2000)[0], replace(SCOPE, rim=np.array([320, 180, 220.0])))
    with pytest.raises(FieldChanged, match="another size"):
        scope_for(framed(320, 180, 220)[0], replace(SCOPE, rim=np.zeros(3)))


def test_a_field_far_off_the_calibrations_centre_makes_it_a_guess():
    assert not scope_for(framed(325, 175, 220)[0], SCOPE).guessed
    moved = scope_for(framed(290, 190, 220)[0], SCOPE)
    assert moved.guessed
    assert moved.matrix[:2, 2] == pytest.approx([290, 190], abs=1)


def test_the_field_of_real_frames_and_video(shared):
    for path in (shared / "real-files/liver-frames").glob("*_mask.png"):
        found, true = clear_part(read_frame(path.with_name(path.name.replace("_mask", "")))), np.array(Image.open(path))
        found, true = found[true != 255], true[true != 255] > 0
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.99, path.name
    frames = Video(shared / "real-files/liver-clip/endo.mp4").frames()
    assert np.ptp([field_of(x.picture).circle.radii for x in frames if x.index % 5 == 0]) < 2
