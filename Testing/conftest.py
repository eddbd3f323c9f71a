"""Phantoms, a model and a trained patient, made once for all tests."""

import json
import os
from pathlib import Path

# Two test processes share the cores. Libraries read these as they load.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"))

import numpy as np
import pytest
from hypothesis import settings

from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.cli.main import main
from LungReconLib.core.camera import View
from LungReconLib.scope.calibration import write_view
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_files import SCOPE, write_frames, write_pair, write_sweep

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a trained patient go to one process."""
    for item in items:
        if {"fitted", "desktop", "study"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("panel" if "desktop" in item.fixturenames else "api"))


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "real-files").is_dir():
        pytest.skip("needs ../shared, whose data belongs to others and is not part of the project")
    return folder


@pytest.fixture(scope="session")
def phantom():
    return Phantom(spacing=1.5)


@pytest.fixture(scope="session")
def case(tmp_path_factory, phantom):
    """The phantom's CT, with eight frames and their true poses."""
    folder = tmp_path_factory.mktemp("case")
    write_segmentation(folder / "ct.seg.nrrd", phantom.segments())
    np.save(folder / "poses.npy", write_frames(folder, phantom, SCOPE.resized(480, 270), 8))
    return folder


@pytest.fixture(scope="session")
def lung(case):
    return read_lung([case / "ct.seg.nrrd"], "right", {})[0]


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for seed in range(1, 6):
        write_pair(folder / f"patient-{seed}", Phantom(seed), frames=3, height_mm=150 if seed == 2 else 300)
    return folder


@pytest.fixture(scope="session")
def model(tmp_path_factory, cohort):
    path = tmp_path_factory.mktemp("model") / "right.model"
    assert main(["build-model", str(cohort), "--side", "right", "-o", str(path)]) == 0
    return path


@pytest.fixture(scope="session")
def patient(tmp_path_factory, case, cohort, model):
    path = tmp_path_factory.mktemp("patient") / "case-1"
    words = ["train", case / "ct.seg.nrrd", "--side", "right", "--model", model, "--examples", cohort]
    words += ["--scope", case / "scope.yaml", "--view", case / "view.json", "--range", "narrow", "-o", path]
    assert main([*map(str, words), "--method", "paper", "--pictures", "5000"]) == 0
    return path


@pytest.fixture(scope="session")
def views(tmp_path_factory, case):
    """The case's view, and one from a high port towards the base."""
    second = tmp_path_factory.mktemp("views") / "base.json"
    write_view(second, View(np.array([118.0, 0, 30]), np.array([80.0, -5, -50]), np.array([1.0, 0, 0])))
    return case / "view.json", second


@pytest.fixture(scope="session")
def fitted(tmp_path_factory, case, views):
    """By the default method, with no cohort and no example: the phantom's frames have a look that it never met."""
    path = tmp_path_factory.mktemp("fitted") / "case-2"
    words = ["train", case / "ct.seg.nrrd", "--side", "right", "--scope", case / "scope.yaml", "--pictures", 4000]
    assert main([*map(str, words), "--view", str(views[0]), "--view", str(views[1]), "-o", str(path)]) == 0
    return path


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
def sweep(tmp_path_factory, phantom):
    """A video of the case, and its true poses."""
    path = tmp_path_factory.mktemp("sweep") / "sweep.mp4"
    return path, write_sweep(path, phantom, SCOPE.resized(640, 360), 44)
