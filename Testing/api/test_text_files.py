"""Text files as users save and type them."""

import json

import numpy as np
import pytest

from LungReconLib.anatomy.markups import read_points
from LungReconLib.anatomy.transforms import read_transform
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.scope.calibration import read_scope, read_view, write_scope
from LungReconLib.scope.landmarks import read_landmarks

FCSV = """# Markups fiducial file version = 5.8
# CoordinateSystem = RAS
# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID
1,12.5,2,3,0,0,0,1,1,1,0,a,,,2,0
2,0,0,0,0,0,0,1,1,1,0,never placed,,,0,0
"""
YAML = """%YAML:1.0
image_width: 640
image_height: 480
camera_matrix: [500, 0, 320, 0, 500, 240, 0, 0, 1]
distortion_coefficients: [-0.25, 12.5, 0, 0]
"""
TFM = """#Insight Transform File V1.0
#Transform 0
Transform: AffineTransform_double_3_3
Parameters: 1 0 0 0 1 0 0 0 1 12.5 2 3
FixedParameters: 0 0 0
"""
MARKUPS = {"markups": [{"coordinateSystem": "RAS", "controlPoints": [{"label": "a", "position": [12.5, 2, 3]}]}]}
VIEW = {"position": [1, 2, 3], "focal_point": [40, 5, 6], "view_up": [0, 0, 1], "scope_angle": 12.5}
# Each file has the number 12.5, which its reader is to find.
FILES = {
    "a.fcsv": (FCSV, lambda path: read_points(path).positions[:, 0].item()),
    "a.mrk.json": (json.dumps(MARKUPS, indent=1), lambda path: read_points(path).positions[0, 0]),
    "a.yaml": (YAML, lambda path: read_scope(path).distortion[1]),
    "a.tfm": (TFM, lambda path: read_transform(path)[0, 3]),
    "view.json": (json.dumps(VIEW, indent=1), lambda path: read_view(path).scope_angle),
    "marks.json": ('[{"ct": [12.5, 2, 3],\n"frames": {"0": [1, 2]}}]', lambda x: read_landmarks(x)["0"][0].position[0]),
}
VARIANTS = {
    "as it is": ("", ""),
    "Windows line ends": ("\n", "\r\n"),
    "old Mac line ends": ("\n", "\r"),
    "an exponent": ("12.5", "1.25E+01"),
    "a key in capitals": ("coordinateSystem", "COORDINATESYSTEM"),
    "another key in capitals": ("scope_angle", "Scope_Angle"),
    "a third": ("distortion_c", "Distortion_C"),
    "a value in lower case": ("RAS", "ras"),
}


@pytest.mark.parametrize("name", FILES)
def test_ordinary_variants_give_the_same_value(tmp_path, name):
    text, read = FILES[name]
    for variant, (old, new) in VARIANTS.items():
        for path, encoding in ((tmp_path / name, "utf-8"), (tmp_path / name.upper(), "utf-8-sig")):
            path.write_bytes(text.replace(old, new).encode(encoding))
            assert read(path) == pytest.approx(12.5), variant


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("change", [lambda x: x.replace("12.5", "12,5"), lambda x: x[: x.index("12.5") + 2]])
def test_a_decimal_comma_or_an_early_end_is_never_misread(tmp_path, name, change):
    text, read = FILES[name]
    (tmp_path / name).write_text(change(text))
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("a.fcsv", ",", ";", "commas between them"),
        ("a.fcsv", "# CoordinateSystem = RAS", "", "CoordinateSystem"),
        ("a.mrk.json", '"coordinateSystem"', '"coordinateUnits": "um", "coordinateSystem"', "units are um"),
        ("a.yaml", "image_width", "distortion_model: equidistant\nimage_width", "fisheye"),
        ("a.yaml", "image_height", "\timage_height", "line 3"),
    ],
)
def test_what_would_mean_something_else_is_named(tmp_path, name, old, new, cause):
    text, read = FILES[name]
    (tmp_path / name).write_text(text.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_an_fcsv_is_read_by_its_own_columns(tmp_path):
    (tmp_path / "a.fcsv").write_text('# CoordinateSystem = 1,,\n# columns = label,z,y,x\n"a, b",3,2,1\n,,,\n')
    points = read_points(tmp_path / "a.fcsv")
    assert points.labels == ["a, b"]
    assert np.array_equal(points.positions, [[-1, -2, 3]])


def test_a_focal_length_in_millimetres_is_named(tmp_path):
    write_scope(tmp_path / "a.yaml", Scope(960, 540, np.array([[4.2, 0, 480], [0, 4.2, 270], [0, 0, 1]])))
    with pytest.raises(InputError, match="in millimetres"):
        read_scope(tmp_path / "a.yaml")
