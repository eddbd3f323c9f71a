"""Steps 5 to 7: the overlay, its adjustment and its export."""

import math
from pathlib import Path
from typing import Any

from LungReconLib.core.camera import Scope
from LungReconLib.core.files import PathLike
from LungReconLib.core.measures import nearest_pleura
from LungReconLib.panel.logic.base import BaseLogic, Callback
from LungReconLib.panel.status import ADJUSTMENTS
from LungReconLib.panel.steps.base import Source, require
from LungReconLib.scene.layouts import VIEWS_LAYOUT
from LungReconLib.scene.nodes import Node

ADJUSTMENT_LIMITS = dict(zip(ADJUSTMENTS, (40, 40, 40, 40, 40, 180, 0.4)))
_UNDO_STEPS = 200


class OverlayLogic(BaseLogic):
    def load_frame(self, path: PathLike, callback: Callback = None) -> Any:
        return self._run("Loading the frame", self._steps.load_frame(Path(path)), callback)

    def choose_frame(self, node: Node | None) -> None:
        self._steps.choose_frame(node)

    def estimate(self, frame: Source | None = None, mask: Source | None = None, callback: Callback = None) -> Any:
        return self._run("Estimating", self._steps.estimate(frame, mask, by_hand=False), callback)

    def result(self) -> dict[str, Any]:
        """As a frame of estimates.json, with any adjustments."""
        return self._steps.record()

    def show_overlay(self) -> None:
        self.store.state.showing = "overlay"
        self.show_layout(VIEWS_LAYOUT)
        self.session.changed()

    def measurements(self) -> dict[str, dict[str, Any]]:
        require(self.status.why_no_estimate())
        self._steps.take_estimated_shape()
        display, estimate = self.session.display, self.status.estimate()
        assert estimate
        (inflated, collapsed), pinhole = display.models.lobes(), Scope.from_json(self.store.state.overlay["pinhole"])
        meshes = {x.name: x.mesh for x in map(display.models.structure, display.models.nodes("tumor"))}
        margins, regions = display.margins_mm(), self.status.regions()
        return {
            name: {
                "depth_mm": mark.depth_mm,
                "inflated_depth_mm": nearest_pleura(inflated, meshes[name]).depth_mm,
                "nearest_pleura": mark.position.tolist(),
                "sight": mark.sight(collapsed, estimate.world_to_camera, pinhole),
                "margin_mm": margins[name],
                "region_mm": regions[name].radius_mm if name in regions else None,
                "drawn": name not in display.unsure,
            }
            for name, mark in display.marks.items()
        }

    def align_by_hand(self, frame: Source | None = None, callback: Callback = None) -> Any:
        return self._run("Preparing the frame", self._steps.estimate(frame, None, by_hand=True), callback)

    def adjust(self, continuing: bool = False, **amounts: float) -> None:
        """Sets amounts, counted from the estimate. A `continuing` drag is undone together with its start."""
        require(self.status.why_no_estimate())
        history = self.store.state.overlay["adjustments"]
        for name, amount in amounts.items():
            limit = ADJUSTMENT_LIMITS.get(name, math.nan)
            require(None if abs(amount) <= limit else f"Adjust any of {ADJUSTMENT_LIMITS}, by at most that much.")
        row = [float(amounts.get(name, old)) for name, old in zip(ADJUSTMENTS, history[-1])]
        if continuing and len(history) > 1:
            history[-1] = row
        elif row != history[-1]:
            history.append(row)
            del history[1:-_UNDO_STEPS]
        self.store.state.showing = "overlay"
        self.session.changed()

    def undo(self) -> None:
        history = self.store.state.overlay.get("adjustments", [])
        if len(history) > 1:
            history.pop()
            self.session.changed()

    def keep_example(self, folder: PathLike, callback: Callback = None) -> Any:
        return self._run("Keeping the example", self._steps.keep_example(Path(folder)), callback)

    def export(self, folder: PathLike, callback: Callback = None) -> Any:
        return self._run("Exporting", self._steps.export(Path(folder)), callback)
