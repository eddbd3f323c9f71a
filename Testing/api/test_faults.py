"""Each fault gives a message, earlier results stay whole, and the next run works."""

import io
import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import zipfile
import zlib
from functools import partial

import nibabel
import numpy as np
import pytest
from support.volumes import RIGHT

from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.core.errors import InputError
from LungReconLib.scope.pictures import pictures_in
from LungReconLib.storage.outputs import writing

COMMAND = [sys.executable, "-m", "LungReconLib.cli"]


def everything_in(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def building(cohort, model, tmp_path):
    """A job that is replacing an earlier model, and its words."""
    words = ["build-model", cohort, "--side", "right", "-o", shutil.copy(model, tmp_path / "a.model")]
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a suite that is a background job ignores Ctrl-C
    with subprocess.Popen([*COMMAND, *map(str, words)], stderr=subprocess.PIPE, preexec_fn=heeding) as job:
        assert b"Registering" in job.stderr.read(12)
        job.send_signal(signal.SIGSTOP)
        yield job, words
        job.kill()


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_job_leaves_nothing_but_the_earlier_result(building, model, tmp_path, sign):
    job, _ = building
    job.send_signal(sign)
    job.send_signal(signal.SIGCONT)
    assert b"interrupted. Earlier results are unchanged" in job.stderr.read()
    assert job.wait() == 130
    assert everything_in(tmp_path) == {"a.model": model.read_bytes()}


def test_a_second_job_is_turned_away_and_clears_up_after_one_that_was_killed(building, lungrecon, model, tmp_path):
    job, words = building
    assert "a.model: another job is writing it" in lungrecon(*words, status=2).err
    job.kill()
    job.wait()
    assert (tmp_path / "a.model").read_bytes() == model.read_bytes()
    lungrecon(*words)
    assert everything_in(tmp_path).keys() == {"a.model", "a.model.report.json"}


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(InputError, match="did not write it"), writing({tmp_path / "a": lambda _: False}) as (aside,):
        aside.write_text("ours")
        (tmp_path / "a").write_text("the user's")
    assert everything_in(tmp_path) == {"a": b"the user's"}


@pytest.mark.parametrize("room", [100, 20_000, 600_000])  # for the records, an overlay and the scene
def test_a_full_disk_leaves_the_earlier_results(lungrecon, patient, case, tmp_path, room):
    lungrecon("estimate", patient, case / "frames/000.jpg", "-o", tmp_path)
    earlier, limits = everything_in(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        printed = lungrecon("estimate", patient, case / "frames/001.jpg", "-o", tmp_path, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Check the disk's free space" in printed.err
    assert everything_in(tmp_path) == earlier


def test_an_output_that_cannot_be_written_is_refused_before_the_work(lungrecon, cohort, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "locked").mkdir(0o555)
    for folder in ("file", "locked")[: 1 if os.geteuid() == 0 else 2]:  # root writes anywhere
        printed = lungrecon("build-model", cohort, "--side", "right", "-o", tmp_path / folder / "a.model", status=2)
        assert f"{folder}: cannot be written to" in printed.err
        assert "Registering" not in printed.err


@pytest.mark.parametrize("share", [0, 0.5, 0.9999])
def test_a_patient_that_is_cut_short_is_named(lungrecon, patient, case, tmp_path, share):
    (tmp_path / "short").write_bytes(patient.read_bytes()[: int(share * patient.stat().st_size)])
    printed = lungrecon("estimate", tmp_path / "short", case / "frames", "-o", tmp_path / "out", status=2)
    assert "short: cannot be read" in printed.err


def test_headers_that_claim_too_much_are_refused_under_a_cap_on_memory_and_time(tmp_path, model):
    header = nibabel.Nifti1Header()
    header.set_data_shape((3000, 3000, 3000))
    nrrd = "NRRD0004\ntype: {}\ndimension: 3\nspace: RAS\nsizes: {}\nspace directions: ({s},0,0) (0,{s},0) (0,0,{s})\n"
    nrrd += "endian: little\nencoding: raw\n\n"
    chunk = b"IHDR" + struct.pack(">2I5B", 10_000, 8_000, 8, 2, 0, 0, 0)
    files = {
        "a.nii": header.binaryblock + bytes(100),
        "a.nrrd": nrrd.format("double", "1000 1000 1000", s=1).encode(),
        "b.nrrd": nrrd.format("uint8", "9 9 9", s=150).encode() + b"\1" * 9**3,
        "a.mha": b"NDims = 3\nDimSize = 4000 4000 4000\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n",
        "a.stl": bytes(80) + struct.pack("<I", 2**31) + bytes(50),
        "a.ply": b"ply\nformat ascii 1.0\nelement vertex 2000000000\nproperty float x\nend_header\n0\n",
        "a.vtk": b"# vtk DataFile Version 3.0\n\nASCII\nDATASET POLYDATA\nPOINTS 2000000000 float\n0 0 0\n",
        "a.png": b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + struct.pack(">I", zlib.crc32(chunk)) + b"\0\0\0\0IDAT",
        "a.yaml": b"# " * 2**20,
        "a.mrk.json": b"",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    os.truncate(tmp_path / "a.mrk.json", 2**32)
    with zipfile.ZipFile(arrays := io.BytesIO(), "w") as inner, inner.open("modes.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (2**40,)})
    with zipfile.ZipFile(tmp_path / "a.model", "w") as outer:
        outer.writestr("manifest.json", zipfile.ZipFile(model).read("manifest.json"))
        outer.writestr("arrays.npz", arrays.getvalue())
    code = """
import pathlib, resource
from LungReconLib.anatomy import lung
from LungReconLib.anatomy import markups
from LungReconLib.anatomy import surfaces
from LungReconLib.core.errors import InputError
from LungReconLib.scope import calibration, pictures
from LungReconLib.storage import model
readers = {".png": pictures.read_frame, ".yaml": calibration.read_scope, ".json": markups.read_points}
readers[".model"] = model.load_model
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in pathlib.Path().iterdir():
    try:
        readers.get(path.suffix, lambda x: lung.read_lung([x], "right", {x.name: "lung"}))(path)
    except InputError as error:
        print(error)
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    messages = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    assert messages.keys() == {*files, "a.model"}, done.stderr
    for name in files:
        assert any(cause in messages[name] for cause in ("past the limit", "claims more", "span too much")), name


def test_a_cohort_and_a_point_list_past_their_limits(lungrecon, patient, case, tmp_path):
    for n in range(1001):
        (tmp_path / str(n)).mkdir()
    assert "at most 1,000" in lungrecon("build-model", tmp_path, "--side", "right", "-o", tmp_path / "m", status=2).err
    (tmp_path / "p.fcsv").write_text("# CoordinateSystem = RAS\n" + "1,0,0,0,0,0,0,1,1,1,0,a\n" * 100_001)
    words = ["estimate", patient, case / "frames", "--points", tmp_path / "p.fcsv", "-o", tmp_path / "out"]
    assert "100,000" in lungrecon(*words, status=2).err


def test_paths_in_any_script_give_the_same_results(lungrecon, patient, case, tmp_path):
    folder = tmp_path / "Müller's 肺 [1] %d & $HOME"
    shutil.copytree(case, folder)
    shutil.copy(patient, folder / "病例.patient")
    (folder / "frames/000.jpg").rename(folder / "frames/кадр 0.JPG")
    lungrecon("estimate", patient, case / "frames/000.jpg", "--no-overlay", "-o", tmp_path / "plain")
    lungrecon("estimate", folder / "病例.patient", folder / "frames/кадр 0.JPG", "-o", folder / "結果")
    (plain,), (found,) = (
        json.loads((x / "estimates.json").read_bytes())["frames"] for x in (tmp_path / "plain", folder / "結果")
    )
    assert found == plain | {"name": "кадр 0"}
    assert {"кадр 0.png", "scene.mrb"} <= everything_in(folder / "結果").keys()
    assert lungrecon("inspect", folder / "ct.seg.nrrd").out == lungrecon("inspect", case / "ct.seg.nrrd").out


def test_names_reach_a_terminal_of_another_language_as_text(tmp_path):
    write_segmentation(
        tmp_path / "a.seg.nrrd",
        {"right lung": RIGHT.padded(1), "肋骨 \x1b[2J": RIGHT.around(np.array([[70, 0, 0]]), 1)},
    )
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "LANGUAGE": "de"}
    done = subprocess.run([*COMMAND, "inspect", tmp_path], env=environment, capture_output=True)
    assert done.stdout.endswith(b"Further structures: \\u808b\\u9aa8 ?[2J\n"), done.stderr


def test_a_name_from_an_old_archive_gives_a_message_and_no_crash(case, tmp_path):
    shutil.copy(case / "ct.seg.nrrd", tmp_path / os.fsdecode(b"M\xfcller.seg.nrrd"))
    done = subprocess.run([*COMMAND, "inspect", tmp_path], capture_output=True)
    assert (done.returncode, b"old encoding. Rename it" in done.stderr) == (2, True)
    (tmp_path / os.fsdecode(b"M\xfcller.png")).touch()
    assert list(pictures_in(tmp_path)) == ["M?ller"]


def test_kernels_are_cached_where_the_install_folder_is_read_only(tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in its way stops root too
    (tmp_path / "loop.py").write_text(
        "from LungReconLib.core.kernels import kernel\n@kernel()\ndef one(): return 1\n"
        "print(one(), len(one.stats.cache_hits))"
    )

    def run(cache):
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / cache)}
        return subprocess.check_output([sys.executable, tmp_path / "loop.py"], env=environment, text=True).split()

    assert [run("cache"), run("cache"), run("loop.py")] == [["1", "0"], ["1", "1"], ["1", "0"]]
