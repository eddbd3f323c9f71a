"""Stands in for what slicer-core lacks of the desktop application: the application object, Qt and the module classes.

The scene, the logics, the layout's view nodes and the 3D views are Slicer's own.
"""

import importlib.util
import sys
import time
import types
import unittest
from pathlib import Path

import slicer
import slicer.util
from support import pythonqt
from support.pythonqt import QtCore, QtWidgets
from support.slicer_views import ThreeDView


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        super().__init__()


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message)


class LayoutManager:
    def __init__(self, desktop):
        self.desktop, self.views = desktop, {}
        self.logic = slicer.vtkMRMLLayoutLogic()
        self.logic.SetMRMLScene(desktop.scene)

    def setLayout(self, number):
        self.logic.GetLayoutNode().SetViewArrangement(number)

    def view(self, node):
        if node.GetID() not in self.views:
            self.views[node.GetID()] = ThreeDView(self.desktop.logic, node, 900, 560)
        return self.views[node.GetID()]

    def viewWidget(self, node):
        view = self.view(node)
        inner = types.SimpleNamespace(renderWindow=lambda: view.window, interactor=lambda: view.interactor)
        return types.SimpleNamespace(threeDView=lambda: inner)


class Desktop:
    """`slicer.app`, and what tests need to drive it. There is one per process, as there is of Slicer."""

    def __init__(self, folder):
        QtCore.qInstallMessageHandler(
            lambda *message: None if "propagateSizeHints" in message[2] else print(message[2])
        )
        self.application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        for name in ("temporary", "cache"):
            Path(folder, name).mkdir(parents=True, exist_ok=True)
        self.temporaryPath, self.cachePath = str(Path(folder, "temporary")), str(Path(folder, "cache"))
        self.slicerRevisionUserSettingsFilePath = str(Path(folder, "Slicer-1.ini"))
        self.slots, self.samples, self.questions, self.consent, self.installed = {}, [], [], True, []
        # Imported here, because a test of the installed layout decides where the library comes from.
        from LungReconLib.scene.headless import HeadlessSlicer

        self.host = HeadlessSlicer(self.cachePath, Segmentations="vtkSlicerSegmentationsModuleLogic")
        self.scene, self.logic, self.logics = self.host.scene, self.host.application, self.host.logics
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene)
        self.manager = LayoutManager(self)

        slicer.app, slicer.mrmlScene = self, self.scene
        classes = {name: value for name, value in globals().items() if name.startswith("ScriptedLoadableModule")}
        sample_data = types.SimpleNamespace(registerCustomSampleDataSource=lambda **source: self.samples.append(source))
        sys.modules["qt"] = pythonqt.module()
        sys.modules["slicer.ScriptedLoadableModule"] = types.SimpleNamespace(**classes)
        sys.modules["SampleData"] = types.SimpleNamespace(SampleDataLogic=sample_data)
        slicer.util.mainWindow = lambda: None
        self.edited, self.modules = [], []
        editor = types.SimpleNamespace(setSegmentationNode=self.edited.append, setSourceVolumeNode=self.edited.append)
        slicer.util.getModuleWidget = lambda name: types.SimpleNamespace(editor=editor)
        slicer.util.selectModule = self.modules.append
        slicer.util.pip_install = self.installed.append
        slicer.util.confirmOkCancelDisplay = lambda text, title: self.questions.append(text) or self.consent
        slicer.util.loadSegmentation = self._loader(
            lambda path: self.logics["Segmentations"].LoadSegmentationFromFile(path)
        )
        slicer.util.loadVolume = self._loader(
            lambda path: self.logics["Volumes"].AddArchetypeVolume(path, Path(path).stem, 4)
        )

    @staticmethod
    def _loader(load):
        def loaded(path):
            if (node := load(path)) is None:
                raise RuntimeError(f"Failed to load node from file: {path}")
            node.CreateDefaultDisplayNodes()
            return node

        return loaded

    def userSettings(self):
        return QtCore.QSettings(self.slicerRevisionUserSettingsFilePath, QtCore.QSettings.IniFormat)

    def layoutManager(self):
        return self.manager

    def processEvents(self):
        self.application.processEvents()
        self.application.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)

    def connect(self, signal, slot):
        self.slots.setdefault(signal, []).append(slot)

    def emit(self, signal):
        for slot in self.slots.get(signal, []):
            slot()

    def run_until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "the module hangs"
            self.processEvents()
            time.sleep(0.002)

    def load_module(self, path):
        """As Slicer does at start-up."""
        spec = importlib.util.spec_from_file_location("LungRecon", path)
        module = sys.modules["LungRecon"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.description = module.LungRecon(types.SimpleNamespace()).parent
        self.emit("startupCompleted()")
        return module

    def open_module(self, module):
        qt = sys.modules["qt"]
        parent = qt.QWidget()
        qt.QVBoxLayout(parent)
        widget = module.LungReconWidget(parent)
        widget.setup()
        parent.resize(430, 800)
        parent.show()
        widget.enter()
        return widget
