import numpy as np
import pytest
import slicer
import vtk
from support.volumes import LEFT, RIGHT, assert_is_right_lung, write_volume

from LungReconLib.anatomy.isosurfaces import surfaces_of
from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.core.errors import InputError
from LungReconLib.core.mesh import Mesh, sphere
from LungReconLib.scene.nodes import polydata

BALL = sphere(3000)
LUNG, TUMOR = BALL.moved_to(BALL.vertices * [50, 60, 80] + [70, 5, 0]), BALL.moved_to(BALL.vertices * 9 + [80, 20, 30])
WRITERS = {".stl": vtk.vtkSTLWriter, ".obj": vtk.vtkOBJWriter, ".ply": vtk.vtkPLYWriter, ".vtk": vtk.vtkPolyDataWriter}


def write_untagged(path, mesh, space):
    writer = WRITERS[path.suffix.lower()]()
    writer.SetInputData(polydata(mesh.vertices * ([-1, -1, 1] if space == "LPS" else 1), mesh.triangles))
    writer.SetFileName(str(path))
    writer.Write()
    return path


@pytest.fixture(scope="module")
def meshes(lung):
    return surfaces_of(lung)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("space", ["LPS", "RAS"])
def test_slicers_meshes_lie_where_it_had_them(tmp_path, suffix, space):
    for name, mesh in {"right lung": LUNG, "tumor": TUMOR}.items():
        node, storage = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelStorageNode()
        node.SetAndObservePolyData(polydata(mesh.vertices, mesh.triangles))
        storage.SetCoordinateSystem(storage.GetCoordinateSystemFromString(space))
        storage.SetFileName(str(tmp_path / f"{name}{suffix}"))
        assert storage.WriteData(node)
    assert_is_right_lung(lung := read_lung([tmp_path], None, {})[0])
    assert lung.nodules["tumor"].centroid() == pytest.approx([80, 20, 30], abs=0.1)
    assert lung.nodules["tumor"].volume_ml() == pytest.approx(4 / 3 * np.pi * 0.9**3, rel=0.01)


@pytest.mark.parametrize(("space", "suffix"), [("LPS", ".STL"), ("RAS", ".obj"), ("RAS", ".ply"), ("LPS", ".vtk")])
def test_untagged_lobes_tell_their_space(tmp_path, lung, meshes, phantom, space, suffix):
    for name in (*lung.lobes, "tumor"):
        write_untagged(tmp_path / f"{name}{suffix}", meshes[name], space)
    found = read_lung([tmp_path], None, {})[0]
    assert found.side == "right"
    assert found.nodules["tumor"].centroid() == pytest.approx(phantom.nodule_centre, abs=0.3)
    for lobe in lung.lobes:
        assert found.mask(lobe).volume_ml() == pytest.approx(phantom.lobe(lobe).volume_ml(), rel=0.02)


@pytest.mark.parametrize("space", ["LPS", "RAS"])
def test_an_untagged_tree_goes_where_the_lung_is(tmp_path, lung, meshes, phantom, space):
    write_segmentation(tmp_path / "a.seg.nrrd", phantom.lobe_segments())
    write_untagged(tmp_path / "veins.stl", meshes["veins"], space)
    found = read_lung([tmp_path], None, {})[0]
    assert found.trees["veins"].centroid() == pytest.approx(meshes["veins"].centroid(), abs=1)


def test_an_untagged_tumor_is_used_only_if_lps_alone_can_be_meant(tmp_path):
    def centre():
        return read_lung([tmp_path], "right", {})[0].nodules["tumor"].centroid()

    write_volume(tmp_path / "right lung.nrrd", RIGHT)
    write_untagged(tmp_path / "tumor.stl", TUMOR, "RAS")  # or, in LPS, a tumor of the left lung
    with pytest.raises(InputError, match=r"tumor\.stl: does not say whether it is in LPS or RAS.*tumor_LPS\.stl"):
        centre()
    path = write_untagged(tmp_path / "tumor.stl", TUMOR, "LPS")
    assert centre() == pytest.approx([80, 20, 30], abs=0.1)
    write_volume(tmp_path / "left lung.nrrd", LEFT)
    with pytest.raises(InputError, match="does not say"):
        centre()
    write_untagged(path.rename(tmp_path / "tumor_RAS.stl"), TUMOR, "RAS")
    assert centre() == pytest.approx([80, 20, 30], abs=0.1)


@pytest.mark.parametrize(
    ("mesh", "cause"),
    [
        (Mesh(LUNG.vertices, LUNG.triangles[::2]), "open"),
        (LUNG.moved_to(LUNG.vertices / 1000), "millimetres"),
        (LUNG.moved_to(LUNG.vertices * 1000), "millimetres"),
    ],
)
def test_a_surface_without_a_lungs_inside_is_refused(tmp_path, mesh, cause):
    with pytest.raises(InputError, match=f"lung LPS.ply: .*{cause}"):
        read_lung([write_untagged(tmp_path / "lung LPS.ply", mesh, "LPS")], "right", {})


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_mesh_that_is_cut_short_is_refused(tmp_path, suffix):
    content = write_untagged(path := tmp_path / f"lung LPS{suffix}", LUNG, "LPS").read_bytes()
    for share in (0, 0.1, 0.8):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(InputError, match=f"lung LPS{suffix}: "):
            read_lung([path], "right", {})
