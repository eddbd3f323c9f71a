"""Slicer's own 3D view, drawn off screen."""

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

MANAGERS = ("Camera", "View", "Model", "Markups")


class ThreeDView:
    def __init__(self, application_logic, view_node, width, height):
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(application_logic)
        for name in (f"vtkMRML{kind}DisplayableManager" for kind in MANAGERS):
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkEGLRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetSize(width, height)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.node = view_node
        view_node.SetMappedInLayout(True)
        self.group = slicer.vtkMRMLDisplayableManagerGroup()
        self.group.Initialize(factory, self.renderer)
        self.group.SetMRMLDisplayableNode(view_node)

    def picture(self):
        self.renderer.SetUseDepthPeeling(self.node.GetUseDepthPeeling())  # as the desktop's view widget does
        self.renderer.ResetCameraClippingRange()
        self.window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self.window)
        grab.ReadFrontBufferOff()
        grab.Update()
        width, height = self.window.GetSize()
        return np.array(vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1])

    def close(self):
        self.group.SetMRMLDisplayableNode(None)
        self.window.Finalize()
