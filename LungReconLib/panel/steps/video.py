"""The steps for moving pictures."""

import time
from pathlib import Path
from typing import Any

from LungReconLib.client.jobs import Job, Request, Work
from LungReconLib.core.files import replacing
from LungReconLib.panel import desktop
from LungReconLib.panel.landmarks import paired
from LungReconLib.panel.status import key_of
from LungReconLib.panel.steps.base import require
from LungReconLib.panel.steps.overlay import OverlaySteps
from LungReconLib.panel.stream import MOST_AGE_S, Source
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import VIEWS_LAYOUT
from LungReconLib.scene.nodes import Node

_TOO_OLD = "the picture is over half a second old"
_UNCONFIRMED = "the patient and the orientation have not been confirmed"


class VideoSteps(OverlaySteps):
    def source(self, file: bool = False) -> Source:
        source = self.session.stream.source
        require(None if source and (source.path or not file) else f"Open a video{'' if file else ' or a feed'} first.")
        assert source
        return source

    def open_video(self, path: Path) -> Work:
        yield from self._ready()
        require(self.status.why_not_estimate())
        source = Source(path.stem, None, path)
        found = yield Request("open_video", {"key": source.key, "path": path})
        source.seconds = found["seconds"]
        source.node = nodes.add_frame(self.store.scene, f"{path.stem} (video)", found["frame"])
        yield from self._start(source)
        return len(source.seconds)

    def follow(self, node: Node) -> Work:
        yield from self._ready()
        require(self.status.why_not_estimate())
        yield from self._start(Source(node.GetName(), node, resection_at=0 if self.store.state.resecting else None))

    def _start(self, source: Source) -> Work:
        """The first frame is shown bare, and the user says whose it is."""
        self.close()
        self.choose_frame(source.node)
        desktop.show_layout(VIEWS_LAYOUT)
        yield from self.show(source, 0, _UNCONFIRMED)
        question = (
            f"Does {source.name} show the {self.status.side} lung of {self.status.label}? "
            "And is the picture in the scope view as the theatre's monitor has it: not mirrored, not upside down?"
        )
        require(None if desktop.confirm(question) else f"{source.name} is not used: {_UNCONFIRMED}.")
        self.session.stream.open(source, self._tick)
        self.session.stream.note_frame()

    def close(self) -> None:
        if (source := self.session.stream.source) and source.path is None:
            self.hide()
        self.session.stream.close()

    def hide(self, reason: str = _TOO_OLD) -> None:
        if overlay := self.store.state.overlay:
            for name in ("world_to_camera", "pin"):
                overlay.pop(name, None)
            overlay.setdefault("refusal", reason)
            self.session.changed()

    def _tick(self) -> None:
        source, jobs = self.source(), self.session.jobs
        if source.node.GetScene() is None:
            return self.close()
        if source.shown_since and time.monotonic() - source.shown_since > MOST_AGE_S:
            source.shown_since = None
            self.hide()
        if not jobs.queue and (source.due or source.wanted() != source.index):
            jobs.add(Job("Following", self.show(source, source.wanted()), self._shown, automatic=True, quiet=True))
        jobs.poll()

    def _shown(self, job: Job) -> None:
        source = self.session.stream.source
        if source and (job.error or source.index == len(source.seconds) - 1):
            source.playing_from = None
            source.sought = None if job.error else source.sought
            self.session.changed()

    def _using(self, why: str | None = None) -> dict[str, Any]:
        """What estimates are made with, or `why` there can be none."""
        state, why = self.store.state, why or self.status.why_not_estimate()
        patient, optics = None if why else self._patient_file(), self.status.optics
        key = key_of(why, state.trained.get("key"), state.outlined.get("key"), self.status.overlay_key)
        return {
            "key": key,
            "patient": patient,
            "outlined": self.outlined_file(),
            "optics": optics,
            "why": why and why.rstrip("."),
        }

    def is_solved(self) -> bool:
        """The solution lives in the worker, and goes when that dies or is cancelled."""
        source, worker = self.session.stream.source, self.session.jobs.warm
        return bool(source and worker and worker.alive and source.solved_for == (worker.folder, self._using()["key"]))

    def show(self, source: Source, index: int, why: str | None = None) -> Work:
        source.due, arrived, state = False, source.arrived, self.store.state
        pixels: Any = None if source.path else nodes.frame_of(source.node)
        using, keys = self._using(why), (self.status.overlay_key, self.status.plan_key)
        shown: dict[str, Any] = {"lung": None if using["why"] else (yield from self.derived.lung_files())}
        shaped = "regions" in state.overlay and state.overlay["patient"] == state.trained.get("key")
        shown |= {
            "margins_mm": state.margins.get("mm", {}),
            "coefficients": state.overlay["coefficients"] if shaped else [],
        }
        resection_at = source.resection_at
        resecting = resection_at is not None and (source.path is None or index >= resection_at)
        arguments = {"key": source.key, "using": using, "resecting": resecting, "shown": shown}
        if source.path:
            found = yield Request("video_frame", {**arguments, "path": source.path, "index": index})
            source.sought = None if source.sought == index else source.sought
            source.index, name = index, f"{source.name} {index:06}"
            nodes.set_frame(source.node, pixels := found["frame"])
        else:
            found = yield Request("live_frame", {**arguments, "frame": pixels, "seconds": arrived})
            source.shown_since, name = arrived, source.name
        if not why and (self.session.stream.source is not source or source.resection_at != resection_at):
            return
        self.take(found, pixels, name, *keys, state.trained.get("key"))
        if "moves" in found:  # without a pause, in which a half-moved lung would be drawn
            list(self.derived.take_shape(found))
        elif "regions" in found:
            state.overlay["regions"] = found["regions"]
        if source.path is None and not why and time.monotonic() - arrived > MOST_AGE_S:
            self.hide()
        self.session.changed()

    def solve(self) -> Work:
        """The outline and the landmarks of the frame that is shown count."""
        yield from self._ready()
        require(self.status.why_not_estimate())
        source = self.source(file=True)
        source.playing_from = None
        self.choose_frame(source.node)
        yield from self.follow_clicks()
        outlined = self.status.outlines_frame
        mask = self._mask(None, source.node) if outlined else None
        if mask is not None:
            self.learn(*(yield from self.with_outline(nodes.frame_of(source.node), mask)))
        using, given = (
            self._using(),
            {"index": source.index, "mask": mask, "landmarks": paired(self.store) if outlined else []},
        )
        answered = yield Request("solve_video", {"key": source.key, "path": source.path, "using": using, **given})
        assert self.session.jobs.warm
        source.solved_for = self.session.jobs.warm.folder, using["key"]
        yield from self.show(source, source.index)
        return answered

    def pin(self) -> Work:
        source = self.source()
        require(
            self.status.why_not_estimate() or (None if source.resection_at is None else "The resection has started.")
        )
        arguments = {"key": source.key, "lung": (yield from self.derived.lung_files()), "patient": self._patient_file()}
        yield Request("pin", {**arguments, "margins_mm": self.session.display.margins_mm()})
        if source.path:
            yield from self.show(source, source.index)

    def export_video(self, parent: Path) -> Work:
        yield from self._ready()
        source = self.source(file=True)
        require(None if self.is_solved() else "Solve the video first.")
        source.playing_from = None
        arguments: dict[str, Any] = {
            "key": source.key,
            "using": self._using(),
            "lung": (yield from self.derived.lung_files()),
        }
        with replacing(folder := self._export_folder(parent, source.name)) as aside:
            arguments |= {"about": self._about(), "resection_at": source.resection_at, "folder": aside}
            yield Request("export_video", arguments)
        return folder
