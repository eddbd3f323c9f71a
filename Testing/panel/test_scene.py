import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PIL import Image
from support.projection import pixel_of
from vtkmodules.util.numpy_support import vtk_to_numpy

from LungReconLib.anatomy.volume import grid_spanning
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import transformed
from LungReconLib.core.mesh import sphere
from LungReconLib.scene import nodes
from LungReconLib.scope.calibration import read_scope

SCOPE_VIEW = "vtkMRMLViewNodeLungReconScope"


def in_scope_view(scene):
    def shown(display):
        return (
            display
            and display.GetVisibility()
            and display.GetVisibility3D()
            and display.IsDisplayableInView(SCOPE_VIEW)
        )

    found = (node for kind in ("Model", "Segmentation") for node in scene.GetNodesByClass(f"vtkMRML{kind}Node"))
    return {
        x.GetName() for x in found if any(shown(x.GetNthDisplayNode(n)) for n in range(x.GetNumberOfDisplayNodes()))
    }


def overlaid(logic):
    """The backdrop's picture, less the bare frame."""
    source = logic.store.get("backdrop").GetDisplayNode().GetTextureImageDataConnection().GetProducer()
    shown, bare = source.GetOutputDataObject(0).GetPointData().GetScalars(), logic.store.get("undistorted frame")
    picture = vtk_to_numpy(shown).reshape(nodes.frame_of(bare).shape).astype(int)
    return picture * (picture != nodes.frame_of(bare)).any(axis=2, keepdims=True)


def green(picture):
    return (picture[..., 1] > picture[..., ::2].max(axis=2) + 60).sum()


def captions(scene):
    node = scene.GetFirstNodeByName("caption")
    return [node.GetNthControlPointLabel(n) for n in range(node.GetNumberOfControlPoints())]


def paint(node, name, value):
    """Sets a block in the middle of the tumor as Segment Editor does, and returns what it was."""
    identifier = node.GetSegmentation().GetSegmentIdBySegmentName(name)
    voxels = slicer.util.arrayFromSegmentInternalBinaryLabelmap(node, identifier)
    label = node.GetSegmentation().GetSegment(identifier).GetLabelValue()
    k, j, i = np.argwhere(voxels == label).mean(axis=0).round().astype(int)
    voxels[k, j, i] = label if value else 0
    node.GetBinaryLabelmapInternalRepresentation(identifier).Modified()


def test_a_saved_scene_reopens_with_everything_in_place(reopened, saved_scene, open_panel, desktop):
    before = saved_scene[1]
    assert reopened.session.jobs.warm is None, "it opens without a worker"
    assert reopened.result()["points"].keys() == {"tumor", "S6 <b>$1|2$"}
    assert reopened.result()["points"]["tumor"] == pytest.approx(before["points"]["tumor"], abs=0.01)
    assert green(overlaid(reopened)) > 50
    assert captions(desktop.scene)[0] == "Case 7, right lung. Research use only"
    user = open_panel()
    assert user.states()[:5] == ["✓ Case 7, right lung", "✓ 5 right lungs", "✓ confirmed", "✓ trained", "✓ frame 001"]
    assert user.ui.frameCombo.currentText == "001"
    user.press("estimateButton")
    assert reopened.result()["world_to_camera"] == pytest.approx(np.array(before["world_to_camera"]))
    assert not user.message


def test_an_edit_hides_the_overlay_at_once_and_undoing_it_brings_it_back(reopened, desktop, tmp_path):
    node, shown = reopened.store.get("segmentation"), in_scope_view(desktop.scene)
    paint(node, "tumor", False)
    assert in_scope_view(desktop.scene) == {"backdrop", "field's rim"}
    assert not overlaid(reopened).any()
    desktop.run_until(lambda: reopened.session.idle)
    assert in_scope_view(desktop.scene) == {"backdrop", "field's rim"} and not overlaid(reopened).any()
    assert "Out of date" in captions(desktop.scene)[2]
    for step in (reopened.estimate, reopened.result, lambda: reopened.export(tmp_path)):
        with pytest.raises(InputError, match=r"ut of date|Confirm the view"):
            step()
    paint(node, "tumor", True)
    reopened.wait()
    assert in_scope_view(desktop.scene) == shown and overlaid(reopened).any()
    assert reopened.status.trained


@pytest.mark.parametrize("change", ["transform", "role", "nodule", "removal"])
def test_every_change_of_the_anatomy_outdates_the_training(reopened, desktop, change):
    node = reopened.store.get("segmentation")
    if change == "transform":
        transform = desktop.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        slicer.util.updateTransformMatrixFromArray(transform, np.eye(4) + np.eye(4, k=3))
        node.SetAndObserveTransformNodeID(transform.GetID())
    elif change == "role":
        reopened.set_role("right middle lobe", "upper")
    elif change == "nodule":
        reopened.store.get("clicked nodules").SetNthControlPointPositionWorld(0, 80, -50, -40)
    else:
        desktop.scene.RemoveNode(node)
    desktop.run_until(lambda: reopened.session.idle)
    assert not reopened.status.trained
    assert in_scope_view(desktop.scene) == {"backdrop", "field's rim"} and not overlaid(reopened).any()


def test_a_colour_or_a_margin_does_not(reopened, desktop):
    reopened.store.get("segmentation").GetSegmentation().GetNthSegment(1).SetColor(0, 1, 1)
    before = overlaid(reopened)
    reopened.change_nodule("tumor", margin_mm=30)
    assert "margin of tumor" not in in_scope_view(desktop.scene) and not overlaid(reopened).any()
    reopened.wait()
    assert reopened.status.trained
    assert reopened.measurements()["tumor"]["margin_mm"] == 30
    assert green(overlaid(reopened)) > 50 and (overlaid(reopened) != before).any()


def test_a_region_wider_than_the_limit_stands_alone_and_a_hand_adjustment_has_none(reopened, desktop, tmp_path):
    def about_tumor():
        return {name for name in in_scope_view(desktop.scene) if "tumor" in name}

    region, tumor = (
        slicer.util.arrayFromModelPoints(desktop.scene.GetFirstNodeByName(x)) for x in ("95% region of tumor", "tumor")
    )
    assert region.mean(axis=0) == pytest.approx(tumor.mean(axis=0), abs=0.5)
    radius = reopened.measurements()["tumor"]["region_mm"]
    assert np.linalg.norm(region - region.mean(axis=0), axis=1).max() == pytest.approx(radius, rel=0.02)
    reopened.set_region_limit(radius - 1)
    assert about_tumor() == {"95% region of tumor"}
    assert not reopened.measurements()["tumor"]["drawn"]
    assert "tumor" not in [
        x.GetNthControlPointLabel(n)
        for x in [reopened.store.get("nodule centres")]
        for n in range(x.GetNumberOfControlPoints())
    ]
    assert any("To narrow it" in line for line in captions(desktop.scene))
    assert not (reopened.export(tmp_path) / "tumor.stl").exists()
    reopened.adjust(right=1)
    assert about_tumor() == {"tumor", "margin of tumor"}


def test_other_models_stay_out_of_the_scope_view_and_in_the_others(reopened, desktop):
    display = nodes.add_model(desktop.scene, "the user's", nodes.surface(sphere(20))).GetDisplayNode()
    later = desktop.scene.AddNewNodeByClass("vtkMRMLViewNode")
    desktop.run_until(lambda: reopened.session.idle)
    assert "the user's" not in in_scope_view(desktop.scene)
    assert display.GetVisibility3D()
    assert all(display.IsDisplayableInView(x) for x in ("vtkMRMLViewNode1", "vtkMRMLSliceNodeRed", later.GetID()))


def test_a_refused_frame_has_no_overlay_until_it_is_aligned_by_hand(reopened, desktop, case):
    frame = nodes.add_frame(desktop.scene, "dark", np.array(Image.open(case / "frames/000.jpg")) // 40)
    assert reopened.estimate(frame)["status"] == "refused"
    assert in_scope_view(desktop.scene) == {"backdrop", "field's rim"}
    assert "Refused" in captions(desktop.scene)[2]
    reopened.align_by_hand()
    reopened.adjust(roll=180)
    assert "tumor" in in_scope_view(desktop.scene)
    assert "by hand" in captions(desktop.scene)[2]


def test_a_frame_and_mask_as_nodes_give_what_their_files_do(reopened, case, tmp_path):
    from_files = reopened.estimate(case / "frames/004.jpg", case / "masks/004.png")
    # The desktop reads pictures through ITK, which slicer-core has for NRRD only.
    for name in ("frames/004.jpg", "masks/004.png"):
        sitk.WriteImage(sitk.JoinSeries(sitk.ReadImage(case / name)), tmp_path / f"{name[0]}.nrrd")
    frame, mask = (slicer.util.loadVolume(str(tmp_path / name)) for name in ("f.nrrd", "m.nrrd"))
    assert reopened.estimate(frame, mask)["points"]["tumor"] == pytest.approx(from_files["points"]["tumor"], abs=1)


def test_depth_and_the_side_that_faces_away(reopened, phantom):
    reopened.wait()
    pleura = phantom.lobes.holding(phantom.lobes.voxels != 1).around(phantom.nodule_centre[None], margin=25).points()
    depth = np.linalg.norm(pleura - phantom.nodule_centre, axis=1).min() - 8
    found = reopened.measurements()["tumor"]
    assert found["inflated_depth_mm"] == pytest.approx(depth, abs=1)
    assert 0.5 * depth < found["depth_mm"] < 0.9 * depth
    reopened.adjust(down=-25, tilt=10)
    assert reopened.measurements()["tumor"]["sight"] == "is in view"
    reopened.adjust(down=40, forward=30, tilt=-30)
    assert reopened.measurements()["tumor"]["sight"] == "faces away from the scope"


def spot_centre(picture, channel):
    weights = (picture[..., channel] - np.delete(picture, channel, axis=2).max(axis=2) - 30).clip(0).astype(float)
    assert (weights > 0).sum() > 12
    return np.einsum("yx,cyx->c", weights, np.indices(weights.shape)[::-1]) / weights.sum()


@pytest.mark.parametrize("seen", [(-30, 18, 70), (28, -15, 60)])
def test_a_point_lands_on_its_pixel_of_the_frame_also_after_resizing_and_reloading(
    planned, desktop, case, tmp_path, seen
):
    """The frame has a red spot where OpenCV projects a point, and a green ball is put at that point."""
    scene, scope = desktop.scene, read_scope(case / "scope.yaml")
    pixel = pixel_of(seen, scope)
    frame = np.full((scope.height, scope.width, 3), 30, np.uint8)
    frame[..., 0] += (220 * np.exp(-((scope.pixels() - pixel) ** 2).sum(axis=2) / 12)).astype(np.uint8)
    planned.align_by_hand(nodes.add_frame(scene, "spot", frame))
    planned.adjust(roll=25, right=4, pan=-6)
    planned.show_overlay()
    for node in (*planned.session.display.models.nodes(), *scene.GetNodesByClass("vtkMRMLMarkupsNode")):
        node.GetDisplayNode().SetVisibility(False)
    centre = transformed(np.linalg.inv(planned.result()["world_to_camera"]), np.array(seen))

    def miss(size):
        view = desktop.manager.view(scene.GetNodeByID(SCOPE_VIEW))
        view.window.SetSize(*size)
        view.picture()
        red = spot_centre(view.picture().astype(int), 0)
        ball = nodes.add_model(scene, "ball", nodes.surface(sphere(300).moved_to(centre + 1.2 * sphere(300).vertices)))
        ball.GetDisplayNode().SetColor(0, 1, 0)
        ball.GetDisplayNode().SetLighting(False)
        green = spot_centre(view.picture().astype(int), 1)
        scene.RemoveNode(ball)
        return np.linalg.norm(red - green)

    assert miss((900, 560)) < 0.5
    assert miss((640, 800)) < 0.5
    scene.GetSingletonNode("LungReconScope", "vtkMRMLCameraNode").GetCamera().Azimuth(20)  # as dragging does
    assert miss((640, 800)) < 0.5
    assert scene.WriteToMRB(str(tmp_path / "saved.mrb"))
    assert scene.ReadFromMRB(str(tmp_path / "saved.mrb"), True)
    desktop.run_until(lambda: planned.session.idle)
    assert miss((1100, 500)) < 0.5


def test_clicking_the_lung_jumps_the_slices_to_that_place_in_the_ct(reopened, desktop):
    reopened.show_overlay()
    view, models = desktop.manager.view(desktop.scene.GetNodeByID(SCOPE_VIEW)), reopened.session.display.models
    view.window.SetSize(900, 560)
    view.picture()
    inflated, collapsed = models.lobes()
    seen = transformed(np.array(reopened.result()["world_to_camera"]), collapsed.vertices)
    ahead = np.flatnonzero(
        (seen[:, 2] > 0) & (np.hypot(seen[:, 0] + 0.3 * seen[:, 2], seen[:, 1] - 0.3 * seen[:, 2]) < 0.05 * seen[:, 2])
    )
    vertex = ahead[seen[ahead, 2].argmin()]
    view.renderer.SetWorldPoint(*collapsed.vertices[vertex], 1)
    view.renderer.WorldToDisplay()
    view.interactor.SetEventPosition(*map(int, view.renderer.GetDisplayPoint()[:2]))
    view.interactor.InvokeEvent("LeftButtonPressEvent")
    view.interactor.InvokeEvent("LeftButtonReleaseEvent")
    for name in ("Red", "Green", "Yellow"):
        node = desktop.scene.GetSingletonNode(name, "vtkMRMLSliceNode")
        assert slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS())[:3, 3] == pytest.approx(
            inflated.vertices[vertex], abs=0.5
        )


def test_the_layout_has_the_scope_view_a_free_view_and_three_slices(reopened, desktop):
    reopened.show_overlay()
    names = [node.GetLayoutName() for node in desktop.manager.logic.GetViewNodes()]
    assert names == ["LungReconScope", "1", "Red", "Green", "Yellow"]
    for name in ("inflated lung", "scope's cone", "tumor"):
        assert desktop.scene.GetFirstNodeByName(name).GetDisplayNode().GetVisibility("vtkMRMLViewNode1")


@pytest.mark.parametrize("by_hand", [0, 1])
def test_vessels_show_through_the_lobes_and_nothing_shows_outside_the_field(reopened, desktop, by_hand):
    reopened.set_preset("anatomy")
    reopened.wait()
    reopened.adjust(right=by_hand)
    for role in ("nodule centres", "nearest pleura"):  # whose labels show through anything
        reopened.store.get(role).GetDisplayNode().SetVisibility(False)
    reopened.show_overlay()
    view = desktop.manager.view(desktop.scene.GetNodeByID(SCOPE_VIEW))
    view.window.SetSize(800, 800)
    view.picture()
    picture = view.picture().astype(int)
    assert (picture[..., 2] > picture[..., 0] + 30).sum() > 1000  # the arteries are the only blue
    assert not picture[660:].any()


def test_another_patient_keeps_the_model_and_scope_and_nothing_else(reopened, desktop, cohort):
    reopened.add_to_patient([cohort / "patient-1/ct.seg.nrrd"])
    store, status = reopened.store, reopened.status
    assert len(store.nodes("segmentation")) == 1
    assert status.label != "Case 7"
    assert not (reopened.session.display.models.nodes("tumor") or store.get("chosen frame") or store.get("patient"))
    assert (status.why_not_train(), status.planned_views()) == (None, [])
    assert status.why_no_result() == "Estimate a frame in step 5."


def test_a_failed_estimate_leaves_no_earlier_overlay(reopened, desktop, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        reopened.estimate(tmp_path / "none.png")
    assert "tumor" not in in_scope_view(desktop.scene)
    with pytest.raises(InputError, match="Estimate a frame"):
        reopened.export(tmp_path)


def test_what_other_modules_do_to_the_scope_view_is_undone_before_it_is_drawn(reopened, desktop):
    reopened.show_overlay()
    display, caption = (
        reopened.store.get("segmentation").GetDisplayNode(),
        reopened.store.get("caption").GetDisplayNode(),
    )
    display.SetVisibility3D(True)
    display.AddViewNodeID(SCOPE_VIEW)
    caption.SetVisibility(False)
    desktop.manager.view(desktop.scene.GetNodeByID(SCOPE_VIEW)).picture()
    assert not display.IsDisplayableInView(SCOPE_VIEW)
    assert caption.GetVisibility()


def test_an_imported_scene_hides_the_patient_that_it_replaces(reopened, desktop, saved_scene):
    earlier = reopened.session.display.models.nodes()
    assert desktop.scene.ReadFromMRB(str(saved_scene[0]), False)
    desktop.run_until(lambda: reopened.session.idle)
    assert not any(node.GetDisplayNode().GetVisibility() for node in earlier)
    assert reopened.result()["points"]["tumor"] == pytest.approx(saved_scene[1]["points"]["tumor"], abs=0.01)


def test_a_tight_margin_or_none_does_not_hide_the_nodule(reopened):
    for margin in (2, 0):
        reopened.change_nodule("tumor", margin_mm=margin)
        reopened.wait()
        found = reopened.measurements()["tumor"]
        assert (found["margin_mm"], found["drawn"]) == (margin, True)
    assert reopened.store.scene.GetFirstNodeByName("margin of tumor") is None


def test_the_wedge_is_moved_and_a_cut_is_measured_by_two_clicks(reopened, open_panel, desktop):
    user = open_panel()
    reopened.show_overlay()
    user.choose(user.ui.showCombo, "Show: the wedge's staple line")
    assert any("with a 20 mm margin" in line for line in captions(desktop.scene))
    user.ui.outSpin.setValue(-6)
    user.settle()
    assert any("with a 14 mm margin" in line for line in captions(desktop.scene))
    view, margins = desktop.manager.view(desktop.scene.GetNodeByID(SCOPE_VIEW)), []
    view.window.SetSize(900, 560)
    view.picture()
    view.renderer.SetWorldPoint(*reopened.session.display.models.nodule_centres()["tumor"], 1)
    view.renderer.WorldToDisplay()
    for aside in (0, 110):
        user.press("cutButton")
        for y in (200, 400):
            view.interactor.SetEventPosition(int(view.renderer.GetDisplayPoint()[0]) - aside, y)
            view.interactor.InvokeEvent("LeftButtonPressEvent")
            view.interactor.InvokeEvent("LeftButtonReleaseEvent")
        user.settle()
        assert "would leave" in user.message
        margins.append(int(user.message.split("would leave ")[1].split()[0]))
    assert margins[0] == 0 and 5 < margins[1] < 30


def test_a_further_structure_is_shown_without_training_again(reopened, desktop, phantom, tmp_path):
    grid = grid_spanning(phantom.nodule_centre + np.array([[-8, 16, -8], [2, 26, 2]]), 1.0)
    write_segmentation(tmp_path / "node.seg.nrrd", {"node 12": grid.holding(np.ones(grid.voxels.shape, bool))})
    reopened.set_preset("anatomy")
    reopened.wait()
    before = overlaid(reopened)
    reopened.add_to_patient([tmp_path / "node.seg.nrrd"])
    reopened.wait()
    assert reopened.status.trained and (overlaid(reopened) != before).any(axis=2).sum() > 100
