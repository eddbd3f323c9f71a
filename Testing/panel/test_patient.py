import shutil

import numpy as np
import pytest
import slicer
import vtk
from scipy.spatial.transform import Rotation
from support.volumes import ellipsoid, write_sheared_nifti, write_volume

from LungReconLib.anatomy.transforms import read_transform
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import affine, transformed
from LungReconLib.scope.calibration import read_view


def under(scene, node, matrix):
    transform = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def test_parent_transforms_apply_linear_or_not(logic, desktop, case, phantom):
    node = slicer.util.loadSegmentation(str(case / "ct.seg.nrrd"))
    matrix = affine(Rotation.from_rotvec([0.05, -0.04, 0.1]).as_matrix(), np.array([10, -200, 35]))
    inner = under(desktop.scene, node, matrix)
    found = logic.set_patient(node)
    assert found["structures"]["tumor"]["centroid_ras"] == pytest.approx(
        transformed(matrix, phantom.nodule_centre), abs=0.3
    )

    spline, corners = vtk.vtkThinPlateSplineTransform(), np.vstack([np.eye(3), -np.eye(3)]) * 400
    for setter, shift in ((spline.SetSourceLandmarks, 0), (spline.SetTargetLandmarks, 12)):
        points = vtk.vtkPoints()
        for corner in corners:
            points.InsertNextPoint(corner + shift)
        setter(points)
    spline.SetBasisToR()
    warp = desktop.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    warp.SetAndObserveTransformToParent(spline)
    inner.SetAndObserveTransformNodeID(warp.GetID())
    logic.wait()
    moved = logic.store.state.found["structures"]["tumor"]["centroid_ras"]
    assert moved == pytest.approx(transformed(matrix, phantom.nodule_centre) + 12, abs=0.6)


def test_roles_and_side_can_be_given_in_the_panel(open_panel, tmp_path):
    segments = {"Segment_1": ellipsoid([70, 5, 0], [50, 60, 80]), "<b>Segment_2": ellipsoid([80, 20, 30], 9)}
    write_segmentation(tmp_path / "a.seg.nrrd", segments)
    user = open_panel()
    user.press("loadFilesButton", [tmp_path / "a.seg.nrrd"])
    assert "Say which segments are the lobes" in user.ui.patientWhy.text
    rows = user.panel.sections[0].roles
    user.choose(rows.rows[1][1], "tumor")
    user.choose(rows.rows[0][1], "whole lung")
    assert user.ui.patientWhy.text == "the segments do not tell which lung is meant. Choose the side."
    user.choose(user.ui.sideCombo, "right")
    assert user.states()[0].startswith("✓")
    assert list(user.panel.logic.store.state.found["structures"]) == ["lung", "<b>Segment_2"]


def test_a_folder_of_masks_is_loaded_by_their_file_names(logic, tmp_path):
    write_volume(tmp_path / "lung_right.nii.gz", ellipsoid([70, 5, 0], [50, 60, 80]))
    write_volume(tmp_path / "lung_nodules.nii.gz", ellipsoid([80, 20, 30], 9, spacing=0.7))
    write_volume(tmp_path / "liver.nii.gz", ellipsoid([70, 5, -120], 30))
    found = logic.set_patient(tmp_path)
    assert (found["side"], len(logic.store.nodes("segmentation"))) == ("right", 3)
    logic.set_role("liver", "vessels")  # a file without a role is there to be given one
    assert [x["centroid_ras"] for x in found["structures"].values()] == pytest.approx(
        np.array([[70, 5, 0], [80, 20, 30]]), abs=0.3
    )


def test_sheared_masks_and_meshes_lie_as_for_the_command(logic, desktop, tmp_path):
    lung = write_sheared_nifti(tmp_path / "lung_right.nii.gz", [70, 5, 0], [50, 60, 80], 0.2)
    ball, writer = vtk.vtkSphereSource(radius=9, center=(80, 20, 30)), vtk.vtkSTLWriter()
    writer.SetInputConnection(ball.GetOutputPort())
    writer.SetFileName(str(tmp_path / "tumor RAS.stl"))
    writer.Write()

    def centres():
        return np.array([x["centroid_ras"] for x in logic.store.state.found["structures"].values()])

    logic.set_patient(lung)
    ball.SetCenter(-80, -20, 30)
    writer.SetFileName(str(tmp_path / "tumor.stl"))  # in LPS, which only the lung that is there already can tell
    writer.Write()
    logic.add_to_patient([tmp_path / "tumor.stl"])
    assert centres() == pytest.approx(np.array([[70, 5, 0], [80, 20, 30]]), abs=0.3)

    logic.set_patient([lung, tmp_path / "tumor RAS.stl"])
    assert centres() == pytest.approx(np.array([[70, 5, 0], [80, 20, 30]]), abs=0.3)
    assert desktop.scene.WriteToMRB(str(tmp_path / "a.mrb"))
    desktop.scene.Clear()
    assert desktop.scene.ReadFromMRB(str(tmp_path / "a.mrb"), True)
    logic.set_side("right")
    logic.wait()
    assert centres() == pytest.approx(np.array([[70, 5, 0], [80, 20, 30]]), abs=0.3)
    (tmp_path / "a.dcm").touch()
    with pytest.raises(InputError, match="Add DICOM Data"):
        logic.set_patient(tmp_path / "a.dcm")


def test_segments_that_are_surfaces_with_codes_for_names_are_read(logic, desktop):
    """DICOM's importers give such nodes: no labelmap, and the meaning in the terminology."""
    node = desktop.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "RTSTRUCT 1")
    node.GetSegmentation().SetSourceRepresentationName("Closed surface")
    geometry = "1;0;0;0;0;1;0;-70;0;0;1;-70;0;0;0;1;0;140;0;140;0;140;"  # as the scan gives it
    node.GetSegmentation().SetConversionParameter("Reference image geometry", geometry)
    for name, centre, radius in (("ROI 1", (70, 5, 0), 60), ("GTV", (80, 20, 30), 9)):
        ball = vtk.vtkSphereSource(radius=radius, center=centre, theta_resolution=60, phi_resolution=60)
        ball.Update()
        node.AddSegmentFromClosedSurfaceRepresentation(ball.GetOutput(), name)
    codes = "List~SCT^123037004^Anatomical Structure~SCT^39607008^Lung~SCT^24028007^Right~Codes~^^~^^"
    node.GetSegmentation().GetNthSegment(0).SetTag("TerminologyEntry", codes)
    found = logic.set_patient(node)
    assert found["structures"]["lung"]["volume_ml"] == pytest.approx(4 / 3 * np.pi * 6**3, rel=0.02)
    assert found["structures"]["GTV"]["centroid_ras"] == pytest.approx([80, 20, 30], abs=0.3)


def test_the_only_lung_in_the_scene_is_chosen_on_opening(open_panel, case):
    slicer.util.loadSegmentation(str(case / "ct.seg.nrrd"))
    assert open_panel().states()[0].endswith("right lung")


def test_a_clicked_nodule_keeps_its_name_diameter_and_margin(planned, open_panel, desktop):
    user, centre = open_panel(), np.array([75.0, -45, -30])
    user.press("addNoduleButton")
    assert desktop.scene.GetFirstNodeByClass("vtkMRMLInteractionNode").GetCurrentInteractionMode() == 1
    placed = desktop.scene.GetNodeByID(desktop.scene.GetFirstNodeByClass("vtkMRMLSelectionNode").GetActivePlaceNodeID())
    placed.AddControlPointWorld(centre)
    user.settle()
    rows = user.panel.sections[0].nodules
    rows.rows[2][1].setValue(14)
    user.settle()
    rows.rows[2][2].setValue(8)
    user.settle()
    rows.rows[2][0].setText("upper")  # a lobe's name, which must not become the lobe
    rows.rows[2][0].editingFinished._real.emit()
    user.settle()

    def radii(name):
        return np.linalg.norm(slicer.util.arrayFromModelPoints(desktop.scene.GetFirstNodeByName(name)) - centre, axis=1)

    planned.set_collapse(0)
    assert radii("upper 2") == pytest.approx(7, abs=0.3)
    assert radii("margin of upper 2") == pytest.approx(15, abs=0.6)
    assert planned.session.display.margins_mm() == {"tumor": 20, "upper 2": 8}
    planned.set_collapse(1)
    collapsed = slicer.util.arrayFromModelPoints(desktop.scene.GetFirstNodeByName("margin of upper 2"))
    assert np.ptp(collapsed, axis=0).max() < 26  # the margin collapses with the lung
    rows.rows[2][3].click()
    user.settle()
    assert desktop.scene.GetFirstNodeByName("upper 2") is None


def test_a_model_is_built_from_pairs_in_the_scene(open_panel, desktop, cohort):
    for n in (1, 3):
        for scan in ("ct", "cbct"):
            node = slicer.util.loadSegmentation(str(cohort / f"patient-{n}/{scan}.seg.nrrd"))
            node.SetName(f"={scan} {n}")
    under(desktop.scene, node, read_transform(cohort / "patient-3/cbct_to_ct.tfm"))
    user = open_panel()
    user.panel.logic.set_side("right")
    user.press("header2")
    user.ui.pairsCheck.setChecked(True)
    for n in (1, 3):
        assert not user.ui.buildPairsButton.enabled
        user.choose(user.ui.pairCtCombo, f"=ct {n}")
        assert n == 3 or user.ui.addPairButton.toolTip == "Choose a CT and its cone-beam CT."
        user.choose(user.ui.pairCbctCombo, f"=cbct {n}")
        user.press("addPairButton")
    user.press("buildPairsButton")
    table = desktop.scene.GetFirstNodeByName("Fit of each pair")
    cells = [[table.GetCellText(row, column) for column in (0, 4)] for row in range(2)]
    assert cells == [["'=ct 1", "aligned by airways"], ["'=ct 3", "aligned by transform"]]
    assert user.states()[1] == "✓ 2 right lungs"


def test_a_bad_file_gives_a_message_in_the_panel(open_panel, tmp_path):
    (tmp_path / "notes.model").write_text("notes")
    user = open_panel()
    user.press("header2")
    user.press("openModelButton", tmp_path / "notes.model")
    assert "notes.model: cannot be read" in user.message


def test_steps_out_of_order_say_what_is_missing(logic, case):
    with pytest.raises(InputError, match="step 1"):
        logic.train()
    logic.set_patient(case / "ct.seg.nrrd")
    with pytest.raises(InputError, match="calibration"):
        logic.estimate(case / "frames/000.jpg")


def test_the_3d_views_camera_becomes_a_port_in_the_chest_wall(planned, desktop, lung):
    camera, focal_point = desktop.scene.GetSingletonNode("1", "vtkMRMLCameraNode"), np.array([70.0, 0, 10])
    camera.SetFocalPoint(*focal_point)
    camera.SetPosition(*(focal_point + np.array([400, 0, -400])))
    camera.SetViewUp(1, 0, 1)
    planned.view_from_camera()
    view = planned.status.view()
    assert view.focal_point == pytest.approx(focal_point)
    assert lung.labels.at(view.position + np.array([[-2, 0, 2], [2, 0, -2]])).astype(bool).tolist() == [True, False]
    assert not planned.status.view_confirmed


def test_after_the_sample_a_real_patient_has_the_users_settings_and_none_of_the_phantoms(
    open_panel, desktop, case, model
):
    user = open_panel()
    logic = user.panel.logic
    logic.open_model(model)
    logic.set_scope(70)
    field = logic.store.get("field")
    (source,) = desktop.samples
    source["customDownloader"](source)
    user.settle()
    assert user.states()[0] == "✓ Phantom, right lung"
    user.press("patientNextButton")
    assert user.ui.buildButton.enabled
    user.press("header1")
    user.press("loadFilesButton", [case / "ct.seg.nrrd"])
    state = user.panel.logic.store.state
    assert user.states()[0] == "✓ Unlabelled case, right lung"
    assert not (state.cohort or state.examples or logic.status.view_confirmed)
    assert (state.optics["optics"], state.model["name"], state.camera_range) == (70, "right.model", "wide")
    assert logic.store.nodes("field") == [field] and logic.store.get("model")


def test_without_a_cohort_the_collapse_is_simulated_and_an_own_scan_centres_it(
    open_panel, desktop, case, phantom, tmp_path
):
    segments, to_ct = phantom.cone_beam()
    write_segmentation(tmp_path / "today.seg.nrrd", segments)
    user = open_panel()
    user.press("loadFilesButton", [case / "ct.seg.nrrd"])
    user.press("patientNextButton")
    assert user.states()[1] == "✓ simulated"
    true = phantom.collapsed(phantom.nodule_centre[None], "upper")[0]

    def miss():
        return np.linalg.norm(
            slicer.util.arrayFromModelPoints(desktop.scene.GetFirstNodeByName("tumor")).mean(axis=0) - true
        )

    simulated = miss()
    under(desktop.scene, slicer.util.loadSegmentation(str(tmp_path / "today.seg.nrrd")), to_ct)
    user.ui.coneBeamCheck.setChecked(True)
    user.settle()
    user.choose(user.ui.coneBeamCombo, "today")
    user.press("coneBeamButton")
    assert user.states()[1] == "✓ simulated, own scan"
    assert miss() < 2 < simulated < np.linalg.norm(true - phantom.nodule_centre)
    user.press("noConeBeamButton")
    assert miss() == pytest.approx(simulated)


def test_kept_views_go_to_the_training(planned, open_panel, views, trainings):
    user = open_panel()
    user.press("header3")
    user.press("keepViewButton")
    planned.open_view(views[1])
    planned.confirm_view()
    assert user.states()[2] == "✓ confirmed, with 1 kept"
    planned.train()
    assert [view.position for view in trainings[-1][0]] == pytest.approx(
        np.array([read_view(path).position for path in views])
    )
    key = planned.status.training_key
    user.panel.sections[2].kept.rows[0][1].click()
    assert user.states()[2] == "✓ confirmed"
    assert planned.status.training_key != key


def test_a_cohort_is_evaluated_from_the_panel(open_panel, cohort, tmp_path):
    for name in ("patient-1", "patient-3", "patient-4"):
        shutil.copytree(cohort / name, tmp_path / "cohort" / name, ignore=shutil.ignore_patterns("frames", "masks"))
    user = open_panel()
    user.panel.logic.set_side("right")
    user.press("header2")
    user.press("chooseCohortButton", tmp_path / "cohort")
    user.press("evaluateButton", tmp_path / "study.html")
    assert "Mean collapse" in (tmp_path / "study.html").read_text(encoding="utf-8")
    assert "study.html" in user.message


def test_a_cell_keeps_its_widget_while_it_is_edited(planned, open_panel):
    user = open_panel()
    name, _, margin, _ = row = user.panel.sections[0].nodules.rows[1]
    name.setText("S3")
    name.editingFinished._real.emit()
    for _ in range(3):
        margin.stepUp()
        user.settle()
    assert user.panel.sections[0].nodules.rows[1] is row and planned.session.display.margins_mm() == {"S3": 23}
    row = user.panel.sections[0].roles.rows[3]
    user.choose(row[1], "vessels")
    assert user.panel.sections[0].roles.rows[3] is row


def test_lobes_of_another_patient_replace_a_whole_lung_and_its_own_join_it(logic, lung, case, tmp_path):
    for scale, count in ((1.0, 2), (1.2, 1)):
        write_volume(path := tmp_path / "lung_right.nrrd", lung.mask().moved(np.diag([scale, scale, scale, 1])))
        logic.set_patient(path, label="First")
        assert "upper" in logic.add_to_patient([case / "ct.seg.nrrd"])["structures"]
        assert (len(logic.store.nodes("segmentation")), logic.status.label == "First") == (count, count == 2)


def test_a_cone_beam_ct_that_is_refused_is_not_in_use(planned, open_panel, phantom, tmp_path):
    write_segmentation(tmp_path / "today.seg.nrrd", phantom.cone_beam()[0])
    with pytest.raises(InputError):
        planned.set_cone_beam(tmp_path / "today.seg.nrrd", aligned=True)
    assert open_panel().states()[1] == "✓ 5 right lungs" and not planned.status.why_not_train()
