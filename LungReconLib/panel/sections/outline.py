"""Step 5's first two tabs: the outline, and the landmarks."""

from pathlib import Path

import qt

from LungReconLib.core.files import unused_name
from LungReconLib.panel import desktop, landmarks, widgets
from LungReconLib.panel.sections.section import Section
from LungReconLib.panel.widgets import Rows, Widget

_ROLES = ("upper", "middle", "lower", "lung", "wall", "ignore")


class OutlineTab(Section):
    def set_up(self) -> None:
        ui, logic = self.ui, self.logic
        for role in _ROLES:
            self.on_click(self._button(role), lambda role=role: self._click(role))  # type: ignore[misc]
        self.on_click(ui.clearOutlineButton, logic.clear_outline)
        self.on_click(ui.findLungButton, self._find_lung)
        self.on_click(ui.asBeforeButton, self._as_before)
        self.on_click(ui.editOutlineButton, logic.edit_outline)
        self.on_click(ui.learnButton, lambda: logic.learn_from_outline(callback=self.then()))
        self.on_click(ui.forgetButton, logic.forget_outlines)
        self.on_click(ui.keepOutlineButton, self._keep)
        self.on_click(ui.weightsButton, self._choose_weights)

    def _button(self, role: str) -> Widget:
        return getattr(self.ui, f"{role}ClickButton")

    def _click(self, role: str) -> None:
        self.logic.place_clicks(role)
        if not self.session.jobs.busy:
            self.logic.prepare_clicks(callback=self.then())

    def _find_lung(self) -> None:
        self.logic.show_frame()
        self.logic.outline(callback=self.then())

    def _as_before(self) -> None:
        self.logic.show_frame()
        self.logic.outline_as_before(callback=self.then())

    def _keep(self) -> None:
        if folder := desktop.choose_folder("Folder of examples"):
            self.logic.keep_outline(folder, callback=self.then(self._kept))

    def _kept(self, path: Path) -> None:
        self.host.say(f"Kept as {path}.")

    def _choose_weights(self) -> None:
        if folder := desktop.choose_folder("Folder of the outlining models"):
            self.logic.get_outlining_models(
                folder, callback=self.then(lambda _: self.host.say("The models are there."))
            )

    def update(self) -> None:
        ui, status, state = self.ui, self.status, self.store.state
        no_frame = None if self.store.get("chosen frame") else "Choose a frame first."
        no_outline = None if status.outlines_frame else "Outline this frame first."
        for role in _ROLES:
            self._button(role).setEnabled(not (no_frame or status.why_no_worker()))
        ui.middleClickButton.setVisible(status.side != "left")
        self.offer(ui.findLungButton, no_frame or status.why_no_worker())
        self.offer(ui.asBeforeButton, no_frame or status.why_no_worker() or status.why_no_teacher())
        self.offer(ui.editOutlineButton, no_frame)
        self.offer(ui.weightsButton, status.why_no_worker())
        for button in (ui.clearOutlineButton, ui.learnButton, ui.keepOutlineButton):
            self.offer(button, no_outline)
        ui.forgetButton.setVisible(bool(state.outlined))
        lines = [f"Outlined frames that it has learned from: {state.outlined['count']}."] if state.outlined else []
        if not no_outline and state.outline.get("doubtful"):
            lines.append("This outline is doubtful, and is not used. Click on the frame, or choose it as the mask.")
        widgets.show_text(ui.outlineLabel, " ".join(lines))


class LandmarksTab(Section):
    def set_up(self) -> None:
        self.rows = Rows(self.ui.landmarkRows)
        self.on_click(self.ui.addLandmarkButton, self._add)

    def _names(self) -> list[str]:
        return sorted({*landmarks.places(self.store), *landmarks.pixels(self.store)})

    def _add(self) -> None:
        self.logic.place_landmark(unused_name("landmark", self._names()), "frame")

    def update(self) -> None:
        self.offer(self.ui.addLandmarkButton, None if self.store.get("chosen frame") else "Choose a frame first.")
        seen = landmarks.pixels(self.store) if self.status.outlines_frame else {}
        listed = [(name, name in seen, name in landmarks.places(self.store)) for name in self._names()]
        self.rows.show(listed, lambda: [self._row(*x) for x in listed])

    def _row(self, name: str, on_frame: bool, in_ct: bool) -> list[Widget]:
        def button(text: str, where: str, done: bool) -> Widget:
            widget = qt.QToolButton()
            widget.setText(f"{'✓ ' if done else ''}{text}")
            self.on_click(widget, lambda: self.logic.place_landmark(name, where))
            return widget

        places = button("Frame", "frame", on_frame), button("Model", "model", in_ct), button("CT", "ct", in_ct)
        return [widgets.label(name), *places, self.remove_button(lambda: self.logic.remove_landmark(name))]
