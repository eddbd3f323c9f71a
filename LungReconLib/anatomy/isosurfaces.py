"""The detailed surfaces that users see: lobes, trees and nodules."""

import numpy as np
from scipy import ndimage
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkQuadricDecimation, vtkWindowedSincPolyDataFilter

from LungReconLib.anatomy.lung import Lung
from LungReconLib.anatomy.morphology import closed, dilated, spread, without_holes
from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.names import is_segment

# How far a tree is followed beyond the lung: airways up the trachea, for orientation; vessels short of the heart.
_AIRWAYS_BEYOND_MM, _VESSELS_BEYOND_MM = 80.0, 20.0


def lobe_surface(mask: Volume, stride: int = 2) -> Mesh:
    mask = mask.cropped().padded(2 * stride)
    blurred = ndimage.uniform_filter(mask.voxels.view(np.uint8) * np.uint8(255), 3)[::stride, ::stride, ::stride]
    return _contour(blurred, 127.5, mask.index_to_ras @ np.diag([stride, stride, stride, 1]))


def fine_surface(mask: Volume) -> Mesh:
    """Unblurred, so that a branch one voxel wide survives."""
    mask = mask.cropped().padded(1)
    return _contour(mask.voxels.view(np.uint8), 0.5, mask.index_to_ras)


def level_surface(distance: Volume, level: float, stride: int) -> Mesh:
    values = np.ascontiguousarray(distance.voxels[::stride, ::stride, ::stride])
    return _contour(values, level, distance.index_to_ras @ np.diag([stride, stride, stride, 1]))


def polydata_of(mesh: Mesh) -> vtkPolyData:
    surface, cells = vtkPolyData(), vtkCellArray()
    surface.SetPoints(points := vtkPoints())
    points.SetData(numpy_support.numpy_to_vtk(mesh.vertices, deep=True))
    cells.SetData(3, numpy_support.numpy_to_vtkIdTypeArray(mesh.triangles.ravel().astype(np.int64), deep=True))
    surface.SetPolys(cells)
    return surface


def decimated(mesh: Mesh, triangles: int) -> Mesh:
    decimation = vtkQuadricDecimation()
    decimation.SetInputData(polydata_of(mesh))
    decimation.SetTargetReduction(max(1 - triangles / len(mesh.triangles), 0))
    decimation.VolumePreservationOn()
    decimation.Update()
    return _mesh_of(decimation.GetOutput())


def _mesh_of(surface: vtkPolyData) -> Mesh:
    vertices = numpy_support.vtk_to_numpy(surface.GetPoints().GetData()).astype(float)
    triangles = numpy_support.vtk_to_numpy(surface.GetPolys().GetConnectivityArray())
    return Mesh(vertices, triangles.reshape(-1, 3).astype(np.int32))


def own_part(tree: Volume, role: str, lung: Lung) -> Volume:
    """What of a tree is in this lung or leads into it."""
    near = lung.labels.holding(dilated(lung.labels.voxels > 0, 3))
    tree = tree.padded(1)
    seeds = np.zeros(tree.voxels.shape, np.uint8)
    seeds[tree.voxels] = near.at(tree.points())
    reach = _AIRWAYS_BEYOND_MM if role == "airways" else _VESSELS_BEYOND_MM
    return tree.holding(spread(seeds, tree.voxels, int(reach / tree.spacing.mean())) > 0)


def _contour(values: Array, level: float, index_to_ras: Array) -> Mesh:
    image = vtkImageData()
    image.SetDimensions(values.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(values.ravel(), deep=True))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, level)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.Update()
    if not contour.GetOutput().GetNumberOfPolys():
        return Mesh(np.zeros((0, 3)), np.zeros((0, 3), np.int32))
    smooth = vtkWindowedSincPolyDataFilter()
    smooth.SetInputConnection(contour.GetOutputPort())
    smooth.SetNumberOfIterations(20)
    smooth.SetPassBand(0.07)
    smooth.NormalizeCoordinatesOn()
    smooth.Update()
    mesh = _mesh_of(smooth.GetOutput())
    mesh = mesh.moved_to(transformed(index_to_ras, mesh.vertices[:, ::-1]))
    return mesh if mesh.volume_ml() > 0 else Mesh(mesh.vertices, np.ascontiguousarray(mesh.triangles[:, ::-1]))


def surfaces_of(lung: Lung) -> dict[str, Mesh]:
    """By structure: the lobes, then the trees, then the nodules."""
    meshes = {lobe: lobe_surface(lung.mask(lobe)) for lobe in lung.lobes}
    meshes |= {role: fine_surface(own_part(tree, role, lung)) for role, tree in lung.trees.items()}
    meshes |= {name: fine_surface(nodule) for name, nodule in lung.nodules.items()}
    return {name: mesh for name, mesh in meshes.items() if len(mesh.triangles)}


def further_surfaces(lung: Lung) -> dict[str, Mesh]:
    """A segment is made solid first, because its vessels and the nodule may have been cut out of it."""

    def solid(mask: Volume) -> Mesh:
        mask = mask.cropped().padded(4)
        return lobe_surface(mask.holding(without_holes(closed(mask.voxels, 3))))

    meshes = {name: solid(x) if is_segment(name) else fine_surface(x) for name, x in lung.further.items()}
    return {name: mesh for name, mesh in meshes.items() if len(mesh.triangles)}
