"""What the panel's steps have in common."""

from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol

import qt

from LungReconLib.client.jobs import Job
from LungReconLib.core import formats
from LungReconLib.panel import desktop
from LungReconLib.panel.logic import Logic
from LungReconLib.panel.widgets import Ui, Widget, chosen_data, show_text
from LungReconLib.scene.layouts import VIEWS_LAYOUT
from LungReconLib.scene.nodes import Node, all_of
from LungReconLib.scene.store import OWNED, TWO_PICTURES


def choose_video(title: str) -> Path | None:
    return desktop.choose_file(title, formats.dialog_filter("Videos", *formats.VIDEOS))


def choose_calibration() -> Path | None:
    return desktop.choose_file("The scope's calibration", "OpenCV calibrations (*.yaml *.yml *.xml *.json)")


class Host(Protocol):
    ui: Ui
    logic: Logic

    def attempt(self, action: Callable[[], Any]) -> None: ...
    def open(self, index: int) -> None: ...
    def say(self, text: str) -> None: ...


class Section:
    layout: int | None = VIEWS_LAYOUT
    showing: str | None = "plan"

    def __init__(self, host: Host) -> None:
        self.host, self.ui, self.logic = host, host.ui, host.logic
        self.session, self.store, self.status = host.logic.session, host.logic.store, host.logic.status
        self.set_up()

    def set_up(self) -> None:
        raise NotImplementedError

    def summary(self) -> tuple[bool, str]:
        """Whether the step is done, and a few words for its header."""
        raise NotImplementedError

    def update(self) -> None:
        raise NotImplementedError

    def opened(self) -> None:
        """Called when the user turns to this step."""

    def on_click(self, button: Widget, action: Callable[[], Any]) -> None:
        button.clicked.connect(lambda: self.host.attempt(action))

    def guarded(self, action: Callable[[Any], Any]) -> Callable[[Any], None]:
        """A slot for a signal with one argument."""
        return lambda value: self.host.attempt(lambda: action(value))

    def then(self, action: Callable[[Any], Any] | None = None) -> Callable[[Job], None]:
        """A job's callback. The panel shows errors by itself."""

        def callback(job: Job) -> None:
            if action and not job.error:
                self.host.attempt(lambda: action(job.result))

        return callback

    def offer(self, button: Widget, why_not: str | None, why_label: Widget | None = None) -> None:
        """A disabled button says why, in its tooltip and, if it is the step's main one, beneath it."""
        if why_label is not None:
            show_text(why_label, why_not)
        why_not = why_not or ("Wait for the running step, or cancel it." if self.session.jobs.busy else None)
        if button.property("ownTip") is None:
            button.setProperty("ownTip", button.property("toolTip") or " ")
        button.setEnabled(why_not is None)
        button.setToolTip((why_not or button.property("ownTip")).strip())

    def remove_button(self, action: Callable[[], Any]) -> Widget:
        button = qt.QToolButton()
        button.setText("Remove")
        self.on_click(button, action)
        return button

    def chosen_eyes(self, title: str, choose: Callable[[str], Path | None]) -> list[Path]:
        """One file or, if the eyes come apart, the left and the right one. None, if the user cancels."""
        eyes = (": the left eye", ": the right eye") if self.store.state.eyes == TWO_PICTURES else ("",)
        found = list(takewhile(bool, (choose(title + eye) for eye in eyes)))
        return list(filter(None, found)) if len(found) == len(eyes) else []

    def chosen_node(self, combo: Widget) -> Node | None:
        return self.store.scene.GetNodeByID(chosen_data(combo))

    def user_nodes(self, node_class: str) -> list[Node]:
        found = all_of(self.store.scene, node_class)
        return [node for node in found if not node.GetHideFromEditors() and not node.GetAttribute(OWNED)]
