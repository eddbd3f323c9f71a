"""The whole speed benchmark, with each ratio to its peer: python Testing/benchmarks/speed.py WORK [PART]...

WORK keeps the inputs and the trained phantom. Later parts use what earlier ones leave there.
"""

import os
import subprocess
import sys
from pathlib import Path

import command_speed
import registration
import training_speed
import video


def panel(work):
    for inputs in ("case", "large"):  # there is one desktop to a process
        print(f"The panel, on the {inputs} inputs", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name("panel_speed.py"), work, inputs], check=True)


PARTS = {
    "before": command_speed.before_surgery,
    "training": command_speed.training,
    "theatre": command_speed.in_theatre,
    "busy": command_speed.busy,
    "panel": panel,
    "registration": lambda work: registration.cohort(),
    "paper": lambda work: training_speed.main(),
    "video": video.speed,
}

if __name__ == "__main__":
    work = Path(sys.argv[1]).absolute()
    os.environ["NUMBA_CACHE_DIR"] = str(work / "kernels")
    if not (work / "cohort-160").exists():
        command_speed.make_inputs(work)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](work)
