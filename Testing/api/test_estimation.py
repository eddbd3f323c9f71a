import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support.projection import pixel_of

from LungReconLib.anatomy.markups import Points, write_points
from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import transformed
from LungReconLib.scope.calibration import read_scope, read_view, write_scope
from LungReconLib.simulation.phantom_files import write_frames


@pytest.fixture
def estimate(lungrecon, patient, tmp_path):
    def run(source, *words, status=0):
        printed = lungrecon("estimate", patient, source, *words, "-o", tmp_path / "out", status=status)
        return printed.err if status else json.loads((tmp_path / "out/estimates.json").read_text())["frames"]

    return run


@pytest.fixture
def targets(phantom, tmp_path):
    """Writes points of the upper lobe, and returns where they truly lie after collapse."""
    points = phantom.lobe("upper").points(16)
    write_points(tmp_path / "p.mrk.json", Points([f"p{n}" for n in range(len(points))], points))
    return phantom.collapsed(points, "upper")


def error(frames, poses, targets):
    found = np.array([[frame["points"][f"p{n}"] for n in range(len(targets))] for frame in frames])
    return np.linalg.norm(found - [transformed(pose, targets) for pose in poses], axis=2).mean()


@pytest.mark.parametrize("masked", [True, False])
def test_the_picture_makes_the_estimate_better(estimate, case, targets, tmp_path, masked):
    masks = ("--masks", case / "masks") if masked else ()
    frames = estimate(case / "frames", *masks, "--points", tmp_path / "p.mrk.json", "--no-overlay")
    poses, planned = np.load(case / "poses.npy"), read_view(case / "view.json").world_to_camera()
    blind = np.mean([np.linalg.norm(transformed(pose - planned, targets), axis=1) for pose in poses])
    assert [frame["name"] for frame in frames] == [f"{n:03}" for n in range(8)]
    assert error(frames, poses, targets) < min(blind, error(frames[::-1], poses, targets) - 1)
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["estimates.json"]


def test_another_lens_gives_the_same_estimate_once_calibrated(estimate, case, phantom, targets, tmp_path):
    scope = Scope(400, 300, np.array([[235.0, 0, 230], [0, 250, 128], [0, 0, 1]]), np.array([-0.3, 0.1, 0, 0, 0]))
    poses = write_frames(tmp_path / "other", phantom, scope, 8)
    words = ("--points", tmp_path / "p.mrk.json", "--no-overlay")
    own = error(estimate(case / "frames", "--masks", case / "masks", *words), poses, targets)
    words = (tmp_path / "other/frames", "--masks", tmp_path / "other/masks", *words)
    assert "calibration is for 480×270" in estimate(*words, status=2)
    assert error(estimate(*words, "--scope", tmp_path / "other/scope.yaml"), poses, targets) < own + 0.7
    write_scope(tmp_path / "wrong.yaml", Scope(400, 300, np.array([[300.0, 0, 230], [0, 320, 128], [0, 0, 1]])))
    assert error(estimate(*words, "--scope", tmp_path / "wrong.yaml"), poses, targets) > own + 3


def test_the_overlay_shows_the_tumor_where_the_estimate_has_it(estimate, case, tmp_path):
    (frame,) = estimate(case / "frames/003.jpg")
    scope, picture = (
        read_scope(case / "scope.yaml"),
        np.asarray(Image.open(tmp_path / "out/overlays/003.png")).astype(int),
    )
    pixel = pixel_of(frame["points"]["tumor"], scope)
    green = picture[..., 1] - np.maximum(picture[..., 0], picture[..., 2]) > 50
    green[:, :120] = False  # the legend
    assert np.argwhere(green).mean(axis=0)[::-1] == pytest.approx(pixel, abs=3)
    assert (tmp_path / "out/scene.mrb").exists()


def test_frames_that_support_no_estimate_are_refused_and_lose_their_overlay(estimate, case, tmp_path):
    frames, masks = tmp_path / "frames", tmp_path / "masks"
    frames.mkdir()
    masks.mkdir()
    frame, mask = (np.array(Image.open(case / name)) for name in ("frames/000.jpg", "masks/000.png"))
    cases = {
        "black": (frame // 40, None, "dark"),
        "red-out": ((mask < 255)[..., None] * np.uint8([180, 20, 20]), None, "blank"),
        "upside down": (frame[::-1], None, "does not match"),
        "upside down, masked": (frame[::-1], mask[::-1], "does not match"),
        "wall only": (frame, np.where(mask == 255, mask, 0), "no lung"),
        "lung only": (frame, np.where(mask == 255, mask, 1), "edge is not in view"),
    }
    shutil.copy(case / "frames/000.jpg", frames / "black.png")
    assert estimate(frames)[0]["status"] == "ok"
    for name, (picture, labels, _) in cases.items():
        Image.fromarray(picture).save(frames / f"{name}.png")
        if labels is not None:
            Image.fromarray(labels).save(masks / f"{name}.png")
    results = {frame["name"]: frame for frame in estimate(frames, "--masks", masks)}
    for name, (*_, reason) in cases.items():
        assert results[name].keys() == {"name", "status", "reason"}
        assert reason in results[name]["reason"]
    written = {file.relative_to(tmp_path / "out").as_posix() for file in (tmp_path / "out").rglob("*.*")}
    assert written == {"estimates.json", *(f"refused/{name}.png" for name in cases)}


def test_bad_input_leaves_earlier_results_whole(estimate, case, tmp_path):
    estimate(case / "frames/000.jpg", "--no-overlay")
    earlier = (tmp_path / "out/estimates.json").read_bytes()
    frames = shutil.copytree(case / "frames", tmp_path / "frames")
    (frames / "005.jpg").write_bytes((frames / "005.jpg").read_bytes()[:2000])
    assert "005.jpg: cannot be read" in estimate(frames / "005.jpg", "--no-overlay", status=2)
    assert "no mask is named like" in estimate(case / "frames/000.jpg", "--masks", case / "masks/001.png", status=2)
    write_points(tmp_path / "far.mrk.json", Points(["a"], np.array([[-110.0, -8, 34]])))
    assert "no point lies in or near" in estimate(case / "frames", "--points", tmp_path / "far.mrk.json", status=2)
    (tmp_path / "out/scene.mrb").write_text("the user's own scene")
    assert "did not write it" in estimate(case / "frames", status=2)
    assert (tmp_path / "out/estimates.json").read_bytes() == earlier
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["estimates.json", "scene.mrb"]


def test_a_scene_that_the_user_has_saved_over_is_kept(estimate, case, tmp_path):
    estimate(case / "frames/000.jpg")
    (tmp_path / "out/scene.mrb").write_text("with the user's notes")
    assert "did not write it" in estimate(case / "frames/000.jpg", status=2)
    estimate(case / "frames/001.jpg", "--no-overlay")
    assert (tmp_path / "out/scene.mrb").read_text() == "with the user's notes"
