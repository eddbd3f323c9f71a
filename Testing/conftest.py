"""Phantoms, a model and a trained patient, made once for all tests."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

# Two test processes share the cores. Libraries read these as they load.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"))

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.api import planning, training
from LungReconLib.api.patient import load_patient
from LungReconLib.cli.main import main
from LungReconLib.core.camera import View
from LungReconLib.scope.calibration import write_view
from LungReconLib.scope.video import Video
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_files import (
    SCOPE,
    SURVEY_FRAMES,
    VIDEO_SCOPE,
    survey_of,
    write_frames,
    write_pair,
    write_sweep,
)
from LungReconLib.storage.archive import digest
from LungReconLib.worker import lung as worker_lung

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


ROOT = Path(__file__).parents[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a trained patient go to one process."""
    for item in items:
        group = next((x for x in ("desktop", "demo", "study", "fitted") if x in item.fixturenames), None)
        if group:
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Returns a folder that `fill` has filled, in whichever test process asked first."""
    root = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent

    def folder(name, fill):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                (root / name).mkdir()
                fill(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return folder


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "real-files").is_dir():
        pytest.skip("needs ../shared, whose data belongs to others and is not part of the project")
    return folder


@pytest.fixture(scope="session")
def phantom():
    return Phantom(spacing=1.5)


@pytest.fixture(scope="session")
def case(once, phantom):
    """The phantom's CT, with eight frames and their true poses."""

    def fill(folder):
        write_segmentation(folder / "ct.seg.nrrd", phantom.segments())
        np.save(folder / "poses.npy", write_frames(folder, phantom, SCOPE.resized(480, 270), 8))

    return once("case", fill)


@pytest.fixture(scope="session")
def lung(case):
    return read_lung([case / "ct.seg.nrrd"], "right", {})[0]


@pytest.fixture(scope="session")
def cohort(once):
    def fill(folder):
        for seed in range(1, 6):
            write_pair(folder / f"patient-{seed}", Phantom(seed), frames=3, height_mm=150 if seed == 2 else 300)

    return once("cohort", fill)


def command(*words):
    assert main(list(map(str, words))) == 0


@pytest.fixture(scope="session")
def model(once, cohort):
    return (
        once("model", lambda x: command("build-model", cohort, "--side", "right", "-o", x / "right.model"))
        / "right.model"
    )


@pytest.fixture(scope="session")
def patient(once, case, cohort, model):
    """By the published method."""
    words = [
        "train",
        case / "ct.seg.nrrd",
        "--side",
        "right",
        "--model",
        model,
        "--examples",
        cohort,
        "--method",
        "paper",
    ]
    words += ["--scope", case / "scope.yaml", "--view", case / "view.json", "--range", "narrow", "--pictures", 5000]
    return once("patient", lambda x: command(*words, "-o", x / "case-1")) / "case-1"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The one whole journey, as a user gets it: built into a wheel, and run from outside the checkout."""
    folder = tmp_path_factory.mktemp("installed")
    source, site, pip = folder / "source", folder / "site", [sys.executable, "-m", "pip", "--quiet"]
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "lungrecon-demo", "*.egg-info", "__pyc*")
    )
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *folder.glob("*.whl")], check=True)
    environment = {key: value for key, value in os.environ.items() if key != "DISPLAY"} | {"PYTHONPATH": str(site)}
    words = [site / "bin/lungrecon", "demo", "--stereo", "--pictures", "3000"]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder, done


@pytest.fixture(scope="session", autouse=True)
def plans_are_made_once():
    """For the same lung and model. Many tests need one only to get to what they test."""
    plans, plan_for = {}, planning.plan_for

    def remembered(files, method="fit"):
        paths = [*files.segmentations, files.model, files.cbct, files.transform, files.patient]
        if not all(path.exists() for path in filter(None, paths)):
            return plan_for(files, method)
        key = digest(filter(None, paths), {"": [files.side, files.roles, files.titles, method, list(map(bool, paths))]})
        plans[key] = plans.get(key) or plan_for(files, method)
        return plans[key]

    with patch.object(training, "plan_for", remembered), patch.object(worker_lung, "plan_for", remembered):
        yield plan_for


@pytest.fixture(scope="session")
def views(tmp_path_factory, case):
    """The case's view, and one from a high port towards the base."""
    second = tmp_path_factory.mktemp("views") / "base.json"
    write_view(second, View(np.array([118.0, 0, 30]), np.array([80.0, -5, -50]), np.array([1.0, 0, 0])))
    return case / "view.json", second


@pytest.fixture(scope="session")
def fitted(once, case, views):
    """By the default method, with no cohort and no example: the phantom's frames have a look that it never met."""
    words = ["train", case / "ct.seg.nrrd", "--side", "right", "--scope", case / "scope.yaml", "--pictures", 4000]
    words += ["--view", views[0], "--view", views[1]]
    return once("fitted", lambda x: command(*words, "-o", x / "case-2.patient")) / "case-2.patient"


@pytest.fixture
def lungrecon(capsys):
    """Runs the command, checks its exit status, and returns what it printed."""

    def run(*words, status=0):
        capsys.readouterr()
        found = main([str(word) for word in words])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


@pytest.fixture
def estimate(lungrecon, fitted, tmp_path):
    """By the default method. Returns the frames of estimates.json."""

    def run(source, *words):
        lungrecon("estimate", fitted, source, *words, "-o", tmp_path / "out")
        return json.loads((tmp_path / "out/estimates.json").read_text())["frames"]

    return run


@pytest.fixture(scope="session")
def pretrained():
    """Fetched once into Hugging Face's cache."""
    from LungReconLib.core.errors import InputError
    from LungReconLib.networks.pretrained import download

    try:
        download(None)
    except InputError as error:
        pytest.skip(f"needs the outlining models: {error}")


@pytest.fixture(scope="session")
def sweep(once, phantom):
    """A video of the case, and its true poses."""
    folder = once("sweep", lambda x: np.save(x / "poses.npy", write_sweep(x / "sweep.mp4", phantom, VIDEO_SCOPE, 44)))
    return folder / "sweep.mp4", np.load(folder / "poses.npy")


@pytest.fixture(scope="session")
def survey(demo, phantom):
    """The demo's patient, which has no planned view; its frames, as pairs of eyes; and the true poses and tumors."""
    folder, (poses, _, tumors) = demo[0] / "lungrecon-demo", survey_of(phantom)
    eyes = [[eye.copy() for eye in np.hsplit(x.picture, 2)] for x in Video(folder / "case/survey.mp4").frames()]
    patient = load_patient(folder / "phantom.patient")
    # Live video needs longer than the demo's survey lasts, so part of it is seen again.
    live = [*range(SURVEY_FRAMES), *range(SURVEY_FRAMES - 2, 30, -1), *range(30, SURVEY_FRAMES)]
    return SimpleNamespace(folder=folder, patient=patient, eyes=eyes, poses=poses, tumors=tumors, live=live)
