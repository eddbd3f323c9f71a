import json

import numpy as np
import pytest
import SimpleITK as sitk
from support.volumes import GRID, LEFT, LEFT_ML, NODULE, RIGHT, assert_is_right_lung, ellipsoid, write_volume

from LungReconLib.anatomy.isosurfaces import surfaces_of
from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.core.errors import InputError
from LungReconLib.deformation.interior import check_lobes
from LungReconLib.simulation.phantom import Phantom


def test_a_label_map_needs_roles_and_says_which_labels_it_has(tmp_path):
    path = write_volume(tmp_path / "map.nrrd", GRID.holding(RIGHT.voxels * 4 + LEFT.voxels * 7))
    with pytest.raises(InputError, match=r"map.nrrd: found no lung.*--role.*label 4.*label 7"):
        read_lung([path], "right", {})
    assert_is_right_lung(read_lung([path], "right", {"4": "lung", "7": "lung"})[0])
    with pytest.raises(InputError, match="'5'"):
        read_lung([path], "right", {"4": "lung", "5": "tumor"})
    with pytest.raises(InputError, match="no such role"):
        read_lung([path], "right", {"4": "lobe"})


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


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_lung_alone_tells_its_side_by_its_shape(tmp_path, side):
    other, lobes = {"right": "left", "left": "right"}[side], Phantom(3, side, 3.0).lobes
    whole = lobes.holding(lobes.voxels > 0)
    assert read_lung([write_volume(tmp_path / "lung.nrrd", whole)], None, {})[0].side == side
    with pytest.raises(InputError, match=f"curves as a {side} lung does, so it is not the {other}"):
        read_lung([write_volume(tmp_path / f"{other} lung.nrrd", whole)], other, {})


def test_a_tumor_outside_its_lung_is_refused(tmp_path):
    write_segmentation(path := tmp_path / "a.seg.nrrd", {"right lung": RIGHT, "tumor": ellipsoid([-70, 0, 0], 9, GRID)})
    with pytest.raises(InputError, match="tumor lies outside the right lung"):
        read_lung([path], "right", {})
    assert read_lung([path], "right", {"tumor": "ignore"})[0].nodules == {}


def test_the_lung_without_the_tumor_is_listed_but_not_trained(lungrecon, tmp_path):
    write_segmentation(path := tmp_path / "a.seg.nrrd", {"right lung": RIGHT, "left lung": LEFT, "tumor": NODULE})
    assert "outside this lung" in lungrecon("inspect", path, "--side", "left").err
    printed = lungrecon("train", path, "--side", "left", "--fov", 80, "-o", tmp_path / "p", status=2)
    assert "tumor lies in the other lung" in printed.err


def test_a_tumor_of_countless_specks_is_refused(tmp_path):
    specks = RIGHT.voxels & (np.indices(GRID.voxels.shape) % 4 == 0).all(axis=0)
    write_segmentation(tmp_path / "a.seg.nrrd", {"right lung": RIGHT, "tumor": GRID.holding(specks)})
    with pytest.raises(InputError, match="limit is 500"):
        read_lung([tmp_path / "a.seg.nrrd"], "right", {})


def test_holes_and_tunnels_are_closed_and_a_tree_in_pieces_is_kept(tmp_path):
    holes = ellipsoid([60, 0, -20], 12, GRID).voxels | ellipsoid([70, -20, 20], [200, 2.1, 2.1], GRID).voxels
    twigs = [ellipsoid([70, 30, z], [12, 3, 3], GRID).voxels for z in (-40, 0, 40)]
    segments = {"right lung": GRID.holding(RIGHT.voxels & ~holes), "vessels": GRID.holding(np.any(twigs, axis=0))}
    write_segmentation(tmp_path / "a.seg.nrrd", segments)
    assert_is_right_lung(lung := read_lung([tmp_path / "a.seg.nrrd"], None, {})[0])
    surface, vessels = surfaces_of(lung).values()
    assert len(surface.vertices) - len(surface.triangles) // 2 == 2  # one piece, with no handle
    assert len(vessels.vertices) - len(vessels.triangles) // 2 == 6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: {name: mask for name, mask in x.items() if "middle" not in name}, "middle lobe is missing"),
        (lambda x: {name: mask.moved(np.diag([1, -1, 1, 1])) for name, mask in x.items()}, "back to front"),
        (lambda x: {name: mask.within(np.s_[0:110, 0:, 0:]) for name, mask in x.items()}, "cuts the lung off"),
    ],
)
def test_lobes_that_leave_a_gap_or_are_mirrored_or_cut_off_are_refused(tmp_path, change, cause):
    write_segmentation(tmp_path / "a.seg.nrrd", change(Phantom().lobe_segments()))
    with pytest.raises(InputError, match=cause):
        check_lobes(read_lung([tmp_path / "a.seg.nrrd"], "right", {})[0])
