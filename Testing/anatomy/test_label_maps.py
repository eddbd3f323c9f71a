import gzip
import struct

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from support.volumes import (
    GRID,
    LEFT,
    NODULE,
    RIGHT,
    assert_is_right_lung,
    ellipsoid,
    write_sheared_nifti,
    write_volume,
)

from LungReconLib.anatomy.isosurfaces import surfaces_of
from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.volume import grid_spanning
from LungReconLib.anatomy.writing import image_of
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import unit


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


def test_bad_files_are_named_with_their_cause(tmp_path, case):
    (tmp_path / "short.seg.nrrd").write_bytes((case / "ct.seg.nrrd").read_bytes()[:9000])
    (tmp_path / "huge.nrrd").write_text("NRRD0004\ntype: uint8\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n")
    (tmp_path / "lung.stl").write_text("solid lung\nendsolid lung\n")
    write_volume(tmp_path / "scan.nrrd", GRID.holding(RIGHT.voxels * -800), np.int16)
    causes = {"short.seg.nrrd": "cannot be read", "huge.nrrd": "limit", "scan.nrrd": "grey", "none.nrrd": "no such"}
    for name, cause in {**causes, "lung.stl": "no surface"}.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_lung([tmp_path / name], "right", {})


def nifti(voxels=RIGHT.voxels, dtype=np.uint8, **options):
    return nibabel.Nifti1Image(voxels.astype(dtype), GRID.index_to_ras, dtype=dtype, **options)


@given(st.sampled_from([1e-3, 0.02, -0.3]), st.booleans())
def test_a_sheared_nifti_lies_where_its_sform_says(tmp_path_factory, shear, qform):
    path = tmp_path_factory.mktemp("sheared") / "lung_right.nii.gz"
    assert_is_right_lung(read_lung([write_sheared_nifti(path, [70, 5, 0], [50, 60, 80], shear, qform)], None, {})[0])


def test_niftis_as_other_programs_write_them(tmp_path):
    scaled, in_metres, qform_only = nifti(RIGHT.voxels * 3.0, np.float64), nifti(), nifti()
    scaled.set_data_dtype(np.int16)  # so 3 comes back as 3.00000005
    in_metres.set_sform(np.diag([1e-3, 1e-3, 1e-3, 1]) @ GRID.index_to_ras)
    in_metres.header.set_xyzt_units("meter")
    qform_only.set_qform(GRID.index_to_ras, 1)
    qform_only.set_sform(None, 0)
    big_endian = nifti(dtype=">i4", header=nibabel.Nifti1Header(endianness=">"))
    others = nifti(RIGHT.voxels[..., None]), nifti(np.where(RIGHT.voxels, 1, np.nan), np.float32), nifti(dtype=np.int64)
    for image in (scaled, in_metres, qform_only, big_endian, *others):
        nibabel.save(image, tmp_path / "lung_right.nii.gz")
        assert_is_right_lung(read_lung([tmp_path], None, {})[0])
    assert_is_right_lung(read_lung([(tmp_path / "lung_right.nii.gz").rename(tmp_path / "RightLung.GZ")], None, {})[0])


def test_a_file_that_could_lie_in_two_places_is_refused(tmp_path):
    nowhere, both = nibabel.Nifti1Image(RIGHT.voxels.astype(np.uint8), None), nifti()
    both.set_qform(np.diag([-1, -1, 1, 1]) @ GRID.index_to_ras, 1, update_affine=False)
    nibabel.save(nowhere, tmp_path / "nowhere.nii")
    nibabel.save(both, tmp_path / "both.nii")
    header = "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 50 50 50\nencoding: raw\n\n"
    (tmp_path / "bare.nrrd").write_bytes(header.encode() + b"\1" * 50**3)
    for name, cause in {"nowhere.nii": "which way", "bare.nrrd": "which way", "both.nii": "qform and sform"}.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_lung([tmp_path / name], "right", {"1": "lung"})


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix):
    content = write_volume(path := tmp_path / f"right lung{suffix}", RIGHT).read_bytes()
    for share in (0, 0.01, 0.6):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(InputError, match=f"lung{suffix}: cannot be read"):
            read_lung([tmp_path], "right", {})


def test_a_nifti_with_a_wrong_checksum_is_refused(tmp_path):
    content = bytearray(write_volume(path := tmp_path / "right lung.nii.gz", RIGHT).read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="cannot be read"):
        read_lung([path], "right", {})


def test_dicom_is_sent_to_slicers_importers(tmp_path):
    write_volume(tmp_path / "seg.dcm", RIGHT).rename(tmp_path / "IM0001")
    for path in (tmp_path, tmp_path / "IM0001"):
        with pytest.raises(InputError, match=r"is DICOM.*QuantitativeReporting.*SlicerRT"):
            read_lung([path], "right", {"1": "lung"})


def test_slices_of_a_centimetre_leave_no_terraces(tmp_path):
    grid = grid_spanning(np.array([[10, -60, -9], [130, 70, 9]]), 1).moved(np.diag([1, 1, 10, 1]))
    path = write_volume(tmp_path / "right lung.nrrd", ellipsoid([70, 5, 3], [50, 60, 80], grid))
    (mesh,) = surfaces_of(read_lung([path], None, {})[0]).values()
    true = unit((mesh.vertices - [70, 5, 3]) / np.square([50, 60, 80]))
    assert np.degrees(np.arccos((true * mesh.vertex_normals()).sum(axis=1).clip(-1, 1))).mean() < 6
