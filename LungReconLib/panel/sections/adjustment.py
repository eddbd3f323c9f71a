"""Step 6: moving the overlay by hand."""

from pathlib import Path

from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.sections.section import Section
from LungReconLib.panel.status import ADJUSTMENTS
from LungReconLib.panel.steps.overlay import ADJUSTMENT_LIMITS
from LungReconLib.panel.widgets import Rows, Widget

# The title, the slider's ticks per unit, and how its value reads.
_CONTROLS = {
    "right": ("Move right", 2, "{:+.1f} mm"),
    "down": ("Move down", 2, "{:+.1f} mm"),
    "forward": ("Move in", 2, "{:+.1f} mm"),
    "pan": ("Turn right", 2, "{:+.1f}°"),
    "tilt": ("Turn down", 2, "{:+.1f}°"),
    "roll": ("Roll", 2, "{:+.1f}°"),
    "collapse": ("Collapse", 100, "{:+.0%}"),
}


class AdjustmentSection(Section):
    showing = "overlay"

    def set_up(self) -> None:
        ui, logic = self.ui, self.logic
        self.controls = Rows(ui.adjustRows, stretch=1)
        self.controls.show(None, lambda: list(map(self._row, ADJUSTMENTS)))
        self._dragging = False
        self.on_click(ui.undoButton, logic.undo)
        self.on_click(ui.resetButton, lambda: logic.adjust(False, **dict.fromkeys(ADJUSTMENTS, 0.0)))
        self.on_click(ui.byHandButton, lambda: logic.align_by_hand(callback=self.then()))
        self.on_click(ui.keepButton, self._keep)

    def _row(self, name: str) -> list[Widget]:
        title, ticks, _ = _CONTROLS[name]

        def slid(value: int) -> None:
            continuing, self._dragging = self._dragging, slider.property("sliderDown")
            self.logic.adjust(continuing and self._dragging, **{name: value / ticks})

        reach = round(ADJUSTMENT_LIMITS[name] * ticks)
        slider, value = widgets.slider(-reach, reach, 0, self.guarded(slid)), widgets.label("")
        slider.sliderReleased.connect(lambda: setattr(self, "_dragging", False))
        value.setMinimumWidth(64)
        caption = widgets.label(title)
        caption.setWordWrap(False)
        return [caption, slider, value]

    def _keep(self) -> None:
        if folder := desktop.choose_folder("Folder of examples"):
            self.logic.keep_example(folder, callback=self.then(self._kept))

    def _kept(self, path: Path) -> None:
        self.host.say(f"Kept as {path}. It counts from the next training with that folder.")

    def summary(self) -> tuple[bool, str]:
        estimate = self.status.estimate()
        return bool(
            estimate and estimate.by_hand
        ), "" if estimate is None else "adjusted" if estimate.by_hand else "optional"

    def update(self) -> None:
        ui, status = self.ui, self.status
        reason = status.why_no_estimate()
        history = [[0.0] * len(ADJUSTMENTS)] if reason else self.store.state.overlay["adjustments"]
        ui.adjustRows.setEnabled(reason is None)
        for (_, slider, value), name, amount in zip(self.controls.rows, ADJUSTMENTS, history[-1]):
            with widgets.quietly(slider):
                slider.setValue(round(amount * _CONTROLS[name][1]))
            value.setText(_CONTROLS[name][2].format(amount))
        self.offer(ui.undoButton, reason or (None if len(history) > 1 else "There is nothing to undo."))
        self.offer(ui.resetButton, reason or (None if any(history[-1]) else "Nothing has been adjusted."))
        no_frame = None if self.store.get("chosen frame") else "Choose a frame in step 5."
        self.offer(
            ui.byHandButton, status.why_no_worker() or status.why_no_plan() or status.why_no_optics() or no_frame
        )
        self.offer(ui.keepButton, reason or status.why_no_worker(), ui.adjustWhy)
