import ast
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    options = [f"-DSlicer_DIR={ROOT / 'Testing/support/cmake'}", f"-DPython3_EXECUTABLE={sys.executable}"]
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, *options], check=True)
    return folder / "qt-scripted-modules"


def files_in(root, *folders):
    found = (file for folder in folders for file in (root / folder).rglob("*"))
    return {file.relative_to(root).as_posix() for file in found if file.is_file() and "__pycache__" not in file.parts}


def test_every_file_is_listed(built):
    wanted = {name for name in files_in(ROOT, "LungReconLib", "Resources") if not name.startswith("LungReconLib/cli/")}
    assert files_in(built, ".") == {*wanted, "LungRecon.py"}
    assert [file.name for file in (ROOT / "LungRecon").glob("*.py")] == ["LungRecon.py"]  # Slicer would load any other


@pytest.mark.parametrize("layout", ["checkout", "installed"])
def test_the_module_opens_and_loads_no_package_of_the_workers(built, layout, tmp_path):
    module = ROOT / "LungRecon/LungRecon.py" if layout == "checkout" else built / "LungRecon.py"
    command = [sys.executable, ROOT / "Testing/support/run_module.py", "open", module]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_catalogue_entry_agrees_with_cmake():
    settings = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (ROOT / "CMakeLists.txt").read_text()))
    assert json.loads((ROOT / "LungRecon.json").read_text())["build_dependencies"] == settings["DEPENDS"].split()
    for url in (settings["ICONURL"], *settings["SCREENSHOTURLS"].split()):
        assert any((ROOT / "/".join(url.split("/")[-n:])).is_file() for n in (2, 3))


def test_slicers_requirements_are_the_wheels():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set((ROOT / "Resources/requirements.txt").read_text().splitlines()[1:]) <= set(wheel)


def test_calls_that_only_the_desktop_answers_stay_in_one_file():
    desktop_only = {"slicer.app", "slicer.util", "slicer.modules", "slicer.mrmlScene", "qt.QFileDialog"}
    for path in (*ROOT.glob("LungReconLib/**/*.py"), ROOT / "LungRecon/LungRecon.py"):
        used = {ast.unparse(node) for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute)}
        assert path.name == "desktop.py" or not used & desktop_only, path
