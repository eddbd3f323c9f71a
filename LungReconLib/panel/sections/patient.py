"""Step 1: the segmentation, its side and roles, and the nodules."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import qt

from LungReconLib.core import formats
from LungReconLib.core.roles import IGNORE, LOBE_LABELS, ROLES, role_title
from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.nodules import LIMITS_MM, Nodule, nodules_of
from LungReconLib.panel.sections.section import Section, choose_calibration
from LungReconLib.panel.selection import choose_segmentations
from LungReconLib.panel.widgets import Rows, Widget
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.segmentations import ROLE_TAG, SceneSegment, segments_of

_FILES = formats.dialog_filter("Segmentations", *formats.LABEL_MAPS, *formats.MESHES)
_VIDEO_TAB = 2
_ROLE_ITEMS = [
    ("not used", IGNORE),
    *(("whole lung" if role == "lung" else role_title(role), role) for role in ROLES),
]


class PatientSection(Section):
    layout = None  # the user may be placing a nodule in a layout of their own

    def set_up(self) -> None:
        ui, logic = self.ui, self.logic
        self.segmentations, self.roles, self.nodules = Rows(ui.segmentationRows), Rows(ui.roleRows), Rows(ui.noduleRows)
        self._adding: list[Node] = []
        self.on_click(
            ui.loadFilesButton,
            lambda: self._add(desktop.choose_files("Segmentations", _FILES)),
        )
        self.on_click(
            ui.loadFolderButton, lambda: self._add([x] if (x := desktop.choose_folder("Folder of masks")) else [])
        )
        self.on_click(ui.loadSampleButton, lambda: logic.load_sample(callback=self.then()))
        self.on_click(ui.openPatientButton, self._open)
        self.on_click(ui.addNoduleButton, logic.place_nodule)
        self.on_click(ui.patientNextButton, lambda: self.host.open(1))
        self.on_click(ui.prepareButton, self._prepare)
        ui.labelEdit.editingFinished.connect(lambda: logic.set_label(ui.labelEdit.property("text")))
        ui.sideCombo.currentIndexChanged.connect(
            self.guarded(lambda _: logic.set_side(widgets.chosen_data(ui.sideCombo)))
        )
        ui.allSegmentsCheck.toggled.connect(lambda _: self.update())

    def opened(self) -> None:
        """A scene with one segmentation of a lung needs no choosing."""
        lungs = [
            x
            for x in self.user_nodes("vtkMRMLSegmentationNode")
            if any(s.role in LOBE_LABELS for s in segments_of([x]))
        ]
        if len(lungs) == 1 and not self.store.state.has_patient:
            self._choose(lungs[0], True)

    def _open(self) -> None:
        if path := desktop.choose_file("Trained patient", "Patients (*.patient)"):
            self.logic.open_patient(path, callback=self.then(lambda _: self.host.open(4)))

    def _prepare(self) -> None:
        """Steps 2 to 4 as they stand, which suits a patient without a cohort or a planned view."""

        def train(_: object = None) -> None:
            self.ui.toolTabs.setCurrentIndex(_VIDEO_TAB)
            self.logic.train(callback=self.then(lambda _: self.host.open(4)))

        if not self.status.why_no_optics():
            train()
        elif path := choose_calibration():
            self.logic.set_scope(path, callback=self.then(train))

    def _add(self, paths: Sequence[Any]) -> None:
        if paths:
            self.logic.add_to_patient(paths, callback=self.then())

    def _choose(self, node: Node, chosen: bool) -> None:
        if chosen:
            self._adding.append(node)
            self.logic.add_to_patient([node], callback=lambda _: self._added(node))
        else:
            choose_segmentations(self.session, [x for x in self.store.nodes("segmentation") if x is not node])

    def _added(self, node: Node) -> None:
        self._adding.remove(node)
        self.update()

    def summary(self) -> tuple[bool, str]:
        if self.status.why_no_lung():
            return False, "reading…" if self.session.jobs.queue and self.status.has_lobes else "needs a segmentation"
        return True, f"{self.status.label}, {self.status.side} lung"

    def update(self) -> None:
        ui, state, status = self.ui, self.store.state, self.status
        available, chosen = self.user_nodes("vtkMRMLSegmentationNode"), self.store.nodes("segmentation")
        self.segmentations.show(
            [(node.GetID(), node.GetName()) for node in available],
            lambda: [
                [widgets.check_box(x.GetName(), x in chosen, self.guarded(partial(self._choose, x)))] for x in available
            ],
        )
        for (box,), node in zip(self.segmentations.rows, available):
            with widgets.quietly(box):
                box.setChecked(node in chosen or node in self._adding)
        ui.noSegmentationLabel.setVisible(not available)
        ui.patientDetails.setVisible(bool(chosen))
        for button in (ui.loadFilesButton, ui.loadFolderButton, ui.loadSampleButton, ui.openPatientButton):
            self.offer(button, status.why_no_worker())
        if not ui.labelEdit.hasFocus():
            ui.labelEdit.setText(state.label)
        ui.labelEdit.setPlaceholderText(status.label)
        found = f"{state.found['side']} (found)" if not state.side and "side" in state.found else "find it"
        widgets.fill(ui.sideCombo, [(found, ""), ("right", "right"), ("left", "left")], state.side)

        segments = segments_of(chosen)
        unused = sum(segment.role == IGNORE for segment in segments)
        ui.allSegmentsCheck.setText(f"Show unused segments ({unused})")
        ui.allSegmentsCheck.setVisible(bool(unused) and status.has_lobes)
        if status.has_lobes and not ui.allSegmentsCheck.isChecked():
            segments = [segment for segment in segments if segment.role != IGNORE]
        self.roles.show([(x.node.GetID(), x.id, x.name) for x in segments], lambda: list(map(self._role_row, segments)))
        for (_, combo), segment in zip(self.roles.rows, segments):
            widgets.fill(combo, _ROLE_ITEMS, segment.role)
        nodules = nodules_of(self.store)
        self.nodules.show([x.key for x in nodules], lambda: self._nodule_rows(nodules))

        for (name, diameter, margin, _), nodule in zip(self.nodules.rows[1:], nodules):
            if not name.property("modified"):
                name.setText(nodule.name)
            widgets.show_value(margin, nodule.margin_mm)
            if not nodule.segment:
                widgets.show_value(diameter, nodule.diameter_mm)
        reason = status.why_no_lung()
        structures = {} if reason else state.found["structures"]
        volumes = [
            f"{role_title(name)} {x['volume_ml']:.0f}\N{NO-BREAK SPACE}ml"
            for name, x in structures.items()
            if name in LOBE_LABELS
        ]
        lost = [x.name for x in nodules if structures and x.name not in structures]
        text = f"Found: {', '.join(volumes)}." + (f" Not in this lung: {', '.join(lost)}." if lost else "")
        widgets.show_text(ui.foundLabel, text if volumes else None)
        self.offer(ui.prepareButton, reason)
        self.offer(ui.patientNextButton, reason, ui.patientWhy)

    def _role_row(self, segment: SceneSegment) -> list[Widget]:
        def changed(_: int) -> None:
            segment.segment.SetTag(ROLE_TAG, widgets.chosen_data(combo))
            self.session.inputs_changed()

        combo = qt.QComboBox()
        combo.currentIndexChanged.connect(self.guarded(changed))
        return [widgets.label(segment.name), combo]

    def _nodule_rows(self, nodules: Sequence[Nodule]) -> list[list[Widget]]:
        titles = [[widgets.label(text) for text in ("Name", "Diameter", "Margin")]] if nodules else []
        return titles + [self._nodule_row(nodule) for nodule in nodules]

    def _nodule_row(self, nodule: Nodule) -> list[Widget]:
        """The row outlives edits, so that the keyboard stays in its cell. `update` shows the values."""

        def present() -> str:
            return next(x.name for x in nodules_of(self.store) if x.key == nodule.key)

        def size_box(size: str) -> Widget:
            box = qt.QDoubleSpinBox()
            box.setDecimals(1)
            box.setRange(*LIMITS_MM[size])
            box.setSuffix(" mm")
            box.setKeyboardTracking(False)
            # Qt 5 has this signal with a number and with a text, so the value is read from the box.
            box.valueChanged.connect(
                self.guarded(lambda _: self.logic.change_nodule(present(), **{f"{size}_mm": box.property("value")}))
            )
            return box

        def rename() -> None:
            name.setModified(False)
            if name.property("text") != present():
                self.host.attempt(lambda: self.logic.change_nodule(present(), name.property("text")))

        name, remove = qt.QLineEdit(nodule.name), self.remove_button(lambda: self.logic.remove_nodule(present()))
        name.editingFinished.connect(rename)
        diameter = widgets.label("segmented") if nodule.segment else size_box("diameter")
        return [name, diameter, size_box("margin"), remove]
