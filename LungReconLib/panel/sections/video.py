"""Step 5's third tab: video."""

from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.sections.section import VIDEOS, Section


class VideoTab(Section):
    def set_up(self) -> None:
        ui, logic = self.ui, self.logic
        self.on_click(ui.openVideoButton, self._open)
        self.on_click(ui.followButton, lambda: logic.follow(self.store.get("chosen frame"), callback=self.then()))
        self.on_click(ui.solveButton, lambda: logic.solve_video(callback=self.then(self._solved)))
        self.on_click(ui.playButton, lambda: logic.play(not self._playing()))
        self.on_click(ui.freezeButton, logic.freeze)
        self.on_click(ui.closeVideoButton, logic.close_video)
        self.on_click(ui.pinButton, lambda: logic.pin(callback=self.then()))
        self.on_click(ui.resectionButton, self._resect)
        self.on_click(ui.exportVideoButton, self._export)
        ui.videoSlider.valueChanged.connect(self.guarded(logic.scrub))

    def _playing(self) -> bool:
        return bool(self.session.stream.source and self.session.stream.source.playing_from)

    def _resect(self) -> None:
        if (source := self.session.stream.source) and source.resection_at is None:
            self.logic.start_resection()
        elif desktop.confirm("Is the lung still whole and untouched? The overlay is wrong once it has been cut."):
            self.logic.start_resection(False)

    def _open(self) -> None:
        if path := desktop.choose_file("Video", VIDEOS):
            self.logic.open_video(path, callback=self.then())

    def _solved(self, answered: int) -> None:
        self.logic.show_overlay()
        self.host.say(f"Frames with an overlay: {answered}.")

    def _export(self) -> None:
        if folder := desktop.choose_folder("Export into"):
            self.logic.export_video(folder, callback=self.then(lambda path: self.host.say(f"Exported to {path}")))

    def update(self) -> None:
        ui, source, reason = self.ui, self.session.stream.source, self.status.why_not_estimate()
        self.offer(ui.openVideoButton, reason)
        self.offer(
            ui.followButton, reason or (None if self.store.get("chosen frame") else "Choose the feed as the frame.")
        )
        ui.sourceBox.setVisible(source is not None)
        if source is None:
            return
        ui.fileBox.setVisible(source.path is not None)
        ui.freezeButton.setVisible(source.path is None)
        place = f", frame {source.index} of {len(source.seconds) - 1}" if source.path else ", live"
        ui.sourceLabel.setText(f"{source.name}{place}")
        ui.playButton.setText("Pause" if self._playing() else "Play")
        with widgets.quietly(ui.videoSlider):
            ui.videoSlider.setRange(0, max(len(source.seconds) - 1, 0))
            ui.videoSlider.setValue(source.wanted())
        resecting = None if source.resection_at is None else "The resection has started."
        self.offer(ui.solveButton, reason)
        self.offer(ui.exportVideoButton, None if self.logic.video_is_solved() else "Solve the video first.")
        self.offer(ui.pinButton, resecting or self.status.why_no_estimate())
        ui.resectionButton.setText("It has not started" if resecting else "Resection started")
