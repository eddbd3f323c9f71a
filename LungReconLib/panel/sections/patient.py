"""Step 1: the segmentation, its side and roles, and the nodules."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import qt

from LungReconLib.core import formats
from LungReconLib.core.roles import IGNORE, LOBE_LABELS, ROLES, role_title
from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.nodules import LIMITS_MM, Nodule, nodules_of
from LungReconLib.panel.sections.section import Section
from LungReconLib.panel.selection import add_segmentations, choose_segmentations
from LungReconLib.panel.widgets import Rows, Widget
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.segmentations import ROLE_TAG, SceneSegment, segments_of

_FILES = formats.dialog_filter("Segmentations", *formats.LABEL_MAPS, *formats.MESHES)
_ROLE_ITEMS = [
    ("not used", IGNORE),
    *(("whole lung" if role == "lung" else role_title(role), role) for role in ROLES),
]


class PatientSection(Section):
    layout = None  # the user may be placing a nodule in a layout of their own

    def set_up(self) -> None:
        ui, logic = self.ui, self.logic
        self.segmentations, self.roles, self.nodules = Rows(ui.segmentationRows), Rows(ui.roleRows), Rows(ui.noduleRows)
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

    def _add(self, paths: Sequence[Any]) -> None:
        if paths:
            self.logic.add_to_patient(paths, callback=self.then())

    def _choose(self, node: Node, chosen: bool) -> None:
        if chosen:
            add_segmentations(self.session, [node])
        else:
            choose_segmentations(self.session, [x for x in self.store.nodes("segmentation") if x is not node])

    def summary(self) -> tuple[bool, str]:
        if self.status.why_no_lung():
            return False, "reading…" if self.session.jobs.queue and self.status.has_lobes else "needs a segmentation"
        return True, f"{self.status.label}, {self.status.side} lung"

    def update(self) -> None:
        ui, state, status = self.ui, self.store.state, self.status
        available, chosen = self.user_nodes("vtkMRMLSegmentationNode"), self.store.nodes("segmentation")
        self.segmentations.show(
            [(node.GetID(), node.GetName(), node in chosen) for node in available],
            lambda: [
                [widgets.check_box(x.GetName(), x in chosen, self.guarded(partial(self._choose, x)))] for x in available
            ],
        )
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
        self.roles.show(
            [(x.node.GetID(), x.id, x.name, x.role) for x in segments], lambda: list(map(self._role_row, segments))
        )
        nodules = nodules_of(self.store)
        self.nodules.show(
            [(x.name, x.point_id, x.diameter_mm, x.margin_mm) for x in nodules], lambda: self._nodule_rows(nodules)
        )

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
        self.offer(ui.patientNextButton, reason, ui.patientWhy)

    def _role_row(self, segment: SceneSegment) -> list[Widget]:
        def changed(_: int) -> None:
            segment.segment.SetTag(ROLE_TAG, widgets.chosen_data(combo))
            self.session.inputs_changed()

        combo = qt.QComboBox()
        widgets.fill(combo, _ROLE_ITEMS, segment.role)
        combo.currentIndexChanged.connect(self.guarded(changed))
        return [widgets.label(segment.name), combo]

    def _nodule_rows(self, nodules: Sequence[Nodule]) -> list[list[Widget]]:
        titles = [[widgets.label(text) for text in ("Name", "Diameter", "Margin")]] if nodules else []
        return titles + [self._nodule_row(nodule) for nodule in nodules]

    def _nodule_row(self, nodule: Nodule) -> list[Widget]:
        def size_box(size: str, value: float) -> Widget:
            box = qt.QDoubleSpinBox()
            box.setDecimals(0 if value == round(value) else 1)
            box.setRange(*LIMITS_MM[size])
            box.setSuffix(" mm")
            box.setKeyboardTracking(False)
            box.setValue(value)
            # Qt 5 has this signal with a number and with a text, so the value is read from the box.
            box.valueChanged.connect(
                self.guarded(lambda _: self.logic.change_nodule(nodule.name, **{f"{size}_mm": box.property("value")}))
            )
            return box

        def rename() -> None:
            if name.property("text") != nodule.name:
                self.host.attempt(lambda: self.logic.change_nodule(nodule.name, name.property("text")))

        name, remove = qt.QLineEdit(nodule.name), self.remove_button(lambda: self.logic.remove_nodule(nodule.name))
        name.editingFinished.connect(rename)
        diameter = widgets.label("segmented") if nodule.segment else size_box("diameter", nodule.diameter_mm)
        return [name, diameter, size_box("margin", nodule.margin_mm), remove]
