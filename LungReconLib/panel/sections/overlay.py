"""Step 5: a frame, its overlay, and what can be measured on it."""

from pathlib import Path
from typing import Any

from LungReconLib.core import formats
from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.sections.outline import LandmarksTab, OutlineTab
from LungReconLib.panel.sections.section import Section
from LungReconLib.panel.sections.tools import Tools
from LungReconLib.panel.sections.video import VideoTab
from LungReconLib.panel.steps.overlay import restyled
from LungReconLib.panel.widgets import Rows, Widget
from LungReconLib.scene.nodes import Node, is_picture, stop_placing
from LungReconLib.scene.outline import OUTLINE
from LungReconLib.scene.store import TWO_PICTURES

_PICTURES = formats.dialog_filter("Pictures", *formats.PICTURES)


class OverlaySection(Section):
    showing = "overlay"

    def set_up(self) -> None:
        ui = self.ui
        self.structures = Rows(ui.structureRows, stretch=1)
        self.tabs = [OutlineTab(self.host), LandmarksTab(self.host), VideoTab(self.host), Tools(self.host)]
        self._mask_file: tuple[Node | None, Path] | None = None  # with the frame that it belongs to
        self.on_click(ui.loadFrameButton, self._load_frame)
        self.on_click(ui.loadMaskButton, self._choose_mask_file)
        self.on_click(
            ui.estimateButton, lambda: self.logic.estimate(None, self._mask_path(), callback=self.then(self._estimated))
        )
        ui.frameCombo.currentIndexChanged.connect(
            self.guarded(lambda _: self.logic.choose_frame(self.chosen_node(ui.frameCombo)))
        )
        ui.rightCombo.currentIndexChanged.connect(
            self.guarded(lambda _: self.logic.choose_right(self.chosen_node(ui.rightCombo)))
        )
        ui.maskCombo.currentIndexChanged.connect(self.guarded(lambda _: self._choose_mask()))

        ui.limitSpin.valueChanged.connect(
            self.guarded(lambda _: self.logic.set_region_limit(ui.limitSpin.property("value")))
        )

    def _mask_path(self) -> Path | None:
        return self._mask_file[1] if self._mask_file and self._mask_file[0] is self.store.get("chosen frame") else None

    def _estimated(self, record: dict[str, Any]) -> None:
        stop_placing(self.store.scene)
        self.logic.show_overlay()

    def _load_frame(self) -> None:
        if eyes := self.chosen_eyes("Frame", lambda title: desktop.choose_file(title, _PICTURES)):
            self.logic.load_frame(*eyes, callback=self.then())

    def _choose_mask_file(self) -> None:
        if path := desktop.choose_file("The frame's mask", "Masks (*.png)"):
            self._mask_file = (self.store.get("chosen frame"), path)
            self.update()

    def _choose_mask(self) -> None:
        self._mask_file = None
        self.store.set("chosen mask", [self.chosen_node(self.ui.maskCombo)])
        self.session.changed()

    def summary(self) -> tuple[bool, str]:
        overlay, status = self.store.state.overlay, self.status
        if not overlay:
            return False, "" if status.why_not_estimate() else "needs a frame"
        if "waiting" in overlay:
            return False, "no overlay yet"
        if status.why_no_result():
            return False, "checking…" if status.unchecked else "out of date"
        return "refusal" not in overlay, f"frame {overlay['name']}{' refused' if 'refusal' in overlay else ''}"

    def update(self) -> None:
        ui, store, status = self.ui, self.store, self.status
        frame, mask, mask_path = store.get("chosen frame"), store.get("chosen mask"), self._mask_path()
        pictures = [x for x in self.user_nodes("vtkMRMLVolumeNode") if is_picture(x)]
        frames = [(x.GetName(), x.GetID()) for x in pictures if not x.IsA("vtkMRMLLabelMapVolumeNode")]
        masks = [(x.GetName(), x.GetID()) for x in pictures if not x.IsA("vtkMRMLVectorVolumeNode")]
        drawn = [x for x in self.user_nodes("vtkMRMLSegmentationNode") if x not in store.nodes("segmentation")]
        masks += [(x.GetName(), x.GetID()) for x in drawn]
        masks += [("the outline", x.GetID()) for x in store.nodes(OUTLINE) if status.outlines_frame or x is mask]
        for tab in self.tabs:
            tab.update()
        widgets.fill(ui.frameCombo, [("choose…", ""), *frames], frame.GetID() if frame else "")
        right = store.get("chosen right")
        widgets.fill(ui.rightCombo, [("The right eye: choose…", ""), *frames], right.GetID() if right else "")
        ui.rightCombo.setVisible(store.state.eyes == TWO_PICTURES)
        files = [(mask_path.name, "file")] if mask_path else []
        widgets.fill(ui.maskCombo, [("none", ""), *files, *masks], "file" if files else mask.GetID() if mask else "")
        self.offer(ui.loadFrameButton, status.why_no_worker())
        self.offer(ui.loadMaskButton, None if frame else "Choose the frame first.")
        reason = status.why_not_estimate() or (None if frame else "Choose or load a frame.")
        if not reason and store.state.trained["needs_masks"] and not (mask or mask_path):
            reason = (
                "This patient was trained without example frames. Give the frame's mask, or align by hand in step 6."
            )
        self.offer(ui.estimateButton, reason, ui.estimateWhy)

        shown = status.estimate() is not None and store.state.showing == "overlay"
        text = self._measurements() if shown else status.why_no_estimate() if store.state.overlay else None
        widgets.show_text(ui.resultLabel, text)
        ui.structuresBox.setVisible(shown)
        widgets.show_value(ui.limitSpin, store.state.region_limit_mm)
        models = self.session.display.models.nodes()
        self.structures.show([node.GetID() for node in models], lambda: list(map(self._structure_row, models)))
        for (box, slider), node in zip(self.structures.rows, models):
            with widgets.quietly(box), widgets.quietly(slider):
                box.setChecked(bool(node.GetDisplayNode().GetVisibility()))
                slider.setValue(round(100 * node.GetDisplayNode().GetOpacity()))

    def _measurements(self) -> str:
        regions, lines, estimate = self.status.regions(), [], self.status.estimate()
        if self.store.state.overlay.get("unmoved"):  # the models lag behind a video that runs
            return "\n".join(self.store.state.overlay["captions"])
        for name, x in self.logic.measurements().items():
            sure = (
                regions[name].sentence(name, x["margin_mm"], self.store.state.region_limit_mm)
                if name in regions
                else f"{name}: error unknown"
            )
            place = (
                f"It is {x['depth_mm']:.0f} mm under the pleura ({x['inflated_depth_mm']:.0f} mm when inflated), "
                f"with a margin of {x['margin_mm']:g} mm. The nearest point on the surface {x['sight']}."
            )
            lines.append(f"{sure}. {place if x['drawn'] else 'Only its region is drawn.'}")
        if estimate and estimate.uncertainty:
            advice = f" To narrow them, {estimate.uncertainty.advice}." if self.session.display.unsure else ""
            lines.append(f"Regions are calibrated on {estimate.uncertainty.calibrated_on}.{advice}")
        return "\n\n".join(lines)

    def _structure_row(self, node: Node) -> list[Widget]:
        def show(shown: bool) -> None:
            display.SetVisibility(shown)
            restyled(self.session)

        display = node.GetDisplayNode()
        box = widgets.check_box(node.GetName(), True, show)
        box.setIcon(widgets.swatch(display.GetColor()))
        slider = widgets.slider(0, 100, 100, lambda percent: display.SetOpacity(percent / 100))
        slider.setToolTip("Opacity in the 3D view")
        return [box, slider]
