"""The real module in the stand-in desktop, with a worker in the same process unless a test asks for real ones."""

import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
from support.desktop import Desktop
from support.inline_worker import InlineWorker
from support.pythonqt import FileDialog

from LungReconLib.api import training
from LungReconLib.api.patient import load_patient
from LungReconLib.client.worker import Worker
from LungReconLib.planning.ports import SearchSpace


@pytest.fixture(scope="session")
def desktop(tmp_path_factory):
    desktop = Desktop(tmp_path_factory.mktemp("Slicer é"))
    desktop.module = desktop.load_module(Path(__file__).parents[2] / "LungRecon/LungRecon.py")
    with patch("LungReconLib.panel.session.Worker", InlineWorker):
        yield desktop
    desktop.emit("aboutToQuit()")


@pytest.fixture
def real_workers(desktop, monkeypatch):
    monkeypatch.setattr("LungReconLib.panel.session.Worker", Worker)


@contextmanager
def trained_as(fitted):
    """This phantom has been trained on. That estimator stands in for each training, which is listed here."""
    estimator, asked = load_patient(fitted).estimator, []

    def by_default(plan, views, examples, settings, progress):
        asked.append((views, examples, settings))
        space = SearchSpace.of(estimator.space.chest, views, settings)
        return replace(estimator, space=space), {"Segmentation network": [{"step": 1, "classes": 1.0}]}

    with patch.object(training, "_by_default", by_default):
        yield asked


@pytest.fixture
def trainings(fitted):
    with trained_as(fitted) as asked:
        yield asked


@pytest.fixture
def logic(desktop, monkeypatch):
    """On an empty scene. Qt and VTK only print what a slot or an observer raises, so that is collected here."""
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: raised.append(error))
    yield desktop.module.LungReconLogic()
    desktop.scene.Clear()
    if raised:
        raise raised[0]


class User:
    """Works the panel as a person does."""

    def __init__(self, desktop):
        self.desktop, self.widget = desktop, desktop.open_module(desktop.module)
        self.panel, self.ui = self.widget.panel, self.widget.panel.ui
        self.settle()

    def settle(self):
        self.desktop.run_until(lambda: self.panel.session.idle)

    def press(self, name, *answers, wait=True):
        button = getattr(self.ui, name)
        assert button.visible, f"{name} is hidden"
        assert button.enabled, button.toolTip
        FileDialog.answers[:] = answers
        button.click()
        if wait:
            self.settle()

    def choose(self, combo, text):
        assert combo.findText(text) >= 0
        combo.setCurrentIndex(combo.findText(text))
        self.settle()

    def states(self):
        return [getattr(self.ui, f"state{n}").text for n in range(1, 8)]

    @property
    def message(self):
        return self.ui.messageLabel.text


@pytest.fixture
def open_panel(desktop, logic):
    users = []
    yield lambda: users.append(User(desktop)) or users[-1]
    for user in users:
        user.widget.cleanup()
        user.widget.parent.hide()


def plan(logic, case):
    logic.set_scope(case / "scope.yaml")
    logic.open_view(case / "view.json")
    logic.confirm_view()


@pytest.fixture
def planned(logic, case, model):
    logic.open_model(model)
    logic.set_patient(case / "ct.seg.nrrd", label="Case 7")
    plan(logic, case)
    return logic


@pytest.fixture(scope="session")
def saved_scene(desktop, fitted, case, model, cohort, tmp_path_factory):
    """A trained patient with an estimate, and that estimate."""
    logic, path = desktop.module.LungReconLogic(), tmp_path_factory.mktemp("scene") / "case.mrb"
    logic.open_model(model)
    logic.set_region_limit(40)
    logic.set_patient(case / "ct.seg.nrrd", label="Case 7")
    logic.add_nodule("S6 <b>$1|2$", [85, -50, -40], diameter_mm=8, margin_mm=10)
    plan(logic, case)
    with trained_as(fitted):
        logic.train(cohort, "narrow")
    result = logic.estimate(case / "frames/001.jpg")
    logic.show_overlay()
    logic.store.state.section = 4
    logic.wait()
    logic.session.changed()
    assert desktop.scene.WriteToMRB(str(path))
    desktop.scene.Clear()
    return path, result


@pytest.fixture
def reopened(desktop, saved_scene, logic):
    assert desktop.scene.ReadFromMRB(str(saved_scene[0]), True)
    desktop.run_until(lambda: logic.session.idle)
    return logic
