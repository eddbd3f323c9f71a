"""The scene's segmentations and clicked nodules, as a worker reads them.

Long loops are generators that yield now and then, so that Slicer stays responsive.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from LungReconLib.core.errors import InputError
from LungReconLib.core.files import unused_name
from LungReconLib.core.geometry import Array, affine, transformed
from LungReconLib.core.names import meaning_for, meaning_of, side_in
from LungReconLib.core.roles import IGNORE, ROLES
from LungReconLib.scene.nodes import Node

ROLE_TAG, MARGIN_TAG = "LungRecon.Role", "LungRecon.Margin"
FURTHER_KEY = "further"  # how the name begins that a segment without a role gets
_LABELMAP = "Binary labelmap"
_SLAB_VOXELS = 2**20


def tag(segment: Any, name: str) -> str:
    value = reference("")
    return str(value) if segment.GetTag(name, value) else ""


@dataclass(frozen=True)
class SceneSegment:
    node: Node
    id: str
    name: str
    role: str  # IGNORE if it has none
    side: str | None
    unknown: bool = False  # neither its name nor the user has said what it is

    @property
    def segment(self) -> Any:
        return self.node.GetSegmentation().GetSegment(self.id)


def segments_of(nodes: Sequence[Node]) -> list[SceneSegment]:
    """A role that the user chose is a tag on the segment, and so is saved with it."""
    found = []
    for node in nodes:
        identifiers = node.GetSegmentation().GetSegmentIDs()
        for identifier in identifiers:
            segment = node.GetSegmentation().GetSegment(identifier)
            name = segment.GetName() or ""
            meaning = meaning_for(name, tag(segment, "TerminologyEntry"))
            if meaning is None and len(identifiers) == 1 and (meaning := meaning_of(node.GetName().split(".")[0])):
                name = node.GetName()  # a mask that was loaded from a file of its own
            role = tag(segment, ROLE_TAG) or (meaning.role if meaning else IGNORE)
            side = meaning.side if meaning and meaning.role == role else side_in(name)
            found.append(SceneSegment(node, identifier, name, role, side, not (meaning or tag(segment, ROLE_TAG))))
    return found


@dataclass(frozen=True)
class Layer:
    """Label voxels (k, j, i) in the world, with the name that the worker gets for each value."""

    voxels: Callable[[], Array]  # asked for after every pause, because Segment Editor may have reallocated them
    ijk_to_ras: Array
    names: dict[int, str]

    def slabs(self) -> Iterator[tuple[int, Array]]:
        """Ends early if the layer changes its size. That edit has everything read again."""
        depth, height, width = shape = self.voxels().shape
        step = max(_SLAB_VOXELS // max(height * width, 1), 1)
        for start in range(0, depth, step):
            if (voxels := self.voxels()).shape != shape:
                return
            yield start, voxels[start : start + step]


class Inputs:
    """The segments, and the clicked nodules, under names that say only role and side."""

    def __init__(self, segments: Sequence[SceneSegment], clicked: Sequence[tuple[str, Array, float]] = ()) -> None:
        self.titles: dict[str, str] = {}  # the nodules' own names
        used = [segment for segment in segments if segment.role != IGNORE]
        self.named = [(self._name(x.name, x.role, x.side), x) for x in used]
        further = {f"{FURTHER_KEY} {n}": x for n, x in enumerate(segments) if x.unknown}
        self.named, self.further = self.named + list(further.items()), {key: x.name for key, x in further.items()}
        self._spheres = [(self._name(name, "tumor", None), centre, diameter) for name, centre, diameter in clicked]

    def _name(self, name: str, role: str, side: str | None) -> str:
        if role != "tumor":
            return f"{side or ''} {role}".strip()
        key = f"tumor {len(self.titles) + 1}"
        taken = {*self.titles.values(), *(other for other in ROLES if other != "tumor")}
        self.titles[key] = unused_name(name.strip() or "tumor", taken)
        return key

    def layers(self) -> Iterator[Layer]:
        for node in dict.fromkeys(segment.node for _, segment in self.named):
            source = node.GetSegmentation()
            if not (source.ContainsRepresentation(_LABELMAP) or source.CreateRepresentation(_LABELMAP)):
                raise InputError(f"{node.GetName()}: Slicer cannot make a labelmap of it. Check it in Segmentations.")
            images: dict[int, tuple[Any, dict[int, str]]] = {}  # segments of one layer share an image
            for name, x in self.named:
                if x.node is node and x.segment and (image := x.segment.GetRepresentation(_LABELMAP)):
                    _, names = images.setdefault(id(image), (image, {}))
                    names[x.segment.GetLabelValue()] = name
            for image, names in images.values():
                if layer := _in_world(image, node.GetParentTransformNode(), names):
                    yield layer
        for name, centre, diameter in self._spheres:
            across = np.arange(-16, 17) ** 2
            ball = (across[:, None, None] + across[:, None] + across <= 15**2).astype(np.uint8)
            yield Layer(ball.view, affine(np.eye(3) * diameter / 30, centre - 16 * diameter / 30), {1: name})

    def fingerprint(self) -> Generator[None, None, list[Any]]:
        """Each segment's name, voxel count, centroid and spread: the same however Slicer crops or layers it."""
        rows: list[Any] = []
        for layer in self.layers():
            size = max(layer.names) + 1
            sums = np.zeros((7, size))
            for start, slab in layer.slabs():
                flat = np.flatnonzero(slab != 0)
                values = slab.ravel()[flat].astype(np.intp).clip(0, size)
                k, j, i = np.unravel_index(flat, slab.shape)
                points = transformed(layer.ijk_to_ras, np.column_stack([i, j, k + start])).T
                sums += [np.bincount(values, weights, size + 1)[:size] for weights in (None, *points, *points**2)]
                yield
            for value, name in layer.names.items():
                if count := sums[0, value]:
                    centroid, squares = np.split(sums[1:, value] / count, 2)
                    spread = np.sqrt((squares - centroid**2).clip(0))
                    rows.append(
                        [
                            name,
                            (self.titles | self.further).get(name, ""),
                            int(count),
                            *centroid.tolist(),
                            *spread.tolist(),
                        ]
                    )
        return sorted(rows)

    def export(self, folder: Path) -> Generator[None, None, None]:
        """One .seg.nrrd per layer. Slicer's own writer would resample them, and could not pause."""
        folder.mkdir(parents=True)
        for n, layer in enumerate(self.layers()):
            with (folder / f"{n}.seg.nrrd").open("wb") as file:
                file.write(_header(layer).encode())
                for _, slab in layer.slabs():
                    slab.tofile(file)
                    yield


def same_fingerprint(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """To within the rounding of a saved scene's transforms."""
    return len(first) == len(second) and all(
        a[:3] == b[:3] and np.allclose(a[3:], b[3:], rtol=0, atol=0.01) for a, b in zip(first, second)
    )


def _in_world(image: Any, parent: Node | None, names: dict[int, str]) -> Layer | None:
    if image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return None
    to_world = vtkMatrix4x4()
    if parent and parent.IsTransformToWorldLinear():
        parent.GetMatrixTransformToWorld(to_world)
    elif parent:
        warp, source, image = vtkGeneralTransform(), image, slicer.vtkOrientedImageData()
        parent.GetTransformToWorld(warp)
        image.DeepCopy(source)
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(image, warp)
    to_node = vtkMatrix4x4()
    image.GetImageToWorldMatrix(to_node)
    matrix = np.reshape(to_world.GetData(), (4, 4)) @ np.reshape(to_node.GetData(), (4, 4))

    def voxels() -> Array:
        scalars = None if image.IsEmpty() else image.GetPointData().GetScalars()
        return vtk_to_numpy(scalars).reshape(image.GetDimensions()[::-1]) if scalars else np.zeros((0, 0, 0))

    return Layer(voxels, matrix @ affine(np.eye(3), np.array(image.GetExtent()[::2])), names)


def _header(layer: Layer) -> str:
    *axes, origin = (f"({','.join(map(repr, column))})" for column in layer.ijk_to_ras[:3].T.tolist())
    voxels = layer.voxels()
    kind = {"float32": "float", "float64": "double"}.get(voxels.dtype.name, voxels.dtype.name)
    lines = [
        f"NRRD0004\ntype: {kind}\ndimension: 3\nspace: right-anterior-superior\nendian: little\nencoding: raw",
        f"sizes: {' '.join(map(str, voxels.shape[::-1]))}",
        f"space directions: {' '.join(axes)}\nspace origin: {origin}",
    ]
    for n, (value, name) in enumerate(layer.names.items()):
        lines.append(f"Segment{n}_Name:={name}\nSegment{n}_LabelValue:={value}\nSegment{n}_Layer:=0")
    return "\n".join(lines) + "\n\n"
