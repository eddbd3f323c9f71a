"""A Slicer scene without the desktop application."""

import os
from pathlib import Path
from typing import Any

import slicer
from vtkmodules.vtkCommonCore import vtkCollection

_LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Markups": "vtkSlicerMarkupsLogic",
}


class HeadlessSlicer:
    """The scene, with the logics that create, save and load its nodes. They live as long as this object does."""

    def __init__(self, temporary_folder: str, **more_logics: str) -> None:
        self.scene = slicer.vtkMRMLScene()
        self.scene.SetCacheManager(slicer.vtkCacheManager())
        self.scene.GetCacheManager().SetRemoteCacheDirectory(temporary_folder)
        self.scene.SetDataIOManager(slicer.vtkDataIOManager())
        self.scene.GetDataIOManager().SetCacheManager(self.scene.GetCacheManager())
        self.scene.AddNewNodeByClass("vtkMRMLCrosshairNode").SetCrosshairName("default")
        self.application = slicer.vtkSlicerApplicationLogic()
        self.application.SetMRMLScene(self.scene)
        self.application.SetTemporaryPath(temporary_folder)
        # Slicer looks for its colour files here, and complains if there is no such folder. None is needed.
        Path(os.fsdecode(temporary_folder.encode()), "ColorFiles").mkdir(exist_ok=True)
        self.application.SetHomeDirectory(temporary_folder)
        self.application.SetShareDirectory(".")
        self.application.SetSliceLogics(vtkCollection())
        self.application.SetViewLogics(vtkCollection())
        self.logics: dict[str, Any] = {
            module: getattr(slicer, name)() for module, name in (_LOGICS | more_logics).items()
        }
        for module, logic in self.logics.items():
            logic.SetMRMLApplicationLogic(self.application)
            logic.SetMRMLScene(self.scene)
            self.application.SetModuleLogic(module, logic)
