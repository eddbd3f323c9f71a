import numpy as np
import pytest
import torch
import vtk
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from LungReconLib.core.camera import Scope, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import replacing
from LungReconLib.core.settings import Settings

VIEW = View(np.array([120.0, 10, -80]), np.array([60.0, -5, 0]), np.array([1.0, 0, 0.4]))
numbers = arrays(float, 6, elements=st.floats(-25, 25))


@given(numbers)
def test_a_strayed_camera_is_the_one_vtk_builds(row):
    right, down, forward = VIEW.world_to_camera()[:3, :3]
    camera = vtk.vtkCamera()
    camera.SetPosition(VIEW.position + row[0] * right + row[1] * down + row[2] * forward)
    camera.SetFocalPoint(VIEW.focal_point + row[3] * right + row[4] * down)
    camera.SetViewUp(VIEW.view_up)
    camera.OrthogonalizeViewUp()
    camera.Roll(row[5])
    matrix = np.reshape(camera.GetViewTransformMatrix().GetData(), (4, 4))
    assert VIEW.strayed(row[None])[0] == pytest.approx(np.diag([1, -1, -1, 1]) @ matrix, abs=1e-6)


@given(numbers)
def test_training_builds_the_same_camera_with_torch(row):
    assert VIEW.strayed(torch.tensor(row[None]), torch).numpy() == pytest.approx(VIEW.strayed(row[None]), abs=1e-9)


def test_resizing_keeps_the_rays_of_the_pictures_corners():
    scope = Scope(640, 480, np.array([[500.0, 0, 300], [0, 520, 250], [0, 0, 1]]))
    small = scope.resized(160, 60).back_projected(np.array([[-0.5, -0.5], [159.5, 59.5]]), 1.0)
    assert small == pytest.approx(scope.back_projected(np.array([[-0.5, -0.5], [639.5, 479.5]]), 1.0))


@pytest.mark.parametrize(
    ("focal_point", "up", "cause"),
    [([0, 0, 0], [1, 0, 0], "coincide"), ([0, 0, 50], [0, 0, 1], "along"), ([0, np.nan, 50], [1, 0, 0], "finite")],
)
def test_a_view_that_fixes_no_camera_is_refused(focal_point, up, cause):
    with pytest.raises(InputError, match=cause):
        View(np.zeros(3), np.array(focal_point, float), np.array(up, float))


def test_the_narrow_range_has_the_papers_total_widths():
    narrow = Settings(camera_range="narrow")
    assert [2 * x for x in narrow.camera_reach("right")] == [25, 25, 15, 15, 15, 0]
    assert [2 * x for x in narrow.camera_reach("left")] == [10, 10, 10, 10, 10, 0]


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "result"
    path.write_text("earlier")
    with pytest.raises(OSError, match="full"), replacing(path) as aside:
        aside.write_text("half")
        raise OSError("disk full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result", "earlier")]


@given(st.lists(st.floats(-40, 40), min_size=6, max_size=6))
def test_a_pose_gives_back_its_camera_numbers(numbers):
    view = View(np.array([110.0, 10, -60]), np.array([60.0, -20, 70]), np.array([1.0, 0, 0]))
    assert view.numbers_for(view.strayed(np.array([numbers]))[0]) == pytest.approx(numbers, abs=1e-6)
