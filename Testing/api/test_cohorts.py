import json
import shutil
import zipfile

import numpy as np
import pytest

from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.transforms import read_transform, write_transform
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import affine
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.storage.model import load_model


def report_of(model):
    return json.loads(model.with_name(model.name + ".report.json").read_text())


def test_the_report_gives_fit_variance_and_leave_one_out_error(model):
    report = report_of(model)
    assert [pair["cut_off"] for pair in report["pairs"]] == [False, True, False, False, False]
    for seed, pair in enumerate(report["pairs"], 1):
        phantom = Phantom(seed)
        collapsed_ml = sum(mask.volume_ml() for name, mask in phantom.cone_beam()[0].items() if name != "airways")
        assert pair["remaining_volume"] == pytest.approx(collapsed_ml / phantom.lobes.volume_ml(), abs=0.02)
        assert max(pair["fit_mm"].values()) < 1
    sizes = {layout: (fit["vertices"], fit["triangles"]) for layout, fit in report["layouts"].items()}
    assert sizes == {"lobes": (1206, 2400), "paper": (402, 796), "lung": (402, 800)}
    for fit in report["layouts"].values():
        errors = fit["leave_one_out"]
        assert errors["components_mm"] < errors["mean_mm"] < errors["no_collapse_mm"] / 4
        assert sum(fit["variance_explained"]) == pytest.approx(1, abs=0.001)


def test_bad_pairs_are_named_and_leave_no_trace_in_the_model(lungrecon, cohort, model, tmp_path):
    copy = shutil.copytree(cohort, tmp_path / "cohort")
    for name in ("turned", "damaged", "misnamed", "half"):
        shutil.copytree(cohort / "patient-1", copy / name)
    write_transform(copy / "turned/cbct_to_ct.tfm", np.diag([-1.0, -1, 1, 1]))
    (copy / "damaged/cbct.seg.nrrd").write_text("NRRD0004\n")
    (copy / "half/cbct.seg.nrrd").unlink()
    for file, segments in (("ct", Phantom(1).lobe_segments()), ("cbct", Phantom(1).cone_beam()[0])):
        segments["right upper lobe"], segments["right middle lobe"] = (
            segments["right middle lobe"],
            segments["right upper lobe"],
        )
        write_segmentation(copy / f"misnamed/{file}.seg.nrrd", segments)
    (copy / "notes.txt").write_text("a stray file")
    printed = lungrecon("build-model", copy, "--side", "right", "-o", tmp_path / "model")
    reasons = {
        pair["name"]: pair["reason"] for pair in report_of(tmp_path / "model")["pairs"] if pair["status"] != "used"
    }
    expected = {
        "turned": "transform",
        "damaged": "cannot be read",
        "misnamed": "middle lobe lies above",
        "half": "cbct.*",
    }
    assert reasons.keys() == expected.keys()
    assert all(cause in reasons[name] and f"Left out {name}" in printed.out for name, cause in expected.items())
    assert (tmp_path / "model").read_bytes() == model.read_bytes()


def test_a_model_holds_no_name_or_path(model, cohort):
    with zipfile.ZipFile(model) as file:
        content = b"".join(file.read(name) for name in file.namelist())
    assert b"patient-" not in content
    assert cohort.name.encode() not in content


def test_two_pairs_are_enough_and_one_is_not(lungrecon, cohort, tmp_path):
    shutil.copytree(cohort / "patient-1", tmp_path / "cohort/a")
    words = ("build-model", tmp_path / "cohort", "--side", "right", "-o", tmp_path / "model")
    assert "at least 2" in lungrecon(*words, status=2).err
    shutil.copytree(cohort / "patient-3", tmp_path / "cohort/b", ignore=shutil.ignore_patterns("*.tfm"))
    assert "airways" in lungrecon(*words).out
    assert len(load_model(tmp_path / "model").layouts["paper"].modes) == 2


def test_a_damaged_newer_or_other_file_is_refused_by_name(model, patient, tmp_path):
    (tmp_path / "short").write_bytes(model.read_bytes()[:-5000])
    with zipfile.ZipFile(tmp_path / "newer", "w") as file:
        file.writestr("manifest.json", json.dumps({"format": "lungrecon model", "version": 99, "program": "9.0"}))
    for path, cause in (
        (tmp_path / "short", "cannot be read"),
        (tmp_path / "newer", "newer"),
        (patient, "not a model"),
    ):
        with pytest.raises(InputError, match=f"{path.name}: .*{cause}"):
            load_model(path)


def test_a_cone_beam_ct_of_another_patient_is_left_out(lungrecon, shared, tmp_path):
    source = shared / "thorax-bench/cohort/left"
    for name in ("left-02", "left-03", "left-04", "left-06", "left-08"):
        (tmp_path / "cohort" / name).mkdir(parents=True)
        for file in ("ct.seg.nrrd", "cbct.seg.nrrd"):
            shutil.copyfile(source / name / file, tmp_path / "cohort" / name / file)
    mixed = tmp_path / "cohort/left-03"
    shutil.copyfile(source / "left-10/cbct.seg.nrrd", mixed / "cbct.seg.nrrd")
    # The transform puts it well inside the chest, so that only the shapes can tell.
    centres = [
        read_lung([source / name / "ct.seg.nrrd"], "left", {})[0].labels.centroid() for name in ("left-03", "left-10")
    ]
    shift = affine(np.eye(3), centres[0] - centres[1])
    write_transform(mixed / "cbct_to_ct.tfm", shift @ read_transform(source / "left-10/cbct_to_ct.tfm"))
    lungrecon("build-model", tmp_path / "cohort", "--side", "left", "-o", tmp_path / "model")
    (left_out,) = (pair for pair in report_of(tmp_path / "model")["pairs"] if pair["status"] != "used")
    assert left_out["name"] == "left-03"
    assert "badly" in left_out["reason"]
