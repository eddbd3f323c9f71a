import json
import unittest

import numpy as np
import pytest
import slicer
from PIL import Image

from LungReconLib.api.patient import load_patient
from LungReconLib.core.geometry import transformed
from LungReconLib.scope.calibration import read_view


def test_a_surgeon_gets_from_a_segmentation_to_an_exported_overlay(
    open_panel, desktop, case, cohort, phantom, tmp_path, lungrecon, trainings
):
    user, scene = open_panel(), desktop.scene
    ui, logic = user.ui, user.panel.logic
    assert not ui.patientNextButton.enabled
    assert "Choose the patient's segmentation" in ui.patientWhy.text

    user.press("loadFilesButton", [case / "ct.seg.nrrd"])
    assert ui.sideCombo.currentText == "right (found)"
    assert [row[1].currentText for row in user.panel.sections[0].roles.rows][:4] == [
        "upper lobe",
        "middle lobe",
        "lower lobe",
        "veins",
    ]
    ui.labelEdit.setText("Case 7")
    ui.labelEdit.editingFinished._real.emit()
    user.press("patientNextButton")

    assert ui.buildButton.toolTip == "Choose a cohort folder."
    user.press("chooseCohortButton", cohort)
    user.press("buildButton")
    table = scene.GetNodeByID(scene.GetSingletonNode("LungReconTable", "vtkMRMLTableViewNode").GetTableNodeID())
    assert [table.GetCellText(row, 0) for row in range(5)] == [f"patient-{n}" for n in range(1, 6)]
    plot = scene.GetSingletonNode("LungReconPlot", "vtkMRMLPlotViewNode")
    shares = slicer.util.arrayFromTableColumn(plot.GetPlotChartNode().GetNthPlotSeriesNode(0).GetTableNode(), "%")
    assert shares[-1] == pytest.approx(100)
    tumor = slicer.util.arrayFromModelPoints(scene.GetFirstNodeByName("tumor"))
    ui.collapseSlider.setValue(0)
    assert tumor.mean(axis=0) == pytest.approx(phantom.nodule_centre, abs=0.3)
    assert ui.volumeLabel.text == "100% of its volume"
    ui.collapseSlider.setValue(100)
    mean = tumor.copy()
    ui.advancedCheck.setChecked(True)
    user.panel.sections[1].components.rows[0][1].setValue(20)
    assert np.linalg.norm(tumor - mean, axis=1).mean() > 0.5
    user.press("meanButton")
    assert tumor == pytest.approx(mean)
    user.press("modelNextButton")

    assert "calibration" in ui.viewWhy.text
    user.press("calibrationButton", case / "scope.yaml")
    view, markups = read_view(case / "view.json"), scene.GetFirstNodeByName("planned view")
    markups.SetNthControlPointPositionWorld(0, *view.position)
    markups.SetNthControlPointPositionWorld(1, *view.focal_point)
    assert scene.GetSingletonNode("LungReconScope", "vtkMRMLCameraNode").GetPosition() == pytest.approx(view.position)
    user.press("confirmButton")
    assert markups.GetLocked()

    user.press("examplesButton", cohort)
    user.choose(ui.rangeCombo, ui.rangeCombo.itemText(1))
    user.press("trainButton")
    (trained_view,), examples, settings = trainings[-1]
    assert trained_view.position == pytest.approx(view.position)
    assert (len(examples), settings.camera_range) == (15, "narrow")

    ui.limitSpin.setValue(40)
    user.press("loadFrameButton", case / "frames/002.jpg")
    user.press("estimateButton")
    truth = transformed(np.load(case / "poses.npy")[2], phantom.collapsed(phantom.nodule_centre[None], "upper")[0])
    estimated = logic.result()["points"]["tumor"]
    assert np.linalg.norm(estimated - truth) < 8
    assert "under the pleura" in ui.resultLabel.text
    assert (
        f"95% sure within a radius of {np.ceil(logic.measurements()['tumor']['region_mm']):.0f} mm"
        in ui.resultLabel.text
    )
    assert "calibrated on simulations" in ui.resultLabel.text
    rows = {box.text: (box, slider) for box, slider in user.panel.sections[4].structures.rows}
    rows["veins"][0].setChecked(False)
    rows["arteries"][1].setValue(20)
    assert not scene.GetFirstNodeByName("veins").GetDisplayNode().GetVisibility()
    assert scene.GetFirstNodeByName("arteries").GetDisplayNode().GetOpacity() == 0.2

    user.press("header6")
    right = user.panel.sections[5].controls.rows[0][1]
    right.setSliderDown(True)
    for value in (2, 6, 10):
        right.setValue(value)
    right.setSliderDown(False)
    assert logic.result()["points"]["tumor"] == pytest.approx(np.add(estimated, [-5, 0, 0]), abs=0.2)
    assert logic.result()["adjusted_by_hand"]
    assert "covariances" not in logic.result()
    user.press("undoButton")
    assert logic.result()["points"]["tumor"] == estimated
    user.press("keepButton", tmp_path / "examples")
    kept, true_mask = (
        np.array(Image.open(x)) for x in (tmp_path / "examples/masks/example.png", case / "masks/002.png")
    )
    assert (np.isin(kept, [1, 2, 3]) == np.isin(true_mask, [1, 2, 3]))[kept < 255].mean() > 0.97
    assert not np.array(Image.open(tmp_path / "examples/frames/example.png"))[kept == 255].any()

    user.press("header7")
    for _ in range(2):
        user.press("exportButton", tmp_path / "out")
    assert sorted(folder.name for folder in (tmp_path / "out").iterdir()) == ["Case 7 002", "Case 7 002 2"]
    folder = tmp_path / "out/Case 7 002"
    assert {"overlay.png", "tumor.stl", "margin of tumor.stl", "upper lobe.stl", "95_ region of tumor.stl"} <= {
        file.name for file in folder.iterdir()
    }
    exported = json.loads((folder / "estimates.json").read_text())
    assert (exported["label"], exported["side"]) == ("Case 7", "right")
    assert exported["frames"][0]["points"]["tumor"] == pytest.approx(estimated, abs=0.2)
    loaded = desktop.logics["Models"].AddModel(str(folder / "tumor.stl"))
    assert slicer.util.arrayFromModelPoints(loaded).mean(axis=0) == pytest.approx(tumor.mean(axis=0), abs=0.1)

    user.press("savePatientButton", tmp_path / "case.patient")
    options = "--region-limit", 40, "--no-overlay", "-o", tmp_path / "cli"
    lungrecon("estimate", tmp_path / "case.patient", case / "frames/002.jpg", *options)
    (ours,), (theirs,) = exported["frames"], json.loads((tmp_path / "cli/estimates.json").read_text())["frames"]
    assert ours.pop("nodules")["tumor"]["mark"] == pytest.approx(theirs.pop("nodules")["tumor"]["mark"], abs=0.1)
    assert ours == theirs
    assert np.allclose(exported["frames"][0]["covariances"]["tumor"], logic.result()["covariances"]["tumor"])
    assert [state[:1] for state in user.states()[:5]] == ["✓"] * 5


def test_the_console_example_in_the_docs_runs(
    logic, desktop, case, cohort, model, tmp_path, monkeypatch, request, trainings
):
    for name, target in {
        "cohort": cohort,
        "right.model": model,
        **{file.name: file for file in case.iterdir()},
    }.items():
        (tmp_path / name).symlink_to(target)
    monkeypatch.chdir(tmp_path)
    example = (request.config.rootpath / "docs/console.md").read_text().split("```python\n")[1].split("```")[0]
    names = {}
    exec(example, names)
    assert names["result"]["status"] == "ok" and names["result"]["covariances"]
    assert len(list(tmp_path.glob("results/*/overlay.png"))) == 1


def test_the_modules_self_test_passes(logic, desktop, trainings):
    tests = unittest.defaultTestLoader.loadTestsFromTestCase(desktop.module.LungReconTest)
    result = unittest.TextTestRunner().run(tests)
    assert result.testsRun == 1 and result.wasSuccessful()


def test_a_patient_of_the_command_line_opens_and_its_view_is_saved(open_panel, desktop, fitted, case, tmp_path):
    path, user = fitted, open_panel()
    user.press("openPatientButton", path)
    assert user.states()[:4] == [
        "✓ Unlabelled case, right lung",
        "✓ as trained",
        "✓ confirmed, with 1 kept",
        "✓ trained",
    ]
    logic, patient = user.panel.logic, load_patient(path)
    wanted = patient.session().estimate(case / "frames/002.jpg")
    assert logic.estimate(case / "frames/002.jpg")["points"]["tumor"] == pytest.approx(wanted.points["tumor"], abs=0.2)
    assert logic.store.state.found["structures"].keys() == patient.meshes.keys()
    assert len(logic.store.nodes("margin")) == 1

    user.press("header3")
    user.press("saveViewButton", tmp_path / "view.json")
    assert read_view(tmp_path / "view.json").position == pytest.approx(patient.estimator.views[-1].position, abs=0.01)
    assert desktop.scene.WriteToMRB(str(tmp_path / "a.mrb")) and desktop.scene.ReadFromMRB(
        str(tmp_path / "a.mrb"), True
    )
    user.settle()
    assert logic.estimate(case / "frames/002.jpg")["points"]["tumor"] == pytest.approx(wanted.points["tumor"], abs=0.2)

    logic.add_nodule("second", [85, -50, -40], diameter_mm=8)
    logic.wait()
    assert user.states()[1] == "✓ simulated" and not logic.status.trained
    assert len(logic.session.display.models.nodes("tumor")) == 2


def test_five_actions_lead_from_a_segmentation_to_an_overlay(open_panel, desktop, case, sweep, trainings):
    user, asked = open_panel(), len(desktop.questions)
    user.press("loadFilesButton", [case / "ct.seg.nrrd"])
    user.press("prepareButton", case / "scope.yaml")
    assert trainings[-1][0] == [] and user.states()[2:4] == ["✓ any port", "✓ trained"]
    user.press("openVideoButton", sweep[0])
    assert len(desktop.questions) == asked + 1
    user.press("solveButton")
    assert user.panel.logic.result()["status"] == "ok"


def test_a_port_and_the_scopes_angle_reach_the_training_and_the_ribs_show(planned, open_panel, desktop, trainings):
    user = open_panel()
    user.press("header3")
    user.choose(user.ui.portCombo, "Port: space 7, mid-axillary line")
    user.choose(user.ui.angleCombo, "45° scope")
    assert desktop.scene.GetFirstNodeByName("estimated ribs").GetDisplayNode().GetVisibility3D()
    planned.train()
    assert (list(trainings[-1][2].ports), trainings[-1][2].scope_angle) == (["7 mid-axillary"], 45)
