import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.projection import pixel_of

from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.scope.calibration import read_scope, read_view, write_scope
from LungReconLib.scope.field import field_of, lit_part
from LungReconLib.scope.lens import pinhole_for, pinhole_pixels, to_pinhole, undistorted_scope
from LungReconLib.scope.optics import scope_for

MATRIX = [[400.0, 0, 330], [0, 410, 170], [0, 0, 1]]
SCOPE = Scope(640, 360, np.array(MATRIX), np.array([-0.2, 0.05, 0.002, -0.001, 0]))


@st.composite
def scopes(draw):
    fx, cx, cy = draw(st.floats(350, 600)), draw(st.floats(280, 360)), draw(st.floats(150, 210))
    matrix = np.array([[fx, 0, cx], [0, fx * draw(st.floats(0.92, 1.08)), cy], [0, 0, 1]])
    return Scope(640, 360, matrix, np.array([draw(st.floats(-0.3, 0.1)), draw(st.floats(0, 0.08)), 0.002, -0.001, 0]))


def projected(scope, ray):
    return pixel_of([*ray, 1], scope)


rays = st.tuples(st.floats(-0.4, 0.4), st.floats(-0.18, 0.18))


@given(scopes(), rays, st.booleans())
def test_a_spot_in_the_frame_lands_on_its_ray_in_the_pinhole_picture(scope, ray, small):
    pinhole = pinhole_for(scope, 180, 120) if small else undistorted_scope(scope)
    spot = np.exp(-((scope.pixels() - projected(scope, ray)) ** 2).sum(axis=2) / 32).astype(np.float32)
    picture = to_pinhole(spot, scope, pinhole)
    centre = np.einsum("yx,yxc->c", picture, pinhole.pixels()) / picture.sum()
    assert centre == pytest.approx(projected(pinhole, ray), abs=0.15)


@given(scopes(), rays)
def test_a_drawing_goes_back_to_where_the_lens_puts_its_ray(scope, ray):
    pinhole = undistorted_scope(scope)
    pixels, at = pinhole_pixels(scope, pinhole), tuple(projected(scope, ray))
    found = [cv2.getRectSubPix(np.ascontiguousarray(pixels[..., axis]), (1, 1), at).item() for axis in range(2)]
    assert found == pytest.approx(projected(pinhole, ray), abs=0.2)


@given(scopes())
def test_the_pinhole_picture_shows_no_part_of_the_frame_twice(scope):
    columns = to_pinhole(scope.pixels()[..., 0].astype(np.float32) + 1000, scope, undistorted_scope(scope))
    row = columns[len(columns) // 2]
    assert (np.diff(row[row > 1005][2:-2]) > -0.1).all()


@pytest.mark.parametrize("suffix", [".yaml", ".xml", ".json"])
def test_calibrations_in_opencvs_formats(tmp_path, suffix):
    write_scope(tmp_path / f"scope{suffix}", SCOPE)
    assert read_scope(tmp_path / f"scope{suffix}").to_json() == SCOPE.to_json()


def typed(tmp_path, **changes):
    content = {"image_width": 640, "image_height": 360, "camera_matrix": MATRIX, "distortion_coefficients": [0] * 4}
    content = {key: value for key, value in (content | changes).items() if value is not None}
    (tmp_path / "scope.json").write_text(json.dumps(content, indent=1), encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "scope.json"


def test_a_calibration_typed_as_plain_json(tmp_path):
    assert read_scope(typed(tmp_path)).matrix.tolist() == MATRIX


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"image_width": None}, "image_width.*missing"),
        ({"camera_matrix": np.transpose(MATRIX).tolist()}, "camera_matrix must be"),
        ({"distortion_coefficients": [0, 0]}, "distortion_coefficients must be"),
        ({"image_height": "tall"}, "not a number"),
    ],
)
def test_a_wrong_calibration_is_named_with_its_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"scope.json.*{cause}"):
        read_scope(typed(tmp_path, **changes))


def test_a_view_needs_its_three_vectors(tmp_path):
    (tmp_path / "view.json").write_text('{"position": [0, 0, 0], "focal_point": [0, 0, 90], "view_up": [1, 0, 0]}')
    assert read_view(tmp_path / "view.json").scope_angle == 30
    (tmp_path / "view.json").write_text('{"position": [0, 0, 0], "view_up": [1, 0, 0]}')
    with pytest.raises(InputError, match=r"view.json.*focal_point"):
        read_view(tmp_path / "view.json")


def test_a_rescaled_frame_is_handled_and_a_cropped_one_refused():
    assert scope_for(np.zeros((720, 1280, 3), np.uint8), SCOPE).matrix[0].tolist() == [800, 0, 660.5]
    with pytest.raises(InputError, match=r"480×360.*640×360"):
        scope_for(np.zeros((360, 480, 3), np.uint8), SCOPE)


@given(st.integers(300, 340), st.integers(165, 195), st.integers(150, 290))
def test_a_field_of_view_spans_the_circular_field(x, y, radius):
    frame = cv2.circle(np.full((360, 640, 3), 3, np.uint8), (x, y), radius, (150, 60, 60), -1)
    circle = frame[..., 0] > 3
    frame[8:14, 2:20] = 255  # burnt-in text
    cv2.circle(frame, (x, y), 40, (0, 0, 0), -1)  # a shadow
    assert (lit_part(frame) == circle).mean() > 0.985
    scope = scope_for(frame, 90.0)
    assert [*projected(scope, (0, 0)), *projected(scope, (1, 0))] == pytest.approx((x, y, x + radius, y), abs=2)


def test_a_field_that_fills_the_frame_has_no_circle():
    frame = np.full((360, 640, 3), 90, np.uint8)
    assert field_of(frame).circle is None
    assert lit_part(frame).all()
