"""The published method, and what training does for every method."""

import json

import numpy as np
import pytest
from PIL import Image

from LungReconLib.api.patient import load_patient
from LungReconLib.core.geometry import transformed
from LungReconLib.networks.training import Machine


@pytest.fixture
def train(lungrecon, case, model, tmp_path):
    def run(*words, name="patient", side="right", status=0):
        optics = () if "--fov" in words else ("--scope", case / "scope.yaml")
        common = ("train", case / "ct.seg.nrrd", "--side", side, "--model", model, "--pictures", 1000, *optics)
        common += ("--method", "paper")
        return lungrecon(*common, *words, "-o", tmp_path / name, status=status)

    return run


@pytest.fixture
def tumor_error(lungrecon, case, phantom, tmp_path):
    def run(*words):
        lungrecon("estimate", tmp_path / "patient", case / "frames", *words, "--no-overlay", "-o", tmp_path / "out")
        found = [
            frame["points"]["tumor"] for frame in json.loads((tmp_path / "out/estimates.json").read_text())["frames"]
        ]
        tumor = phantom.collapsed(phantom.nodule_centre[None], "upper")[0]
        return np.linalg.norm(
            np.subtract(found, [transformed(pose, tumor) for pose in np.load(case / "poses.npy")]), axis=1
        ).mean()

    return run


def test_training_leaves_a_plot_and_records_what_made_it(patient):
    assert Image.open(patient.with_name("case-1.losses.png")).width > 600
    stored = load_patient(patient)
    assert (stored.label, stored.settings.pictures, stored.settings.seed) == ("Unlabelled case", 5000, 0)
    assert all(len(digest) == 64 for digest in stored.digests.values())


def test_a_seed_gives_the_same_patient_and_another_seed_another(train, case, tmp_path):
    for name, seed in (("a", 3), ("b", 3), ("c", 4)):
        train("--seed", seed, "--pictures", 200, "--label", "x", "--examples", case, name=name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (
        load_patient(tmp_path / "a").estimator.networks.to_bytes()
        != load_patient(tmp_path / "c").estimator.networks.to_bytes()
    )


@pytest.mark.parametrize("half_precision", [True, False])
def test_without_examples_masks_are_needed_and_it_says_so(
    train, tumor_error, lungrecon, case, tmp_path, monkeypatch, half_precision
):
    machine = Machine.fastest()
    if half_precision and not machine.half_precision:
        pytest.skip("this processor has no bfloat16")
    monkeypatch.setattr(Machine, "fastest", lambda: Machine(machine.device, half_precision))
    printed = train("--view", case / "view.json", "--range", "narrow")
    assert "needs a mask" in printed.err
    assert "Training the CNN: 100%" in printed.err
    message = lungrecon("estimate", tmp_path / "patient", case / "frames", "-o", tmp_path / "out", status=2).err
    assert "--masks" in message
    assert tumor_error("--masks", case / "masks") < 7


def test_canny_edges_can_stand_in_for_the_vae(train, tumor_error, case, tmp_path):
    train("--view", case / "view.json", "--range", "narrow", "--translation", "canny")
    assert load_patient(tmp_path / "patient").estimator.networks.translator is None
    assert tumor_error("--masks", case / "masks") < 7


def test_a_field_of_view_stands_in_for_a_calibration(train, tumor_error, case):
    train("--fov", 92, "--view", case / "view.json", "--range", "narrow")  # the phantom's scope spans about that
    assert tumor_error("--masks", case / "masks") < 9


def test_without_a_view_a_port_is_proposed(train, tmp_path):
    assert "Hold the scope at" in train().err
    assert load_patient(tmp_path / "patient").estimator.sampling.camera_reach.tolist() == [20, 20, 15, 25, 25, 25]


def test_bad_requests_are_refused_before_anything_is_written(train, case, tmp_path):
    assert "model of right lungs" in train(side="left", status=2).err
    assert "field of view" in train("--fov", 400, status=2).err
    assert "one view" in train("--view", case / "view.json", "--view", case / "view.json", status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["patient", "patient.losses.png"])
def test_a_file_of_the_users_is_not_overwritten(train, tmp_path, name):
    (tmp_path / name).write_text("operation notes")
    assert "did not write it" in train(status=2).err
    assert (tmp_path / name).read_text() == "operation notes"


def test_training_again_replaces_its_own_files(train, tmp_path):
    for seed in (1, 2):
        train("--pictures", 100, "--seed", seed)
    assert load_patient(tmp_path / "patient").settings.seed == 2


def test_a_view_in_lps_is_refused(train, case, tmp_path):
    view = json.loads((case / "view.json").read_text())
    flipped = {key: (np.array(view[key]) * [-1, -1, 1]).tolist() for key in ("position", "focal_point", "view_up")}
    (tmp_path / "lps.json").write_text(json.dumps(flipped))
    assert "not LPS" in train("--view", tmp_path / "lps.json", status=2).err
