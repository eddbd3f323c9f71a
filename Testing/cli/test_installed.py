"""The product as a user gets it: built into a wheel, and run from outside the checkout."""

import json
import subprocess
import sys
import zipfile

from LungReconLib.scope.video import Video


def test_the_wheel_runs_the_demo_without_a_display(demo):
    tmp_path, done = demo
    (wheel,), site = tmp_path.glob("lungrecon-*.whl"), tmp_path / "site"
    packages = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name}
    assert packages == {"LungReconLib"}
    assert list(site.rglob("raster*.nbi")), "the installed copy ran, and cached its kernels"
    assert "ERR|" not in done.stderr and "WARN|" not in done.stderr
    output = tmp_path / "lungrecon-demo"
    assert {frame["status"] for frame in json.loads((output / "estimates.json").read_text())["frames"]} == {"ok"}
    assert Video(output / "overlay.mp4").frame(70).shape == (360, 1280, 3)
    assert "scene/scene.mrml" in zipfile.ZipFile(output / "scene.mrb").namelist()
    assert all(float(line.rsplit(" is ")[-1].split()[0]) < 8 for line in done.stdout.splitlines()[:2])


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
