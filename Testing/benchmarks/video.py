"""Video over ten minutes, and on real footage: python Testing/benchmarks/video.py WORK [length | footage | held]

WORK is where run.py has left the trained patients.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import BENCH, LUNGRECON, SHARED, timed, truth_of
from PIL import Image

from LungReconLib.api.annotations import Annotations
from LungReconLib.api.patient import load_patient
from LungReconLib.api.pinning import Pins
from LungReconLib.core.geometry import transformed
from LungReconLib.core.roles import Click, is_lung
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.video import Video, video_writer

CASE = "case-07"
SWEEP = BENCH / "cases" / CASE / "sweep/sweep.mp4"


def write(path, pictures, size):
    with video_writer(path, *size, 25) as add:
        for n, picture in enumerate(pictures):
            add(cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC), n / 25)
    return path


def speed(folder):
    """For speed.py, on the patient and the sweep that it has made."""
    patient = load_patient(folder / "patient")
    for size in ((960, 540), (1920, 1080)):
        footage = Footage(write(folder / "a.mp4", (x.picture for x in Video(folder / "case/sweep.mp4").frames()), size))
        decoding = timed(sum, (1 for _ in footage.video.frames()))[1]
        for name, live in (("warming up", True), ("live", True), ("sweep", False))[size[0] > 960 :]:
            seconds = timed(list, patient.session().track(footage, Annotations(), live))[1]
            rate = len(footage.names) / seconds
            print(f"{size} {name}: {rate:.0f} frames a second, {seconds / decoding:.0f} times the time of decoding")


def length(patient_file, folder):
    """The sweep, forwards and backwards again and again."""
    pictures, truth = [x.picture for x in Video(SWEEP).frames()], truth_of(CASE)
    order, shots = [*range(150), *range(149, -1, -1)], list(truth["frames"]["sweep"].values())
    once = write(folder / "once.mp4", (pictures[n] for n in order), (960, 540))
    del pictures
    nodule = np.array(truth["collapsed"][truth["names"].index("tumor")])
    true = np.array([transformed(np.array(shots[n]["world_to_camera"]), nodule + shots[n]["pulse"]) for n in order])
    for rounds in (5, 50):
        words = [
            *LUNGRECON,
            "estimate",
            patient_file,
            repeated(once, rounds),
            "--live",
            "--no-overlay",
            "-o",
            folder / "out",
        ]
        process = subprocess.Popen(words, stderr=subprocess.DEVNULL)
        (_, _, usage), seconds = timed(os.wait4, process.pid, 0)
        frames = json.loads((folder / "out/estimates.json").read_text())["frames"]
        found = np.array([x.get("points", {}).get("tumor", [np.nan] * 3) for x in frames]).reshape(rounds, 300, 3)
        errors = np.nanmean(np.linalg.norm(found - true, axis=2).reshape(5, -1), axis=1).round(1)
        print(
            f"{rounds / 5:.0f} min: {seconds:.0f} s, {usage.ru_maxrss / 1e3:.0f} MB; error by fifths: {errors}",
            flush=True,
        )


def repeated(path, rounds):
    import av

    with av.open(path) as source, av.open(path.with_name("long.mp4"), "w") as output:
        stream, given = output.add_stream_from_template(source.streams.video[0]), source.streams.video[0]
        for n in range(rounds):
            source.seek(0)
            for packet in (x for x in source.demux(given) if x.size):
                shift = round(12 * n / given.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                output.mux(packet)
    return path.with_name("long.mp4")


def footage(_, folder):
    from LungReconLib.api.outlining import Prompts, outline
    from LungReconLib.networks.prediction import shipped_predictor
    from LungReconLib.networks.pretrained import Pretrained
    from LungReconLib.perception.clicks import Clicker
    from LungReconLib.perception.segments import Parsed

    frames = [x.picture for x in Video(SHARED / "real-files/liver-clip/endo.mp4").frames()]
    there_and_back, last = [*frames, *frames[-2::-1]], len(frames) - 1
    # Model-labelled, from the first and the last frame.
    first = {
        "lung": [(800, 250), (430, 520), (1050, 350), (380, 330)],
        "wall": [(620, 330), (150, 300), (900, 620), (480, 170)],
    }
    turning = {
        "lung": [(800, 250), (330, 600), (1050, 350), (350, 330)],
        "wall": [(600, 400), (200, 120), (900, 620), (480, 170)],
    }
    first, turning = ([Click(role, *x) for role, xs in clicks.items() for x in xs] for clicks in (first, turning))
    video = write(folder / "clip.mp4", there_and_back, (1280, 720))
    masks, seconds = timed(outline, video, Prompts(first), None, folder / "masks", None)
    files = {name: folder / f"masks/{name}.png" for name in masks}
    start, turn, end = (is_lung(np.array(Image.open(files[f"{n:06}"]))) for n in (0, last, 2 * last))
    fresh = is_lung(Clicker(predictor=shipped_predictor(), parsed=Parsed(frames[-1], Pretrained(None))).mask(turning))
    back, there = (2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in ((start, end), (turn, fresh)))
    print(
        f"Outline: Dice {back:.3f} on its return, {there:.3f} at the turn; {len(files) / seconds:.0f} frames a second"
    )
    sheet = {n: there_and_back[n].copy() for n in (0, 125, last, 2 * last)}
    for pixel in np.array([(800, 250), (430, 520), (620, 330), (950, 400), (850, 620)], float):
        pins, hidden = Pins(), 0
        pins.add_at(frames[0], pixel)
        for n, frame in enumerate(there_and_back):
            pins.follow(frame) if n else None
            (marking,) = pins.states()
            hidden += marking.pixel is None
            if n in sheet and marking.pixel is not None:
                cv2.circle(sheet[n], np.rint(marking.pixel).astype(int).tolist(), 12, (0, 255, 0), 3)
        miss = np.nan if marking.pixel is None else np.linalg.norm(marking.pixel - pixel)
        print(f"Pin at {pixel}: returns within {miss:.1f} px; hidden in {hidden} frames")
    for n, picture in sheet.items():
        picture[cv2.morphologyEx(np.array(Image.open(files[f"{n:06}"])), cv2.MORPH_GRADIENT, np.ones((4, 4))) > 0] = 255
    Image.fromarray(np.vstack([np.hstack(x) for x in np.reshape(list(sheet.values()), (2, 2, 720, 1280, 3))])).save(
        Path(sys.argv[1]) / "footage.png"
    )


def held(_, folder):
    """The tracker of a held lung, on the real liver clip and back again. With no CT, all tissue counts as one lobe."""
    from LungReconLib.perception.texture import Texture
    from LungReconLib.scope.undistorter import Undistorter
    from LungReconLib.tracking.deforming_map import DeformingMap
    from LungReconLib.tracking.tissue_map import Ground, TissueMap

    frames = [x.picture for x in Video(SHARED / "real-files/liver-clip/endo.mp4").frames(longest=960)]
    lens, sheet, counts, start = Undistorter(frames[0], 70.0), [], [], time.perf_counter()
    for n, frame in enumerate([*frames, *frames[-2::-1]]):
        texture = Texture.of(picture := lens.tracked(frame), lens.tracked_field)
        tissue = cv2.erode(texture.own, np.ones((17, 17), np.uint8)) > 0
        ground = Ground(tissue, tissue & False, np.zeros(tissue.shape, np.float32))
        if n == 0:
            (rigid := TissueMap(lens.pinhole, texture, np.array([0, -0.8, -0.6]))).add_keyframe(0, ground, {})
            deforming = DeformingMap(rigid, np.eye(4), np.array([0, 0, 200.0]), lambda x: np.ones((len(x), 1)))
        else:
            counts.append(deforming.follow(texture).lung_points)
            deforming.add_points(n, ground) if n % 12 == 0 else None
        if n % 83 == 0:
            for point in deforming.now.rays * lens.pinhole.matrix[0, 0] + lens.pinhole.matrix[:2, 2]:
                cv2.circle(picture, np.rint(point).astype(int).tolist(), 3, (0, 255, 0), -1)
            sheet.append(picture)
    first = np.intersect1d(deforming.now.points[deforming.births[deforming.now.points] == 0], rigid.now.points)
    seen = deforming.now.in_camera(deforming.positions[first], deforming.on_wall[first])
    drift = np.linalg.norm(seen - rigid.positions[first], axis=1) / rigid.positions[first, 2]
    print(f"{len(counts) / (time.perf_counter() - start):.0f} frames a second, with at least {min(counts)} points;")
    print(f"{len(first)} of the first {len(rigid.now.points)} return, {np.median(drift):.1%} of their depth off")
    Image.fromarray(np.vstack([np.hstack(sheet[:3]), np.hstack(sheet[3:6])])).save(Path(sys.argv[1]) / "held.png")


if __name__ == "__main__":
    for part in sys.argv[2:] or ("length", "footage", "held"):
        with tempfile.TemporaryDirectory() as temporary:
            globals()[part](Path(sys.argv[1]) / f"default/{CASE}-wide", Path(temporary))
