"""More on thorax-bench's operations: operations.py WORK [timing | cuts | others], after run.py WORK."""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from common import BENCH, truth_of
from PIL import Image

from LungReconLib.api.patient import load_patient
from LungReconLib.core.estimate import Refusal
from LungReconLib.estimation import video_estimator
from LungReconLib.estimation.fit import Fit
from LungReconLib.estimation.multi_view_solver import Solver
from LungReconLib.estimation.tracking_segment import InputFrame
from LungReconLib.scope.lens import distorted

sys.dont_write_bytecode = True
sys.path.insert(0, str(BENCH))
import score  # noqa: E402

WORK = Path(sys.argv[1]) / "default"
NAMES = sorted(x.name for x in (BENCH / "operations").iterdir())


def session_for(name, stereo=False, **options):
    scope = BENCH / "operations" / name / ("stereo.yaml" if stereo else "scope.yaml")
    return load_patient(WORK / f"{name}-unplanned").session(scope=scope, **options)


def rivals_of(name, stereo):
    """Whether each other patient of its side, and one of the other side, is refused. The survey is tracked once."""
    folder, session = BENCH / "operations" / name / "video", session_for(name, stereo)
    footage = session.footage(folder / "left.mp4", folder / "right.mp4" if stereo else None)
    segments = video_estimator._Segments(session.estimator, session.optics, lambda _: None)
    found = [
        segments.follow(InputFrame(x.index, x.seconds, x.picture, right=x.right))
        for x in islice(footage.video.frames(), 300)
    ]
    segment, sides = max(filter(None, found), key=lambda x: x.age), {x: truth_of(x)["side"] for x in NAMES}
    tissue, others = segment.tissue, NAMES[NAMES.index(name) + 1 :] + NAMES[: NAMES.index(name)]
    refused = {}
    for other in [*(x for x in others if sides[x] == sides[name]), next(x for x in others if sides[x] != sides[name])]:
        estimator, segment.tissue = session_for(other).estimator, deepcopy(tissue)
        keyframes = {
            n: replace(x, fit=Fit(estimator.thorax, x.evidence, estimator.config.fit))
            for n, x in segment.keyframes.items()
        }
        segment.solver = Solver(estimator, segment.tissue, keyframes, segment.scope, None)
        refused[other] = isinstance(video_estimator._placed(segment), Refusal)
    return list(refused.values())


def others(pool):
    for stereo in (False, True):
        refused = np.array(list(pool.map(rivals_of, NAMES, [stereo] * len(NAMES))))
        for half in (refused[:4], refused[4:]):
            print(
                f"stereo {stereo}: refused {half[:, :3].sum()} of 12 of this side, {half[:, 3].sum()} of 4 others",
                flush=True,
            )


def drawn_and_cut(name):
    """Live: some overlays, and for cuts 15 to 30 mm from the true tumor's centre, the error of that distance."""
    session, truth, rng = session_for(name), truth_of(name), np.random.default_rng(0)
    frames, pictures, cuts = truth["frames"]["survey"] | truth["frames"]["handled"], [], []
    for result in session.video(BENCH / "operations" / name / "video/left.mp4", live=True):
        if int(result.name) in (290, 430):
            pictures.append(cv2.resize(result.overlay(), (800, 450), interpolation=cv2.INTER_AREA))
        if result.status == "ok" and int(result.name) in range(250, 450, 10) and result.name in frames:
            true, turn = score.true_points(truth, frames[result.name])[0], rng.uniform(0, 2 * np.pi)
            way = np.array([np.cos(turn), np.sin(turn), 0])
            ends = true + rng.uniform(15, 30) * way + np.outer([-8, 8], np.cross(way, [0, 0, 1]))
            if score.in_view(ends, truth).all() and "tumor" in result.meshes:
                across = np.cross(*ends) / np.linalg.norm(np.cross(*ends))
                radius = np.ptp(result.meshes["tumor"].vertices @ across) / 2
                cut = result.cut_margins(*distorted(result.scope, ends[:, :2] / ends[:, 2:]).clip(0, [959, 539]))[
                    "tumor"
                ]
                doubt = 1.96 * np.sqrt(across @ result.covariances["tumor"] @ across)
                cuts.append((abs(cut.collapsed_mm - max(abs(true @ across) - radius, 0)), doubt))
    return pictures, cuts


def cuts(pool):
    pictures, found = zip(*pool.map(drawn_and_cut, NAMES))
    errors, doubts = np.array([x for own in found for x in own]).T
    print(f"{len(errors)} cuts in {sum(map(bool, found))} lungs: {errors.mean():.1f} mm off, most {errors.max():.1f}")
    print(f"{(errors <= doubts).mean():.0%} within their interval, of ±{np.median(doubts):.1f} mm")
    rows = [np.hstack([*a, *b]) for a, b in zip(pictures[::2], pictures[1::2])]
    Image.fromarray(np.vstack(rows)).save(WORK / "operations.png")


def timing(_):
    for run in ("video+live", "video+live+stereo"):
        firsts = []
        for name in NAMES:
            frames = json.loads((WORK / f"{name}-{run}/estimates.json").read_text())["frames"][:300]
            sure = (x for x in frames if x["status"] == "ok" and "advice" not in x)
            firsts.append(
                [
                    next((int(x["name"]) / 25 for x in own), None)
                    for own in ((x for x in frames if x["status"] == "ok"), sure)
                ]
            )
        print(run, "seconds to the first answer, and to the first drawn tumor:", firsts)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as processes:
        for part in sys.argv[2:] or ("timing", "cuts", "others"):
            globals()[part](processes)
