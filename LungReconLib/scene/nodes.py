"""Meshes, frames, cameras and points as MRML nodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkDataObject, vtkImageData, vtkPolyData
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array, affine, transformed
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.roles import COLOURS, LOBE_LABELS, TREES

Node = Any
_LOBE_OPACITY, _TREE_OPACITY = 0.15, 0.5
_BACKDROP_COLUMNS = 720


def polydata(vertices: Array, cells: Array, normals: Array | None = None) -> vtkPolyData:
    data, points, polygons = vtkPolyData(), vtkPoints(), vtkCellArray()
    points.SetData(numpy_to_vtk(vertices.astype(np.float32), deep=True))
    polygons.SetData(cells.shape[1], numpy_to_vtkIdTypeArray(cells.astype(np.int64).ravel(), deep=True))
    data.SetPoints(points)
    data.SetPolys(polygons)
    if normals is not None:
        data.GetPointData().SetNormals(numpy_to_vtk(normals.astype(np.float32), deep=True))
        data.GetPointData().GetNormals().SetName("Normals")
    return data


def add_model(scene: Any, name: str, data: vtkPolyData) -> Node:
    node = scene.AddNewNodeByClass("vtkMRMLModelNode", name)
    node.SetAndObservePolyData(data)
    node.CreateDefaultDisplayNodes()
    return node


def add_structure(scene: Any, name: str, role: str, mesh: Mesh) -> Node:
    node = add_model(scene, name, polydata(mesh.vertices, mesh.triangles, mesh.vertex_normals()))
    display = node.GetDisplayNode()
    display.SetColor(*(np.array(COLOURS[role]) / 255))
    display.SetAmbient(0.2)
    display.SetDiffuse(0.8)
    display.SetBackfaceCulling(True)
    display.SetOpacity(_LOBE_OPACITY if role in LOBE_LABELS else _TREE_OPACITY if role in TREES else 1.0)
    return node


def pixels_to_ras(pinhole: Scope, world_to_camera: Array, depth: float) -> Array:
    """Places a picture across the camera's rays, at this depth."""
    rays = depth * np.linalg.inv(pinhole.matrix)
    return np.linalg.inv(world_to_camera) @ affine(np.diag([rays[0, 0], rays[1, 1], 1]), rays[:, 2])


def add_frame(scene: Any, name: str, picture: Array, to_ras: Array) -> Node:
    image, matrix = vtkImageData(), vtkMatrix4x4()
    image.SetDimensions(picture.shape[1], picture.shape[0], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(picture.reshape(-1, 3), deep=True))
    matrix.DeepCopy(to_ras.ravel())
    node = scene.AddNewNodeByClass("vtkMRMLVectorVolumeNode", name)
    node.SetAndObserveImageData(image)
    node.SetIJKToRASMatrix(matrix)
    node.SetVoxelVectorType(slicer.vtkMRMLVolumeNode.VoxelVectorTypeColorRGB)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevel(255, 127.5)
    return node


def add_backdrop(scene: Any, name: str, picture: Array, to_ras: Array) -> Node:
    """The frame in the 3D view. Its colours sit on the vertices, because a scene does not save textures."""
    step = -(-picture.shape[1] // _BACKDROP_COLUMNS)
    rows, columns = picture.shape[0] // step, picture.shape[1] // step
    colours = picture[: rows * step, : columns * step].reshape(rows, step, columns, step, 3).mean(axis=(1, 3))
    y, x = np.indices((rows, columns)).reshape(2, -1) * step + (step - 1) / 2
    corners = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    data = polydata(
        transformed(to_ras, np.column_stack([x, y, 0 * x])), corners + np.array([0, columns, columns + 1, 1])
    )
    data.GetPointData().SetScalars(numpy_to_vtk(colours.round().astype(np.uint8).reshape(-1, 3), deep=True))
    data.GetPointData().GetScalars().SetName("RGB")
    node = add_model(scene, name, data)
    node.SetSelectable(False)
    display = node.GetDisplayNode()
    display.SetActiveScalar("RGB", vtkDataObject.POINT)
    display.SetScalarRangeFlag(slicer.vtkMRMLDisplayNode.UseDirectMapping)
    display.SetScalarVisibility(True)
    display.SetLighting(False)
    display.SetBackfaceCulling(False)
    return node


def aim_camera(camera: Node, pinhole: Scope, world_to_camera: Array, focal_mm: float) -> None:
    """An ordinary symmetric camera, wide enough for the picture about an off-centre principal point."""
    _, down, forward, position = np.linalg.inv(world_to_camera)[:3].T
    (_, _, _), (_, fy, cy), _ = pinhole.matrix
    camera.SetPosition(*position)
    camera.SetFocalPoint(*(position + focal_mm * forward))
    camera.SetViewUp(*-down)
    camera.SetViewAngle(2 * np.degrees(np.arctan(max(cy + 0.5, pinhole.height - 0.5 - cy) / fy)))
    camera.GetCamera().SetClippingRange(1, 2000)


def add_points(scene: Any, name: str, points: Mapping[str, Array]) -> Node:
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
    node.CreateDefaultDisplayNodes()
    modifying = node.StartModify()
    for label, position in points.items():
        node.AddControlPoint(position.tolist(), label)
    node.SetLocked(True)
    node.EndModify(modifying)
    return node
