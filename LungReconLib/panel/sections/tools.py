"""Step 5: what the overlay shows, the wedge, and measuring on the frame."""

from collections.abc import Callable, Mapping
from typing import Any

from LungReconLib.core.measures import RULER, CutMargin
from LungReconLib.core.settings import WEDGE_MOVES
from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.sections.section import Section
from LungReconLib.panel.steps.measure import take_clicks
from LungReconLib.scene.layouts import MONITOR_LAYOUT

_PRESETS = [
    ("Show: the nodule and its margin", "nodule"),
    ("Show: the nodule alone", "least"),
    ("Show: the wedge's staple line", "wedge"),
    ("Show: the segments' borders", "segments"),
    ("Show: all the anatomy", "anatomy"),
]


class Tools(Section):
    def set_up(self) -> None:
        ui, logic = self.ui, self.logic
        self._spins = [getattr(ui, f"{name}Spin") for name in WEDGE_MOVES]
        for spin, most in zip(self._spins, WEDGE_MOVES.values()):
            spin.setRange(-most, most)
            spin.valueChanged.connect(
                self.guarded(lambda _: logic.move_wedge(*(x.property("value") for x in self._spins)))
            )
        ui.showCombo.currentIndexChanged.connect(
            self.guarded(lambda _: logic.set_preset(widgets.chosen_data(ui.showCombo)))
        )
        self.on_click(ui.cutButton, lambda: self._measure("both ends of the stapler", logic.cut_margins, _margins))
        self.on_click(ui.rulerButton, lambda: self._measure("two points", logic.ruler, lambda x: RULER.format(*x)))
        self.on_click(ui.monitorButton, lambda: logic.show_layout(MONITOR_LAYOUT))
        self.on_click(ui.studyButton, self._recalibrate)

    def _measure(self, what: str, step: Callable[..., Any], words: Callable[[Any], str]) -> None:
        said = self.then(lambda found: self.host.say(f"{words(found)}."))
        take_clicks(self.session, 2, lambda pixels: step(*pixels, callback=said))
        self.host.say(f"Click on {what} in the scope view.")

    def _recalibrate(self) -> None:
        if self.store.state.study:
            self.logic.recalibrate_regions(None)
        elif path := desktop.choose_file("Regions of a study", "Regions (*.regions.json)"):
            self.logic.recalibrate_regions(path)

    def update(self) -> None:
        ui, state, status = self.ui, self.store.state, self.status
        widgets.fill(ui.showCombo, _PRESETS, state.preset)
        ui.wedgeBox.setVisible(state.preset == "wedge")
        for spin, value in zip(self._spins, state.wedge):
            widgets.show_value(spin, value)
        self.offer(ui.cutButton, status.why_no_estimate())
        self.offer(
            ui.rulerButton, status.why_no_result() or (None if "packing" in state.overlay else "It needs stereo.")
        )
        ui.studyButton.setText(f"Drop the study of {state.study['patients']}" if state.study else "Use a study…")


def _margins(found: Mapping[str, CutMargin]) -> str:
    return ". ".join(margin.sentence(name) for name, margin in found.items())
