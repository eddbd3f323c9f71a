"""A patient with no planned view, surveyed from one port and then grasped."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.projection import pixel_of
from support.streams import Sender

from LungReconLib.api.pinning import Pins
from LungReconLib.core.geometry import transformed
from LungReconLib.core.uncertainty import Region
from LungReconLib.estimation import rejection
from LungReconLib.estimation.tracking_segment import MOVED, TORN, InputFrame
from LungReconLib.estimation.video_estimator import FROZEN, sweep
from LungReconLib.scope.video import Video, video_writer
from LungReconLib.simulation.phantom_files import SURVEY_FRAMES, VIDEO_SCOPE


def written(path, pictures):
    with video_writer(path, 640, 360, 12.5) as add:
        for n, picture in enumerate(pictures):
            add(np.ascontiguousarray(picture), n / 12.5)
    return path


@pytest.fixture(scope="module")
def left(survey):
    return [eyes[0] for eyes in survey.eyes]


@pytest.fixture(scope="module")
def operation(survey, left):
    """Live: the survey, the grasp, smoke and other tissue while the lung is held, its release, and a frozen picture."""
    smoke = np.where(left[0].any(axis=2, keepdims=True), 0.06 * left[0] + 160, 0).astype(np.uint8)
    parts = {
        "survey": survey.live,
        "grasp": range(SURVEY_FRAMES, 80),
        "smoke": [None] * 2,
        "elsewhere": range(-1, -9, -1),
        "held": [79, 78, 77, 76, 77, 78, 77, 76],
        "release": [*range(75, 48, -2), *range(48, 36, -1)],
        "frozen": [36] * 8,
    }
    session, results, count = survey.patient.session(scope=VIDEO_SCOPE, region_limit=30), {}, 0
    for part, frames in parts.items():
        for n in frames:
            result, count = (
                session.follow(smoke if n is None else left[n] if n >= 0 else left[-n][::-1, ::-1], count / 12.5),
                count + 1,
            )
            results.setdefault(part, []).append((n, result))
        if part == "survey":
            session.pin()
    return results


def misses(survey, results):
    return np.array([x.points["tumor"] - survey.tumors[n] for n, x in results])


def hold(survey, results):
    return all(Region(x.points["tumor"], x.covariances["tumor"]).holds(survey.tumors[n]) for n, x in results)


def test_the_survey_says_what_it_lacks_until_it_is_sure_and_its_regions_hold(survey, operation):
    answered = [(n, x) for n, x in operation["survey"] if x.status == "ok"]
    assert "look around" in operation["survey"][0][1].reason and answered[-1][0] == SURVEY_FRAMES - 1
    assert hold(survey, answered) and np.linalg.norm(misses(survey, answered[-1:])) < 8
    assert answered[-1][1].record()["patient_checked"]


def test_the_nodule_goes_along_with_the_grasped_lung_and_its_region_grows(survey, operation, phantom):
    before, grasp = operation["survey"][-1], operation["grasp"]
    assert all(x.status == "ok" for _, x in grasp) and hold(survey, grasp)
    still = transformed(survey.poses[79], phantom.collapsed(phantom.nodule_centre[None], "upper")[0])
    slip = np.linalg.norm(misses(survey, grasp[-1:]) - misses(survey, [before]))
    assert slip < 0.6 * np.linalg.norm(survey.tumors[79] - still)
    assert grasp[-1][1].record()["handled_mm"] > 5 and "being held" in grasp[-1][1].captions[2]
    last = grasp[-1][1]
    untouched = last.viewer.covariances(replace(last.outcome, handling=None))["tumor"]
    assert np.trace(last.covariances["tumor"]) > np.trace(untouched) + 1
    assert last.meshes["tumor"].centroid() == pytest.approx(last.points["tumor"], abs=1)


def test_a_held_lung_that_is_lost_returns_as_held_and_is_rigid_again_once_let_go(survey, operation):
    assert all(x.status == "refused" for _, x in operation["smoke"])
    assert {x.reason for _, x in operation["elsewhere"][3:]} == {MOVED}, "it was not fitted afresh"
    returned = [(n, x) for n, x in operation["held"] if x.status == "ok"]
    assert returned and all(x.outcome.handling.most_mm > 4 for _, x in returned) and hold(survey, returned)
    n, released = operation["release"][-1]
    assert released.outcome.handling is None and hold(survey, [(n, released)])


def test_a_frozen_picture_loses_its_overlay_within_half_a_second(operation):
    assert [x.reason for _, x in operation["frozen"][6:]] == [FROZEN] * 2


def test_a_pin_stays_with_its_nodule_and_is_flagged_if_the_model_leaves_it(survey, operation, left):
    (pin,) = (result := operation["grasp"][12][1]).pins
    assert pin.name == "tumor" and not pin.parted and pin.pixel is not None
    pins, shifted = Pins(), result.outcome.seen_from(np.eye(4) + 9 * np.eye(4, k=3))
    pins.add_over_nodules(result.viewer, result.frame, result.scope, result.outcome)
    assert pins.states(result.scope, shifted)[0].parted and "parted by 9 mm" in pins.states()[0].line


def test_a_cuts_margin_is_that_of_the_true_nodule(survey, operation, phantom):
    n, result = operation["survey"][-1]
    ball = phantom.segments()["tumor"].points()
    true = transformed(survey.poses[n], phantom.collapsed(ball, "upper"))
    for aside in (-20, 18):
        ends = survey.tumors[n] + np.array([[aside, -10, 0], [aside, 10, 0]])
        across = np.cross(*ends) / np.linalg.norm(np.cross(*ends))
        cut = result.cut_margins(*(pixel_of(x, VIDEO_SCOPE) for x in ends))["tumor"]
        assert cut.collapsed_mm == pytest.approx(np.abs(true @ across).min(), abs=4)
        assert cut.least_mm < cut.mm < cut.most_mm and cut.mm > cut.collapsed_mm


def test_a_lung_that_is_cut_never_gets_an_overlay_again(survey, left):
    def parted(picture, pixels):
        """The upper lobe splits down the picture."""
        x, y = np.indices((360, 640), np.float32)[::-1]
        return cv2.remap(picture, x - pixels * np.sign(x - 340) * (y > 70), y, cv2.INTER_LINEAR)

    pictures = [*left[:72], *(parted(left[72 + n % 2], 4 * n) for n in range(16)), *left[50:54]]
    frames = (InputFrame(n, n / 12.5, x) for n, x in enumerate(pictures))
    results = [x.result for x in sweep(survey.patient.estimator, VIDEO_SCOPE, frames)]
    assert results[71].handling and {x.reason for x in results[-5:]} == {TORN}


def test_a_mirrored_survey_and_a_wrong_focal_length_are_refused_by_name(survey, left, tmp_path):
    def reasons(pictures, scope):
        video = written(tmp_path / "a.mp4", pictures)
        return {x.reason for x in survey.patient.session(scope=scope).video(video, pictures=False)}

    mirrored = replace(
        VIDEO_SCOPE, matrix=np.array([[-1, 0, 639], [0, 1, 0], [0, 0, 1]]) @ VIDEO_SCOPE.matrix * [-1, 1, 1]
    )
    assert reasons([x[:, ::-1] for x in left[:40]], mirrored) == {rejection.OTHER_SIDE}
    short = replace(VIDEO_SCOPE, matrix=VIDEO_SCOPE.matrix * [0.8, 0.8, 1])
    found = reasons(left[:40], short)
    assert None not in found and any("too short" in x for x in found)


def test_the_command_records_a_stream(survey, left, lungrecon, tmp_path):
    with Sender(left[:20]) as sender:
        words = "record", survey.folder / "phantom.patient", sender.address, "--seconds", 3, "-o", tmp_path / "out"
        assert "No overlay: the survey" in lungrecon(*words).out
        assert "holds other files" in lungrecon(*words, status=2).err
    lines = [json.loads(x) for x in (tmp_path / "out/estimates.jsonl").read_text().splitlines()]
    video = Video(tmp_path / "out/video.mkv")
    assert video.seconds == pytest.approx([x["seconds"] for x in lines], abs=0.002)
    assert min(cv2.absdiff(video.frame(0), x).mean() for x in left[:20]) < 4
