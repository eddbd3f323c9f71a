"""The 3D view that looks through the scope: a picture on a plane behind the lung, and a camera that stays put."""

from collections.abc import Sequence

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk

from LungReconLib.core.camera import Scope
from LungReconLib.core.estimate import wrapped
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import FRAME_VIEW, FREE_VIEW, SCOPE_VIEW, singleton
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.store import OWNED, Store

_BACKDROP_MM = 500.0  # behind any lung
_RIM_MM, _CONE_MM = 3.0, 60.0
_COLUMNS = 120
_EVERYWHERE = "LungRecon.InAllOtherViews"


def _edges(pinhole: Scope) -> Array:
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [pinhole.width, pinhole.height] - 0.5


class ScopeView:
    def __init__(self, store: Store) -> None:
        self._store, self.scene = store, store.scene
        self._wanted: tuple[Scope, Array] | None = None
        self._watched: tuple[Node, int] | None = None
        self._aspect, self._aiming, self._views = 16 / 9, False, 0

    @property
    def view(self) -> Node:
        return singleton(self.scene, "View", SCOPE_VIEW)

    @property
    def camera(self) -> Node:
        return singleton(self.scene, "Camera", SCOPE_VIEW)

    def release(self) -> None:
        if self._watched:
            self._watched[0].RemoveObserver(self._watched[1])
        self._wanted = self._watched = None

    def show(self, picture: Node | None, pinhole: Scope, world_to_camera: Array, captions: Sequence[str]) -> None:
        view = self.view
        view.SetLayoutLabel("Scope")
        view.SetRenderMode(view.Perspective)
        view.SetLinkedControl(False)
        view.SetUseDepthPeeling(False)  # behind the rim, Mesa stops peeling after one layer, and the vessels vanish
        nodes.make_plain(view)
        self._wanted = (pinhole, world_to_camera)
        if self._watched is None:
            # Any other camera would slide the anatomy off the frame, so dragging in this view is undone at once.
            self._watched = (self.camera, self.camera.AddObserver("ModifiedEvent", lambda *_: self._aim()))
        self._aim()

        to_world = np.linalg.inv(world_to_camera)
        self._textured(
            "backdrop", np.array([[0, 0], [0, 1], [1, 1], [1, 0]]), _BACKDROP_MM, picture, pinhole, world_to_camera
        )

        captions = wrapped(captions, _COLUMNS)
        rows = np.array([[0.02 * pinhole.width, (0.02 + 0.04 * n) * pinhole.height] for n in range(len(captions))])
        caption = self._store.own("caption", "vtkMRMLMarkupsFiducialNode", "caption")
        nodes.set_captions(caption, captions, transformed(to_world, pinhole.back_projected(rows, 0.9 * _BACKDROP_MM)))
        caption.GetDisplayNode().SetTextScale(2.2)  # so that the text stays above the lung
        nodes.show_in(caption.GetDisplayNode(), [view])

    def show_rim(self, rim: Array | None, pinhole: Scope, world_to_camera: Array) -> None:
        """A black stop just before the lens, so that no anatomy is drawn outside the scope's field."""
        inner = _edges(pinhole) if rim is None else rim
        ring = np.vstack([inner, inner.mean(axis=0) + 20 * (inner - inner.mean(axis=0))])
        here, count = np.arange(len(inner)), len(inner)
        quads = np.column_stack([here, (here + 1) % count, (here + 1) % count + count, here + count])
        points = transformed(np.linalg.inv(world_to_camera), pinhole.back_projected(ring, _RIM_MM))
        display = self._model("field's rim", nodes.polydata(points, quads), SCOPE_VIEW)
        display.SetColor(0, 0, 0)
        display.SetLighting(False)

    def show_in_front(
        self, strips: Sequence[Sequence[float]], picture: Node | None, pinhole: Scope, world_to_camera: Array
    ) -> None:
        """Rectangles of the picture, as left, top, right and bottom in shares of it, again just before the lens."""
        if not strips:
            if node := self._store.get("instruments"):
                nodes.show_in(node.GetDisplayNode(), [])
            return
        shares = np.array(strips)[:, [0, 1, 0, 3, 2, 3, 2, 1]].reshape(-1, 2)
        self._textured("instruments", shares, _RIM_MM + 0.5, picture, pinhole, world_to_camera)

    def _textured(
        self, role: str, shares: Array, depth: float, picture: Node | None, pinhole: Scope, world_to_camera: Array
    ) -> None:
        """Four corners for each rectangle."""
        points = pinhole.back_projected(shares * [pinhole.width, pinhole.height] - 0.5, depth)
        data = nodes.polydata(
            transformed(np.linalg.inv(world_to_camera), points), np.arange(len(shares)).reshape(-1, 4)
        )
        data.GetPointData().SetTCoords(numpy_to_vtk(shares.astype(np.float32), deep=True))
        display = self._model(role, data, SCOPE_VIEW)
        display.SetColor(1, 1, 1)
        display.SetLighting(False)
        display.SetVisibility(picture is not None)
        display.SetTextureImageDataConnection(picture.GetImageDataConnection() if picture else None)

    def show_cone(self, pinhole: Scope, world_to_camera: Array, visible: bool) -> None:
        """In the free view: the ellipse that the picture's sides enclose."""
        turn, low, high = np.linspace(0, 2 * np.pi, 32, endpoint=False), *_edges(pinhole)[[0, 2]]
        rim = (low + high) / 2 + (high - low) / 2 * np.column_stack([np.cos(turn), np.sin(turn)])
        rays = pinhole.back_projected(rim, 1.0)
        points = np.vstack([np.zeros(3), _CONE_MM * rays / np.linalg.norm(rays, axis=1, keepdims=True)])
        fan = np.column_stack([np.zeros(32, int), np.arange(1, 33), np.roll(np.arange(1, 33), -1)])
        display = self._model(
            "scope's cone", nodes.polydata(transformed(np.linalg.inv(world_to_camera), points), fan), FREE_VIEW
        )
        display.SetColor(1, 0.9, 0.3)
        display.SetAmbient(0.6)
        display.SetOpacity(0.25)
        display.SetVisibility(visible)

    def _model(self, role: str, data: nodes.vtkPolyData, view: str) -> Node:
        node = self._store.own(role, "vtkMRMLModelNode", role)
        node.SetAndObservePolyData(data)
        node.SetSelectable(False)
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetBackfaceCulling(False)
        nodes.show_in(node.GetDisplayNode(), [singleton(self.scene, "View", view)])
        return node.GetDisplayNode()

    def _resize(self, width: int, height: int) -> None:
        if min(width, height) > 0 and width / height != self._aspect:
            self._aspect = width / height
            self._aim()

    def _aim(self) -> None:
        if self._wanted and not self._aiming:
            self._aiming = True
            try:
                nodes.aim_camera(self.camera, *self._wanted, focal_mm=100, aspect=self._aspect)
            finally:
                self._aiming = False

    def ray(self, x: float, y: float, width: int, height: int) -> tuple[Array, Array] | None:
        """Origin and direction, for a pixel of the view as VTK counts them: from the bottom left."""
        if self._wanted is None:
            return None
        focal = height / 2 / np.tan(np.radians(self.camera.GetViewAngle()) / 2)
        to_world = np.linalg.inv(self._wanted[1])
        return to_world[:3, 3], to_world[:3, :3] @ [x - (width - 1) / 2, (height - 1) / 2 - y, focal]

    def ray_in_camera(self, x: float, y: float, width: int, height: int) -> Array | None:
        found = self.ray(x, y, width, height)
        return self._wanted[1][:3, :3] @ found[1] if found and self._wanted else None

    def before_drawing(self, width: int, height: int) -> None:
        """Other modules can put a node in this view, or hide the caption, without any node being added."""
        self._resize(width, height)
        self.keep_out_others()
        if caption := self._store.get("caption"):
            caption.GetDisplayNode().SetVisibility(True)

    def keep_out_others(self) -> None:
        """Slicer shows every node in every view, and an inflated lung over the frame would pass for an estimate."""
        scope = self.scene.GetSingletonNode(SCOPE_VIEW, "vtkMRMLViewNode")
        if scope is None:
            return
        singleton(self.scene, "View", FREE_VIEW)
        views = nodes.all_of(self.scene, "vtkMRMLAbstractViewNode")
        others = [view for view in views if view is not scope and view.GetLayoutName() != FRAME_VIEW]
        for node in nodes.all_of(self.scene, "vtkMRMLDisplayableNode"):
            role = node.GetAttribute(OWNED)
            if (role and node in self._store.nodes(role)) or node.GetName().endswith("Volume Slice"):
                continue
            for display in filter(None, map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))):
                if role:  # of a patient whom an imported scene has replaced
                    display.SetVisibility(False)
                if display.IsA("vtkMRMLVolumeDisplayNode"):
                    continue
                if not display.GetNumberOfViewNodeIDs():
                    display.SetAttribute(_EVERYWHERE, "true")  # so that views made later show it too
                everywhere = display.GetAttribute(_EVERYWHERE)
                kept = [view for view in others if everywhere or display.IsDisplayableInView(view.GetID())]
                if display.IsDisplayableInView(scope.GetID()) or (everywhere and len(others) != self._views):
                    visible = display.GetVisibility3D()
                    nodes.show_in(display, kept)
                    display.SetVisibility3D(visible and bool(kept))
        self._views = len(others)
        for node in nodes.all_of(self.scene, "vtkMRMLSliceNode"):  # a slice keeps its own list of 3D views
            if node.IsDisplayableInThreeDView(scope.GetID()):
                node.RemoveAllThreeDViewIDs()
                node.AddThreeDViewID(singleton(self.scene, "View", FREE_VIEW).GetID())
