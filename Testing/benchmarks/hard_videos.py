"""Videos on which regions once failed to hold: hard_videos.py WORK FAULTS, after run.py WORK --no-cohort for case 01.

FAULTS is where ../shared/fault-cases/make.py has written.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import BENCH, LUNGRECON, run, truth_of

sys.dont_write_bytecode = True
sys.path.insert(0, str(BENCH))
import score  # noqa: E402

patient, faults = Path(sys.argv[1]) / "default-no-cohort/case-01-wide", Path(sys.argv[2])
own, *others = (BENCH / f"cases/case-0{n}" for n in (1, 2, 3, 7))
INPUTS = {
    "20 frames": [faults / "short.mp4"],
    "live": [own / "sweep/sweep.mp4", "--live"],
    "a short focal length": [own / "sweep/sweep.mp4", "--scope", faults / "focal-20-percent-short.yaml"],
    "frozen from frame 50": [faults / "frozen.mp4"],
    **{f"{x.name}'s sweep": [x / "sweep/sweep.mp4", "--scope", x / "scope.yaml"] for x in others},
}
for title, words in INPUTS.items():
    with tempfile.TemporaryDirectory() as out:
        run(*LUNGRECON, "estimate", patient, *words, "--points", own / "points.mrk.json", "--no-overlay", "-o", out)
        found = json.loads(Path(out, "estimates.json").read_text())
    answered, truth = [x["name"] for x in found["frames"] if x["status"] == "ok"], truth_of(own.name)
    truth["frames"]["sweep"] = {name: truth["frames"]["sweep"][name] for name in answered}
    print(f"{title}: {len(answered)} of {len(found['frames'])} answered", answered[:1] + answered[-1:])
    print(" ", {x["reason"] for x in found["frames"] if "reason" in x})
    if answered:
        print(" ", score.summary([score.errors(truth, "sweep", found)]), flush=True)
