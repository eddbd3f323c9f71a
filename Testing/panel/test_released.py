"""What a released version stored still opens. That version's own code, from git history, writes it."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from LungReconLib.api.patient import load_patient
from LungReconLib.scope.calibration import read_scope, read_view
from LungReconLib.storage import patient as stored
from LungReconLib.storage.archive import digest
from LungReconLib.storage.model import load_model

ROOT, RELEASE = Path(__file__).parents[2], "404511a"
SCRIPT = ROOT / "Testing/support/write_released.py"


@pytest.fixture(scope="module")
def released(request, tmp_path_factory, case, cohort):
    """A release does not change, so what it wrote stays in pytest's cache."""
    folder = request.config.cache.mkdir(f"released-{RELEASE}-{digest([SCRIPT, case / 'ct.seg.nrrd'])[:12]}")
    if (folder / "released.mrb").exists():
        return folder
    packed, checkout = (
        subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True),
        tmp_path_factory.mktemp("x"),
    )
    if packed.returncode:
        pytest.skip(f"needs commit {RELEASE} in the clone's history")
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
        archive.extractall(checkout, filter="data")
    subprocess.run([sys.executable, SCRIPT, checkout, case, cohort, folder], check=True, cwd=folder)
    return folder


@pytest.fixture(scope="module", autouse=True)
def learned_once():
    """The scene holds the same patient as the file."""
    prepare, learned = stored.prepare, []
    with patch.object(
        stored, "prepare", lambda *x: learned[0] if learned else learned.append(prepare(*x)) or learned[0]
    ):
        yield


def test_a_released_model_is_whole_and_collapses_a_lung(released, case, model, logic):
    theirs, ours = load_model(released / "released.model"), load_model(model)
    assert (theirs.side, theirs.pairs, theirs.layouts.keys()) == ("right", 5, ours.layouts.keys())
    with zipfile.ZipFile(released / "released.model") as file:
        arrays = np.load(io.BytesIO(file.read("arrays.npz")))
        assert all(any(np.array_equal(x.modes, y) for y in arrays.values()) for x in theirs.layouts.values())
    logic.set_patient(case / "ct.seg.nrrd")
    left = [logic.open_model(path) and logic.set_collapse(1) for path in (released / "released.model", model)]
    assert left[0] == pytest.approx(left[1], abs=0.01)


def test_a_released_patient_keeps_all_but_what_it_learned(released, case, desktop, lungrecon, tmp_path, caplog):
    path = released / "released.patient"
    before, patient = path.read_bytes(), load_patient(path)
    assert "give them again" in caplog.text and path.read_bytes() == before
    assert (patient.label, patient.side, patient.settings.camera_range) == ("Released", "right", "narrow")
    assert patient.optics.matrix == pytest.approx(read_scope(case / "scope.yaml").matrix)
    assert patient.estimator.views[0].position == pytest.approx(read_view(case / "view.json").position, abs=0.01)

    assert "Train it again now" in lungrecon("check", path, "--weights", tmp_path, status=2).out

    caplog.clear()
    patient.save(tmp_path / "again")
    assert load_patient(tmp_path / "again").estimator.calibration == patient.estimator.calibration
    assert not caplog.text
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "again") as new:
        assert [json.loads(x.read("manifest.json"))["version"] for x in (old, new)] == [1, 3]
        theirs, ours = (np.load(io.BytesIO(x.read("arrays.npz"))) for x in (old, new))
        assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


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
