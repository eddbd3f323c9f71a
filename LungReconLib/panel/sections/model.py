"""Step 2: the collapse model, and sliders that show what it does to this lung."""

from pathlib import Path

import qt

from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.logic import MOST_COLLAPSE
from LungReconLib.panel.sections.section import Section
from LungReconLib.panel.widgets import Rows, Widget
from LungReconLib.scene.layouts import MODEL_LAYOUT, show_charts
from LungReconLib.scene.nodes import Node


class ModelSection(Section):
    layout = MODEL_LAYOUT

    def set_up(self) -> None:
        ui, logic = self.ui, self.logic
        self.components, self.pair_rows = Rows(ui.componentRows, stretch=1), Rows(ui.pairRows)
        self.pairs: list[tuple[Node, Node, bool]] = []
        self.on_click(ui.openModelButton, self._open)
        self.on_click(ui.chooseCohortButton, self._choose_cohort)
        self.on_click(ui.buildButton, lambda: logic.build_model(self.store.state.cohort, None, self.then()))
        self.on_click(ui.addPairButton, self._add_pair)
        self.on_click(ui.buildPairsButton, lambda: logic.build_model(self.pairs, None, self.then()))
        self.on_click(ui.meanButton, lambda: logic.set_collapse(1))
        self.on_click(ui.modelNextButton, lambda: self.host.open(2))
        ui.collapseSlider.setRange(0, round(100 * MOST_COLLAPSE))
        ui.collapseSlider.valueChanged.connect(self.guarded(self._slid))
        ui.pairCbctCombo.currentIndexChanged.connect(lambda _: self._suggest_alignment())
        ui.pairsCheck.toggled.connect(lambda _: self.update())
        ui.advancedCheck.toggled.connect(lambda _: self.update())

    def opened(self) -> None:
        if self.store.state.model:
            show_charts(self.store.scene, self.store.get("variance chart"), self.store.get("fit table"))

    def _open(self) -> None:
        if path := desktop.choose_file("Collapse model", "Models (*.model)"):
            self.logic.open_model(path, self.then())

    def _choose_cohort(self) -> None:
        if folder := desktop.choose_folder("Cohort: a folder per patient, with ct.* and cbct.*"):
            self.store.state.cohort = str(folder)
            self.session.changed()

    def _suggest_alignment(self) -> None:
        cbct = self.chosen_node(self.ui.pairCbctCombo)
        self.ui.alignedCheck.setChecked(bool(cbct and cbct.GetParentTransformNode()))
        self.update()

    def _add_pair(self) -> None:
        ct, cbct = self.chosen_node(self.ui.pairCtCombo), self.chosen_node(self.ui.pairCbctCombo)
        self.pairs = [
            *(pair for pair in self.pairs if pair[1] is not cbct),
            (ct, cbct, self.ui.alignedCheck.isChecked()),
        ]
        self.update()

    def _slid(self, _: int) -> None:
        weights = [row[1].property("value") / 10 for row in self.components.rows]
        self.logic.set_collapse(self.ui.collapseSlider.property("value") / 100, weights)

    def summary(self) -> tuple[bool, str]:
        model = self.store.state.model
        if not model or (self.status.side and model["side"] != self.status.side):
            return False, f"is of {model['side']} lungs" if model else "none yet"
        return True, f"{model['pairs']} {model['side']} lungs"

    def update(self) -> None:
        ui, state, status = self.ui, self.store.state, self.status
        self.offer(ui.openModelButton, status.why_no_worker())
        ui.cohortLabel.setText(f"Or build from: {Path(state.cohort).name or '(no folder)'}")
        self.offer(ui.buildButton, status.why_not_build() or (None if state.cohort else "Choose a cohort folder."))
        ui.pairsBox.setVisible(ui.pairsCheck.isChecked())
        if ui.pairsCheck.isChecked():
            self._update_pairs()
        model = state.model
        widgets.show_text(ui.modelLabel, f"In use: {model['name']}, from {model['pairs']} pairs." if model else None)
        reason = status.why_no_plan()
        self.offer(ui.modelNextButton, reason, ui.modelWhy)
        ui.slidersBox.setVisible(reason is None)
        ui.advancedBox.setVisible(ui.advancedCheck.isChecked())
        if reason is None:
            shares = model["variance"][: self.session.display.models.mode_count - 1]
            self.components.show(shares, lambda: [self._component_row(n, share) for n, share in enumerate(shares, 1)])
            values = [100 * state.coefficients[0], *(10 * x for x in state.coefficients[1:]), *[0] * len(shares)]
            for slider, value in zip((ui.collapseSlider, *(row[1] for row in self.components.rows)), values):
                with widgets.quietly(slider):
                    slider.setValue(round(value))
            ui.volumeLabel.setText(f"{self.session.display.remaining_volume:.0%} of its volume")

    def _component_row(self, number: int, share: float) -> list[Widget]:
        name = widgets.label(f"Component {number} ({share:.0%})")
        name.setWordWrap(False)
        return [name, widgets.slider(-25, 25, 0, self.guarded(self._slid))]

    def _update_pairs(self) -> None:
        ui, available = self.ui, self.user_nodes("vtkMRMLSegmentationNode")
        items = [("choose…", ""), *((node.GetName(), node.GetID()) for node in available)]
        for combo in (ui.pairCtCombo, ui.pairCbctCombo):
            widgets.fill(combo, items, widgets.chosen_data(combo))
        self.pairs = [pair for pair in self.pairs if pair[0] in available and pair[1] in available]
        names = [f"{ct.GetName()} and {cbct.GetName()}" for ct, cbct, _ in self.pairs]
        self.pair_rows.show(names, lambda: [self._pair_row(n, name) for n, name in enumerate(names)])
        self.offer(ui.addPairButton, None)
        self.offer(
            ui.buildPairsButton,
            self.status.why_not_build() or (None if len(self.pairs) > 1 else "Add at least two pairs."),
        )

    def _pair_row(self, index: int, name: str) -> list[Widget]:
        def remove() -> None:
            del self.pairs[index]
            self.update()

        button = qt.QToolButton()
        button.setText("Remove")
        self.on_click(button, remove)
        return [widgets.label(name), button]
