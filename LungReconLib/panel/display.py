"""Makes the views show what the state says, and nothing that is out of date."""

from collections.abc import Iterable, Mapping

import numpy as np

from LungReconLib.core.camera import Scope, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate, caption_for, state_lines, too_wide
from LungReconLib.core.geometry import Array, transformed
from LungReconLib.core.measures import Mark, met, nearest_pleura
from LungReconLib.core.mesh import Mesh, joined
from LungReconLib.core.messages import PinView
from LungReconLib.core.roles import COLOURS, LOBE_LABELS, MARGIN, REGION, lateral
from LungReconLib.core.structure import Structure
from LungReconLib.panel.nodules import margins_for
from LungReconLib.panel.status import Status, key_of
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import FREE_VIEW, ct_slices, singleton
from LungReconLib.scene.models import Models
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.scope_view import ScopeView
from LungReconLib.scene.store import Store

_ASSUMED_FOV = 80
_ASSUMED = Scope(640, 640, np.array([[381.4, 0, 319.5], [0, 381.4, 319.5], [0, 0, 1]]))  # spans that angle
_SEEN = "Taken for lung: outlined. For instruments: green. In doubt: hatched yellow"
_BONE, _PORT_STEP = (0.95, 0.93, 0.85), 2
_PIN_MM = 100.0
_MOST_MARKS = 10  # nodules come largest first


class Display:
    def __init__(self, store: Store, status: Status) -> None:
        self.store, self.status = store, status
        self.models, self.scope_view = Models(store), ScopeView(store)
        self.marks: dict[str, Mark] = {}
        self.remaining_volume = 1.0
        self.margins_current = False
        self.unsure: set[str] = set()

    def release(self) -> None:
        self.models.forget()
        self.scope_view.release()
        self.marks = {}

    def update(self) -> None:
        store, status, state = self.store, self.status, self.store.state
        if not (store.nodes("structure") or state.overlay):
            return
        overlay = state.showing == "overlay" and bool(state.overlay)
        estimate = status.estimate() if overlay else None
        regions = status.regions() if estimate else {}
        unsure, self.unsure = self.unsure, too_wide(regions, state.region_limit_mm)
        coefficients = estimate.coefficients if estimate else np.array(state.coefficients)
        if status.planned and (self.models.deform(coefficients, estimate is not None) or unsure != self.unsure):
            self._measure()
        caption, drawn = caption_for(status.label, status.side), self.shows_drawn(estimate)
        if overlay:
            pinhole, pose = Scope.from_json(state.overlay["pinhole"]), estimate.world_to_camera if estimate else None
            lines = [status.why_no_estimate() or "", *[_SEEN] * state.overlay.get("seen", False)]
            lines = (
                state_lines(self.remaining_volume, estimate, regions, self.margins_mm(), state.region_limit_mm)
                if estimate
                else lines
            )
            picture = store.get("drawn frame" if drawn else "undistorted frame")
            lines = [caption, f"Frame {state.overlay['name']}", *(state.overlay["captions"] if drawn else lines)]
            lines += [pin["line"] for pin in self.pins()]
        else:
            pinhole = Scope.from_json(state.optics["pinhole"]) if state.optics else _ASSUMED
            pose, line = self._planned_pose()
            picture, lines = store.get("field"), [caption, line]
        rim, shown = (state.overlay if overlay else state.optics).get("rim"), pose is not None
        pose = np.eye(4) if pose is None else pose
        self.scope_view.show(picture, pinhole, pose, lines)
        self.scope_view.show_rim(None if rim is None else np.array(rim), pinhole, pose)
        self.scope_view.show_in_front(
            state.overlay.get("in_front", []) if estimate and not drawn else [], picture, pinhole, pose
        )
        pins = [pin for pin in self.pins() if overlay and pin["ray"]]
        if pins or store.get("pin"):
            places = [transformed(np.linalg.inv(pose), _PIN_MM * np.array(pin["ray"])) for pin in pins]
            self._label("pin", ["pin?" if pin.get("parted") else "pin" for pin in pins], places, (1, 1, 1))
            store.nodes("pin")[0].GetDisplayNode().SetGlyphScale(4)
            store.nodes("pin")[0].GetDisplayNode().SetGlyphTypeFromString("Cross2D")
            nodes.show_in(store.nodes("pin")[0].GetDisplayNode(), [self.scope_view.view] if pins else [])
        self.scope_view.show_cone(pinhole, pose, shown)
        modelled = shown and not (overlay and (drawn or state.overlay.get("unmoved")))
        self._place(in_scope=modelled, simulated=not overlay, regions=bool(regions))

    def shows_drawn(self, estimate: Estimate | None) -> bool:
        """Whether the scope view has the worker's overlay. One that is moved by hand is made of the models instead."""
        current = estimate and not estimate.by_hand and self.store.state.overlay.get("drawn_for") == self.drawing_key()
        return bool(current and self.store.get("drawn frame"))

    def drawing_key(self) -> str:
        state = self.store.state
        further = [row[:3] for row in state.further]
        return key_of(self.margins_mm(), state.region_limit_mm, self.hidden(), state.preset, state.wedge, further)

    def hidden(self) -> list[list[str]]:
        found = (self.models.structure(x) for x in self.models.nodes() if not x.GetDisplayNode().GetVisibility())
        return [[x.role, x.name] for x in found]

    def pins(self) -> list[PinView]:
        overlay = self.store.state.overlay
        return [overlay["pin"]] if "pin" in overlay else overlay.get("pins", [])  # a scene of the first release has one

    def margins_mm(self) -> dict[str, float]:
        return margins_for(self.store, [self.models.structure(node).name for node in self.models.nodes("tumor")])

    def withholds(self, structure: Structure) -> bool:
        """A nodule whose region is wider than the limit is not drawn, nor is its margin."""
        return structure.role in ("tumor", MARGIN) and structure.name in self.unsure

    def _planned_pose(self) -> tuple[Array | None, str]:
        try:
            view = self.status.view() if self.status.planned and not self.status.unchecked else None
        except InputError as error:
            return None, f"No picture: {error}"
        assumed = "" if self.store.state.optics else f", assuming a field of {_ASSUMED_FOV}°"
        return (view.world_to_camera(), f"Simulated view{assumed}") if view else (None, "No view yet")

    def _measure(self) -> None:
        inflated, lobes = self.models.lobes()
        self.remaining_volume = lobes.volume_ml() / inflated.volume_ml()
        nodules = self.models.nodes("tumor")[:_MOST_MARKS]
        self.marks = {self.models.structure(x).name: nearest_pleura(lobes, self.models.collapsed(x)) for x in nodules}
        shown = {name: node for name, node in zip(self.marks, nodules) if name not in self.unsure}
        marks = [f"mark for {name}" if len(self.marks) > 1 else "mark" for name in shown]
        self._label("nearest pleura", marks, [self.marks[name].position for name in shown], (1, 1, 1))
        # Unlike a model, a point shows through whatever is in front of it.
        centres = [self.models.collapsed(node).vertices.mean(axis=0) for node in shown.values()]
        self._label("nodule centres", list(shown), centres, np.array(COLOURS["tumor"]) / 255)

    def _label(self, role: str, labels: list[str], positions: list[Array], colour: Iterable[float]) -> None:
        node = self.store.own(role, "vtkMRMLMarkupsFiducialNode", role)
        display = nodes.set_points(node, [nodes.plain_text(label) for label in labels], positions).GetDisplayNode()
        node.SetLocked(True)
        display.SetVisibility2D(False)  # the slices show the inflated lung
        display.SetSelectedColor(*colour)
        display.SetGlyphScale(1.5)
        display.SetTextScale(2.5)
        display.SetOccludedVisibility(True)
        display.SetOccludedOpacity(1)

    def _place(self, in_scope: bool, simulated: bool, regions: bool) -> None:
        store, scope = self.store, [self.scope_view.view] if in_scope else []
        free = [singleton(store.scene, "View", FREE_VIEW)] if self.status.planned else []
        for node in self.models.nodes():
            role, withheld = self.models.structure(node).role, self.withholds(self.models.structure(node))
            withheld |= (role == MARGIN and not self.margins_current) or (role == REGION and not regions)
            views = [] if withheld else free + ([] if simulated else scope)
            nodes.show_in(node.GetDisplayNode(), views)
            if role in LOBE_LABELS:
                nodes.show_in(node.GetNthDisplayNode(1), scope if simulated else [])
        for role, views in (
            ("inflated", free),
            ("nodule centres", scope),
            ("nearest pleura", [] if simulated else free + scope),
        ):
            if node := store.get(role):
                nodes.show_in(node.GetDisplayNode(), views)
        choosing = free if simulated and store.state.section == _PORT_STEP else []
        if ports := {x: store.state.plan["ports"][x] for x in store.state.ports if "ports" in store.state.plan}:
            self._label("ports", list(ports), list(map(np.array, ports.values())), (1, 0.9, 0.3))
        for role in ("ribs", "rib numbers", "ports"):
            for node in store.nodes(role):
                nodes.show_in(node.GetDisplayNode(), choosing if ports or role != "ports" else [])
        for node in store.nodes("landmarks"):
            nodes.show_in(node.GetDisplayNode(), free + ct_slices(store.scene))
        for node in store.nodes("landmark on the model"):
            nodes.show_in(node.GetDisplayNode(), free)
        if node := store.get("view"):
            nodes.show_in(node.GetDisplayNode(), free + ct_slices(store.scene))
            node.GetDisplayNode().SetVisibility(simulated)
            node.SetLocked(self.status.view_confirmed)

    def place_view(self, view: View) -> Node:
        self.store.state.view["up"] = view.view_up.tolist()
        node = self.store.own("view", "vtkMRMLMarkupsFiducialNode", "planned view")
        node.SetFixedNumberOfControlPoints(False)
        display = nodes.set_points(node, ["port", "focal point"], [view.position, view.focal_point]).GetDisplayNode()
        node.SetFixedNumberOfControlPoints(True)
        display.SetSelectedColor(1, 0.9, 0.3)
        display.SetOccludedVisibility(True)
        display.SetSnapMode(display.SnapModeUnconstrained)
        return node

    def place_ribs(self, ribs: Mapping[str, Array]) -> None:
        """As bands. They are estimated from the lung, to choose a port by."""
        self.store.discard("ribs")
        bands = []
        for points in ribs.values():
            strip = np.arange(len(points) - 1)[:, None]
            triangles = np.vstack([strip + x for x in ([0, 1, len(points)], [1, len(points) + 1, len(points)])])
            bands.append(Mesh(np.vstack([points + np.array([0, 0, x]) for x in (-4, 4)]), triangles))
        node = self.store.adopt(
            "ribs", nodes.add_model(self.store.scene, "estimated ribs", nodes.surface(joined(bands)))
        )
        node.SetSelectable(False)
        node.GetDisplayNode().SetColor(*_BONE)
        node.GetDisplayNode().SetOpacity(0.6)
        node.GetDisplayNode().SetBackfaceCulling(False)
        self._label("rib numbers", list(ribs), [points[-1] for points in ribs.values()], _BONE)

    def face_lung(self) -> None:
        """Turns the free view to the lung, from the side and a little from the front."""
        scene, vertices = self.store.scene, self.models.lobes()[0].vertices
        centre, camera = (vertices.min(axis=0) + vertices.max(axis=0)) / 2, singleton(scene, "Camera", FREE_VIEW)
        nodes.make_plain(singleton(scene, "View", FREE_VIEW))
        camera.SetFocalPoint(*centre)
        camera.SetPosition(
            *(centre + 2.4 * np.ptp(vertices[:, 2]) * np.array([0.5 * lateral(self.status.side), 0.85, 0.1]))
        )
        camera.SetViewUp(0, 0, 1)
        camera.SetViewAngle(30)
        camera.GetCamera().SetClippingRange(10, 3000)

    def jump_to_click(self, x: float, y: float, width: int, height: int) -> Array | None:
        """Centres the slices on the place in the CT that the scope view shows at this pixel, if it shows lung."""
        overlay = self.store.state.showing == "overlay" and self.store.state.overlay
        shown = self.status.estimate() if overlay else self._planned_pose()[0]
        ray = self.scope_view.ray(x, y, width, height)
        if shown is None or ray is None:
            return None
        inflated, collapsed = self.models.lobes()
        if (position := met(collapsed, inflated, *ray)) is not None:
            for node in ct_slices(self.store.scene):
                node.JumpSliceByCentering(*position)
            if crosshair := self.store.scene.GetFirstNodeByClass("vtkMRMLCrosshairNode"):
                crosshair.SetCrosshairRAS(*position)
                crosshair.SetCrosshairMode(crosshair.ShowSmallBasic)
        return position
