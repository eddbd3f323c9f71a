"""What a released version stored still opens. That version's own code, from git history, writes it."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from LungReconLib.api.patient import load_patient
from LungReconLib.scope.calibration import read_scope, read_view

ROOT, RELEASE = Path(__file__).parents[2], "404511a"


@pytest.fixture(scope="module")
def released(tmp_path_factory, case):
    folder = tmp_path_factory.mktemp("released")
    packed = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if packed.returncode:
        pytest.skip(f"needs commit {RELEASE} in the clone's history")
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
        archive.extractall(folder / "checkout", filter="data")
    script = ROOT / "Testing/support/write_released.py"
    subprocess.run([sys.executable, script, folder / "checkout", case, folder], check=True, cwd=folder)
    return folder


def test_a_released_patient_keeps_all_but_what_it_learned(released, case, desktop, lungrecon, tmp_path, caplog):
    path = released / "released.patient"
    before, patient = path.read_bytes(), load_patient(path)
    assert "give them again" in caplog.text and path.read_bytes() == before
    assert (patient.label, patient.side, patient.settings.camera_range) == ("Released", "right", "narrow")
    assert patient.optics.matrix == pytest.approx(read_scope(case / "scope.yaml").matrix)
    assert patient.estimator.ports[0].view.position == pytest.approx(read_view(case / "view.json").position, abs=0.01)

    assert "Train it again now" in lungrecon("check", path, "--weights", tmp_path, status=2).out

    caplog.clear()
    patient.save(tmp_path / "again")
    assert load_patient(tmp_path / "again").estimator.calibration == patient.estimator.calibration
    assert not caplog.text
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "again") as new:
        assert [json.loads(x.read("manifest.json"))["version"] for x in (old, new)] == [1, 2]
        theirs, ours = (np.load(io.BytesIO(x.read("arrays.npz"))) for x in (old, new))
        assert set(ours) == set(theirs) and all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def test_a_released_scene_shows_its_overlay_and_estimates_without_training_again(
    released, logic, desktop, case, phantom
):
    assert desktop.scene.ReadFromMRB(str(released / "released.mrb"), True)
    desktop.run_until(lambda: logic.session.idle)
    assert logic.status.label == "Released" and logic.status.trained and logic.result()["adjusted_by_hand"]
    job = logic.estimate(case / "frames/003.jpg", callback=lambda job: None)
    logic.wait()
    assert any("another version" in notice for notice in job.notices)
    true = np.load(case / "poses.npy")[3] @ [*phantom.collapsed(phantom.nodule_centre[None], "upper")[0], 1]
    assert np.linalg.norm(job.result["points"]["tumor"] - true[:3]) < 15
