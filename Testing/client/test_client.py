import subprocess
from pathlib import Path

import numpy as np

from LungReconLib.client import packages
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.message_files import take_message, write_message

REQUIREMENTS = Path(__file__).parents[2] / "Resources/requirements.txt"


def test_a_message_keeps_arrays_paths_and_values(tmp_path):
    content = {"kind": [Estimate(np.ones(2, np.float32), np.eye(4)), Path("肺"), np.int64(3)], "name": None}
    write_message(tmp_path / "1.npz", content)
    (estimate, path, number), name = take_message(tmp_path / "1.npz").values()
    assert (estimate.coefficients.dtype, estimate.world_to_camera.tolist()) == (np.float32, np.eye(4).tolist())
    assert (path, number, name) == (Path.cwd() / "肺", 3, None)
    assert not list(tmp_path.iterdir())


def test_packages_that_are_absent_or_too_old_are_missing(tmp_path):
    assert packages.missing(REQUIREMENTS, tmp_path) == []
    (tmp_path / "wanted.txt").write_text("# comment\nnumpy>=1.9\nscipy>=1.100\nlungrecon-own>=1.0\n")
    assert packages.missing(tmp_path / "wanted.txt", tmp_path) == ["scipy", "lungrecon-own"]
    (tmp_path / "lungrecon_own-1.2.dist-info").mkdir()
    (tmp_path / "lungrecon_own-1.2.dist-info/METADATA").write_text("Name: lungrecon-own\nVersion: 1.2\n")
    assert packages.missing(tmp_path / "wanted.txt", tmp_path) == ["scipy"]


def test_the_requirements_name_nothing_that_slicer_ships():
    assert not any(name.lower() in REQUIREMENTS.read_text().split("\n", 1)[1] for name in (*packages.SHIPPED, "slicer"))


def test_where_slicers_versions_conflict_the_worker_gets_a_folder_of_its_own(tmp_path):
    calls = []

    def pip_install(arguments):
        calls.append(arguments)
        if "--constraint" in arguments:
            raise subprocess.CalledProcessError(1, "pip")

    packages.install(REQUIREMENTS, tmp_path / "own", tmp_path, pip_install)
    assert f"numpy=={np.__version__}" in Path(calls[0][-1]).read_text()
    assert calls[1][-2:] == ["--target", str(tmp_path / "own")]
