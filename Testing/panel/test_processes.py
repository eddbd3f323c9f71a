import subprocess
import sys
from pathlib import Path
from urllib.request import url2pathname

import psutil
import pytest

from LungReconLib.client import packages
from LungReconLib.client.jobs import Cancelled
from LungReconLib.client.worker import Worker, WorkerError
from LungReconLib.core.errors import InputError

pytestmark = pytest.mark.usefixtures("real_workers")


def workers():
    return [x for x in psutil.Process().children(recursive=True) if x.status() != psutil.STATUS_ZOMBIE]


def gone(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(running, processes))


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """As in Slicer, where PythonSlicer only starts the real Python."""
    script = tmp_path / "PythonSlicer"
    script.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


@pytest.fixture
def training(launcher, logic, case, open_panel, desktop):
    logic.set_patient(case / "ct.seg.nrrd")
    logic.set_scope(70)
    logic.confirm_view()
    user = open_panel()
    user.press("header4")
    user.press("trainButton", wait=False)
    desktop.run_until(lambda: "Simulating" in user.ui.progressLabel.text)
    process = psutil.Process(logic.session.jobs.asked[0].process.pid)
    user.processes = [process, *process.children()]
    assert len(user.processes) == 2
    return user


def test_cancel_ends_the_whole_process_tree(training, desktop):
    training.press("cancelButton")
    desktop.run_until(lambda: gone(training.processes), seconds=2)
    assert training.message == "Training was cancelled."
    assert training.ui.trainButton.enabled


def test_a_worker_that_dies_gives_a_message_and_the_next_run_works(training, logic, model, desktop):
    training.processes[1].kill()
    training.settle()
    assert "stopped unexpectedly" in training.message
    logic.open_model(model)
    logic.train(pictures=1000, method="paper", callback=lambda job: None)
    desktop.run_until(lambda: "Training the CNN, about" in training.ui.progressLabel.text)
    assert 40 < training.ui.progressBar.value < 100 and not training.ui.trainButton.enabled
    plot = desktop.scene.GetSingletonNode("LungReconPlot", "vtkMRMLPlotViewNode")
    assert plot.GetPlotChartNode().GetNthPlotSeriesNode(0).GetTableNode().GetNumberOfRows() > 30
    training.settle()
    assert training.states()[3] == "✓ trained, needs masks"


def test_a_worker_may_die_in_any_step(logic, case, monkeypatch):
    steps, ask = ["for_slicer", "inspect", "plan", "margins"], Worker.ask

    def ask_and_kill(worker, step, *arguments):
        ask(worker, step, *arguments)
        if steps[:1] == [step.split(":")[1]]:
            worker.process.kill()

    monkeypatch.setattr(Worker, "ask", ask_and_kill)
    while steps:
        with pytest.raises(WorkerError, match="stopped unexpectedly"):
            logic.wait() if logic.store.nodes("segmentation") else logic.set_patient(case / "ct.seg.nrrd")
        steps.pop(0)
    logic.wait()
    assert 0.2 < logic.set_collapse(1) < 0.8
    assert len(logic.store.nodes("margin")) == 1


@pytest.mark.parametrize("end", ["close the scene", "quit"])
def test_closing_leaves_no_process_and_no_patient_data(training, desktop, end):
    running = workers()
    desktop.scene.Clear() if end == "close the scene" else desktop.emit("aboutToQuit()")
    desktop.run_until(lambda: gone(running), seconds=2)
    assert not list(Path(desktop.temporaryPath).iterdir())


def test_a_worker_ends_when_slicer_is_killed(launcher, desktop, tmp_path):
    code = (
        "import pathlib, time; from LungReconLib.client.worker import Worker;"
        f"worker = Worker('PythonSlicer', pathlib.Path({str(tmp_path)!r}));"
        "worker.ask('long_jobs:sample', [worker.folder], {})\n"
        "while not worker.replies(): time.sleep(0.01)\n"
        "print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        tree = psutil.Process(host.pid).children(recursive=True)
        host.kill()
    assert len(tree) == 2
    desktop.run_until(lambda: gone(tree), seconds=2)


def test_a_callback_gets_the_result_or_the_error(logic, desktop, model, tmp_path):
    ended = []
    for path in (model, tmp_path / "none.model"):
        assert not logic.open_model(path, callback=ended.append).done
    desktop.run_until(lambda: len(ended) == 2)
    assert ended[0].result["pairs"] == 5
    assert "no such file" in str(ended[1].error)
    logic.open_model(model, callback=ended.append)
    logic.cancel()
    assert isinstance(ended[2].error, Cancelled)


def test_missing_packages_are_installed_only_on_request(logic, open_panel, desktop, monkeypatch):
    missing, torch_requests = ["numba", "torch"], []
    monkeypatch.setattr(packages, "missing", lambda *_: list(missing))

    class PyTorchUtilsLogic:
        def installTorch(self, askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
            torch_requests.append(torchVersionRequirement)
            missing.clear()

    user = open_panel()
    assert "numba, torch" in user.ui.installLabel.text
    assert user.ui.loadSampleButton.toolTip == "Install the missing packages first."
    monkeypatch.setattr(desktop, "consent", False)
    user.press("installButton")
    assert desktop.installed == []
    desktop.consent = True
    user.press("installButton")
    assert "PyTorch extension" in user.message
    assert "numpy==" in Path(url2pathname(desktop.installed[0][-1].removeprefix("file://"))).read_text()
    monkeypatch.setitem(sys.modules, "PyTorchUtils", type(sys)("PyTorchUtils"))
    sys.modules["PyTorchUtils"].PyTorchUtilsLogic = PyTorchUtilsLogic
    user.press("installButton")
    assert torch_requests == [">=2.6"]
    assert user.ui.loadSampleButton.enabled
    assert not user.ui.installBox.visible


def test_a_package_that_is_there_and_does_not_load_brings_install_back(logic, open_panel, case, tmp_path, monkeypatch):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()  # all that is left of an install that broke off
    monkeypatch.setattr("LungReconLib.panel.desktop.own_packages_folder", lambda: tmp_path)
    monkeypatch.setattr(logic.session.jobs, "broken", [])
    user = open_panel()
    with pytest.raises(InputError, match="do not load: torch"):
        logic.outline(case / "frames/000.jpg")
    assert user.ui.installBox.visible and "torch" in user.ui.installLabel.text
