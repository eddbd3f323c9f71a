"""What the benchmarks share. They read ../shared, and are run by hand: docs/accuracy.md and docs/speed.md."""

import json
import subprocess
import sys
import time
from pathlib import Path

SHARED = Path(__file__).parents[3] / "shared"
BENCH = SHARED / "thorax-bench"
LUNGRECON = [sys.executable, "-m", "LungReconLib.cli"]


def truth_of(name):
    return json.loads((BENCH / "truth" / f"{name}.json").read_text())


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def run(*words):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def model_for(side, work):
    model = work / f"model-{side}"
    run(*LUNGRECON, "build-model", BENCH / "cohort" / side, "--side", side, "-o", model)
    return model


def training_words(name, model, method="paper"):
    """As thorax-bench's run.py trains for its paper rows."""
    case, side = BENCH / "cases" / name, truth_of(name)["side"]
    words = ["train", case / "ct.seg.nrrd", "--side", side, "--scope", case / "scope.yaml", "--model", model]
    words += ["--method", method]
    return [*words, "--view", case / "view.json", "--range", "narrow", "--examples", BENCH / "cohort" / side]
