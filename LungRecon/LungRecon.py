"""LungRecon as Slicer expects a module: description, widget, logic and self-test. The work is in LungReconLib."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# A built extension has the library beside this file; the repository has it one folder higher.
_ROOT = str(next(folder for folder in Path(__file__).resolve().parents if (folder / "LungReconLib").is_dir()))
if _ROOT not in sys.path:
    sys.path.append(_ROOT)

from LungReconLib.panel import desktop  # noqa: E402
from LungReconLib.panel.logic import Logic  # noqa: E402
from LungReconLib.panel.panel import Panel, start  # noqa: E402
from LungReconLib.panel.self_test import run_self_test  # noqa: E402


class LungRecon(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        desktop.describe_module(
            parent,
            title="LungRecon",
            categories=["IGT"],
            dependencies=["Markups", "SampleData", "Segmentations"],
            contributors=["The LungRecon developers"],
            helpText="Estimates the collapsed lung from a thoracoscope picture, and draws its vessels, airways and "
            "tumor over it. Work down the seven steps; to try it, start with Load sample. <b>Research use only.</b>",
            acknowledgementText="The method is that of Oya, Nakao and Matsuda, arXiv 2301.10863.",
        )
        desktop.on_startup(start)


class LungReconWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        start()  # for a module that was added after start-up
        self.panel = Panel()
        self.layout.addWidget(self.panel.ui.root)
        if desktop.is_entered(self.parent):  # Reload makes a new widget, and does not enter it
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.close()


class LungReconLogic(ScriptedLoadableModuleLogic, Logic):
    """See docs/console.md."""


class LungReconTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_whole_job()

    def test_whole_job(self) -> None:
        run_self_test(self, self.delayDisplay)
