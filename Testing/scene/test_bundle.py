import json

import numpy as np
import pytest
import slicer
from support.slicer_views import ThreeDView

from LungReconLib.core.camera import Scope, View
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.geometry import transformed
from LungReconLib.core.mesh import sphere
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.core.structure import Structure
from LungReconLib.scene.bundle import write_bundle
from LungReconLib.scene.headless import HeadlessSlicer


@pytest.fixture
def host(tmp_path_factory):
    return HeadlessSlicer(str(tmp_path_factory.mktemp("slicer")))


def test_the_commands_scene_holds_the_frame_camera_and_collapsed_models(lungrecon, patient, case, tmp_path, host):
    lungrecon("estimate", patient, case / "frames/002.jpg", "-o", tmp_path / "Größe 肺")
    (frame,) = json.loads((tmp_path / "Größe 肺/estimates.json").read_text())["frames"]
    assert host.scene.ReadFromMRB(str(tmp_path / "Größe 肺/scene.mrb"), True)
    models = {node.GetName(): node for node in host.scene.GetNodesByClass("vtkMRMLModelNode")}
    assert models.keys() >= {"upper lobe", "middle lobe", "lower lobe", "arteries", "veins", "airways", "tumor"}
    pose = np.array(frame["world_to_camera"])
    tumor = slicer.util.arrayFromModelPoints(models["tumor"]).mean(axis=0)
    assert transformed(pose, tumor) == pytest.approx(frame["points"]["tumor"], abs=0.5)
    camera = host.scene.GetFirstNodeByClass("vtkMRMLCameraNode")
    assert transformed(pose, np.array(camera.GetPosition())) == pytest.approx([0, 0, 0], abs=0.01)
    red, green, _ = slicer.util.arrayFromVolume(host.scene.GetFirstNodeByName("frame 002")).mean(axis=(0, 1, 2))
    assert red > 1.3 * green


def test_in_slicers_view_a_model_covers_its_own_pixel_of_the_frame(tmp_path, host):
    pinhole = Scope(400, 300, np.array([[300.0, 0, 230], [0, 300, 120], [0, 0, 1]]))
    pose = View(np.array([120.0, 10, -80]), np.array([60.0, -5, 0]), np.array([1.0, 0, 0.4])).world_to_camera()
    picture = np.full((300, 400, 3), 40, np.uint8)
    picture[190:231, 70:111] = (255, 0, 0)
    centre = transformed(np.linalg.inv(pose), pinhole.back_projected(np.array([90.0, 210]), 90.0))
    ball = sphere(200)
    tumor = Structure("tumor", "tumor", ball.moved_to(2 * ball.vertices), np.tile(centre, (1, 200, 1)))
    write_bundle(
        tmp_path / "scene.mrb", Snapshot("0", ["caption"], picture, pinhole, Estimate(np.ones(1), pose), [tumor], {})
    )

    assert host.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    view = ThreeDView(host.application, host.scene.GetNodeByID("vtkMRMLViewNode1"), 700, 500)
    shown = view.picture().astype(int)
    view.close()
    red, green = np.argwhere(shown[..., 0] - shown[..., 1] > 110), np.argwhere(shown[..., 1] - shown[..., 0] > 20)
    assert min(len(red), len(green)) > 200
    assert green.mean(axis=0) == pytest.approx((red.min(axis=0) + red.max(axis=0)) / 2, abs=0.8)
    assert green[:, 0].mean() > 250 > green[:, 1].mean()  # low and to the left, as in the frame
