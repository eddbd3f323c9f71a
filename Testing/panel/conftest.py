"""The real module in the stand-in desktop, with real workers."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support.desktop import Desktop
from support.pythonqt import FileDialog


@pytest.fixture(scope="session")
def desktop(tmp_path_factory):
    desktop = Desktop(tmp_path_factory.mktemp("Slicer é"))
    desktop.module = desktop.load_module(Path(__file__).parents[2] / "LungRecon/LungRecon.py")
    yield desktop
    desktop.emit("aboutToQuit()")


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


@pytest.fixture
def train_with(monkeypatch):
    """For tests that press the button or run the manual's example, which leave the amount of work as it is."""
    from LungReconLib.panel.steps.preparation import Steps

    train = Steps.train
    return lambda **changes: monkeypatch.setattr(
        Steps, "train", lambda self, examples, settings: train(self, examples, replace(settings, **changes))
    )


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
def saved_scene(desktop, case, model, cohort, tmp_path_factory):
    """A trained patient with an estimate, and that estimate."""
    logic, path = desktop.module.LungReconLogic(), tmp_path_factory.mktemp("scene") / "case.mrb"
    logic.open_model(model)
    logic.set_patient(case / "ct.seg.nrrd", label="Case 7")
    logic.add_nodule("S6 <b>$1|2$", [85, -50, -40], diameter_mm=8, margin_mm=10)
    plan(logic, case)
    logic.train(cohort, "narrow", pictures=1500)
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
