"""The packages that the worker needs and Slicer does not ship. They are looked up, never imported."""

import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

TORCH = "torch>=2.4"
SHIPPED = ("numpy", "scipy", "vtk", "SimpleITK", "pillow")  # by Slicer, which must keep them as they are
_OTHER_OPENCV = ("opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless")


def _version(name: str, folders: Sequence[str]) -> str | None:
    return next((found.version for found in metadata.distributions(name=name, path=list(folders))), None)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def missing(requirements: Path, own_folder: Path) -> list[str]:
    wanted = [line for line in requirements.read_text(encoding="utf-8").splitlines() if line and line[0] != "#"]
    names = []
    for name, least in (requirement.split(">=") for requirement in (*wanted, TORCH)):
        found = _version(name, [str(own_folder), *sys.path])
        if found is None or _numbers(found) < _numbers(least):
            names.append(name)
    return names


def install(requirements: Path, own_folder: Path, scratch: Path, pip_install: Callable[[list[str]], None]) -> None:
    """Beside Slicer's packages if none of them has to change; otherwise into a folder that only the worker reads."""
    constraints = scratch / "constraints.txt"
    constraints.write_text("".join(f"{name}=={found}\n" for name in SHIPPED if (found := _version(name, sys.path))))
    if not any(_version(name, sys.path) for name in _OTHER_OPENCV):  # ours would overwrite another extension's cv2
        try:
            return pip_install(["--requirement", str(requirements), "--constraint", str(constraints)])
        except subprocess.CalledProcessError:
            pass
    pip_install(["--requirement", str(requirements), "scipy", "--upgrade", "--target", str(own_folder)])
