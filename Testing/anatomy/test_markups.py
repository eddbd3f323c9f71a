import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import slicer
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from LungReconLib.anatomy.markups import Points, read_points, write_points
from LungReconLib.anatomy.transforms import read_transform, write_transform
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import affine
from LungReconLib.scene.headless import HeadlessSlicer
from LungReconLib.scene.nodes import add_points

POINTS = {"tumor": np.array([10.5, -20, 30]), 'dye, "blue"': np.array([1.0, 2, 3])}


@pytest.fixture
def scene(tmp_path):
    host = HeadlessSlicer(str(tmp_path))
    yield host.scene


def stored(scene, storage_class, path):
    storage = scene.AddNewNodeByClass(storage_class)
    storage.SetFileName(str(path))
    return storage


@pytest.mark.parametrize("system", ["LPS", "RAS"])
@pytest.mark.parametrize(
    ("storage_class", "name"),
    [("vtkMRMLMarkupsJsonStorageNode", "p.mrk.json"), ("vtkMRMLMarkupsFiducialStorageNode", "p.fcsv")],
)
def test_points_saved_by_slicer_are_read(scene, tmp_path, storage_class, name, system):
    storage = stored(scene, storage_class, tmp_path / name)
    storage.SetCoordinateSystem(getattr(storage, f"CoordinateSystem{system}"))
    assert storage.WriteData(add_points(scene, "points", POINTS))
    points = read_points(tmp_path / name)
    assert points.labels == list(POINTS)
    assert points.positions == pytest.approx(np.array(list(POINTS.values())))


def test_slicer_reads_our_points(scene, tmp_path):
    write_points(tmp_path / "p.mrk.json", Points(list(POINTS), np.array(list(POINTS.values()))))
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    assert stored(scene, "vtkMRMLMarkupsJsonStorageNode", tmp_path / "p.mrk.json").ReadData(node)
    assert slicer.util.arrayFromMarkupsControlPoints(node) == pytest.approx(np.array(list(POINTS.values())))


@given(st.lists(st.sampled_from(["a", "a (2)", "b", "", "肺"]), min_size=1, max_size=8))
def test_repeated_labels_lose_no_point(labels):
    named = Points(labels, np.arange(len(labels) * 3).reshape(-1, 3)).by_name()
    assert len(named) == len(labels)
    assert all(named[label][0] == 3 * labels.index(label) for label in labels)


def test_points_that_were_never_placed_are_skipped(tmp_path):
    points = [{"label": "a", "position": [1, 2, 3]}, {"label": "b", "position": "", "positionStatus": "undefined"}]
    (tmp_path / "p.json").write_text(json.dumps({"markups": [{"controlPoints": points}]}), encoding="utf-8-sig")
    assert read_points(tmp_path / "p.json").positions.tolist() == [[-1, -2, 3]]


@pytest.mark.parametrize("text", ["", "{}", '{"markups": []}', '{"markups": [{"controlPoints": [{"position": [1]}]}]}'])
def test_a_file_without_points_is_named(tmp_path, text):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(InputError, match=r"p\.json"):
        read_points(tmp_path / "p.json")


@pytest.mark.parametrize("name", ["t.tfm", "t.h5"])
def test_a_transform_saved_by_slicer_is_the_matrix_it_shows(scene, tmp_path, name):
    matrix = affine(Rotation.from_rotvec([0.2, -0.4, 1.5]).as_matrix(), np.array([10, -20, 300]))
    node = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    assert stored(scene, "vtkMRMLTransformStorageNode", tmp_path / name).WriteData(node)
    assert read_transform(tmp_path / name) == pytest.approx(matrix, abs=1e-6)


@pytest.mark.parametrize("name", ["t.tfm", "t.h5"])
def test_transforms_are_read_in_several_threads_as_a_cohort_is(tmp_path, name):
    write_transform(tmp_path / name, matrix := affine(np.eye(3), np.array([1, 2, 3])))
    with ThreadPoolExecutor(4) as pool:
        assert np.allclose(list(pool.map(read_transform, [tmp_path / name] * 1000)), matrix)


@given(arrays(float, 3, elements=st.floats(-3, 3)), arrays(float, 3, elements=st.floats(-500, 500)))
def test_transforms_survive_writing(tmp_path_factory, turn, shift):
    path, matrix = tmp_path_factory.mktemp("t") / "t.tfm", affine(Rotation.from_rotvec(turn).as_matrix(), shift)
    write_transform(path, matrix)
    assert read_transform(path) == pytest.approx(matrix, abs=1e-6)


def test_a_mirroring_transform_is_refused(tmp_path):
    write_transform(tmp_path / "t.tfm", np.diag([-1.0, 1, 1, 1]))
    with pytest.raises(InputError, match="mirrors"):
        read_transform(tmp_path / "t.tfm")
