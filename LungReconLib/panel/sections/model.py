"""Step 2: the collapse model, and sliders that show what it does to this lung."""

from pathlib import Path

from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.sections.section import Section
from LungReconLib.panel.steps.collapse import MOST_COLLAPSE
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
        self.on_click(ui.buildButton, lambda: logic.build_model(self.store.state.cohort, callback=self.then()))
        self.on_click(ui.addPairButton, self._add_pair)
        self.on_click(ui.buildPairsButton, lambda: logic.build_model(self.pairs, callback=self.then()))
        self.on_click(ui.noModelButton, logic.use_no_model)
        self.on_click(ui.evaluateButton, self._evaluate)
        self.on_click(ui.coneBeamButton, self._use_cone_beam)
        self.on_click(ui.noConeBeamButton, logic.use_no_cone_beam)
        ui.coneBeamCombo.currentIndexChanged.connect(lambda _: self._suggest(ui.coneBeamCombo, ui.coneBeamAlignedCheck))
        self.on_click(ui.meanButton, lambda: logic.set_collapse(1))
        self.on_click(ui.modelNextButton, lambda: self.host.open(2))
        ui.collapseSlider.setRange(0, round(100 * MOST_COLLAPSE))
        ui.collapseSlider.valueChanged.connect(self.guarded(self._slid))
        ui.pairCbctCombo.currentIndexChanged.connect(lambda _: self._suggest(ui.pairCbctCombo, ui.alignedCheck))
        ui.pairCtCombo.currentIndexChanged.connect(lambda _: self.update())
        ui.coneBeamCheck.toggled.connect(lambda _: self.update())
        ui.pairsCheck.toggled.connect(lambda _: self.update())
        ui.advancedCheck.toggled.connect(lambda _: self.update())

    def opened(self) -> None:
        if self.store.state.model:
            show_charts(self.store.scene, self.store.get("variance chart"), self.store.get("fit table"))

    def _open(self) -> None:
        if path := desktop.choose_file("Collapse model", "Models (*.model)"):
            self.logic.open_model(path, callback=self.then())

    def _choose_cohort(self) -> None:
        if folder := desktop.choose_folder("Cohort: a folder per patient, with ct.* and cbct.*"):
            self.store.state.cohort = str(folder)
            self.session.changed()

    def _evaluate(self) -> None:
        if path := desktop.choose_new_file("Save the report as", "evaluation.html"):
            done = self.then(lambda _: self.host.say(f"Wrote {path}, and a table beside it."))
            self.logic.evaluate(self.store.state.cohort, path, callback=done)

    def _suggest(self, scans: Widget, aligned: Widget) -> None:
        """A scan under a transform has most likely been aligned."""
        node = self.chosen_node(scans)
        aligned.setChecked(bool(node and node.GetParentTransformNode()))
        self.update()

    def _use_cone_beam(self) -> None:
        ui = self.ui
        self.logic.set_cone_beam(
            self.chosen_node(ui.coneBeamCombo), ui.coneBeamAlignedCheck.isChecked(), callback=self.then()
        )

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
        if self.status.opened:
            return True, "as trained"
        if model and self.status.side and model["side"] != self.status.side:
            return False, f"is of {model['side']} lungs"
        scan = ", own scan" if self.store.state.cone_beam and self.status.planned else ""
        if model:
            return True, f"{model['pairs']} {model['side']} lungs{scan}"
        return (True, f"simulated{scan}") if self.status.planned else (False, "")

    def update(self) -> None:
        ui, state, status = self.ui, self.store.state, self.status
        self.offer(ui.openModelButton, status.why_no_worker())
        ui.cohortLabel.setText(f"Or build from: {Path(state.cohort).name or '(no folder)'}")
        for button in (ui.buildButton, ui.evaluateButton):
            self.offer(button, status.why_not_build() or (None if state.cohort else "Choose a cohort folder."))
        ui.pairsBox.setVisible(ui.pairsCheck.isChecked())
        if ui.pairsCheck.isChecked():
            self._update_pairs()
        model = state.model
        basis = f"{model['name']}, from {model['pairs']} pairs, with" if model else "no cohort, only"
        scan = f" Centred on {state.cone_beam['name']}." if state.cone_beam and status.planned else ""
        used = (
            f"the collapse of {state.opened['name']}" if status.opened else f"{basis} this lung's simulated mechanics"
        )
        ui.modelLabel.setText(f"In use: {used}.{scan}")
        ui.noModelButton.setVisible(bool(model))
        self.offer(ui.noModelButton, None)
        self._update_cone_beam()
        reason = status.why_no_plan()
        self.offer(ui.modelNextButton, reason, ui.modelWhy)
        ui.slidersBox.setVisible(reason is None)
        ui.advancedBox.setVisible(ui.advancedCheck.isChecked())
        if reason is None:
            count = self.session.display.models.mode_count
            self.components.show(count, lambda: list(map(self._component_row, range(1, count))))
            values = [100 * state.coefficients[0], *(10 * x for x in state.coefficients[1:]), *[0] * count]
            for slider, value in zip((ui.collapseSlider, *(row[1] for row in self.components.rows)), values):
                with widgets.quietly(slider):
                    slider.setValue(round(value))
            ui.volumeLabel.setText(f"{self.session.display.remaining_volume:.0%} of its volume")

    def _component_row(self, number: int) -> list[Widget]:
        name = widgets.label(f"Component {number}")
        name.setWordWrap(False)
        return [name, widgets.slider(-25, 25, 0, self.guarded(self._slid))]

    def _update_cone_beam(self) -> None:
        ui, used = self.ui, bool(self.store.state.cone_beam)
        ui.coneBeamBox.setVisible(used or ui.coneBeamCheck.isChecked())
        others = [x for x in self.user_nodes("vtkMRMLSegmentationNode") if x not in self.store.nodes("segmentation")]
        items = [("choose…", ""), *((node.GetName(), node.GetID()) for node in others)]
        widgets.fill(ui.coneBeamCombo, items, widgets.chosen_data(ui.coneBeamCombo))
        unchosen = None if self.chosen_node(ui.coneBeamCombo) else "Load its segmentation, and choose it."
        self.offer(ui.coneBeamButton, self.status.why_no_lung() or unchosen)
        self.offer(ui.noConeBeamButton, None if used else "None is in use.")

    def _update_pairs(self) -> None:
        ui, available = self.ui, self.user_nodes("vtkMRMLSegmentationNode")
        items = [("choose…", ""), *((node.GetName(), node.GetID()) for node in available)]
        for combo in (ui.pairCtCombo, ui.pairCbctCombo):
            widgets.fill(combo, items, widgets.chosen_data(combo))
        self.pairs = [pair for pair in self.pairs if pair[0] in available and pair[1] in available]
        names = [f"{ct.GetName()} and {cbct.GetName()}" for ct, cbct, _ in self.pairs]
        self.pair_rows.show(names, lambda: [self._pair_row(n, name) for n, name in enumerate(names)])
        ct, cbct = self.chosen_node(ui.pairCtCombo), self.chosen_node(ui.pairCbctCombo)
        self.offer(ui.addPairButton, None if ct and cbct and ct is not cbct else "Choose a CT and its cone-beam CT.")
        self.offer(
            ui.buildPairsButton,
            self.status.why_not_build() or (None if len(self.pairs) > 1 else "Add at least two pairs."),
        )

    def _pair_row(self, index: int, name: str) -> list[Widget]:
        def remove() -> None:
            del self.pairs[index]
            self.update()

        return [widgets.label(name), self.remove_button(remove)]
