"""Step 3: the scope, and where it will be held."""

from collections.abc import Callable
from pathlib import Path

from LungReconLib.core.settings import LAYOUTS, LINES, SPACES
from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.sections.section import Section, choose_calibration, choose_video
from LungReconLib.panel.widgets import Rows, Widget
from LungReconLib.scene.store import TWO_PICTURES

_PORTS = [
    ("Port: any", ""),
    *((f"Port: space {space}, {line} line", f"{space} {line}") for space in SPACES for line in LINES),
]
_EYES = [
    ("One eye", ""),
    ("Stereo: side by side", LAYOUTS[0]),
    ("Stereo: top and bottom", LAYOUTS[1]),
    ("Stereo: two pictures", TWO_PICTURES),
]


class ViewSection(Section):
    def set_up(self) -> None:
        ui, logic = self.ui, self.logic
        self.on_click(ui.calibrationButton, self._load_calibration)
        self.on_click(ui.fovButton, lambda: logic.set_scope(ui.fovSpin.property("value"), callback=self.then()))
        self.on_click(ui.calibrateFolderButton, lambda: self._calibrate("Chessboard pictures", desktop.choose_folder))
        self.on_click(ui.calibrateVideoButton, lambda: self._calibrate("Chessboard video", choose_video))
        self.on_click(ui.proposeButton, logic.propose_view)
        self.on_click(ui.cameraButton, logic.view_from_camera)
        self.on_click(ui.confirmButton, self._confirm)
        self.on_click(ui.keepViewButton, logic.keep_view)
        self.on_click(ui.openViewButton, self._open)
        self.on_click(ui.saveViewButton, self._save)
        self.on_click(ui.viewNextButton, lambda: self.host.open(3))
        ui.angleCombo.currentIndexChanged.connect(self.guarded(lambda _: self._set_angle()))
        ui.portCombo.currentIndexChanged.connect(
            self.guarded(lambda _: logic.set_ports(*filter(None, [widgets.chosen_data(ui.portCombo)])))
        )
        ui.eyesCombo.currentIndexChanged.connect(
            self.guarded(lambda _: logic.set_eyes(widgets.chosen_data(ui.eyesCombo)))
        )
        self.kept = Rows(ui.viewRows)

    def _load_calibration(self) -> None:
        if path := choose_calibration():
            self.logic.set_scope(path, callback=self.then())

    def _calibrate(self, title: str, choose: Callable[[str], Path | None]) -> None:
        if (eyes := self.chosen_eyes(title, choose)) and (
            output := desktop.choose_new_file("Save the calibration as", "scope.yaml")
        ):
            *board, square_mm = (
                x.property("value") for x in (self.ui.acrossSpin, self.ui.downSpin, self.ui.squareSpin)
            )
            self.logic.calibrate(eyes[0], board, square_mm, output, *eyes[1:], callback=self.then())

    def _set_angle(self) -> None:
        degrees = widgets.chosen_data(self.ui.angleCombo)
        self.logic.set_scope_angle(float(degrees) if degrees else None)

    def _open(self) -> None:
        if path := desktop.choose_file("View", "Views (*.json)"):
            self.logic.open_view(path, callback=self.then())

    def _save(self) -> None:
        if path := desktop.choose_new_file("Save the view as", "view.json"):
            self.logic.save_view(path, True)  # the dialog has asked
            self.host.say(f"Saved {path}")

    def _confirm(self) -> None:
        self.logic.confirm_view(not self.status.view_confirmed)
        if self.status.view_confirmed:
            self.host.open(3)

    def summary(self) -> tuple[bool, str]:
        if self.status.why_no_plan():
            return False, ""
        if self.status.why_no_optics():
            return False, "needs the scope"
        kept = len(self.store.state.more_views)
        confirmed = f"confirmed, with {kept} kept" if kept else "confirmed"
        if self.status.view_confirmed:
            return True, confirmed
        return True, f"{kept} kept" if kept else ", ".join(self.store.state.ports) or "any port"

    def update(self) -> None:
        ui, status, optics = self.ui, self.status, self.store.state.optics
        ui.scopeLabel.setText(f"In use: {optics['name']}" if optics else "Not given yet.")
        widgets.show_text(ui.calibrationLabel, "\n".join(optics.get("report", [])[:12]))
        for button in (ui.calibrationButton, ui.fovButton, ui.calibrateFolderButton, ui.calibrateVideoButton):
            self.offer(button, status.why_no_worker())
        angle, ports = self.store.state.scope_angle, self.store.state.ports
        angles = [(f"{x:g}° scope", f"{x:g}") for x in sorted({0, 30, 45, angle or 0})]
        widgets.fill(
            ui.angleCombo, [("Scope's angle: find it from video", ""), *angles], "" if angle is None else f"{angle:g}"
        )
        widgets.fill(ui.eyesCombo, _EYES, self.store.state.eyes)
        widgets.fill(ui.portCombo, _PORTS, ports[0] if ports else "")
        self.offer(ui.viewNextButton, status.why_no_plan() or status.why_no_optics())
        locked = "Press Change the view first." if status.view_confirmed else None
        for button in (ui.proposeButton, ui.cameraButton, ui.openViewButton):
            self.offer(button, status.why_no_plan() or locked)
        ui.confirmButton.setText("Change the view" if status.view_confirmed else "Confirm this view")
        self.offer(ui.confirmButton, status.why_no_plan() or status.why_no_optics(), ui.viewWhy)
        for button in (ui.keepViewButton, ui.saveViewButton):
            self.offer(button, status.why_no_plan())
        views = self.store.state.more_views
        self.kept.show(list(views), lambda: [self._kept_row(n, view["position"]) for n, view in enumerate(views)])

    def _kept_row(self, index: int, position: list[float]) -> list[Widget]:
        button = self.remove_button(lambda: self.logic.drop_view(index))
        return [widgets.label("Kept: the port at R {:.0f}, A {:.0f}, S {:.0f}".format(*position)), button]
