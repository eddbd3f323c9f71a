"""A frame in a slice view of its own, with the user's clicks and its mask as a segmentation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkImageData

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.names import meaning_of, words_of
from LungReconLib.core.roles import CLICK_LABELS, COLOURS, IGNORE, IGNORED, LOBE_LABELS, WALL, Click, role_title
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import FRAME_VIEW, singleton
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.store import Store

FRAME, OUTLINE, _COMPUTED, LANDMARK_PIXELS = "outlined frame", "outline", "computed outline", "landmark pixels"
CLICKS = {role: f"clicks on {role}" for role in CLICK_LABELS}
OUTLINE_ROLES = (FRAME, OUTLINE, _COMPUTED, LANDMARK_PIXELS, *CLICKS.values())
_SEGMENTS = {**LOBE_LABELS, IGNORE: IGNORED}
_IGNORED_WORDS = {"ignore", "ignored", "instrument", "instruments", "gauze", "retractor", "diaphragm"}
_COLOURS = {**COLOURS, "wall": (255, 90, 90), "instrument": (200, 200, 200), IGNORE: (200, 200, 200)}
_LOGIC = slicer.vtkSlicerSegmentationsModuleLogic


def position_of(pixel: Sequence[float] | Array) -> list[float]:
    """The frame lies as Slicer loads a picture."""
    return [-float(pixel[0]), -float(pixel[1]), 0.0]


class Outline:
    def __init__(self, store: Store) -> None:
        self._store, self._scene = store, store.scene

    def start(self, picture: Array) -> None:
        store = self._store
        store.discard(*OUTLINE_ROLES)
        frame = nodes.set_frame(store.own(FRAME, "vtkMRMLVectorVolumeNode", "LungRecon outlined frame"), picture)
        node = store.own(OUTLINE, "vtkMRMLSegmentationNode", "LungRecon outline")
        node.CreateDefaultDisplayNodes()
        node.SetReferenceImageGeometryParameterFromVolumeNode(frame)
        for role in _SEGMENTS:
            node.GetSegmentation().AddEmptySegment(role, role_title(role), np.divide(_COLOURS[role], 255))
        node.GetDisplayNode().SetOpacity2DFill(0.15)
        nodes.show_in(node.GetDisplayNode(), [self.view])
        self.show()

    @property
    def view(self) -> Node:
        return singleton(self._scene, "Slice", FRAME_VIEW)

    def show(self) -> None:
        """Whole and upright, wherever the slices have been moved since."""
        if (frame := self._store.get(FRAME)) is None:
            return
        view, size = self.view, np.array(frame.GetImageData().GetDimensions()[:2])
        composite = singleton(self._scene, "SliceComposite", FRAME_VIEW)
        composite.SetBackgroundVolumeID(frame.GetID())
        composite.SetDoPropagateVolumeSelection(False)
        view.SetViewGroup(1)  # so that it does not follow the CT's slices
        view.SetOrientationToAxial()
        view.JumpSliceByCentering(*position_of((size - 1) / 2))
        window = np.array(view.GetDimensions()[:2])
        view.SetFieldOfView(*window * (size / window).max(), 1)

    def points(self, role: str, colour: Sequence[float], labelled: bool) -> Node:
        """Markups on the frame."""
        if (node := self._store.get(role)) is None:
            node = self._store.own(role, "vtkMRMLMarkupsFiducialNode", role)
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetSelectedColor(*np.divide(colour, 255))
            node.GetDisplayNode().SetPointLabelsVisibility(labelled)
            node.GetDisplayNode().SetGlyphScale(2)
            nodes.show_in(node.GetDisplayNode(), [self.view])
        return node

    def clicks_node(self, role: str) -> Node:
        return self.points(CLICKS[role], _COLOURS[role], labelled=False)

    def clicks(self) -> list[Click]:
        """A click beside the frame is none."""
        if (frame := self._store.get(FRAME)) is None:
            return []
        width, height, _ = frame.GetImageData().GetDimensions()
        points = ((role, -x) for role, name in CLICKS.items() for _, x in nodes.placed(self._store.get(name)))
        found = (Click(role, float(x), float(y)) for role, (x, y, _) in points)
        return [click for click in found if 0 <= click.x <= width - 1 and 0 <= click.y <= height - 1]

    def mask(self) -> Array:
        if not (self._store.get(OUTLINE) and self._store.get(FRAME)):
            raise InputError("The outline has been deleted from the scene. Outline the frame again.")
        return mask_of(self._store.get(OUTLINE), self._store.get(FRAME))

    def is_painted(self) -> bool:
        """Whether the user has changed the mask that was computed."""
        computed = self._store.get(_COMPUTED)
        return computed is None or not np.array_equal(nodes.pixels_of(computed)[..., 0], self.mask())

    def set_mask(self, computed: Array) -> None:
        """What the user has painted or erased since the last one stays as it is."""
        store, present = self._store, self.mask()
        computed = np.where(computed > IGNORED, WALL, computed).astype(np.uint8)
        before = nodes.pixels_of(node)[..., 0] if (node := store.get(_COMPUTED)) else WALL
        mask, node, frame = np.where(present == before, computed, present), store.get(OUTLINE), store.get(FRAME)
        assert node
        _fill(kept := store.own(_COMPUTED, "vtkMRMLLabelMapVolumeNode", "LungRecon computed outline"), computed, frame)
        kept.SetHideFromEditors(True)
        order = np.zeros(256, np.uint8)
        order[list(_SEGMENTS.values())] = np.arange(1, len(_SEGMENTS) + 1)
        for role in (role for role in _SEGMENTS if node.GetSegmentation().GetSegment(role) is None):
            node.GetSegmentation().AddEmptySegment(role, role_title(role), np.divide(_COLOURS[role], 255))
        with _labelmap(self._scene) as labels:
            _fill(labels, order[mask], frame)
            _LOGIC.ImportLabelmapToSegmentationNode(labels, node, _strings(list(_SEGMENTS)))


def mask_of(segmentation: Node, frame: Node) -> Array:
    """From segments that were drawn on the frame. All the rest is chest wall."""
    segments = segmentation.GetSegmentation()
    identifiers = list(segments.GetSegmentIDs())
    values = [_value_for(segments.GetSegment(x).GetName() or "", alone=len(identifiers) == 1) for x in identifiers]
    if None in values:
        raise InputError(
            f"{segmentation.GetName()}: what is {segments.GetSegment(identifiers[values.index(None)]).GetName()!r}? "
            "Name each segment upper lobe, middle lobe, lower lobe, lung, wall or ignore."
        )
    mask = np.full(nodes.pixels_of(frame).shape[:2], WALL, np.uint8)
    # Instruments lie in front, whatever the order of the segments.
    identifiers, values = (
        map(list, zip(*sorted(zip(identifiers, values), key=lambda x: x[1] == IGNORED))) if values else ([], [])
    )
    with _labelmap(frame.GetScene()) as labels:
        exported = identifiers and _LOGIC.ExportSegmentsToLabelmapNode(
            segmentation, _strings(identifiers), labels, frame, slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY
        )
        if exported and labels.GetImageData().GetNumberOfPoints():
            mask = np.array([WALL, *values], np.uint8)[nodes.pixels_of(labels)[..., 0]]
    return mask


def _value_for(name: str, alone: bool) -> int | None:
    if words_of(name) & _IGNORED_WORDS:
        return IGNORED
    if "wall" in words_of(name):
        return WALL
    meaning = meaning_of(name)
    return LOBE_LABELS.get(meaning.role if meaning else "lung" if alone else "")


def _strings(items: Sequence[str]) -> vtkStringArray:
    strings = vtkStringArray()
    for item in items:
        strings.InsertNextValue(item)
    return strings


def _fill(labels: Node, mask: Array, frame: Node) -> None:
    image = vtkImageData()
    image.SetDimensions(mask.shape[1], mask.shape[0], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(mask.ravel(), deep=True))
    labels.SetAndObserveImageData(image)
    labels.CopyOrientation(frame)


@contextmanager
def _labelmap(scene: Any) -> Iterator[Node]:
    labels = scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    try:
        yield labels
    finally:
        display = labels.GetDisplayNode()
        colours = display.GetColorNode() if display else None  # Slicer's export makes a table for each
        for node in filter(None, (labels, display, colours if colours and not colours.GetSingletonTag() else None)):
            scene.RemoveNode(node)
