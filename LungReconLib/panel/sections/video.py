"""Step 5's third tab: video."""

from pathlib import Path

from LungReconLib.panel import desktop, widgets
from LungReconLib.panel.sections.section import Section, choose_video
from LungReconLib.panel.steps.measure import take_clicks
from LungReconLib.scene.store import TWO_PICTURES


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
        self.on_click(ui.findCardsButton, lambda: logic.sources(callback=self.then(self._found)))
        self.on_click(ui.connectButton, self._connect)
        self.on_click(ui.recordButton, self._record)
        self.on_click(ui.pinHereButton, self._pin_here)
        ui.videoSlider.valueChanged.connect(self.guarded(logic.scrub))

    def _playing(self) -> bool:
        return bool(self.session.stream.source and self.session.stream.source.playing_from)

    def _resect(self) -> None:
        if (source := self.session.stream.source) and source.resection_at is None:
            self.logic.start_resection()
        elif desktop.confirm("Is the lung still whole and untouched? The overlay is wrong once it has been cut."):
            self.logic.start_resection(False)

    def _open(self) -> None:
        survey = self.store.state.sample.get("survey")
        if survey and Path(survey).exists() and desktop.confirm("Open the sample's survey?"):
            self.logic.open_video(survey, callback=self.then())
        elif eyes := self.chosen_eyes("Video", choose_video):
            self.logic.open_video(*eyes, callback=self.then())

    def _found(self, names: list[str]) -> None:
        for combo in (self.ui.cardCombo, self.ui.rightCardCombo):
            widgets.fill(combo, [(x, x) for x in names], "")
        self.host.say(f"Capture cards and cameras: {len(names) or 'none'}.")

    def _connect(self) -> None:
        combos = (self.ui.cardCombo, self.ui.rightCardCombo)[: 1 + (self.store.state.eyes == TWO_PICTURES)]
        self.logic.connect(*(x.property("currentText").strip() for x in combos), callback=self.then())

    def _record(self) -> None:
        if (source := self.session.stream.source) and source.recording:
            self.logic.record(None, callback=self.then(lambda path: self.host.say(f"Recorded to {path}")))
        elif folder := desktop.choose_folder("Record into"):
            self.logic.record(folder, callback=self.then())

    def _pin_here(self) -> None:
        take_clicks(self.session, 1, lambda pixels: self.logic.pin(pixels[0], callback=self.then()))
        self.host.say("Click on the tissue in the scope view.")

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
        self.offer(ui.findCardsButton, self.status.why_no_worker())
        self.offer(ui.connectButton, reason)
        ui.rightCardCombo.setVisible(self.store.state.eyes == TWO_PICTURES)
        ui.sourceBox.setVisible(source is not None)
        if source is None:
            return
        ui.fileBox.setVisible(source.path is not None)
        ui.freezeButton.setVisible(source.path is None)
        ui.recordButton.setVisible(source.path is None)
        ui.recordButton.setText("Stop recording" if source.recording else "Record…")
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
