"""Step 7: results as files."""

from collections.abc import Callable
from pathlib import Path

from LungReconLib.panel import desktop
from LungReconLib.panel.sections.section import Section


class ExportSection(Section):
    showing = "overlay"

    def set_up(self) -> None:
        self.on_click(self.ui.exportButton, self._export)
        self.on_click(self.ui.saveModelButton, lambda: self._save("collapse.model", self.logic.save_model))
        self.on_click(self.ui.savePatientButton, lambda: self._save("case.patient", self.logic.save_patient))

    def _export(self) -> None:
        if folder := desktop.choose_folder("Export into"):
            self.logic.export(folder, callback=self.then(lambda path: self.host.say(f"Exported to {path}")))

    def _save(self, suggestion: str, save: Callable[[Path, bool], None]) -> None:
        if path := desktop.choose_new_file("Save as", suggestion):
            save(path, True)  # the dialog has asked
            self.host.say(f"Saved {path}")

    def summary(self) -> tuple[bool, str]:
        return False, "" if self.status.why_no_result() else "ready"

    def update(self) -> None:
        ui, status = self.ui, self.status
        self.offer(ui.exportButton, status.why_no_worker() or status.why_no_result(), ui.exportWhy)
        self.offer(ui.saveModelButton, None if self.store.state.model else "Open or build a collapse model in step 2.")
        self.offer(ui.savePatientButton, status.why_not_estimate())
