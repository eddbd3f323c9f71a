"""The product as a user gets it: built into a wheel, and run from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[2]


def test_the_wheel_runs_the_demo_without_a_display(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "lungrecon-demo", "*.egg-info", "__pycache__")
    )
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("lungrecon-*.whl")
    assert {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name} == {
        "LungReconLib"
    }
    subprocess.run([*pip, "install", "--no-deps", "--target", site, wheel], check=True)

    environment = {key: value for key, value in os.environ.items() if key != "DISPLAY"} | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [site / "bin/lungrecon", "demo", "--pictures", "1500"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert list(site.rglob("raster*.nbi")), "the installed copy ran, and cached its kernels"
    assert "ERR|" not in done.stderr and "WARN|" not in done.stderr
    output = tmp_path / "lungrecon-demo"
    assert [frame["status"] for frame in json.loads((output / "estimates.json").read_text())["frames"]] == ["ok"] * 3
    assert Image.open(output / "overlays/000.png").size == (1280, 720)
    assert "scene/scene.mrml" in zipfile.ZipFile(output / "scene.mrb").namelist()
    assert all(float(line.split(" is ")[1].split()[0]) < 10 for line in done.stdout.splitlines()[:4])
    assert "overlay.mp4: the tumor" in done.stdout


def test_the_demo_leaves_a_folder_in_use_alone(lungrecon, tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    assert "holds other files" in lungrecon("demo", "-o", tmp_path, status=2).err


def test_help_and_light_commands_load_no_heavy_library():
    code = (
        "import sys, LungReconLib.cli.main; assert not {'numpy', 'tqdm'} & set(sys.modules);"
        "import LungReconLib.api.cohorts, LungReconLib.api.inspection;"
        "print(*{'torch', 'numba', 'slicer', 'vtkmodules', 'cv2', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == ""
