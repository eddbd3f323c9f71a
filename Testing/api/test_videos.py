import json
import re

import cv2
import numpy as np
import pytest
from PIL import Image
from support.clicks import clicks_for
from support.projection import pixel_of

from LungReconLib.anatomy.isosurfaces import lobe_surface
from LungReconLib.api.patient import load_patient
from LungReconLib.api.pinning import Pins, PinSite
from LungReconLib.core.estimate import Refusal
from LungReconLib.core.geometry import transformed
from LungReconLib.core.roles import is_lung
from LungReconLib.core.uncertainty import Region
from LungReconLib.estimation.tracking_segment import InputFrame
from LungReconLib.estimation.video_estimator import LiveEstimator
from LungReconLib.scope.pictures import write_picture
from LungReconLib.scope.video import Video, video_writer
from LungReconLib.simulation.phantom_files import SCOPE
from LungReconLib.simulation.phantom_frames import PhantomScope


@pytest.fixture(scope="module")
def tumors(phantom, sweep):
    return np.array(
        [transformed(pose, phantom.collapsed(phantom.nodule_centre[None], "upper")[0]) for pose in sweep[1]]
    )


@pytest.fixture(scope="module")
def pictures(sweep):
    return [x.picture for x in Video(sweep[0]).frames()]


def write(path, pictures):
    with video_writer(path, 640, 360, 12.5) as add:
        for n, picture in enumerate(pictures):
            add(picture, n / 12.5)
    return path


def test_a_sweep_gives_one_lung_and_a_surer_tumor_than_a_still(estimate, sweep, tumors, case):
    frames = estimate(sweep[0], "--no-overlay")
    assert [x["name"] for x in frames] == [f"{n:06}" for n in range(len(tumors))]
    assert all(x["coefficients"] == frames[0]["coefficients"] for x in frames)
    regions = [Region(*(np.array(x[key]["tumor"]) for key in ("points", "covariances"))) for x in frames]
    misses = np.array([x.centre for x in regions]) - tumors
    assert np.linalg.norm(misses, axis=1).mean() < 6
    assert all(map(Region.holds, regions, tumors))
    assert np.abs(np.diff(misses, 2, axis=0)).max() < 0.5, "it jitters"
    (still,) = estimate(case / "frames/003.jpg", "--no-overlay")
    assert np.trace(regions[0].covariance) < 0.8 * np.trace(still["covariances"]["tumor"])


def test_live_uses_no_later_frame_and_checks_the_patient(estimate, sweep, tumors, tmp_path):
    """The check takes longer than the sweep lasts, so the scope goes back the way that it came."""
    pictures, order = [x.picture for x in Video(sweep[0]).frames()], [*range(44), *range(42, 12, -1)]
    with video_writer(path := tmp_path / "back.mp4", *pictures[0].shape[1::-1], 12.5) as add:
        for n, index in enumerate(order):
            add(pictures[index], n / 12.5)
    frames = estimate(path, "--live", "--no-overlay")
    assert np.linalg.norm(frames[-1]["points"]["tumor"] - tumors[order[-1]]) < 8
    assert frames[-1]["patient_checked"] and not frames[0]["patient_checked"]
    assert estimate(path, "--live", "--resection", 25, "--no-overlay")[:25] == frames[:25]


UPSETS = {
    "pulled out": lambda picture, n: picture // 40,
    "smoke": lambda picture, n: np.where(picture.any(axis=2, keepdims=True), 0.06 * picture + 160, 0).astype(np.uint8),
}


@pytest.mark.parametrize("upset", UPSETS)
def test_the_overlay_goes_within_three_frames_and_returns_on_the_same_tissue(fitted, pictures, upset):
    patient = load_patient(fitted)
    live = LiveEstimator(patient.estimator, patient.optics)
    changed = [UPSETS[upset](x, n - 16) if 16 <= n < 24 else x for n, x in enumerate(pictures)]
    refused = [isinstance(live.follow(InputFrame(n, n / 12.5, x)).result, Refusal) for n, x in enumerate(changed)]
    assert not any(refused[:16]) and all(refused[19:24]) and not refused[-1]


def test_the_tissue_is_kept_while_frames_are_dropped(fitted, pictures):
    """As on a slow computer, where the first fit takes as long as eight frames."""
    patient = load_patient(fitted)
    live = LiveEstimator(patient.estimator, patient.optics)
    results = [live.follow(InputFrame(n, n / 12.5, pictures[n])).result for n in (0, 8, 9, 11, 13, 19, 20, 22)]
    assert [x.reason for x in results if isinstance(x, Refusal)] == []


def test_a_pin_outlasts_the_resection_and_instruments_are_in_front(estimate, pictures, sweep, phantom, tmp_path):
    shaft = cv2.line(np.zeros((360, 640), np.uint8), (640, 330), (400, 250), 1, 30) > 0
    steel = (60 + 6 * cv2.distanceTransform(shaft.view(np.uint8), cv2.DIST_L2, 3))[..., None].astype(np.uint8)
    video = write(
        tmp_path / "a.mp4",
        [np.where(shaft[..., None], steel, x) if n >= 22 else x for n, x in enumerate(pictures[:36])],
    )
    frames = estimate(video, "--pin", 17, "--resection", 28, "--region-limit", 50, "--show", "anatomy")
    assert all("resection" in x["reason"] for x in frames[28:]) and "pin" not in frames[16]
    # The pinned tissue is one point in space, so its lines of sight meet, within the doubt at which it is hidden.
    scope, poses, pins = SCOPE.resized(640, 360), sweep[1][17:36], np.array([x["pin"] for x in frames[17:]])
    rays = cv2.undistortPoints(pins[:, None], scope.matrix, scope.distortion)[:, 0]
    point = cv2.triangulatePoints(poses[0, :3], poses[-1, :3], rays[0], rays[-1])[:, 0]
    point = point[:3] / point[3]
    assert np.array([pixel_of(transformed(pose, point), scope) for pose in poses]) == pytest.approx(pins, abs=4)
    assert np.linalg.norm(point - phantom.collapsed(phantom.nodule_centre[None], "upper")[0]) < 30
    drawn, plain = Video(tmp_path / "out/overlay.mp4"), Video(video)
    assert drawn.seconds == pytest.approx(plain.seconds)
    inner = (cv2.erode(shaft.view(np.uint8), np.ones((15, 15))) > 0) & (np.arange(640) < 540)
    before, during, after = (cv2.absdiff(drawn.frame(n), plain.frame(n))[inner].mean() for n in (19, 25, 34))
    assert before > 3 * max(during, after)


def test_one_outlined_frame_is_enough_for_an_unknown_look(estimate, phantom, sweep, tumors, tmp_path):
    class Blotched(PhantomScope):
        def _lung_colour(self, points):
            return np.where(self._pattern(points, 5)[:, None] > 0, [50, 50, 90], [140, 170, 90])

        def _wall_colour(self, points):
            return np.where(self._pattern(points, 9)[:, None] > 0, [235, 140, 150], [90, 50, 50])

    frames, masks = zip(*map(Blotched(phantom, SCOPE.resized(640, 360), 0.47 * 640).picture, sweep[1][:26]))
    video = write(tmp_path / "a.mp4", frames)
    write_picture(tmp_path / "masks/0.png", masks[0])
    assert {x["status"] for x in estimate(video, "--no-overlay")} == {"refused"}
    found = estimate(video, "--masks", tmp_path / "masks", "--no-overlay")
    assert np.linalg.norm([x["points"]["tumor"] for x in found] - tumors[:26], axis=1).mean() < 8


def test_video_options_are_checked(lungrecon, fitted, sweep, case, tmp_path):
    start = ("estimate", fitted, "--no-overlay", "-o", tmp_path)
    assert "need a video" in lungrecon(*start, case / "frames", "--live", status=2).err
    assert "no frame named" in lungrecon(*start, sweep[0], "--pin", 900, status=2).err


def test_a_pin_that_cannot_be_set_keeps_the_results_and_names_frames_that_can(lungrecon, fitted, pictures, tmp_path):
    video = write(tmp_path / "a.mp4", [pictures[0] // 40, *pictures[:20]])
    start = ("estimate", fitted, video, "--no-overlay", "-o", tmp_path)
    said = lungrecon(*start, "--pin", 0, "--region-limit", 50).err
    frames = json.loads((tmp_path / "estimates.json").read_text())["frames"]
    assert "No pin was set at frame 0" in said and frames[-1]["status"] == "ok" and "pin" not in frames[-1]
    named = re.search(r"among others: (\d+)", said)[1]
    assert "No pin" not in lungrecon(*start, "--pin", named, "--region-limit", 50).err


def test_a_pin_that_has_left_the_picture_has_no_pixel():
    texture = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (360, 900)), (0, 0), 3)
    wide = (140 + 6 * (texture - 128)).clip(40, 250).astype(np.uint8)[..., None].repeat(3, axis=2)
    pin = Pins()
    pin.add_at(wide[:, :640].copy(), [60, 180])
    for shift in range(4, 90, 4):
        pin.follow(wide[:, shift : shift + 640].copy())
        (state,) = pin.states()
        assert (
            state.pixel == pytest.approx([60 - shift, 180], abs=2) if shift < 55 else shift < 65 or state.pixel is None
        )
    assert "outside the picture" in state.line


def test_a_stereo_picture_is_named_as_such(lungrecon, fitted, pictures, tmp_path):
    for axis, size in ((1, (1280, 360)), (1, (640, 360)), (0, (640, 360))):
        write_picture(tmp_path / "a.png", both := cv2.resize(np.concatenate([pictures[3], pictures[4]], axis), size))
        assert "stereo picture" in lungrecon("estimate", fitted, tmp_path / "a.png", "-o", tmp_path / "x", status=2).err
    video = write(tmp_path / "a.mp4", [both] * 3)
    assert "top-bottom" in lungrecon("estimate", fitted, video, "-o", tmp_path / "x", status=2).err


def test_a_clicked_outline_is_carried_through_a_video(pretrained, lungrecon, pictures, phantom, sweep, tmp_path):
    camera = PhantomScope(phantom, SCOPE.resized(640, 360), 0.47 * 640)
    clicks = [f"--click={role}:{x},{y}" for role, x, y in clicks_for(camera.picture(sweep[1][0])[1])]
    lungrecon("outline", write(tmp_path / "a.mp4", pictures[:14]), *clicks, "-o", tmp_path / "masks")
    for n in (6, 13):
        found = np.array(Image.open(tmp_path / f"masks/{n:06}.png"))
        assert (is_lung(found) == is_lung(camera.picture(sweep[1][n])[1])).mean() > 0.97


@pytest.mark.parametrize("step", [1, 3, 12, 30])
def test_after_any_jump_a_pin_on_faint_tissue_is_right_or_hidden(pictures, phantom, sweep, step):
    scope, surface = SCOPE.resized(640, 360), lobe_surface(phantom.lobe("upper"), 2).vertices
    surface = phantom.collapsed(surface, "upper")
    nodule = phantom.collapsed(phantom.nodule_centre[None], "upper")[0]
    point = surface[np.linalg.norm(surface - nodule - [12, 0, -12], axis=1).argmin()]
    true = [pixel_of(transformed(pose, point), scope) for pose in sweep[1]]
    lung = is_lung(PhantomScope(phantom, scope, 0.47 * 640).picture(sweep[1][0])[1]).view(np.uint8)
    marking, misses = Pins(), []
    marking.add("dye", pictures[0], PinSite(true[0], "", lung))
    for n in range(step, len(pictures), step):
        marking.follow(pictures[n])
        misses += [np.linalg.norm(x.pixel - true[n]) for x in marking.states() if x.pixel is not None]
    assert max(misses, default=0) < 5
    assert step > 1 or len(misses) > 35
