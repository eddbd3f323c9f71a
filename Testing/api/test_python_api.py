"""The package's top level, as docs/api.md describes it."""

import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.projection import pixel_of

import LungReconLib as lungrecon
from LungReconLib.api import training
from LungReconLib.scope.calibration import read_scope
from LungReconLib.scope.pictures import read_frame
from LungReconLib.simulation.phantom import Phantom


def test_the_manuals_example_runs_as_printed(fitted, case, sweep, phantom, tmp_path, monkeypatch, capsys):
    """Training has its own tests, and is slow. Here it gets its checked arguments, and returns the shared patient."""
    trained, cases = lungrecon.load_patient(fitted), []
    monkeypatch.setattr(training, "_patient_for", lambda given, *_: (cases.append(given) or trained, {}))
    shutil.copytree(case, tmp_path, dirs_exist_ok=True)
    shutil.copy(sweep[0], tmp_path / "survey.mp4")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/api.md").read_text(), re.S)[1], names)
    assert cases[0].lung.side == "right" and not cases[0].views and cases[0].optics.width == 480
    assert (tmp_path / "case.patient").read_bytes() == fitted.read_bytes()
    assert names["picture"].shape == (270, 480, 3) and capsys.readouterr().out.count(" ok ") > 40
    true = sweep[1][-1] @ [*phantom.collapsed(phantom.nodule_centre[None], "upper")[0], 1]
    assert np.linalg.norm(names["result"].points["tumor"] - true[:3]) < 15


def test_a_result_has_what_the_command_writes(estimate, fitted, case, tmp_path):
    (record,) = estimate(case / "frames/003.jpg", "--region-limit", 50)
    result = (
        lungrecon.load_patient(fitted)
        .session(region_limit=50)
        .estimate(read_frame(case / "frames/003.jpg"), name="003")
    )
    assert json.loads(json.dumps(result.record())) == record and result.reason is None
    assert result.points["tumor"] == pytest.approx(record["points"]["tumor"], abs=1e-3)
    assert result.covariances["tumor"] == pytest.approx(np.array(record["covariances"]["tumor"]), abs=1e-3)
    assert np.array_equal(result.overlay(), Image.open(tmp_path / "out/overlays/003.png"))
    assert result.meshes["tumor"].centroid() == pytest.approx(result.points["tumor"], abs=1)
    x, y = np.rint(pixel_of(result.points["tumor"], read_scope(case / "scope.yaml"))).astype(int)
    assert (result.overlay()[y - 3 : y + 4, x - 3 : x + 4].argmax(axis=2) == 1).any()


def test_a_refused_result_has_a_reason_and_no_anatomy(fitted, case):
    patient = lungrecon.load_patient(fitted)
    result = patient.session().estimate(np.zeros((270, 480, 3), np.uint8))
    assert (result.status, result.world_to_camera, result.points, result.meshes) == ("refused", None, {}, {})
    assert "dark" in result.reason and result.overlay().any()
    assert "tumor" not in patient.session(region_limit=2).estimate(case / "frames/003.jpg").meshes


def test_bad_arguments_are_named(fitted, case, tmp_path):
    patient = lungrecon.load_patient(fitted)
    (tmp_path / "notes.txt").write_text("mine")
    for call, words in (
        (lambda: patient.session().estimate(np.zeros((270, 480, 3))), "uint8 RGB"),
        (lambda: patient.session(points={"a": [1, 2]}), "three finite numbers"),
        (lambda: patient.session().video(case / "frames", live=True), "need a video"),
        (lambda: patient.save(tmp_path / "notes.txt"), "did not write it"),
        (lambda: lungrecon.train(case / "ct.seg.nrrd", side="right"), "scope"),
        (lambda: lungrecon.train(case / "ct.seg.nrrd", side="up", fov=80), "not a side"),
    ):
        with pytest.raises(lungrecon.InputError, match=words):
            call()


def test_points_are_registered_as_an_array(cohort):
    folder, phantom = cohort / "patient-1", Phantom(1)
    points = phantom.lobe("upper").points(12)
    scans = folder / "ct.seg.nrrd", folder / "cbct.seg.nrrd"
    moved = lungrecon.register(*scans, side="right", points=points, transform=folder / "cbct_to_ct.tfm")
    assert np.linalg.norm(moved - phantom.collapsed(points, "upper"), axis=1).mean() < 3


def test_every_public_parameter_is_described_and_importing_loads_no_library():
    for name in ("train", "inspect", "register", "build_model", "load_patient"):
        function = getattr(lungrecon, name)
        assert all(f"{parameter}: " in function.__doc__ for parameter in inspect.signature(function).parameters)
    check = "import sys, LungReconLib; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
