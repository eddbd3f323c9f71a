"""Meshes, frames, cameras and points as MRML nodes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkDataObject, vtkImageData, vtkPolyData
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import LPS_TO_RAS, Array, affine, transformed
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.pixels import bits_of, eight_bit
from LungReconLib.core.roles import COLOURS, LOBE_LABELS, MARGIN, REGION, TREES, role_title

Node = Any
_OPACITIES = {**dict.fromkeys(LOBE_LABELS, 0.12), **dict.fromkeys(TREES, 0.7), MARGIN: 0.25, REGION: 0.55, "tumor": 1.0}
_BITS = "LungRecon.Bits"
_BACKDROP_COLUMNS = 720
_AS_SLICER_LOADS = LPS_TO_RAS  # a picture file, so that it is upright in the axial view


def all_of(scene: Any, node_class: str) -> list[Node]:
    """From Python, `GetNodesByClass` leaks its collection, and with it every node in it."""
    return [node for node in scene.GetNodes() if node.IsA(node_class)]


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


def surface(mesh: Mesh) -> vtkPolyData:
    return polydata(mesh.vertices, mesh.triangles, mesh.vertex_normals())


def title_of(name: str, role: str) -> str:
    """Lobes and trees are named for their role, nodules, margins and regions for the nodule."""
    if role in (MARGIN, REGION):
        return f"{role_title(role)} of {name}"
    return name if role == "tumor" else role_title(role)


def add_structure(scene: Any, name: str, role: str, data: vtkPolyData) -> Node:
    node = add_model(scene, name, data)
    display = node.GetDisplayNode()
    display.SetColor(*(np.array(COLOURS[role]) / 255))
    display.SetAmbient(0.6 if role in LOBE_LABELS else 0.3)
    display.SetDiffuse(0.5 if role in LOBE_LABELS else 0.75)
    display.SetBackfaceCulling(True)
    display.SetOpacity(_OPACITIES[role])
    return node


def pixels_to_ras(pinhole: Scope, world_to_camera: Array, depth: float) -> Array:
    """Places a picture across the camera's rays, at this depth."""
    rays = depth * np.linalg.inv(pinhole.matrix)
    return np.linalg.inv(world_to_camera) @ affine(np.diag([rays[0, 0], rays[1, 1], 1]), rays[:, 2])


def add_frame(scene: Any, name: str, picture: Array, to_ras: Array = _AS_SLICER_LOADS) -> Node:
    return set_frame(scene.AddNewNodeByClass("vtkMRMLVectorVolumeNode", name), picture, to_ras)


def set_frame(node: Node, picture: Array, to_ras: Array = _AS_SLICER_LOADS) -> Node:
    image, matrix = vtkImageData(), vtkMatrix4x4()
    image.SetDimensions(picture.shape[1], picture.shape[0], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(picture.reshape(-1, 3), deep=True))
    matrix.DeepCopy(to_ras.ravel())
    node.SetAndObserveImageData(image)
    node.SetIJKToRASMatrix(matrix)
    node.SetVoxelVectorType(slicer.vtkMRMLVolumeNode.VoxelVectorTypeColorRGB)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevel(255, 127.5)
    return node


def is_picture(node: Node) -> bool:
    return node.GetImageData() is not None and node.GetImageData().GetDimensions()[2] == 1


def pixels_of(node: Node) -> Array:
    """A one-slice volume as (rows, columns, channels), with the top row first as in its file."""
    if not is_picture(node):
        raise InputError(f"{node.GetName()}: is not a single picture. Choose a volume with one slice.")
    image = node.GetImageData()
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*image.GetDimensions()[1::-1], -1)


def frame_of(node: Node) -> Array:
    pixels = pixels_of(node)
    if pixels.dtype != np.uint8:
        if pixels.dtype != np.uint16:
            raise InputError(f"{node.GetName()}: has {pixels.dtype} pixels. Choose an 8-bit or 16-bit picture.")
        bits = bits_of(pixels[..., :3], int(node.GetAttribute(_BITS) or 16))
        node.SetAttribute(_BITS, str(bits))  # so that a feed does not flicker between frames with and without a glint
        pixels = eight_bit(pixels[..., :3], bits)
    return pixels[..., :3].copy() if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)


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


def aim_camera(camera: Node, pinhole: Scope, world_to_camera: Array, focal_mm: float, aspect: float = np.inf) -> None:
    """An ordinary symmetric camera, wide enough for the picture about an off-centre principal point."""
    _, down, forward, position = np.linalg.inv(world_to_camera)[:3].T
    (fx, _, cx), (_, fy, cy), _ = pinhole.matrix
    across, high = max(cx + 0.5, pinhole.width - 0.5 - cx) / fx, max(cy + 0.5, pinhole.height - 0.5 - cy) / fy
    modifying = camera.StartModify()
    camera.SetParallelProjection(False)
    camera.SetPosition(*position)
    camera.SetFocalPoint(*(position + focal_mm * forward))
    camera.SetViewUp(*-down)
    camera.SetViewAngle(2 * np.degrees(np.arctan(max(high, across / aspect))))
    camera.GetCamera().SetClippingRange(1, 2000)
    camera.EndModify(modifying)


def make_plain(view: Node) -> None:
    view.SetBoxVisible(False)
    view.SetAxisLabelsVisible(False)
    view.SetBackgroundColor(0, 0, 0)
    view.SetBackgroundColor2(0, 0, 0)


def show_in(display: Node, views: Sequence[Node]) -> None:
    """In these views alone. To Slicer, an empty list would mean all of them."""
    wanted = [view.GetID() for view in views]
    if wanted and list(display.GetViewNodeIDs()) != wanted:
        modifying = display.StartModify()
        display.RemoveAllViewNodeIDs()
        for identifier in wanted:
            display.AddViewNodeID(identifier)
        display.EndModify(modifying)
    display.SetVisibility3D(bool(wanted))


def set_points(node: Node, labels: Sequence[str], positions: Iterable[Array]) -> Node:
    node.CreateDefaultDisplayNodes()
    modifying = node.StartModify()
    if node.GetNumberOfControlPoints() != len(labels):
        node.RemoveAllControlPoints()
        node.AddNControlPoints(len(labels), "", (0, 0, 0))
    for n, (label, position) in enumerate(zip(labels, positions)):
        node.SetNthControlPointLabel(n, label)
        node.SetNthControlPointPositionWorld(n, *position)
    node.EndModify(modifying)
    return node


def placed(node: Node | None) -> list[tuple[str, Array]]:
    """Labels and positions, without the point that hovers under the mouse."""
    return [
        (node.GetNthControlPointLabel(n), np.array(node.GetNthControlPointPositionWorld(n)))
        for n in range(node.GetNumberOfControlPoints() if node else 0)
        if node and node.GetNthControlPointPositionStatus(n) == node.PositionDefined
    ]


def start_placing(node: Node, persistent: bool) -> None:
    """The user's next click, or each of them, adds a point to these markups."""
    selection, mode = (node.GetScene().GetFirstNodeByClass(f"vtkMRML{x}Node") for x in ("Selection", "Interaction"))
    selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
    selection.SetActivePlaceNodeID(node.GetID())
    mode.SwitchToPersistentPlaceMode() if persistent else mode.SwitchToSinglePlaceMode()


def stop_placing(scene: Any) -> None:
    scene.GetFirstNodeByClass("vtkMRMLInteractionNode").SwitchToViewTransformMode()


def add_points(scene: Any, name: str, points: Mapping[str, Array]) -> Node:
    node = set_points(scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name), list(points), points.values())
    node.SetLocked(True)
    return node


def plain_text(text: str) -> str:
    """VTK would typeset a label with these characters as mathematics."""
    return text.replace("$", r"\$").replace("|", "/")


def set_captions(node: Node, lines: Sequence[str], positions: Array) -> None:
    """As points' labels, the one kind of text in a view that a scene saves."""
    display = set_points(node, [plain_text(line) for line in lines], positions).GetDisplayNode()
    node.SetLocked(True)
    display.SetSelectedColor(1, 1, 1)
    display.SetGlyphScale(0.1)
    display.SetOccludedVisibility(True)
    display.SetOccludedOpacity(1)
    display.GetTextProperty().SetBackgroundOpacity(0.7)
