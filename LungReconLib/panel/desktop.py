"""Every call that only the Slicer desktop application answers. docs/extension.md lists where each was checked."""

import html
import importlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

from LungReconLib.core.errors import InputError
from LungReconLib.scene.nodes import Node

# Beside the library, both in the repository and in a built extension.
RESOURCES = Path(__file__).parents[2] / "Resources"


def scene() -> Any:
    return slicer.mrmlScene


def python() -> str:
    return shutil.which("PythonSlicer") or sys.executable


def temporary_folder() -> Path:
    return Path(slicer.app.temporaryPath)


def cache_folder() -> Path:
    return Path(slicer.app.cachePath)


def own_packages_folder() -> Path:
    """Per installation of Slicer, as its extensions are."""
    return Path(slicer.app.slicerRevisionUserSettingsFilePath).with_suffix(".LungRecon-packages")


def process_events() -> None:
    slicer.app.processEvents()


def on_startup(action: Callable[[], None]) -> None:
    slicer.app.connect("startupCompleted()", action)


def on_quit(action: Callable[[], None]) -> None:
    slicer.app.connect("aboutToQuit()", action)


def describe_module(parent: Any, **properties: Any) -> None:
    for name, value in properties.items():
        setattr(parent, name, value)
    parent.icon = qt.QIcon(str(RESOURCES / "Icons/LungRecon.png"))


def is_entered(module_widget: Any) -> bool:
    return bool(module_widget.property("isEntered"))


def open_module() -> None:
    if slicer.util.mainWindow():
        slicer.util.selectModule("LungRecon")


def open_segment_editor(segmentation: Node, volume: Node) -> None:
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    slicer.util.selectModule("SegmentEditor")


def weights_folder() -> Path | None:
    """Of the outlining models on this computer, whatever the scene."""
    return Path(folder) if (folder := slicer.app.userSettings().value("LungRecon/Weights")) else None


def set_weights_folder(folder: Path | None) -> None:
    slicer.app.userSettings().setValue("LungRecon/Weights", str(folder.absolute()) if folder else "")


def register_sample(name: str, load: Callable[[], None]) -> None:
    importlib.import_module("SampleData").SampleDataLogic.registerCustomSampleDataSource(
        category="LungRecon",
        sampleName=name,
        uris="",
        fileNames="",
        nodeNames=name,
        customDownloader=lambda source: load(),
        thumbnailFileName=str(RESOURCES / "Icons/LungRecon.png"),
    )


def load_ui(name: str) -> Any:
    return slicer.util.loadUI(str(RESOURCES / "UI" / name))


def _loaded(load: Callable[[str], Node], path: Path) -> Node:
    try:
        return load(str(path.absolute()))
    except RuntimeError as error:
        raise InputError(f"{path}: Slicer cannot load it. It may be damaged or cut short; save it again.") from error


def load_segmentation(path: Path) -> Node:
    return _loaded(slicer.util.loadSegmentation, path)


def load_volume(path: Path) -> Node:
    return _loaded(slicer.util.loadVolume, path)


def show_layout(number: int) -> None:
    if manager := slicer.app.layoutManager():
        manager.setLayout(number)


def window_and_interactor(view: Node) -> tuple[Any, Any] | None:
    """Of a 3D view, once a layout has shown it."""
    manager = slicer.app.layoutManager()
    widget = manager.viewWidget(view) if manager else None
    return (widget.threeDView().renderWindow(), widget.threeDView().interactor()) if widget else None


def _or_any(kinds: str) -> str:
    return f"{kinds};;All files (*)"


def choose_file(title: str, kinds: str) -> Path | None:
    name = qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", _or_any(kinds))
    return Path(name) if name else None


def choose_files(title: str, kinds: str) -> list[Path]:
    return [Path(name) for name in qt.QFileDialog.getOpenFileNames(slicer.util.mainWindow(), title, "", _or_any(kinds))]


def choose_new_file(title: str, suggestion: str) -> Path | None:
    name = qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), title, suggestion)
    return Path(name) if name else None


def choose_folder(title: str) -> Path | None:
    name = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)
    return Path(name) if name else None


def confirm(question: str, picture: Path | None = None) -> bool:
    shown = f'<img src="{picture.as_uri()}" width="960">' if picture else ""
    return bool(slicer.util.confirmOkCancelDisplay(f"<p>{html.escape(question, quote=False)}</p>{shown}", "LungRecon"))


def pip_install(arguments: list[str]) -> None:
    slicer.util.pip_install(arguments)


def install_torch(version: str, again: bool) -> None:
    try:
        utilities = importlib.import_module("PyTorchUtils")
    except ModuleNotFoundError as error:
        raise InputError("Install the PyTorch extension from the Extensions Manager, and restart Slicer.") from error
    if again:  # or pip would find its metadata, and do nothing
        utilities.PyTorchUtilsLogic().uninstallTorch()
    utilities.PyTorchUtilsLogic().installTorch(askConfirmation=False, torchVersionRequirement=version)
