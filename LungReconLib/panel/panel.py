"""The panel: seven steps, of which one is open, under the progress of whatever is running."""

import functools
import subprocess
from collections.abc import Callable
from typing import Any

import qt

from LungReconLib.client.jobs import Cancelled, Job
from LungReconLib.core.errors import InputError
from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.derived_state import in_panel_words
from LungReconLib.panel.logic import Logic
from LungReconLib.panel.sections.adjustment import AdjustmentSection
from LungReconLib.panel.sections.export import ExportSection
from LungReconLib.panel.sections.model import ModelSection
from LungReconLib.panel.sections.overlay import OverlaySection
from LungReconLib.panel.sections.patient import PatientSection
from LungReconLib.panel.sections.training import TrainingSection
from LungReconLib.panel.sections.view import ViewSection
from LungReconLib.panel.session import session

_SECTIONS = (
    PatientSection,
    ModelSection,
    ViewSection,
    TrainingSection,
    OverlaySection,
    AdjustmentSection,
    ExportSection,
)
# Tints, which read on Slicer's light and dark styles alike.
_FAULT, _NOTICE = (
    f"background: rgba({rgb}, 50); border-radius: 3px; padding: 6px" for rgb in ("230, 60, 50", "70, 140, 230")
)


class Panel:
    def __init__(self) -> None:
        self.ui, self.logic = widgets.Ui(desktop.load_ui("LungRecon.ui")), Logic()
        self.session = self.logic.session
        self._message, self._is_fault = "", False
        self._reported: Job | None = self.session.jobs.last
        self.sections = [section(self) for section in _SECTIONS]
        for index in range(len(self.sections)):
            self._part("header", index).clicked.connect(self._opener(index))
        self.ui.installButton.clicked.connect(lambda: self.attempt(self.logic.install_packages))
        self.ui.cancelButton.clicked.connect(lambda: self.logic.cancel())
        self.session.listeners.append(self.update)
        self.session.progress_listeners.append(self._update_progress)
        self.update()

    def _opener(self, index: int) -> Callable[[], None]:
        return lambda: self.attempt(lambda: self.open(index))

    def _part(self, kind: str, index: int) -> widgets.Widget:
        return getattr(self.ui, f"{kind}{index + 1}")

    def enter(self) -> None:
        self.session.panel_open = True
        self.session.look_for_packages()
        self.open(self.session.store.state.section)

    def exit(self) -> None:
        self.session.panel_open = False

    def close(self) -> None:
        self.exit()
        if self.update in self.session.listeners:
            self.session.listeners.remove(self.update)
            self.session.progress_listeners.remove(self._update_progress)
        self.logic.cancel()

    def open(self, index: int) -> None:
        section, state = self.sections[index], self.session.store.state
        state.section, state.showing = index, section.showing or state.showing
        section.opened()
        if section.layout:
            self.logic.show_layout(section.layout)
        self.session.keep_up()
        self.session.changed()

    def attempt(self, action: Callable[[], Any]) -> None:
        """Runs what the user asked for. Its faults are shown in the panel, not in a dialog."""
        self._message = ""
        try:
            action()
        except (InputError, OSError, subprocess.CalledProcessError) as error:
            self._message, self._is_fault = str(error), True
        self._update_message()

    def say(self, text: str) -> None:
        self._message, self._is_fault = text, False
        self._update_message()

    def update(self) -> None:
        ui, opened = self.ui, self.session.store.state.section
        missing = self.session.status.missing_packages
        ui.installBox.setVisible(bool(missing))
        ui.installLabel.setText(f"LungRecon needs these Python packages: {', '.join(missing)}.")
        self._update_progress()
        self._update_message()
        for index, section in enumerate(self.sections):
            done, text = section.summary()
            self._part("header", index).setArrowType(qt.Qt.DownArrow if index == opened else qt.Qt.RightArrow)
            self._part("state", index).setText(f"{'✓ ' if done else ''}{text if len(text) <= 32 else text[:31] + '…'}")
            self._part("body", index).setVisible(index == opened)
        self.sections[opened].update()

    def _update_progress(self) -> None:
        ui, queue = self.ui, [job for job in self.session.jobs.queue if not job.quiet]
        job = next((job for job in queue if not job.automatic), queue[0] if queue and self.session.jobs.asked else None)
        ui.progressBox.setVisible(job is not None)
        if job:
            ui.progressLabel.setText(f"{job.stage or job.title}{_time_left(job.seconds_left)}")
            ui.progressBar.setRange(0, 100 if job.stage else 0)
            ui.progressBar.setValue(round(100 * job.fraction))
            ui.cancelButton.setVisible(not job.automatic)

    def _update_message(self) -> None:
        job = self.session.jobs.last
        if job is not self._reported:
            self._reported = job
            self._is_fault = bool(job and job.error and not isinstance(job.error, Cancelled))
            notices = [] if job is None else [str(job.error)] if job.error else list(dict.fromkeys(job.notices))[:8]
            self._message = "\n".join(notices)
        if self.ui.messageLabel.property("text") != (text := in_panel_words(self._message)) or not text:
            widgets.show_text(self.ui.messageLabel, text)
            if text:
                self.ui.messageLabel.setStyleSheet(_FAULT if self._is_fault else _NOTICE)


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f", about {max(seconds, 1):.0f} s left" if seconds < 90 else f", about {seconds / 60:.0f} min left"


def _load_sample() -> None:
    desktop.open_module()
    Logic().load_sample(callback=lambda job: None)


@functools.cache
def start() -> None:
    """Once per run of Slicer. From here on, a saved scene reopens whole, and edits are noticed, with no panel open."""
    session()
    desktop.register_sample("LungRecon phantom", _load_sample)
