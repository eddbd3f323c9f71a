import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from LungReconLib.client import packages
from LungReconLib.client.workspace import Workspace, remove_abandoned
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.files import replacing
from LungReconLib.core.message_files import take_message, write_message

REQUIREMENTS = Path(__file__).parents[2] / "Resources/requirements.txt"


def test_a_message_keeps_arrays_paths_and_values(tmp_path):
    content = {"kind": [Estimate(np.ones(2, np.float32), np.eye(4)), Path("肺"), np.int64(3)], "name": None}
    write_message(tmp_path / "1.message", content)
    (estimate, path, number), name = take_message(tmp_path / "1.message").values()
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
    calls, own = [], tmp_path / "Jürgen/own"

    def pip_install(arguments):
        calls.append(arguments)
        if "--constraint" in arguments:
            raise subprocess.CalledProcessError(1, "pip")
        Path(os.environ["PIP_TARGET"], f"install {len(calls)}").mkdir(parents=True)

    packages.install([REQUIREMENTS], own, tmp_path, pip_install)
    assert f"numpy=={np.__version__}" in (tmp_path / "constraints.txt").read_text()
    packages.install([REQUIREMENTS, REQUIREMENTS.with_name("outline-requirements.txt")], own, tmp_path, pip_install)
    assert {"numba>=0.61", "transformers>=5.0"} <= set(calls[2]) and [x.name for x in own.iterdir()] == ["install 3"]
    assert all(word.isascii() for call in calls for word in call)


def test_the_workspace_of_a_killed_slicer_is_removed_and_a_running_ones_is_not(tmp_path):
    code = "import os; from LungReconLib.client.workspace import Workspace; x = Workspace('.'); os._exit(9)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path)
    running = Workspace(tmp_path)
    assert len(list(tmp_path.glob("LungRecon-*"))) == 2
    remove_abandoned(tmp_path)
    assert list(tmp_path.glob("LungRecon-*")) == [running.path]
    running.remove()


def test_a_file_is_written_in_a_folder_that_is_as_open_as_its_own(tmp_path):
    (tmp_path / "usual").mkdir()
    with replacing(tmp_path / "a") as aside:
        aside.touch()
        assert aside.parent.stat().st_mode == (tmp_path / "usual").stat().st_mode
