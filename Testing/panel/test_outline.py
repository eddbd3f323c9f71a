import numpy as np
import pytest
import slicer
from PIL import Image
from support.chessboards import LENS, write_boards
from support.clicks import clicks_for
from support.projection import pixel_of

from LungReconLib.core.errors import InputError
from LungReconLib.core.roles import is_lung
from LungReconLib.scene import nodes
from LungReconLib.scope.calibration import read_scope


def placing(scene):
    assert scene.GetFirstNodeByClass("vtkMRMLInteractionNode").GetCurrentInteractionMode() == 1
    return scene.GetNodeByID(scene.GetFirstNodeByClass("vtkMRMLSelectionNode").GetActivePlaceNodeID())


def click_frame(scene, x, y):
    to_ras = slicer.util.vtkMatrixFromArray(np.eye(4))
    scene.GetFirstNodeByName("LungRecon outlined frame").GetIJKToRASMatrix(to_ras)
    placing(scene).AddControlPointWorld(to_ras.MultiplyPoint([x, y, 0, 1])[:3])


def paint(segmentation, frame, name, region):
    """As Segment Editor's effects do."""
    labels = slicer.vtkMRMLLabelMapVolumeNode()
    slicer.util.updateVolumeFromArray(labels, region[None].astype(np.uint8))
    labels.CopyOrientation(frame)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    image = logic.CreateOrientedImageDataFromVolumeNode(labels)
    identifier = segmentation.GetSegmentation().GetSegmentIdBySegmentName(name)
    assert logic.SetBinaryLabelmapToSegment(image, segmentation, identifier, logic.MODE_MERGE_MAX)


def test_clicks_outline_a_frame_that_is_touched_up_estimated_and_learned_from(
    pretrained, reopened, open_panel, desktop, case, tmp_path
):
    user, scene, true = open_panel(), desktop.scene, np.array(Image.open(case / "masks/002.png"))
    user.press("loadFrameButton", case / "frames/002.jpg")
    *clicks, last = clicks_for(true, 3)
    for role, x, y in clicks:
        user.press(f"{role}ClickButton")
        click_frame(scene, x, y)
    user.settle()
    assert (reopened.session.outline.mask() == true)[true < 255].mean() > 0.93
    assert user.ui.maskCombo.currentText == "the outline"
    view = scene.GetSingletonNode("LungReconFrame", "vtkMRMLSliceNode")
    assert not reopened.store.get("segmentation").GetDisplayNode().IsDisplayableInView(view.GetID())

    user.press("editOutlineButton")
    assert desktop.modules[-1] == "SegmentEditor"
    swab = np.zeros(true.shape, bool)
    swab[200:230, 200:240] = True
    paint(*desktop.edited[-2:], "ignore", swab)
    user.press(f"{last[0]}ClickButton")
    click_frame(scene, *last[1:])
    user.settle()
    assert np.array_equal(reopened.session.outline.mask() == 254, swab)

    user.press("estimateButton")
    assert reopened.result()["status"] == "ok"
    scope_view = desktop.manager.view(reopened.session.display.scope_view.view)
    reopened.adjust(right=0.5)  # so that Slicer draws the models itself
    shown = scope_view.picture()
    scene.GetFirstNodeByName("instruments").GetDisplayNode().SetVisibility3D(False)
    uncovered = shown[(scope_view.picture() != shown).any(axis=2)]
    assert len(uncovered) > 1000 and (uncovered[:, 0] > uncovered[:, 2]).mean() > 0.98, "the swab hides the vessels"
    assert "learned from: 1" in user.ui.outlineLabel.text
    user.press("keepOutlineButton", tmp_path / "examples")
    assert (np.array(Image.open(tmp_path / "examples/masks/example.png"))[swab] == 255).all()
    assert "<img" in desktop.questions[-1] and "free of any name" in desktop.questions[-1]

    reopened.store.state.examples = ""
    user.press("loadFrameButton", case / "frames/005.jpg")
    assert user.ui.maskCombo.currentText == "none"
    user.press("asBeforeButton")
    other = np.array(Image.open(case / "masks/005.png"))
    assert (is_lung(reopened.session.outline.mask()) == is_lung(other)).mean() > 0.96
    assert not desktop.questions or "Download" not in desktop.questions[-1]


def test_the_lung_is_found_with_no_click_and_no_download(logic, open_panel, desktop, case, monkeypatch):
    monkeypatch.setattr(desktop, "consent", False)
    user, asked = open_panel(), len(desktop.questions)
    user.press("header5")
    user.press("loadFrameButton", case / "frames/005.jpg")
    user.press("findLungButton")
    true = np.array(Image.open(case / "masks/005.png"))
    assert (is_lung(logic.session.outline.mask()) == is_lung(true)).mean() > 0.96
    assert user.ui.maskCombo.currentText == "the outline" and len(desktop.questions) == asked


def test_the_automatic_outline_is_not_learned_from_and_a_doubtful_one_is_not_chosen(reopened, case):
    wanted = reopened.estimate(case / "frames/005.jpg")
    reopened.outline()
    assert reopened.estimate()["points"] == wanted["points"] and not reopened.store.state.outlined
    reopened.store.state.outline["doubtful"] = True
    reopened.place_clicks("wall")
    assert reopened.store.get("chosen mask") is None


def test_a_refused_frame_is_shown_and_exported_with_what_was_seen(reopened, case, tmp_path):
    reopened.load_frame(case / "frames/001.jpg")
    before = nodes.frame_of(reopened.store.get("undistorted frame")).astype(int)
    reopened.set_landmark("wrong", [110, 8, 34], [60, 20])
    assert reopened.estimate()["status"] == "refused"
    shown = nodes.frame_of(reopened.store.get("undistorted frame"))
    assert 0.15 < ((shown - before)[..., 2] - (shown - before)[..., 0] > 15).mean() < 0.8
    saved = np.array(Image.open(reopened.export(tmp_path) / "refused.png"))
    assert np.array_equal(saved[len(saved) // 2 :], shown[len(saved) // 2 :])


def test_a_mask_drawn_from_nothing_gives_what_its_file_does(reopened, desktop, case):
    wanted, true = (
        reopened.estimate(case / "frames/004.jpg", case / "masks/004.png"),
        np.array(Image.open(case / "masks/004.png")),
    )
    frame, own = reopened.store.get("chosen frame"), desktop.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "mine")
    for name, value in {"RUL": 1, "middle lobe": 2, "Lower": 3}.items():
        own.GetSegmentation().AddEmptySegment("", name)
        paint(own, frame, name, true == value)
    assert reopened.estimate(frame, own)["points"]["tumor"] == pytest.approx(wanted["points"]["tumor"], abs=2)
    own.GetSegmentation().AddEmptySegment("", "Segment_4")
    with pytest.raises(InputError, match="what is 'Segment_4'"):
        reopened.estimate(frame, own)


def test_an_outline_is_not_used_for_another_picture_in_the_same_node(reopened, case):
    frame = reopened.load_frame(case / "frames/004.jpg")
    reopened.edit_outline()
    nodes.set_frame(frame, np.array(Image.open(case / "frames/005.jpg")))
    with pytest.raises(InputError, match="of another frame"):
        reopened.estimate()


def test_without_consent_nothing_is_downloaded(logic, desktop, tmp_path, monkeypatch):
    monkeypatch.setattr(desktop, "consent", False)
    with pytest.raises(InputError, match="Segment Editor"):
        logic.get_outlining_models(tmp_path)
    assert "huggingface.co" in desktop.questions[-1]
    assert not list(tmp_path.iterdir())


def test_a_landmark_on_the_model_is_brought_to_its_pixel(reopened, open_panel, desktop, case):
    user, scene, scope = open_panel(), desktop.scene, read_scope(case / "scope.yaml")
    mark = np.array(reopened.measurements()["tumor"]["nearest_pleura"])
    pixel = pixel_of((np.array(reopened.result()["world_to_camera"]) @ [*mark, 1])[:3], scope) + np.array([18, 0])
    user.ui.toolTabs.setCurrentIndex(1)
    user.press("addLandmarkButton")
    click_frame(scene, *pixel)
    user.settle()
    user.panel.sections[4].tabs[1].rows.rows[0][2].click()
    placing(scene).AddControlPointWorld(mark.tolist())
    user.settle()
    assert [x.text for x in user.panel.sections[4].tabs[1].rows.rows[0][:3]] == ["landmark", "✓ Frame", "✓ Model"]
    user.press("estimateButton")
    mark = np.array(reopened.measurements()["tumor"]["nearest_pleura"])
    found = pixel_of((np.array(reopened.result()["world_to_camera"]) @ [*mark, 1])[:3], scope)
    assert found == pytest.approx(pixel, abs=8)


def test_the_scope_is_calibrated_after_training_with_no_retraining(reopened, open_panel, tmp_path):
    user = open_panel()
    user.press("header3")
    for box, value in ((user.ui.acrossSpin, 9), (user.ui.downSpin, 6), (user.ui.squareSpin, 5)):
        box.setValue(value)
    user.press("calibrateFolderButton", write_boards(tmp_path / "boards"), tmp_path / "new.yaml")
    assert reopened.status.optics.matrix == pytest.approx(LENS.matrix, abs=2.5)
    assert "RMS error" in user.ui.calibrationLabel.text and "covered" in user.ui.calibrationLabel.text
    assert reopened.status.trained and reopened.status.estimate() is None
