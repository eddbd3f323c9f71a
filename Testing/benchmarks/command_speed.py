"""Every command, on the phantom and on large inputs, beside a peer or beside itself on a smaller input."""

import os
import shutil
import subprocess
import sys
import tempfile

import cv2
import numpy as np
import SimpleITK as sitk
from common import BENCH, LUNGRECON, SHARED, timed

from LungReconLib.anatomy.markups import Points, write_points
from LungReconLib.core.progress import silent
from LungReconLib.core.threads import cores
from LungReconLib.scope.video import Video, video_writer
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_files import SCOPE, write_sample, write_sweep

BOARDS, MASKS = SHARED / "real-files/chessboard", SHARED / "real-files/structures-medrad/lobes-and-trees"
PLAIN_INSPECTION = """
import sys, SimpleITK as sitk
for path in sys.argv[1:]:
    shapes = sitk.LabelShapeStatisticsImageFilter(); shapes.ComputePerimeterOff()
    shapes.Execute(sitk.ReadImage(path, sitk.sitkUInt16, "NiftiImageIO" * path.endswith(".nii.gz")))
"""
PLAIN_CALIBRATION = """
import sys, cv2, numpy as np
pictures = [cv2.imread(path, 0) for path in sys.argv[1:]]
found = [(x, *cv2.findChessboardCorners(x, (14, 10))) for x in pictures]
corners = [cv2.cornerSubPix(x, c, (11, 11), (-1, -1), (3, 30, 0.01)) for x, ok, c in found if ok]
board = 3 * np.indices((1, 10, 14), np.float32).reshape(3, -1)[::-1].T.copy()
cv2.calibrateCamera([board] * len(corners), corners, pictures[0].shape[::-1], None, None)
"""
PLAIN_OUTLINE = """
import sys, cv2, torch
from transformers import Sam2Model
model = Sam2Model.from_pretrained("facebook/sam2.1-hiera-tiny", revision=sys.argv[2], local_files_only=True)
pixels = torch.tensor(cv2.resize(cv2.imread(sys.argv[1]), (1024, 1024)) / 64 - 2).permute(2, 0, 1)[None].float()
with torch.inference_mode():
    model(pixels, input_points=torch.tensor([[[[512.0, 600], [512, 170]]]]), input_labels=torch.tensor([[[1, 0]]]))
"""


def measured(words):
    """Seconds, and GB at the peak."""
    with tempfile.TemporaryFile() as log:
        # A child starts out with its parent's peak, so a small process stands between.
        code = "import os, sys; _, s, use = os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0); print(use[2], s)"
        starter = [sys.executable, "-S", "-c", code, *map(str, words)]
        done, seconds = timed(lambda: subprocess.run(starter, stdout=subprocess.PIPE, stderr=log))
        peak, status = map(int, done.stdout.split()[-2:])
        assert not status, (log.seek(0), log.read()[-1000:])
        return seconds, peak / 2**20


def row(title, words, peer=None, cold=False):
    """`peer` is its name, and its words or its seconds. A `cold` command is the first to need some kernels."""
    first = f"; {measured([*LUNGRECON, *words])[0]:.1f} s cold" if cold else ""
    seconds, peak = measured([*LUNGRECON, *words])
    theirs = peer and (peer[1] if isinstance(peer[1], float) else measured([sys.executable, "-c", *peer[1]])[0])
    ratio = f"; {seconds / theirs:.2f} times the time of {peer[0]} ({theirs:.2f} s)" if peer else ""
    print(f"{title:44} {seconds:6.2f} s, {peak:.2f} GB{first}{ratio}", flush=True)
    return seconds


def make_inputs(work):
    """The sample; its CT on 512×512×600 voxels; its frames and sweep in 4K; and cohorts of 16 and of 160 pairs."""
    case, large = work / "case", work / "large"
    write_sample(work, silent)
    write_sweep(case / "sweep.mp4", Phantom(), SCOPE.resized(960, 540), 75)
    write_points(case / "points.mrk.json", Points(["tumor"], Phantom().nodule_centre[None]))
    (large / "frames").mkdir(parents=True)
    small = sitk.ReadImage(case / "ct.seg.nrrd")
    origin = np.array(small.GetOrigin()) - np.reshape(small.GetDirection(), (3, 3)) @ [60, 60, 0]
    grid = origin.tolist(), (0.68, 0.68, 0.5), small.GetDirection()
    image = sitk.Resample(small, (512, 512, 600), sitk.Transform(), sitk.sitkNearestNeighbor, *grid)
    for key in (key for key in small.GetMetaDataKeys() if key.startswith("Segment") and "Extent" not in key):
        image.SetMetaData(key, small.GetMetaData(key))
    sitk.WriteImage(image, large / "ct.seg.nrrd", useCompression=True)
    for path in (case / "frames").iterdir():
        cv2.imwrite(large / "frames" / path.name, cv2.resize(cv2.imread(path), (3840, 2160)))
    with video_writer(large / "sweep.mp4", 3840, 2160, 12.5) as write:
        for frame in Video(case / "sweep.mp4").frames():
            write(cv2.resize(frame.picture, (3840, 2160)), frame.seconds)
    for copies in (1, 10):
        (cohort := work / f"cohort-{16 * copies}").mkdir()
        for n, pair in enumerate(sorted((BENCH / "cohort/right").iterdir()) * copies):
            (cohort / f"{n:03}").mkdir()
            for file in filter(lambda path: "ct" in path.name, pair.iterdir()):
                (cohort / f"{n:03}" / file.name).symlink_to(file)


def before_surgery(work):
    case, large, pair, right = work / "case", work / "large", work / "cohort/phantom-1", ("--side", "right")
    row("--help", ["--help"], ("starting Python", ["pass"]))
    for title, source, files in (
        ("the phantom", case / "ct.seg.nrrd", None),
        ("512×512×600", large / "ct.seg.nrrd", None),
        ("five NIfTI lobes and two trees", MASKS, sorted(MASKS.glob("*.nii.gz"))),
    ):
        row(f"inspect {title}", ["inspect", source, *right], ("SimpleITK", [PLAIN_INSPECTION, *(files or [source])]))
    words = [*right, "--transform", pair / "cbct_to_ct.tfm", "--points", case / "points.mrk.json"]
    row("register a phantom", ["register", pair / "ct.seg.nrrd", pair / "cbct.seg.nrrd", *words, "-o", work / "m.json"])
    row("build-model, 8 phantoms", ["build-model", work / "cohort", *right, "-o", work / "model"])
    for command, *options in (["build-model"], ["evaluate", "--patient", "000", "--patient", "001"]):
        words = [*right, *options, "-o", work / command]
        few = row(f"{command}, 16 pairs", [command, work / "cohort-16", *words], cold=bool(options))
        row(f"{command}, 160 pairs", [command, work / "cohort-160", *words], ("16 pairs", few))
    words = ["calibrate", BOARDS, "--board", "14x10", "--square", 3, "-o", work / "scope.yaml"]
    row("calibrate, 9 pictures", words, ("plain OpenCV", [PLAIN_CALIBRATION, *sorted(BOARDS.glob("*.jpg"))]))


def training(work):
    shutil.rmtree(os.environ["NUMBA_CACHE_DIR"], ignore_errors=True)
    case = work / "case"
    words = ["--side", "right", "--scope", case / "scope.yaml", "--view", case / "view.json", "--model", work / "model"]
    small = row("train the phantom", ["train", case / "ct.seg.nrrd", *words, "-o", work / "patient"], cold=True)
    unplanned = ["train", case / "ct.seg.nrrd", *words[:4], "-o", work / "other"]
    row("train with no view and no model", unplanned)
    row(
        "train 512×512×600", ["train", work / "large/ct.seg.nrrd", *words, "-o", work / "other"], ("the phantom", small)
    )


def in_theatre(work):
    from LungReconLib.networks.pretrained import _REVISIONS, _SAM

    patient, output, frame = work / "patient", ("-o", work / "out"), work / "case/frames/000.jpg"
    row("check", ["check", patient], cold=True)
    for title, source, options in (
        ("one frame", "frames/000.jpg", ["--no-overlay"]),
        ("3 frames with overlays", "frames", []),
        ("75 frames of sweep", "sweep.mp4", ["--no-overlay"]),
        ("75 frames live", "sweep.mp4", ["--no-overlay", "--live"]),
        ("75 frames with overlay", "sweep.mp4", []),
    ):
        words = [work / "case" / source, *options, *output]
        small = row(f"estimate {title}", ["estimate", patient, *words], cold="sweep" in title)
        row("  in 4K", ["estimate", patient, work / "large" / source, *options, *output], ("the above", small))
    words = ["outline", frame, "--click", "lung:640,420", "--click", "wall:640,120", "-o", work / "mask.png"]
    small = row("outline one frame", words, ("SAM through transformers", [PLAIN_OUTLINE, frame, _REVISIONS[_SAM]]))
    clicks = ["--click", "lung:1920,1260", "--click", "wall:1920,360"]
    row("  in 4K", ["outline", work / "large/frames/000.jpg", *clicks, "-o", work / "mask.png"], ("the above", small))
    row("demo", ["demo", "-o", work / "demo"])


def busy(work):
    """Beside as many busy programs as there are cores."""
    case, output = work / "case", ("-o", work / "out")
    training = ["train", case / "ct.seg.nrrd", "--side", "right", "--scope", case / "scope.yaml"]
    for title, words in {
        "inspect": ["inspect", case / "ct.seg.nrrd"],
        "build-model": ["build-model", work / "cohort", "--side", "right", "-o", work / "model"],
        "train": [*training, "-o", work / "other"],
        "train --examples": [*training, "--examples", work / "cohort", "-o", work / "other"],
        "estimate, frames": ["estimate", work / "patient", case / "frames", *output],
        "estimate, video": ["estimate", work / "patient", case / "sweep.mp4", *output],
        "outline": ["outline", case / "frames/000.jpg", "--click", "lung:640,420", "-o", work / "mask.png"],
    }.items():
        idle = measured([*LUNGRECON, *words])[0]
        programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores())]
        try:
            row(f"{title}, busy", words, ("an idle computer", idle))
        finally:
            for program in programs:
                program.kill()
