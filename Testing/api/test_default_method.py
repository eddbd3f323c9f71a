"""The default method through the command, with no cohort, on a look that training never met."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from support.projection import pixel_of

from LungReconLib.anatomy.markups import Points, write_points
from LungReconLib.api.patient import load_patient
from LungReconLib.core.camera import View, rolled
from LungReconLib.core.config import RejectionConfig
from LungReconLib.core.geometry import transformed
from LungReconLib.core.uncertainty import Region
from LungReconLib.estimation import preparation
from LungReconLib.evaluation.truth import outline_px
from LungReconLib.scope.calibration import read_scope, read_view, write_scope
from LungReconLib.scope.optics import anchored, scope_for
from LungReconLib.scope.pictures import read_frame, write_picture
from LungReconLib.simulation.phantom_frames import PhantomScope


@pytest.fixture
def scores(estimate, phantom, tmp_path):
    """For frames and their true poses: the errors of points in view, and whether their regions hold them."""
    points = {name: phantom.lobe(name).points(18) for name in phantom.lobe_names}
    true = np.vstack([phantom.collapsed(x, name) for name, x in points.items()])
    write_points(tmp_path / "p.mrk.json", Points([f"p{n}" for n in range(len(true))], np.vstack(list(points.values()))))

    def run(source, poses, *words):
        errors, held, radii = [], [], []
        for frame, pose in zip(estimate(source, "--points", tmp_path / "p.mrk.json", "--no-overlay", *words), poses):
            assert frame["status"] == "ok", frame
            for n, point in enumerate(transformed(pose, true)):
                if np.hypot(*point[:2]) < 0.6 * point[2]:
                    region = Region(np.array(frame["points"][f"p{n}"]), np.array(frame["covariances"][f"p{n}"]))
                    errors.append(np.linalg.norm(region.centre - point))
                    held.append(region.holds(point))
                    radii.append(region.radius_mm)
        assert np.median(radii) < 50, "a huge region would hold anything"
        return np.mean(errors), np.mean(held)

    return run


@pytest.fixture(scope="module")
def camera(phantom, case):
    scope = read_scope(case / "scope.yaml")
    return PhantomScope(phantom, scope, 0.47 * scope.width)


def shoot(camera, poses, folder):
    for n, pose in enumerate(poses):
        write_picture(folder / f"{n}.png", camera.picture(pose)[0])
    return folder


@pytest.mark.parametrize("masks", [None, "lobes", "lung"])
def test_points_are_found_and_their_regions_hold_them(scores, case, tmp_path, masks):
    for file in (case / "masks").iterdir():
        mask = np.array(Image.open(file))
        write_picture(
            tmp_path / "masks" / file.name, mask if masks == "lobes" else np.where((mask > 0) & (mask < 4), 4, mask)
        )
    error, held = scores(
        case / "frames", np.load(case / "poses.npy"), *(["--masks", tmp_path / "masks"] if masks else [])
    )
    assert error < 10
    assert held > 0.9


def test_the_drawn_outline_hugs_the_lung(fitted, case):
    patient, frame = load_patient(fitted), read_frame(case / "frames/004.jpg")
    drawn = patient.session().viewer.mask(
        frame, patient.optics, patient.estimator.estimate(frame, None, patient.optics)
    )
    true = np.array(Image.open(case / "masks/004.png"))
    assert outline_px(drawn, true) < 1.5
    assert (drawn == true)[true < 254].mean() > 0.95  # so each lobe has its right name


def test_the_second_view_is_answered_and_a_turned_camera_is_right_or_refused(
    scores, estimate, camera, views, phantom, tmp_path
):
    first, second = (read_view(path).strayed(np.array([[4.0, -3, 2, 6, -5, 0]]))[0] for path in views)
    error, held = scores(shoot(camera, [second], tmp_path / "frames"), [second])
    assert error < 14
    assert held > 0.9
    poses, tumor = (
        [rolled(x) @ first for x in (35, 100, 185)],
        phantom.collapsed(phantom.nodule_centre[None], "upper")[0],
    )
    frames = estimate(shoot(camera, poses, tmp_path / "turned"), "--no-overlay")
    assert frames[0]["status"] == "ok"
    for frame, pose in zip(frames, poses):
        region = "points" in frame and Region(*(np.array(frame[x]["tumor"]) for x in ("points", "covariances")))
        assert region.holds(transformed(pose, tumor)) if region else "more than one place" in frame["reason"]


def test_views_across_the_chest_are_refused(estimate, camera, tmp_path):
    up = np.array([1.0, 0, 0])
    views = [View(np.array([112.0, y, -25]), np.array([75.0, -y, -15]), up) for y in (-55, 55)]
    frames = estimate(shoot(camera, [x.world_to_camera() for x in views], tmp_path / "frames"), "--no-overlay")
    assert [frame["status"] for frame in frames] == ["refused"] * 2


def test_frames_that_support_no_estimate_are_refused_with_their_reason(estimate, case, tmp_path, monkeypatch):
    monkeypatch.setattr("LungReconLib.networks.fine_tuning.STEPS", 3)  # these masks have nothing to teach
    frame, mask = (np.array(Image.open(case / name)) for name in ("frames/000.jpg", "masks/000.png"))
    field, rng = (mask < 255)[..., None], np.random.default_rng(0)
    blobs = cv2.resize(
        rng.uniform(60, 220, (9, 16, 1)) * [1, 0.5, 0.45], mask.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    cases = {
        "black": (frame // 40, None, "dark"),
        "red-out": (field * (0.03 * frame + [170, 15, 15]), None, "red-out"),
        "smoke": (field * (0.08 * frame + 150), None, "smoke"),
        "against tissue": (
            field * cv2.GaussianBlur(cv2.resize(frame[200:210, 230:250], mask.shape[::-1]), (0, 0), 20),
            None,
            "draw the scope back",
        ),
        "other tissue": (field * blobs, None, "by clicking"),
        "wall only": (frame, np.where(mask == 255, mask, 0), "no lung"),
        "lung only": (frame, np.where(mask == 255, mask, 1), "edge is not in view"),
        "hidden": (frame, np.where(np.arange(480) > 130, 254, mask), "hide most"),
        "wrong mask": (frame, np.where((mask < 255) & (np.arange(480) // 60 % 2 == 0), 0, mask), "does not match"),
    }
    for name, (picture, labels, _) in cases.items():
        write_picture(tmp_path / f"frames/{name}.png", picture.clip(0, 255).astype(np.uint8))
        if labels is not None:
            write_picture(tmp_path / f"masks/{name}.png", labels.astype(np.uint8))
    for result in estimate(tmp_path / "frames", "--masks", tmp_path / "masks"):
        assert result.keys() == {"name", "status", "reason"}, result["name"]
        assert cases[result["name"]][2] in result["reason"], result
    assert not (tmp_path / "out/overlays").exists()
    assert {file.stem for file in (tmp_path / "out/refused").iterdir()} == set(cases)


def test_a_refused_frame_shows_what_was_seen_until_it_is_answered(estimate, case, tmp_path):
    frame, true = read_frame(case / "frames/003.jpg"), np.array(Image.open(case / "masks/003.png"))
    content = [{"name": "dye", "ct": [110, 8, 34], "frames": {"003": [60, 20]}}]
    (tmp_path / "landmarks.json").write_text(json.dumps(content))
    (result,) = estimate(case / "frames/003.jpg", "--landmarks", tmp_path / "landmarks.json")
    assert result["status"] == "refused"
    shown = np.array(Image.open(tmp_path / "out/refused/003.png")).astype(int)
    bluer = (shown - frame)[60:, 110:, 2] - (shown - frame)[60:, 110:, 0] > 15
    assert (bluer == ((true > 0) & (true < 4))[60:, 110:]).mean() > 0.93
    estimate(case / "frames/003.jpg")
    assert [file.parent.name for file in (tmp_path / "out").glob("*/*")] == ["overlays"]


def test_real_frames_of_the_liver_are_refused(shared, fitted):
    estimator = load_patient(fitted).estimator
    frames = [read_frame(path) for path in sorted((shared / "real-files/liver-frames").glob("op*[0-9].png"))]
    assert len(frames) == 21
    assert all(hasattr(estimator.estimate(frame, None, scope_for(frame, 70.0)), "reason") for frame in frames)


def test_the_region_is_drawn_around_the_tumor_and_a_wide_one_without_it(estimate, case, tmp_path):
    def drawn(limit):
        (frame,) = estimate(case / "frames/003.jpg", "--region-limit", limit, "--show", "least")
        picture = np.array(Image.open(tmp_path / "out/overlays/003.png")).astype(int)
        picture[:, :110] = picture[:60] = 0  # the captions
        red, green, blue = picture.transpose(2, 0, 1)
        rim = np.argwhere((picture.min(axis=2) > 160) & (np.ptp(picture, axis=2) < 25))
        return frame, (green - np.maximum(red, blue) > 60).sum(), rim

    frame, tumor, rim = drawn(50)
    pixel = pixel_of(frame["points"]["tumor"], read_scope(case / "scope.yaml"))
    assert (rim.min(axis=0)[::-1] < pixel - 8).all() and (rim.max(axis=0)[::-1] > pixel + 8).all()
    assert tumor > 40 and "advice" not in frame
    frame, tumor, rim = drawn(3)
    assert tumor == 0 and len(rim) > 20
    assert "the scope" in frame["advice"] and frame["calibrated_on"] == "simulations of this patient"


def test_a_frame_that_shows_less_gets_a_wider_region(estimate, case, tmp_path):
    mask, radii = np.array(Image.open(case / "masks/002.png")), []
    for hidden in (0, 120):
        mask[mask.shape[0] - hidden :] = 255
        write_picture(tmp_path / "masks/002.png", mask)
        (frame,) = estimate(case / "frames/002.jpg", "--masks", tmp_path / "masks", "--no-overlay")
        radii.append(np.trace(frame["covariances"]["tumor"]))
    assert radii[1] > radii[0]


def test_a_seed_gives_the_same_patient(lungrecon, case, tmp_path, monkeypatch, plans_are_made_once):
    monkeypatch.setattr("LungReconLib.api.training.plan_for", plans_are_made_once)
    monkeypatch.setattr(preparation, "_LEAST_FRAMES", 4)
    words = ["train", case / "ct.seg.nrrd", "--side", "right", "--fov", 90, "--pictures", 300, "--label", "x"]
    for name in "ab":
        assert "simulated frames" in lungrecon(*words, "-o", tmp_path / name).out
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_patient_keeps_the_configuration_that_it_was_calibrated_under(fitted, case, tmp_path):
    patient = load_patient(fitted)
    config = replace(patient.estimator.config, rejection=RejectionConfig(least_lung=0.99))
    replace(patient, estimator=replace(patient.estimator, config=config)).save(tmp_path / "strict")
    strict = load_patient(tmp_path / "strict")
    assert strict.estimator.config == config
    assert "no lung" in strict.session().estimate(case / "frames/003.jpg").reason


def test_options_that_do_not_go_together_are_named(lungrecon, case, tmp_path):
    words = ["train", case / "ct.seg.nrrd", "--side", "right", "--fov", 90, "-o", tmp_path / "patient"]
    assert "needs a cohort's model" in lungrecon(*words, "--method", "paper", status=2).err
    assert "Give --cbct too" in lungrecon(*words, "--transform", "t.tfm", status=2).err
    assert "at most 6" in lungrecon(*words, *["--view", case / "view.json"] * 7, status=2).err
    view = read_view(case / "view.json")
    (tmp_path / "away.json").write_text(
        json.dumps(View(view.position, 2 * view.position - view.focal_point, view.view_up).to_json())
    )
    assert (
        "outline does not show" in lungrecon(*words, "--view", tmp_path / "away.json", "--pictures", 300, status=2).err
    )


def test_a_landmark_is_honoured_and_one_that_cannot_be_is_refused(estimate, case, phantom, tmp_path):
    pose, scope = np.load(case / "poses.npy")[3], read_scope(case / "scope.yaml")
    true = transformed(pose, phantom.collapsed(phantom.nodule_centre[None], "upper")[0])

    def with_landmark(pixel):
        content = [{"name": "dye", "ct": phantom.nodule_centre.tolist(), "frames": {"003": list(pixel)}}]
        (tmp_path / "landmarks.json").write_text(json.dumps(content))
        return estimate(case / "frames/003.jpg", "--landmarks", tmp_path / "landmarks.json", "--no-overlay")[0]

    for shift in (-15, 15):
        pixel = pixel_of(true, scope) + np.array([shift, 0])
        assert pixel_of(with_landmark(pixel)["points"]["tumor"], scope) == pytest.approx(pixel, abs=5)
    assert with_landmark([60.0, 20.0])["status"] == "refused"


def test_a_field_of_view_alone_gives_wider_regions_that_still_hold(fitted, case, phantom):
    patient, frame = load_patient(fitted), read_frame(case / "frames/003.jpg")
    true = transformed(np.load(case / "poses.npy")[3], phantom.collapsed(phantom.nodule_centre[None], "upper")[0])
    guessed = scope_for(frame, 88.0)
    doubted, trusted = (
        patient.session().viewer.regions(patient.estimator.estimate(frame, None, scope))["tumor"]
        for scope in (guessed, replace(guessed, guessed=False))
    )
    assert doubted.holds(true)
    assert np.trace(doubted.covariance) > 1.03 * np.trace(trusted.covariance)


def test_a_frame_that_was_zoomed_meanwhile_is_followed_or_refused(estimate, case, tmp_path):
    frame = read_frame(case / "frames/003.jpg")
    for name, zoom in (("a", 1), ("b", 0.85), ("c", 1.6)):
        move = cv2.getRotationMatrix2D((260.0, 120.0), 0, zoom)
        write_picture(tmp_path / f"frames/{name}.png", cv2.warpAffine(frame, move, (480, 270), borderMode=1))
    write_scope(tmp_path / "scope.yaml", anchored(read_scope(case / "scope.yaml"), frame))
    plain, smaller, rimless = estimate(tmp_path / "frames", "--scope", tmp_path / "scope.yaml", "--no-overlay")
    assert smaller["points"]["tumor"] == pytest.approx(plain["points"]["tumor"], abs=5)
    assert "zoom out" in rimless["reason"]


def test_an_unknown_look_asks_for_clicks_and_one_mask_teaches_it(estimate, case, tmp_path):
    rng = np.random.default_rng(0)
    for n in range(4):
        frame, mask = read_frame(case / f"frames/00{n}.jpg"), np.array(Image.open(case / f"masks/00{n}.png"))
        blotches = cv2.resize(rng.normal(0, 1, (14, 24)), (480, 270), interpolation=cv2.INTER_CUBIC)[..., None] > 0
        colours = np.where(
            mask[..., None] == 0,
            np.where(blotches, [1.4, 0.8, 0.9], [0.5, 0.3, 0.3]),
            np.where(blotches, [0.3, 0.3, 0.5], [0.9, 1.1, 0.6]),
        )
        write_picture(
            tmp_path / f"frames/{n}.png", (frame.mean(axis=2, keepdims=True) * colours).clip(0, 255).astype(np.uint8)
        )
    write_picture(tmp_path / "masks/3.png", mask)
    assert all("by clicking" in x["reason"] for x in estimate(tmp_path / "frames", "--no-overlay"))
    taught = estimate(tmp_path / "frames", "--masks", tmp_path / "masks", "--no-overlay")
    pairs = [pair for pair in zip(taught, estimate(case / "frames", "--no-overlay")) if pair[0]["status"] == "ok"]
    assert len(pairs) >= 3
    for found, plain in pairs:
        assert Region(*(np.array(found[x]["tumor"]) for x in ("points", "covariances"))).holds(plain["points"]["tumor"])


def test_a_picture_has_the_same_answer_whatever_lies_beside_it(estimate, case, tmp_path, caplog):
    frame = read_frame(case / "frames/003.jpg")
    write_picture(
        tmp_path / "DOE/0.png", cv2.warpAffine(frame, cv2.getRotationMatrix2D((240, 135), 0, 0.8), (480, 270))
    )
    write_picture(tmp_path / "DOE/1.png", frame[:200])
    (tmp_path / "DOE/2.jpg").write_bytes((case / "frames/002.jpg").read_bytes()[:2000])
    write_picture(tmp_path / "DOE/3.png", frame)
    (alone,), (_, cropped, damaged, beside) = estimate(tmp_path / "DOE/3.png"), estimate(tmp_path / "DOE")
    assert beside == alone and "zoomed between these pictures" in caplog.text
    assert cropped["reason"].startswith("1.png: the frame is 480×200")
    assert damaged["reason"].startswith("2.jpg: cannot be read")


def test_a_margin_is_drawn_and_never_hides_the_tumor(fitted, case):
    patient, frame = load_patient(fitted), case / "frames/003.jpg"
    for margin in (0, 3):
        result = patient.session(margin=margin, region_limit=60).estimate(frame)
        assert "tumor" in result.meshes and ("margin" in [x.role for x in result.structures]) == bool(margin)
    assert "Wider than its 3 mm margin" in result.captions[2]
    assert patient.label == "Unlabelled case"


def test_a_picture_twice_the_size_has_the_same_answer(fitted, case):
    session, frame = load_patient(fitted).session(), cv2.resize(read_frame(case / "frames/003.jpg"), (960, 540))
    plain, doubled = (session.estimate(x).points["tumor"] for x in (frame, frame.repeat(2, 0).repeat(2, 1)))
    assert doubled == pytest.approx(plain, abs=0.01)
