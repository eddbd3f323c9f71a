"""The packages that the worker needs and Slicer does not ship. They are looked up, never imported."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from LungReconLib.core.files import replacing

TORCH = "torch>=2.6"
SHIPPED = ("numpy", "scipy", "vtk", "SimpleITK", "pillow")  # by Slicer, which must keep them as they are
_OTHER_OPENCV = ("opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless")


def _version(name: str, folders: Sequence[str]) -> str | None:
    return next((found.version for found in metadata.distributions(name=name, path=list(folders))), None)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def _wanted(requirements: Path) -> list[str]:
    return [line for line in requirements.read_text(encoding="utf-8").splitlines() if line and line[0] != "#"]


def missing(requirements: Path, own_folder: Path) -> list[str]:
    names = []
    for name, least in (requirement.split(">=") for requirement in (*_wanted(requirements), TORCH)):
        found = _version(name, [str(own_folder), *sys.path])
        if found is None or _numbers(found) < _numbers(least):
            names.append(name)
    return names


def install(
    requirements: Sequence[Path], own_folder: Path, scratch: Path, pip_install: Callable[[list[str]], None]
) -> None:
    """Beside Slicer's packages if none of them has to change; otherwise into a folder that only the worker reads.

    pip does not look at what that folder holds, so all is resolved at once into a new one. No worker may be running.
    Slicer's launcher garbles arguments that are not ASCII, so paths go as URLs or in the environment.
    """
    wanted, constraints = [x for file in requirements for x in _wanted(file)], scratch / "constraints.txt"
    constraints.write_text("".join(f"{name}=={found}\n" for name in SHIPPED if (found := _version(name, sys.path))))
    other_opencv = any(_version(name, sys.path) for name in _OTHER_OPENCV)  # which ours would overwrite
    if not (other_opencv or own_folder.exists()):
        with suppress(subprocess.CalledProcessError):
            return pip_install([*wanted, "--constraint", constraints.absolute().as_uri()])
    with replacing(own_folder) as fresh:
        os.environ["PIP_TARGET"] = str(fresh)
        try:
            pip_install([*wanted, "scipy"])
        finally:
            del os.environ["PIP_TARGET"]
        shutil.rmtree(own_folder, ignore_errors=True)
