"""Step 4: training, in a process of its own."""

from pathlib import Path
from typing import Any

from LungReconLib.core.settings import Settings
from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.sections.section import Section
from LungReconLib.panel.steps.base import require
from LungReconLib.scene.layouts import TRAINING_LAYOUT, show_charts


def _ranges(side: str) -> list[tuple[str, str]]:
    sideways, _, deep, *_ = Settings(camera_range="narrow").camera_reach(side)
    narrow = f"up to {sideways:g} mm aside and {deep:g} in depth, level (narrow)"
    return [("up to 20 mm and 25° (wide)", "wide"), (narrow, "narrow")]


class TrainingSection(Section):
    layout = TRAINING_LAYOUT

    def set_up(self) -> None:
        ui = self.ui
        self.on_click(ui.examplesButton, self._choose_examples)
        self.on_click(ui.noExamplesButton, lambda: self._use(""))
        self.on_click(ui.trainButton, lambda: self.logic.train(callback=self.then(self._trained)))
        self.on_click(ui.checkButton, lambda: self.logic.check_readiness(callback=self.then(self._checked)))
        ui.rangeCombo.currentIndexChanged.connect(lambda _: self._set_range())

    def opened(self) -> None:
        if chart := self.store.get("loss chart"):
            show_charts(self.store.scene, chart, None)

    def _choose_examples(self) -> None:
        if folder := desktop.choose_folder("Examples: frames/ beside masks/"):
            self._use(str(folder))

    def _use(self, examples: str) -> None:
        self.store.state.examples = examples
        self.session.changed()

    def _set_range(self) -> None:
        self.store.state.camera_range = widgets.chosen_data(self.ui.rangeCombo)
        self.session.changed()

    def _trained(self, _: None) -> None:
        if self.store.state.section == 3 and self.session.panel_open:
            self.host.open(4)

    def _checked(self, found: dict[str, Any]) -> None:
        text = "\n".join(["Ready, with no network." if found["ready"] else "Not ready.", *found["findings"]])
        require(None if found["ready"] else text)
        self.host.say(text)

    def summary(self) -> tuple[bool, str]:
        trained = self.store.state.trained
        if any(job.title == "Training" for job in self.session.jobs.queue):
            return False, "training…"
        if self.status.trained:
            return True, "trained, needs masks" if trained["needs_masks"] else "trained"
        if trained:
            return False, "checking…" if self.status.unchecked else "out of date"
        return False, "" if self.status.why_not_train() else "ready to train"

    def update(self) -> None:
        ui, state = self.ui, self.store.state
        ui.examplesLabel.setText(Path(state.examples).name or "None")
        ui.noExamplesButton.setVisible(bool(state.examples))
        widgets.fill(ui.rangeCombo, _ranges(self.status.side), state.camera_range)
        widgets.show_text(ui.trainedLabel, state.trained["summary"] if self.status.trained else None)
        self.offer(ui.checkButton, self.status.why_not_estimate())
        ui.trainButton.setText("Train again" if state.trained else "Train")
        self.offer(ui.trainButton, self.status.why_not_train(), ui.trainWhy)
