"""Does the published method use the picture, and what does the VAE gain? Give the folder that run.py worked in:

python ../shared/thorax-bench/run.py WORK --method paper --rows paper paper+masks
python Testing/benchmarks/paper_controls.py WORK
"""

import json
import sys
from pathlib import Path

import numpy as np
from common import BENCH, LUNGRECON, run, training_words, truth_of

from LungReconLib.api.patient import load_patient
from LungReconLib.core.estimate import Estimate

sys.dont_write_bytecode = True
sys.path.insert(0, str(BENCH))
import score  # noqa: E402


def controls(case, work):
    """Lists of frames to score, by control."""
    truth = truth_of(case.name)
    names = list(truth["frames"]["paper"])
    patient = load_patient(work / f"{case.name}-narrow")
    viewer = patient.session(case / "points.mrk.json").viewer
    for label, omega in (("no collapse, planned view", 0.0), ("mean collapse, planned view", 1.0)):
        blind = Estimate(np.array([omega]), patient.estimator.sampling.view.world_to_camera())
        yield label, [[viewer.record(name, blind, {}) for name in names]]

    canny = work / f"{case.name}-canny"
    run(*LUNGRECON, *training_words(case.name, work / f"model-{truth['side']}"), "--translation", "canny", "-o", canny)
    for row, masks in (("paper", []), ("paper+masks", ["--masks", case / "paper/masks"])):
        frames = json.loads((work / f"{case.name}-{row}/estimates.json").read_text())["frames"]
        yield f"{row}: VAE", [frames]
        # Every frame gets every other frame's answer in turn.
        turns = range(1, len(names))
        yield f"{row}: shuffled", [[{**f, "name": n} for f, n in zip(frames, np.roll(names, turn))] for turn in turns]
        given = [case / "paper/frames", "--points", case / "points.mrk.json", *masks]
        run(*LUNGRECON, "estimate", canny, *given, "--no-overlay", "-o", work / "canny")
        yield f"{row}: no VAE", [json.loads((work / "canny/estimates.json").read_text())["frames"]]


def main():
    results = {}
    for case in sorted((BENCH / "cases").iterdir()):
        for label, answers in controls(case, Path(sys.argv[1]) / "paper"):
            errors = [score.errors(truth_of(case.name), "paper", {"frames": frames}) for frames in answers]
            results.setdefault(label, []).append({key: [x for e in errors for x in e[key]] for key in errors[0]})
    for label, cases in results.items():
        figures = score.summary(cases)
        print(f"{label:28}", *(f"{key}={figures[key]}" for key in ("target_mm", "sight_mm", "answered")))


if __name__ == "__main__":
    main()
