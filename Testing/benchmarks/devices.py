"""A graphics card beside the processor, and more cores beside two: devices.py WORK [WEIGHTS]. It needs Linux.

WEIGHTS is a folder as for --weights, with the outlining models and MobileNetV4.
"""

import json
import os
import sys
from pathlib import Path

from common import LUNGRECON, run, timed

from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_files import SCOPE, write_frames, write_pair

work, weights = Path(sys.argv[1]), ["--weights", sys.argv[2]] if sys.argv[2:] else []
case, cohort, allowed = work / "case", work / "cohort", sorted(os.sched_getaffinity(0))
write_segmentation(case / "ct.seg.nrrd", Phantom().segments())
write_frames(case, Phantom(), SCOPE, 8)
for seed in range(1, 9):
    write_pair(cohort / str(seed), Phantom(seed), frames=3)
train = ["train", case / "ct.seg.nrrd", "--side", "right", "--scope", case / "scope.yaml", "--view", case / "view.json"]
COMMANDS = {
    "model": ["build-model", cohort, "--side", "right"],
    "train": train,
    "examples": [*train, "--examples", cohort],
    "paper": [*train, "--examples", cohort, "--model", work / "model", "--method", "paper", "--range", "narrow"],
    "estimate": ["estimate", work / "examples", case / "frames", "--no-overlay"],
    "outline": ["outline", case / "frames", "--click", "lung:640,400", "--click", "wall:640,40", *weights],
    "pretrain": ["pretrain", "--rounds", 1, *weights],
}
for name, words in list(COMMANDS.items())[:2]:  # which compiles the kernels
    run(*LUNGRECON, *words, "-o", work / name)
for cores, card in ((2, "0"), (2, ""), (8, "")):
    os.sched_setaffinity(0, allowed[:cores])
    os.environ["CUDA_VISIBLE_DEVICES"] = card
    print(f"{cores} cores, {'with' if card else 'without'} the card", flush=True)
    for name, words in COMMANDS.items():
        if not (card and name == "model"):
            printed, seconds = timed(run, *LUNGRECON, *words, "-o", work / name)
            print(f"  {name}: {seconds:.1f} s. {printed.strip().splitlines()[-1][-110:]}", flush=True)
    frames = json.loads((work / "estimate/estimates.json").read_text())["frames"]
    print("  the tumor in the first frame:", frames[0].get("points"), flush=True)
