import gzip
import json
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from support.volumes import ellipsoid, write_volume

from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.volume import grid_spanning
from LungReconLib.anatomy.writing import image_of, write_segmentation
from LungReconLib.core.errors import InputError

GRID = grid_spanning(np.array([[-130, -70, -90], [130, 70, 90]]), 2.0)
RIGHT, LEFT = ellipsoid([70, 5, 0], [50, 60, 80], GRID), ellipsoid([-70, 0, 0], [45, 55, 75], GRID)
NODULE = ellipsoid([80, 20, 30], 9, GRID)
RIGHT_ML, LEFT_ML = 4 / 3 * np.pi * 50 * 60 * 80 / 1000, 4 / 3 * np.pi * 45 * 55 * 75 / 1000


def assert_is_right_lung(lung):
    assert lung.side == "right"
    assert lung.mask().volume_ml() == pytest.approx(RIGHT_ML, rel=0.01)
    assert lung.mask().centroid() == pytest.approx([70, 5, 0], abs=0.6)


def test_a_file_written_by_hand_lands_where_its_header_says(tmp_path):
    voxels = np.zeros((40, 30, 20), np.uint8)
    voxels[10:30, 5:25, 2:18] = 3
    header = (
        "NRRD0004\ntype: uint8\ndimension: 3\nspace: left-posterior-superior\nsizes: 20 30 40\n"
        "space directions: (2,0,0) (0,2,0) (0,0,2)\nencoding: raw\nspace origin: (-100,10,500)\n"
        "Segment0_Name:=right lung\nSegment0_LabelValue:=3\nSegment0_Layer:=0\n\n"
    )
    (tmp_path / "a.seg.nrrd").write_bytes(header.encode() + voxels.tobytes())
    lung, _ = read_lung([tmp_path / "a.seg.nrrd"], None, {})
    assert lung.mask().centroid() == pytest.approx([100 - 19, -10 - 29, 500 + 39])
    assert lung.mask().volume_ml() == pytest.approx(20 * 20 * 16 * 8 / 1000)


@given(
    st.sampled_from(["LPS", "RAS", "SAR", "PIL", "ILA"]),
    st.sampled_from([sitk.sitkUInt8, sitk.sitkInt16, sitk.sitkUInt32, sitk.sitkFloat32]),
    st.sampled_from([".nii.gz", ".nrrd", ".mha", ".nii"]),
)
def test_axis_order_voxel_type_and_format_do_not_matter(tmp_path_factory, orientation, pixel, suffix):
    path = tmp_path_factory.mktemp("variant") / f"lung_right{suffix}"
    image = image_of(RIGHT.holding(RIGHT.voxels.astype(np.uint8)))
    sitk.WriteImage(sitk.Cast(sitk.DICOMOrient(image, orientation), pixel), str(path))
    assert_is_right_lung(read_lung([path], None, {})[0])


@pytest.mark.parametrize("spacing", [(0.8, 0.8, 0.7), (1.0, 1.0, 6.0)])
def test_fine_voxels_and_thick_slices_give_the_same_lung(tmp_path, spacing):
    grid = grid_spanning(np.array([[10, -60, -90], [130, 70, 90]]) / spacing, 1).moved(np.diag([*spacing, 1]))
    path = write_volume(tmp_path / "right lung.nrrd", ellipsoid([70, 5, 0], [50, 60, 80], grid))
    assert_is_right_lung(read_lung([path], None, {})[0])


def test_layers_may_overlap_and_share_a_label_value(tmp_path):
    image = sitk.Compose([image_of(mask.holding(mask.voxels.astype(np.uint8))) for mask in (RIGHT, NODULE)])
    for layer, name in enumerate(["right lung", "Segment_2"]):
        for key, value in {"Name": name, "LabelValue": 1, "Layer": layer}.items():
            image.SetMetaData(f"Segment{layer}_{key}", str(value))
    sitk.WriteImage(image, str(tmp_path / "a.seg.nrrd"))
    lung, _ = read_lung([tmp_path / "a.seg.nrrd"], None, {"segment_2": "tumor"})
    assert_is_right_lung(lung)
    assert lung.nodules["tumor"].centroid() == pytest.approx([80, 20, 30], abs=0.3)
    with pytest.raises(InputError, match="more than one segment"):
        read_lung([tmp_path / "a.seg.nrrd"], None, {"1": "tumor"})


def test_a_segment_with_any_name_is_found_by_its_terminology(tmp_path):
    tags = "TerminologyEntry:List~SCT^123037004^Anatomical Structure~SCT^39607008^Lung~SCT^24028007^Right~Codes~^^~^^|"
    header = {"Segment0_Name": "Segment_1", "Segment0_Tags": tags, "Segment0_LabelValue": 1, "Segment0_Layer": 0}
    assert_is_right_lung(read_lung([write_volume(tmp_path / "a.seg.nrrd", RIGHT, **header)], None, {})[0])


def test_a_label_map_needs_roles_and_says_which_labels_it_has(tmp_path):
    path = write_volume(tmp_path / "map.nrrd", GRID.holding(RIGHT.voxels * 4 + LEFT.voxels * 7))
    with pytest.raises(InputError, match=r"map.nrrd: found no lung.*--role.*label 4.*label 7"):
        read_lung([path], "right", {})
    assert_is_right_lung(read_lung([path], "right", {"4": "lung", "7": "lung"})[0])
    with pytest.raises(InputError, match="'5'"):
        read_lung([path], "right", {"4": "lung", "5": "tumor"})
    with pytest.raises(InputError, match="no such role"):
        read_lung([path], "right", {"4": "lobe"})


def test_names_in_a_nifti_header_extension_are_read(tmp_path):
    plain = write_volume(tmp_path / "plain.nii", GRID.holding(RIGHT.voxels * 2 + LEFT.voxels * 9)).read_bytes()
    table = b'<Label Key="2" Alpha="1"><![CDATA[lung_right]]></Label><Label Key="9"><![CDATA[liver]]></Label>'.ljust(
        120
    )
    header = plain[:108] + struct.pack("<f", 352 + 128) + plain[112:348] + struct.pack("<3i", 1, 128, 0)
    (tmp_path / "total.nii.gz").write_bytes(gzip.compress(header + table + plain[352:]))
    lung, unused = read_lung([tmp_path / "total.nii.gz"], None, {})
    assert_is_right_lung(lung)
    assert unused == ["liver"]


def test_a_folder_of_masks_on_several_grids_among_stray_files(tmp_path):
    write_volume(tmp_path / "lung_right.nii.gz", RIGHT)
    write_volume(tmp_path / "lung_left.nii.gz", LEFT)
    write_volume(tmp_path / "lung_nodules.nrrd", ellipsoid([80, 20, 30], 9, spacing=0.6))
    write_volume(tmp_path / "liver_tumor.nii.gz", ellipsoid([60, 0, 0], 12))
    write_volume(tmp_path / "lung_vessels.nii.gz", GRID)  # empty
    write_volume(tmp_path / "ct.nii.gz", GRID.holding(RIGHT.voxels * -800), np.int16)
    (tmp_path / "._lung_right.nii.gz").write_text("resource fork")
    (tmp_path / "notes.txt").write_text("notes")
    lung, unused = read_lung([tmp_path], None, {})
    assert_is_right_lung(lung)  # the side with the tumor
    assert (list(lung.nodules), lung.trees, unused) == (["tumor"], {}, ["ct", "liver_tumor"])
    assert lung.nodules["tumor"].volume_ml() == pytest.approx(4 / 3 * np.pi * 0.9**3, rel=0.02)


def test_both_lungs_in_one_label_are_split_even_where_they_touch(tmp_path):
    bridge = ellipsoid([0, 20, 0], [45, 4, 4], GRID)
    path = write_volume(tmp_path / "lungs.nrrd", GRID.holding(RIGHT.voxels | LEFT.voxels | bridge.voxels))
    assert_is_right_lung(read_lung([path], "right", {})[0])
    assert read_lung([path], "left", {})[0].mask().volume_ml() == pytest.approx(LEFT_ML, rel=0.01)
    with pytest.raises(InputError, match="--side"):
        read_lung([path], None, {})


def test_vessels_and_tumor_cut_out_of_a_lobe_are_inside_it(lung, phantom):
    for lobe in phantom.lobe_names:
        assert lung.mask(lobe).volume_ml() == pytest.approx(phantom.lobe(lobe).volume_ml(), rel=0.01)
    assert lung.mask("upper").at(lung.nodules["tumor"].points()).all()
    for tree in lung.trees.values():
        points = tree.points()
        assert lung.mask().at(points[phantom.lobes.at(points) > 0]).mean() > 0.97


def test_a_tumor_on_the_pleura_is_part_of_its_lobe(tmp_path):
    bite = ellipsoid([114, 5, 0], 16, GRID)
    write_segmentation(
        tmp_path / "a.seg.nrrd", {"right lung": RIGHT, "tumor": GRID.holding(bite.voxels & RIGHT.voxels)}
    )
    lung, _ = read_lung([tmp_path / "a.seg.nrrd"], None, {})
    assert lung.mask().at(lung.nodules["tumor"].points()).all()


def test_each_nodule_of_this_lung_is_kept_and_islands_are_not(tmp_path, caplog):
    nodules = NODULE.voxels | ellipsoid([60, -20, -30], 5, GRID).voxels | ellipsoid([-70, 0, 0], 12, GRID).voxels
    island = GRID.holding(RIGHT.voxels | ellipsoid([10, 60, 80], 6, GRID).voxels)
    write_segmentation(tmp_path / "a.seg.nrrd", {"right lung": island, "tumor": GRID.holding(nodules)})
    lung, _ = read_lung([tmp_path / "a.seg.nrrd"], "right", {})
    assert [nodule.centroid().round().tolist() for nodule in lung.nodules.values()] == [[80, 20, 30], [60, -20, -30]]
    assert "1 of 3 nodules" in caplog.text
    assert not lung.labels.at(np.array([[10, 60, 80]])).any()


@pytest.mark.parametrize(
    ("segments", "side", "cause"),
    [
        ({"right lung": LEFT, "left lung": RIGHT}, "right", "named right lies on the patient's left"),
        ({"right lung": RIGHT}, "left", "no left lung"),
        ({"lung": RIGHT, "trachea": ellipsoid([0, 0, 50], [9, 9, 38], GRID)}, "left", "right of the trachea"),
        ({"right lung": NODULE}, "right", "measures 3 ml"),
    ],
)
def test_a_lung_that_cannot_be_the_one_meant_is_refused(tmp_path, segments, side, cause):
    write_segmentation(tmp_path / "a.seg.nrrd", segments)
    with pytest.raises(InputError, match=cause):
        read_lung([tmp_path / "a.seg.nrrd"], side, {})


def test_bad_files_are_named_with_their_cause(tmp_path, case):
    (tmp_path / "short.seg.nrrd").write_bytes((case / "ct.seg.nrrd").read_bytes()[:9000])
    (tmp_path / "huge.nrrd").write_text("NRRD0004\ntype: uint8\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n")
    (tmp_path / "lung.stl").write_text("solid lung\nendsolid lung\n")
    write_volume(tmp_path / "scan.nrrd", GRID.holding(RIGHT.voxels * -800), np.int16)
    causes = {"short.seg.nrrd": "cannot be read", "huge.nrrd": "limit", "scan.nrrd": "grey", "none.nrrd": "no such"}
    for name, cause in {**causes, "lung.stl": "label map"}.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_lung([tmp_path / name], "right", {})


def test_inspect_prints_the_structures(lungrecon, case, phantom):
    found = json.loads(lungrecon("inspect", case / "ct.seg.nrrd", "--json").out)
    assert (found["side"], found["unused"]) == ("right", ["ribs"])
    assert list(found["structures"]) == ["upper", "middle", "lower", "arteries", "veins", "airways", "tumor"]
    assert found["structures"]["tumor"]["centroid_ras"] == pytest.approx(phantom.nodule_centre, abs=0.3)
    assert "Not used: ribs" in lungrecon("inspect", case / "ct.seg.nrrd").out


def test_slicers_own_files_give_the_same_lung_with_one_layer_or_two(shared):
    files = sorted((shared / "real-files/slicer-segmentations").glob("*.seg.nrrd"))
    image = sitk.ReadImage(str(files[0]))
    counted_ml = (sitk.GetArrayViewFromImage(image) == 5).sum() * np.prod(image.GetSpacing()) / 1000
    for file in files:
        assert read_lung([file], "right", {})[0].mask().volume_ml() == pytest.approx(counted_ml, rel=0.04)


def test_a_real_nodule_is_found_where_its_makers_put_it(shared):
    folder = shared / "real-files/structures-medrad/nodule-b"
    lung, _ = read_lung([folder], None, {"pleuralBoundary": "lung"})
    assert list(lung.trees) == ["vessels", "airways"]
    assert np.linalg.norm(lung.nodules["tumor"].centroid() - np.loadtxt(folder / "target.txt")) < 3
