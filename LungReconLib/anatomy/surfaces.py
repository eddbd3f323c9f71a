"""Closed surfaces in STL, OBJ, PLY and VTK files, as masks."""

import re
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFeatureEdges, vtkStaticCleanPolyData, vtkTriangleFilter
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOPLY import vtkPLYReader

from LungReconLib.anatomy.volume import Volume, grid_spanning
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import in_utf8
from LungReconLib.core.geometry import LPS_TO_RAS
from LungReconLib.core.names import words_of

_READERS = {".stl": vtkSTLReader, ".obj": vtkOBJReader, ".ply": vtkPLYReader, ".vtk": vtkPolyDataReader}
_PLY_BYTES = {b"char": 1, b"int8": 1, b"short": 2, b"int16": 2, b"double": 8, b"float64": 8}  # the others have 4
_VOXELS, _FINEST_MM, _LONGEST_MM = 3e7, 0.3, 2500.0
_MOST_OPEN = 0.01  # open edges per triangle. The cut ends of vessels are closed as they are filled


def read_surface(path: Path) -> tuple[Volume, bool]:
    """The mask, and whether the file or its name says LPS or RAS. If neither does, it is placed as if in LPS."""
    kind, content = path.suffix.lower(), path.read_bytes()
    if not _holds_what_it_claims(kind, content):
        raise ValueError("it is cut short, or its header claims more than it holds")
    # Slicer writes SPACE= into the header, or into an OBJ's first comment.
    spaces = {x.decode().lower() for x in re.findall(rb"SPACE=(LPS|RAS)", content[:4096], re.IGNORECASE)}
    if len(spaces := spaces | (words_of(path.stem) & {"lps", "ras"})) > 1:
        raise InputError("its header and its name say both LPS and RAS. Take the space out of its name.")
    mask = filled(_triangles(path))
    return mask if "ras" in spaces else mask.moved(LPS_TO_RAS), bool(spaces)


def _holds_what_it_claims(kind: str, content: bytes) -> bool:
    """VTK makes room for whatever a header claims, and crashes on a PLY that ends early."""
    if kind == ".vtk":
        counts = re.findall(rb"\n(?:POINTS|POLYGONS \d+|TRIANGLE_STRIPS \d+) +(\d+)", content)
        return 2 * max(map(int, counts), default=0) <= len(content)
    if kind != ".ply":
        binary = kind == ".stl" and b"\0" in content[:512]
        return not binary or 50 * int.from_bytes(content[80:84], "little") <= len(content)
    header, end, body = content.partition(b"end_header")
    rows = size = count = 0
    for key, *words in filter(None, map(bytes.split, header.splitlines())):
        if key == b"element":
            rows += (count := int(words[1]))
        elif key == b"property":  # a list has its length, and at least three corners
            types = [words[1], *[words[2]] * 3] if words[0] == b"list" else words[:1]
            size += count * sum(_PLY_BYTES.get(name.removeprefix(b"u"), 4) for name in types)
    return bool(end) and (rows <= body.strip().count(b"\n") + 1 if b"format ascii" in header else size < len(body))


def _triangles(path: Path) -> vtkPolyData:
    reader, faults = _READERS[path.suffix.lower()](), []
    for source in (reader, reader.GetExecutive()):
        source.AddObserver("ErrorEvent", lambda *_: faults.append(True))
    reader.SetFileName(in_utf8(path))
    triangles, merged, edges = vtkTriangleFilter(), vtkStaticCleanPolyData(), vtkFeatureEdges()
    reader.Update()
    if faults or not reader.GetOutput().GetNumberOfCells():
        raise ValueError("it is damaged, or holds no surface")
    triangles.SetInputData(reader.GetOutput())
    merged.SetInputConnection(triangles.GetOutputPort())
    edges.SetInputConnection(merged.GetOutputPort())
    edges.ExtractAllEdgeTypesOff()
    edges.BoundaryEdgesOn()
    edges.Update()
    if edges.GetOutput().GetNumberOfLines() >= _MOST_OPEN * merged.GetOutput().GetNumberOfPolys():
        raise InputError("the surface is open or cut short, so it has no inside. Close it, or give its label map.")
    return merged.GetOutput()


def filled(surface: vtkPolyData) -> Volume:
    """In the file's own coordinates."""
    low, high = np.reshape(surface.GetBounds(), (3, 2)).T
    if not (high - low).max() < _LONGEST_MM:
        raise InputError(f"the surface is {(high - low).max():.0f} mm long. Save it in millimetres.")
    spacing = max(float(np.cbrt((high - low).prod() / _VOXELS)), _FINEST_MM)
    grid = grid_spanning(np.array([low - spacing / 2, high + spacing]), spacing)
    stencil, image = vtkPolyDataToImageStencil(), vtkImageStencilToImage()
    stencil.SetInputData(surface)
    stencil.SetOutputOrigin(*grid.index_to_ras[:3, 3])
    stencil.SetOutputSpacing(*grid.spacing)
    stencil.SetOutputWholeExtent(*(end for size in grid.voxels.shape[::-1] for end in (0, size - 1)))
    image.SetInputConnection(stencil.GetOutputPort())
    image.Update()
    mask = grid.holding(vtk_to_numpy(image.GetOutput().GetPointData().GetScalars()).reshape(grid.voxels.shape) > 0)
    if mask.volume_ml() < 1e-3:
        raise InputError("the surface encloses under a cubic millimetre. Save it in millimetres.")
    return mask.cropped()
