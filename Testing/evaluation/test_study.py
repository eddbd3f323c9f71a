import csv
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy import stats
from support.projection import pixel_of

from LungReconLib.anatomy.isosurfaces import lobe_surface
from LungReconLib.anatomy.transforms import write_transform
from LungReconLib.anatomy.volume import grid_spanning
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.api.patient import load_patient
from LungReconLib.cli.main import main
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import transformed
from LungReconLib.evaluation.statistics import interval_of, paired, recalibration
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_files import SCOPE, VIDEO_SCOPE, write_frames

NAME = "=<img src=x> é"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.rows, self.sources = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.rows += [[]] * (tag == "tr")
        self.sources += [dict(attributes)["src"]] if tag == "img" else []

    def handle_data(self, data):
        if self.lasttag in ("td", "th") and data.strip():
            self.rows[-1].append(data)


@pytest.fixture(scope="module")
def study(tmp_path_factory, cohort):
    """The cohort, and one more patient with every kind of truth. Returns the folder and the nodule's true motion."""
    folder, phantom = tmp_path_factory.mktemp("study"), Phantom(7)
    own = shutil.copytree(cohort, folder / "cohort") / NAME
    tumor = phantom.collapsed(phantom.nodule_centre[None], "upper")[0]
    segments, to_ct = phantom.cone_beam()
    ball = grid_spanning(tumor + np.array([[-6], [6]]), 1.0)
    ball.voxels[:] = (np.linalg.norm(ball.centres() - tumor, axis=1) < 5.5).reshape(ball.voxels.shape)
    write_segmentation(own / "ct.seg.nrrd", {**phantom.lobe_segments(), "tumor": phantom.segments()["tumor"]})
    write_segmentation(own / "cbct.seg.nrrd", {**segments, "tumor": ball.moved(np.linalg.inv(to_ct))})
    write_transform(own / "cbct_to_ct.tfm", to_ct)
    poses = write_frames(own, phantom, scope := SCOPE.resized(320, 180), 2)
    mark = phantom.nodule_centre + np.array([12, 0, 0])
    pixel = pixel_of(transformed(poses[0], phantom.collapsed(mark[None], "upper")[0]), scope)
    (own / "dye.json").write_text(json.dumps({"ct": mark.tolist(), "frames": {"000": list(pixel)}}))
    shown = {
        "points": {"tumor": (transformed(poses[1], tumor) + np.array([3, 0, 4])).tolist()},
        "adjusted_by_hand": True,
    }
    (own / "export").mkdir()
    frames = [{"name": "001", "status": "ok", "world_to_camera": poses[1].tolist(), **shown}]
    (own / "export/estimates.json").write_text(json.dumps({"frames": frames}))
    (folder / "cohort/patient-1/scope.yaml").unlink()
    words = ["evaluate", folder / "cohort", "--side", "right", "--patient", NAME, "--patient", "patient-1"]
    assert main([*map(str, words), "--range", "narrow", "--pictures", "1000", "-o", str(folder / "report.html")]) == 0
    return folder, np.linalg.norm(tumor - phantom.nodule_centre)


def test_the_report_compares_the_methods_on_every_truth(study):
    page = Page(study[0] / "report.html")
    assert page.rows[0] == [
        "Method",
        "Answered",
        "Nodule, mm",
        "Surface, mm",
        "Outline, px",
        "Dye mark, mm",
        "Pleural mark, mm",
    ]
    none, mean, paper, ours = (row[2:] for row in page.rows[1:5])
    assert float(none[0]) == pytest.approx(study[1], abs=1.2)
    assert all(float(row[n]) < 0.4 * float(none[n]) for row in (mean, ours) for n in (0, 1))
    assert float(ours[2]) < min(float(mean[2]), float(paper[2]))
    assert float(ours[3]) < 5
    assert sum(source.startswith("data:image/png") for source in page.sources) == 5
    assert sum(source.startswith("data:image/jpeg") for source in page.sources) == 2


def test_names_stay_text_and_a_patient_who_cannot_be_scored_is_named(study):
    page = Page(study[0] / "report.html")
    assert all(source.startswith("data:") for source in page.sources)
    assert NAME in [row[0] for row in page.rows]
    assert "no scope.yaml" in next(row[-1] for row in page.rows if row[0] == "patient-1")


def test_the_table_has_a_row_for_each_nodule_and_frame(study):
    with (study[0] / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(x["patient"], x["frame"], x["nodule"], x["truth"]) for x in rows] == [
        ("'" + NAME, frame, "tumor", "cone-beam CT") for frame in ("000", "001")
    ]
    assert all(float(x["error_mm"]) < float(x["region_mm"]) and x["inside_region"] == "true" for x in rows)
    assert [x["adjusted_by_hand"] for x in rows] == ["false", "true"]
    assert float(rows[1]["exported_error_mm"]) == pytest.approx(5, abs=1)
    assert rows[0]["program"].startswith("lungrecon ") and len(rows[0]["model_digest"]) == 64


def test_a_file_of_the_users_is_not_replaced(lungrecon, cohort, tmp_path):
    (tmp_path / "study.csv").write_text("notes")
    words = ["evaluate", cohort, "--side", "right", "-o", tmp_path / "study.html"]
    assert "did not write it" in lungrecon(*words, status=2).err
    assert "no patient 'nobody'" in lungrecon(*words, "--patient", "nobody", status=2).err


def test_a_study_needs_only_a_stereo_video_a_mark_and_the_specimen(survey, phantom, lungrecon, tmp_path, monkeypatch):
    monkeypatch.setattr("LungReconLib.evaluation.study.trained", lambda *_: (survey.patient.estimator, {}))
    own = shutil.copytree(survey.folder / "case", tmp_path / "cohort/p1")
    (own / "survey.mp4").rename(own / "video.mp4")
    pleura = lobe_surface(phantom.lobe("upper")).vertices
    mark = pleura[np.linalg.norm(pleura - phantom.nodule_centre - [15, 0, -15], axis=1).argmin()]
    seen = {n: transformed(survey.poses[n], phantom.collapsed(mark[None], "upper")[0]) for n in (5, 50)}
    frames = {n: pixel_of(x, VIDEO_SCOPE).tolist() for n, x in seen.items()}
    (own / "dye.json").write_text(json.dumps({"ct": mark.tolist(), "frames": frames}))
    ends = survey.tumors[50] + np.array([[-20, -10, 0], [-20, 10, 0]])
    stapler = [pixel_of(x, VIDEO_SCOPE).tolist() for x in ends]
    (own / "findings.json").write_text(json.dumps({"lobe": "Upper", "margin_mm": 12, "frame": 50, "stapler": stapler}))
    lungrecon("evaluate", tmp_path / "cohort", "--side", "right", "-o", tmp_path / "report.html")
    with (tmp_path / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["frame"], second["frame"], first["lobe_right"], first["margin_error_mm"]) == (
        "000005",
        "000050",
        "true",
        "",
    )
    assert float(second["mark_mm"]) < min(9, float(second["no_collapse_mark_mm"]))
    assert (
        abs(float(second["margin_error_mm"])) < 5 and second["dye_inside_region"] == second["margin_inside"] == "true"
    )
    with pytest.raises(InputError, match="too few patients"):
        survey.patient.session(regions=tmp_path / "report.regions.json")


def test_intervals_count_patients_and_agree_with_scipy():
    rng = np.random.default_rng(0)
    ours, theirs = ({name: dict(enumerate(rng.normal(mean, 2, 3 + name))) for name in range(6)} for mean in (5, 9))
    means = [[np.mean(list(frames.values())) for frames in x.values()] for x in (ours, theirs)]
    assert interval_of(ours)[1:3] == pytest.approx(tuple(stats.ttest_1samp(means[0], 0).confidence_interval()))
    assert paired(ours, theirs)[1:3] == pytest.approx(tuple(stats.ttest_rel(*means).confidence_interval()))


def test_a_study_widens_regions_that_were_too_narrow_and_the_overlay_says_so(fitted, case, tmp_path):
    misses = np.random.default_rng(0).chisquare(2, (60, 200))
    assert recalibration(misses / 9).scale == 1 and recalibration(misses[:4]) is None
    found = recalibration(4 * misses)
    assert 4 < found.scale < 5.2
    (tmp_path / "a.regions.json").write_text(json.dumps(vars(found)))
    plain, wider = (
        load_patient(fitted).session(regions=x).estimate(case / "frames/003.jpg")
        for x in (None, tmp_path / "a.regions.json")
    )
    assert wider.covariances["tumor"] == pytest.approx(found.scale * plain.covariances["tumor"])
    assert "your study of 60 patients" in wider.captions[1]
