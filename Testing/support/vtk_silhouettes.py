"""Silhouettes the plain way, by VTK off screen: the independent answer for tests, and the peer for benchmarks."""

import numpy as np
import vtk
from vtkmodules.util import numpy_support


class VtkSilhouettes:
    def __init__(self, mesh, pinhole):
        self.mesh, self.pinhole = mesh, pinhole
        self.data, cells = vtk.vtkPolyData(), vtk.vtkCellArray()
        self.data.SetPoints(vtk.vtkPoints())
        cells.SetData(3, numpy_support.numpy_to_vtkIdTypeArray(mesh.triangles.astype(np.int64).ravel(), deep=True))
        self.data.SetPolys(cells)
        mapper, actor = vtk.vtkPolyDataMapper(), vtk.vtkActor()
        mapper.SetInputData(self.data)
        actor.SetMapper(mapper)
        actor.GetProperty().LightingOff()
        renderer, self.window = vtk.vtkRenderer(), vtk.vtkEGLRenderWindow()
        renderer.AddActor(actor)
        self.window.AddRenderer(renderer)
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetSize(pinhole.width, pinhole.height)
        (fx, _, cx), (_, fy, cy), _ = pinhole.matrix
        self.camera = renderer.GetActiveCamera()
        self.camera.SetViewAngle(2 * np.degrees(np.arctan(pinhole.height / 2 / fy)))
        self.camera.SetUseExplicitAspectRatio(True)
        self.camera.SetExplicitAspectRatio(pinhole.width / fx / (pinhole.height / fy))
        self.camera.SetWindowCenter(1 - 2 * (cx + 0.5) / pinhole.width, 2 * (cy + 0.5) / pinhole.height - 1)
        self.camera.SetClippingRange(0.05, 2000)

    def __call__(self, displacement, amounts, poses):
        width, height = self.pinhole.width, self.pinhole.height
        masks, pixels = np.empty((len(poses), height, width), np.uint8), vtk.vtkUnsignedCharArray()
        for mask, amount, pose in zip(masks, amounts, np.linalg.inv(poses)):
            vertices = (self.mesh.vertices + amount * displacement).astype(np.float32)
            self.data.GetPoints().SetData(numpy_support.numpy_to_vtk(vertices, deep=True))
            _, down, forward, position = pose[:3].T
            self.camera.SetPosition(position)
            self.camera.SetFocalPoint(position + 100 * forward)
            self.camera.SetViewUp(-down)
            self.window.Render()
            self.window.GetPixelData(0, 0, width - 1, height - 1, 0, pixels, 0)
            mask[:] = numpy_support.vtk_to_numpy(pixels).reshape(height, width, 3)[::-1, :, 0]
        return masks
