"""Stereo, on the phantom's survey."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.projection import pixel_of

from LungReconLib.anatomy.isosurfaces import lobe_surface
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import transformed
from LungReconLib.core.uncertainty import Region
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.pictures import read_frame, write_picture
from LungReconLib.scope.stereo import Eyes
from LungReconLib.scope.video import video_writer
from LungReconLib.simulation.phantom_files import STEREO_SCOPE

FRAME = 10


@pytest.fixture(scope="module")
def still(survey):
    return survey.patient.session(region_limit=60).estimate(survey.eyes[FRAME][0], right=survey.eyes[FRAME][1])


@pytest.fixture(scope="module")
def ends(survey, phantom):
    """Two points of the pleura that both eyes show: their pixels, and their true distance."""
    lobe = lobe_surface(phantom.lobe("upper"))
    lobe = lobe.moved_to(transformed(survey.poses[FRAME], phantom.collapsed(lobe.vertices, "upper")))
    hits = (lobe.first_hit(np.zeros(3), np.array(ray)) for ray in ([0.15, -0.15, 1], [0.6, -0.1, 1]))
    points = [weights @ lobe.vertices[lobe.triangles[n]] for n, weights in hits]
    return [pixel_of(x, STEREO_SCOPE) for x in points], np.linalg.norm(points[0] - points[1])


def test_one_pair_from_any_port_finds_the_nodule_and_each_eye_has_it_in_its_own_frame(survey, still):
    assert still.record()["stereo"] and np.linalg.norm(still.points["tumor"] - survey.tumors[FRAME]) < 10
    assert Region(still.points["tumor"], still.covariances["tumor"]).holds(survey.tumors[FRAME])
    assert still.right_eye.points["tumor"] == pytest.approx(still.points["tumor"] - [4.5, 0, 0], abs=0.2)
    assert still.right_eye.covariances["tumor"] == pytest.approx(still.covariances["tumor"], abs=1)
    greens = [
        np.argwhere(x[80:, 110:, 1] > x[80:, 110:, 0].astype(int) + 60)
        for x in (still.overlay(), still.right_eye.overlay())
    ]
    disparity = pixel_of(still.points["tumor"], STEREO_SCOPE) - pixel_of(still.right_eye.points["tumor"], STEREO_SCOPE)
    assert (greens[0].mean(axis=0) - greens[1].mean(axis=0))[::-1] == pytest.approx(disparity, abs=3)


def test_the_ruler_measures_the_phantom_also_with_eyes_that_have_drifted(survey, still, ends):
    mm, doubt = still.ruler(*ends[0])
    assert abs(mm - ends[1]) < min(doubt, 1.5) and doubt < 4
    drifted = cv2.warpAffine(
        still.right, cv2.getRotationMatrix2D((325.0, 175.0), 0.6, 1) + np.array([[0, 0, 0], [0, 0, 3]]), (640, 360)
    )
    mm, wider = replace(still, right=drifted).ruler(*ends[0])
    assert abs(mm - ends[1]) < wider and wider > doubt
    with pytest.raises(InputError, match="no depth"):
        still.ruler([2, 2], ends[0][0])


@pytest.mark.parametrize("layout", ["side-by-side", "top-bottom"])
@pytest.mark.parametrize("squeezed", [False, True])
def test_each_layout_gives_both_eyes(survey, layout, squeezed):
    both = np.concatenate(survey.eyes[FRAME], int(layout == "side-by-side"))
    eyes = Eyes.of(cv2.resize(both, (640, 360)) if squeezed else both, None, layout, STEREO_SCOPE)
    assert all(cv2.absdiff(x, y).mean() < 2 for x, y in zip(eyes, survey.eyes[FRAME]))
    assert eyes.packing.joined(*eyes[:2]).shape == ((360, 640, 3) if squeezed else both.shape)


def test_swapped_eyes_are_put_right_and_a_false_pair_is_refused(survey, still, caplog):
    session, (left, right) = survey.patient.session(region_limit=60), survey.eyes[FRAME]
    assert session.estimate(right, right=left).points["tumor"] == pytest.approx(still.points["tumor"], abs=0.01)
    assert "swapped" in caplog.text
    assert "same eye" in session.estimate(left, right=left).reason
    assert "eyes" in session.estimate(left, right=survey.eyes[30][1]).reason


def test_recordings_that_start_apart_are_aligned(survey, tmp_path, caplog):
    for name, pictures in (("l", [x[0] for x in survey.eyes[3:40]]), ("r", [x[1] for x in survey.eyes[:40]])):
        with video_writer(tmp_path / f"{name}.mp4", 640, 360, 12.5) as add:
            for n, picture in enumerate(pictures):
                add(picture, n / 12.5)
    eyes = Footage(tmp_path / "l.mp4", tmp_path / "r.mp4").eyes("000007")
    assert "3 frames earlier" in caplog.text and cv2.absdiff(eyes.right, survey.eyes[10][1]).mean() < 2


def test_recordings_that_start_together_are_left_so_where_brightness_misleads(shared):
    folder = shared / "thorax-bench/operations/op-08/video"
    assert Footage(folder / "left.mp4", folder / "right.mp4").video.lag == 0


def test_live_goes_on_with_either_eye_blinded(survey):
    session, results = survey.patient.session(), {}
    for count, n in enumerate(survey.live):
        blinded = (range(50, 56), range(44, 47)) if count >= len(survey.live) - 12 else ((), ())
        left, right = (x * np.uint8(n not in blind) for x, blind in zip(survey.eyes[n], blinded))
        results[n] = session.follow(left, count / 12.5, right)
    for n in (43, 46, 55):
        assert Region(results[n].points["tumor"], results[n].covariances["tumor"]).holds(survey.tumors[n])


def test_the_command_writes_both_eyes_and_measures(survey, lungrecon, ends, tmp_path):
    for name, picture in zip(("left", "right"), survey.eyes[FRAME]):
        write_picture(tmp_path / f"{name}/a.png", picture)
    ruler = "a:" + ",".join(f"{x:.1f}" for x in np.ravel(ends[0]))
    words = survey.folder / "phantom.patient", tmp_path / "left", "--right", tmp_path / "right", "--ruler", ruler
    said = lungrecon("estimate", *words, "--cut", ruler, "--wedge", "0,10,0", "-o", tmp_path / "out").out
    assert float(said.split("points are ")[1].split()[0]) == pytest.approx(ends[1], abs=1.5) and "would leave" in said
    assert read_frame(tmp_path / "out/overlays-right/a.png").shape == (360, 640, 3)
    assert json.loads((tmp_path / "out/estimates.json").read_text())["wedges"]["tumor"]["margin_mm"] == 20
