import json

import numpy as np
import pytest
from support.volumes import ellipsoid

from LungReconLib.anatomy.markups import Points, read_points, write_points
from LungReconLib.anatomy.transforms import read_transform, write_transform
from LungReconLib.anatomy.volume import union
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.api.planning import LungFiles, plan_for
from LungReconLib.api.registration import PairFiles, registered
from LungReconLib.core.geometry import affine, transformed
from LungReconLib.simulation.phantom import Phantom


@pytest.fixture
def register(lungrecon, cohort, tmp_path):
    """Registers a phantom of the cohort. Returns the mean error on points all through it, or the message."""

    def run(seed, *words, ct=None, cbct=None, status=0):
        phantom, folder = Phantom(seed), cohort / f"patient-{seed}"
        inflated = {lobe: phantom.lobe(lobe).points(9) for lobe in phantom.lobe_names}
        points = np.concatenate(list(inflated.values()))
        write_points(tmp_path / "p.mrk.json", Points(["same"] * len(points), points))
        scans = (ct or folder / "ct.seg.nrrd", cbct or folder / "cbct.seg.nrrd")
        options = ("--side", "right", "--points", tmp_path / "p.mrk.json", "-o", tmp_path / "moved.mrk.json")
        printed = lungrecon("register", *scans, *options, *words, status=status)
        if status:
            assert not (tmp_path / "moved.mrk.json").exists()
            return printed.err
        truth = np.concatenate([phantom.collapsed(points, lobe) for lobe, points in inflated.items()])
        return np.linalg.norm(read_points(tmp_path / "moved.mrk.json").positions - truth, axis=1).mean()

    return run


@pytest.mark.parametrize("seed", [1, 2], ids=["whole", "cut off"])
def test_points_follow_the_true_collapse(register, cohort, seed):
    assert register(seed, "--transform", cohort / f"patient-{seed}/cbct_to_ct.tfm") < 2


@pytest.mark.parametrize("seed", [1, 2], ids=["whole", "cut off"])
def test_without_a_transform_the_airways_align_the_scans(register, seed):
    assert register(seed) < 2.5


def test_a_cone_beam_ct_without_fissures_registers_as_one_body(register, tmp_path):
    segments, _ = Phantom(1).cone_beam()
    airways = segments.pop("airways")
    write_segmentation(tmp_path / "c.seg.nrrd", {"lung": union(list(segments.values())), "trachea": airways})
    assert register(1, cbct=tmp_path / "c.seg.nrrd") < 4


def test_without_transform_or_airways_the_message_says_what_is_needed(register, tmp_path):
    segments, _ = Phantom(1).cone_beam()
    del segments["airways"]
    write_segmentation(tmp_path / "c.seg.nrrd", segments)
    message = register(1, cbct=tmp_path / "c.seg.nrrd", status=2)
    assert all(word in message for word in ("c.seg.nrrd", "no airways", "--transform"))


def test_a_bare_trachea_does_not_fix_the_pose(register, tmp_path):
    segments, to_ct = Phantom(1).cone_beam()
    airways = segments["airways"]
    airways.voxels[airways.voxels] = transformed(to_ct, airways.points())[:, 2] > 50
    write_segmentation(tmp_path / "c.seg.nrrd", segments)
    assert "--transform" in register(1, cbct=tmp_path / "c.seg.nrrd", status=2)


def test_a_transform_the_wrong_way_round_is_refused(register, cohort, tmp_path):
    write_transform(tmp_path / "t.tfm", np.linalg.inv(read_transform(cohort / "patient-1/cbct_to_ct.tfm")))
    assert "wrong way round" in register(1, "--transform", tmp_path / "t.tfm", status=2)


@pytest.mark.parametrize("move", [(0, 4, 4), (0, 0, 2), (1, -2, 0)])
def test_so_is_a_small_one_that_leaves_the_lung_in_the_chest(register, tmp_path, move):
    (segments, to_ct), shift = Phantom(1).cone_beam(), affine(np.eye(3), np.array(move))
    nearly = {name: mask.moved(np.linalg.inv(shift) @ to_ct) for name, mask in segments.items()}
    write_segmentation(cbct := tmp_path / "c.seg.nrrd", nearly)
    write_transform(tmp_path / "t.tfm", np.linalg.inv(shift))
    assert "wrong way round" in register(1, "--transform", tmp_path / "t.tfm", cbct=cbct, status=2)
    write_transform(tmp_path / "t.tfm", shift)
    register(1, "--transform", tmp_path / "t.tfm", cbct=cbct)


def test_one_that_the_scans_cannot_judge_widens_the_prior_so_that_either_way_holds(phantom, case, tmp_path, caplog):
    (segments, to_ct), shift, spreads = phantom.cone_beam(), affine(np.eye(3), np.array([0, 0, 3])), []
    del segments["airways"]
    for moved in (np.eye(4), shift):
        write_segmentation(
            tmp_path / "c.seg.nrrd", {n: x.moved(np.linalg.inv(moved) @ to_ct) for n, x in segments.items()}
        )
        write_transform(tmp_path / "t.tfm", moved)
        plan = plan_for(
            LungFiles([case / "ct.seg.nrrd"], "right", cbct=tmp_path / "c.seg.nrrd", transform=tmp_path / "t.tfm")
        )
        spreads.append((plan.collapse.modes_at(phantom.nodule_centre[None])[1:, 0, 2] ** 2).sum())
    assert spreads[1] - spreads[0] == pytest.approx(3**2, abs=2) and caplog.text.count("either way round") == 1


def test_a_lobe_of_another_shape_is_refused(register, cohort, tmp_path):
    segments, _ = Phantom(1).cone_beam()
    lower = segments["right lower lobe"]
    lower.voxels[~ellipsoid(lower.centroid(), [60, 8, 60], lower).voxels] = False
    write_segmentation(tmp_path / "c.seg.nrrd", segments)
    transform = cohort / "patient-1/cbct_to_ct.tfm"
    assert "lower lobe fits badly" in register(1, "--transform", transform, cbct=tmp_path / "c.seg.nrrd", status=2)


@pytest.mark.parametrize(("name", "limit_mm"), [("right-03", 3), ("left-01", 5)])
def test_real_lungs_whole_and_cut_off(shared, name, limit_mm):
    truth = json.loads((shared / f"thorax-bench/truth/{name}.json").read_text())
    folder = shared / "thorax-bench/cohort" / truth["side"] / name
    pair = registered(
        PairFiles(*(folder / x for x in ("ct.seg.nrrd", "cbct.seg.nrrd", "cbct_to_ct.tfm"))), truth["side"], {}
    )
    points = np.array(truth["ct"])
    assert pair.cut_off == truth["truncated"]
    assert np.linalg.norm(points + pair.displacements(points) - truth["collapsed"], axis=1).mean() < limit_mm


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({"right upper lobe": "right lower lobe", "right lower lobe": "right upper lobe"}, "lies where the CT has"),
        ({"right upper lobe": "right middle lobe", "right middle lobe": "right upper lobe"}, "lies where the CT has"),
        ({"right lower lobe": "Segment_3"}, "lower lobe is missing"),
        ({"right middle lobe": "Segment_2"}, "middle lobe is missing"),
    ],
)
def test_a_cone_beam_ct_with_other_lobes_is_refused(register, cohort, tmp_path, names, cause):
    write_segmentation(
        tmp_path / "c.seg.nrrd", {names.get(x, x): mask for x, mask in Phantom(1).cone_beam()[0].items()}
    )
    transform = cohort / "patient-1/cbct_to_ct.tfm"
    assert cause in register(1, "--transform", transform, cbct=tmp_path / "c.seg.nrrd", status=2)


def test_a_mistyped_role_is_refused(register):
    assert "'Segmnt_2'" in register(1, "--role", "Segmnt_2=middle", status=2)
