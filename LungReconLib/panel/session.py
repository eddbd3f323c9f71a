"""The module's life in one Slicer: it watches the scene, runs the jobs, and tells the views and the panel."""

import functools
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import qt
import slicer

from LungReconLib.client import packages
from LungReconLib.client.jobs import Job, Jobs, Work
from LungReconLib.client.worker import Worker
from LungReconLib.client.workspace import Workspace, remove_abandoned
from LungReconLib.core.geometry import Array
from LungReconLib.panel import desktop, landmarks
from LungReconLib.panel.derived_state import DerivedState
from LungReconLib.panel.display import Display
from LungReconLib.panel.status import Status
from LungReconLib.panel.stream import Stream
from LungReconLib.scene.layouts import SCOPE_VIEW, register_layouts
from LungReconLib.scene.outline import CLICKS, LANDMARK_PIXELS, Outline
from LungReconLib.scene.store import Store

REQUIREMENTS = desktop.RESOURCES / "requirements.txt"
OUTLINE_REQUIREMENTS = desktop.RESOURCES / "outline-requirements.txt"
_TICK_MS = 10
_SETTLE_S = 0.3  # after an edit, before the segmentation is read again


class Session:
    def __init__(self, scene: Any) -> None:
        self.scene, self.store = scene, Store(scene)
        self.status = Status(self.store)
        self.display = Display(self.store, self.status)
        self.jobs = Jobs(self._start_worker, self._jobs_changed, self._jobs_progressed)
        self.derived = DerivedState(self.store, self.status, self.display, self.workspace, self.changed)
        self.listeners: list[Callable[[], None]] = []
        self.progress_listeners: list[Callable[[], None]] = []
        self.outline, self.stream, self.panel_open = Outline(self.store), Stream(), False
        self.on_clicks: Callable[[], object] | None = None
        self.on_scope_click: Callable[[Array], None] | None = None  # takes the ray, and then the slices do not jump
        self._clicked = False
        self._workspace: Workspace | None = None
        self._watches: dict[str, list[tuple[Any, int]]] = {}
        self._watched_ids: list[str] = []
        self._upkeep_due: float | None = None
        self._scene_changed = self._closing = self._updating = False
        self._timer = qt.QTimer()
        self._timer.setInterval(_TICK_MS)
        self._timer.timeout.connect(self._tick)
        self._watch("scene", [
            (scene, scene.StartCloseEvent, self._before_close),
            (scene, scene.EndCloseEvent, self._after_close),
            (scene, scene.StartImportEvent, self._before_import),
            (scene, scene.EndImportEvent, self._reopen),
            (scene, scene.NodeAddedEvent, self._nodes_changed),
            (scene, scene.NodeRemovedEvent, self._nodes_changed),
        ])  # fmt: skip
        desktop.on_quit(self.shut_down)
        remove_abandoned(desktop.temporary_folder())
        register_layouts(scene)
        self._reopen()

    def workspace(self) -> Path:
        self._workspace = self._workspace or Workspace(desktop.temporary_folder())
        return self._workspace.path

    def run(
        self,
        title: str,
        work: Work[Any],
        callback: Callable[[Job], None] | None = None,
        stages: Mapping[str, float] | None = None,
    ) -> Any:
        job = self.jobs.add(Job(title, work, callback, stages or {}))
        return job if callback else self.jobs.wait(job, desktop.process_events)

    def look_for_packages(self) -> None:
        self.status.missing_packages = sorted(
            {*packages.missing(REQUIREMENTS, desktop.own_packages_folder()), *self.jobs.broken}
        )

    def _start_worker(self) -> Worker:
        return Worker(desktop.python(), self.workspace(), [desktop.own_packages_folder()])

    def changed(self) -> None:
        """To be called after any change of the state."""
        if self._closing or self._updating or self.scene.IsImporting():
            return
        self._updating = True
        try:
            self.store.save()
            self._watch_inputs()
            self._watch_clicks()
            self.display.margins_current = self.derived.margins_current()
            self.display.update()
            for listener in self.listeners:
                listener()
        finally:
            self._updating = False

    def inputs_changed(self) -> None:
        """The overlay goes at once, and comes back if the segments prove to be the same."""
        self.derived.edits += 1
        if not self.status.unchecked:
            self.status.unchecked = True
            self.changed()
        self.keep_up(_SETTLE_S)

    def keep_up(self, after_s: float = 0.0) -> None:
        self._upkeep_due = time.monotonic() + after_s
        self._timer.start()

    @property
    def idle(self) -> bool:
        return not (self.jobs.queue or self._upkeep_due or self._scene_changed or self._clicked)

    def shut_down(self) -> None:
        self._closing = True
        self.stream.close()
        self.jobs.shut_down()
        self._timer.stop()
        self._upkeep_due, self._scene_changed, self._clicked = None, False, False
        self._watch("inputs", [])
        self._watch("clicks", [])
        self._watched_ids = []
        self.display.release()
        self.derived.forget()
        if self._workspace:
            self._workspace.remove()
        self._workspace = None

    def _jobs_changed(self) -> None:
        if not self._closing:
            if self.jobs.broken:
                self.look_for_packages()
            self._timer.start()
            for listener in self.listeners:
                listener()

    def _jobs_progressed(self) -> None:
        for listener in self.progress_listeners:
            listener()

    def _tick(self) -> None:
        if self._scene_changed and not self.scene.IsBatchProcessing():
            self.display.scope_view.keep_out_others()
            self.watch_scope_view()
            self.changed()
            self._scene_changed = False
        if self._clicked and not self.jobs.queue:
            landmarks.take_from_model(self.store, self.display)
            self._clicked = False
            self.changed()
            if self.on_clicks:
                self.on_clicks()
        if self._upkeep_due and time.monotonic() >= self._upkeep_due and not self.jobs.queue:
            self._upkeep_due = None
            # While the user is at work in another module, it is enough to notice a change.
            work = self.derived.everything() if self.panel_open else self.derived.check_segments()
            self.jobs.add(Job("Reading the segmentation", work, automatic=True))
        self.jobs.poll()
        self._timer.setInterval(max(round(1000 * self.jobs.pause_s), _TICK_MS))
        if self.idle:
            self._timer.stop()

    def _watch(self, group: str, watches: list[tuple[Any, Any, Callable[[], None]]]) -> None:
        for subject, observer in self._watches.get(group, []):
            subject.RemoveObserver(observer)
        self._watches[group] = [
            (subject, subject.AddObserver(event, lambda *_, action=action: action(), 1.0))
            for subject, event, action in watches
        ]

    def _watch_inputs(self) -> None:
        segmentations, clicked, view = (self.store.nodes(role) for role in ("segmentation", "clicked nodules", "view"))
        identifiers = [node.GetID() for node in (*segmentations, *clicked, *view)]
        if identifiers == self._watched_ids:
            return
        kind, points, moved = (
            slicer.vtkSegmentation,
            slicer.vtkMRMLMarkupsNode,
            slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
        )
        edits = (kind.SourceRepresentationModified, kind.SegmentAdded, kind.SegmentRemoved, kind.SegmentModified, moved)
        clicks = (points.PointModifiedEvent, points.PointPositionDefinedEvent, points.PointRemovedEvent, moved)
        watches = [(node, event, self.inputs_changed) for node in segmentations for event in edits]
        watches += [(node, event, self.inputs_changed) for node in clicked for event in clicks]
        watches += [(node, event, self._view_moved) for node in view for event in (points.PointModifiedEvent, moved)]
        self._watch("inputs", list(watches))
        self._watched_ids = identifiers

    def _watch_clicks(self) -> None:
        points, roles = (
            slicer.vtkMRMLMarkupsNode,
            (*CLICKS.values(), LANDMARK_PIXELS, landmarks.PLACES, landmarks.ON_MODEL),
        )
        events = (points.PointPositionDefinedEvent, points.PointEndInteractionEvent, points.PointRemovedEvent)
        found = [node for role in roles for node in self.store.nodes(role)]
        self._watch("clicks", [(node, event, self._note_click) for node in found for event in events])

    def _note_click(self) -> None:
        """Markups must not be changed from within their own event."""
        self._clicked = True
        self._timer.start()

    def _view_moved(self) -> None:
        if not self._updating:
            self.derived.note_view()
            self.changed()

    def watch_scope_view(self) -> None:
        view = self.scene.GetSingletonNode(SCOPE_VIEW, "vtkMRMLViewNode")
        if found := view and desktop.window_and_interactor(view):
            window, interactor = found

            def click() -> None:
                place = *interactor.GetEventPosition(), *window.GetSize()
                if self.on_scope_click is None:
                    self.display.jump_to_click(*place)
                elif (ray := self.display.scope_view.ray_in_camera(*place)) is not None:
                    self.on_scope_click(ray)

            def draw() -> None:
                self.display.scope_view.before_drawing(*window.GetSize())

            self._watch("scope view", [(interactor, "LeftButtonPressEvent", click), (window, "StartEvent", draw)])

    def _nodes_changed(self) -> None:
        if self._closing or not (self.panel_open or self.store.node):
            return
        present = {
            node.GetID() for role in ("segmentation", "clicked nodules", "view") for node in self.store.nodes(role)
        }
        if not present >= set(self._watched_ids):
            self.status.unchecked = True
            self.derived.edits += 1
        if self.status.unchecked or not (self.jobs.queue or self.status.planned):
            self.keep_up(_SETTLE_S)
        self._scene_changed = True
        self._timer.start()

    def _before_close(self) -> None:
        self.shut_down()

    def _after_close(self) -> None:
        self.store.reset()
        self._closing = False
        self._reopen()

    def _before_import(self) -> None:
        self.stream.close()
        self.jobs.cancel()  # the scene that is loaded may bring another patient

    def _reopen(self) -> None:
        self.store.load()
        self.display.release()
        self._watched_ids = []
        self._watch("inputs", [])
        self.status.unchecked = False
        if self.store.node:
            self.look_for_packages()
            self._scene_changed = True
            self.inputs_changed()  # its files may have been edited elsewhere
        self.changed()


@functools.cache
def session() -> Session:
    """The panel and every LungReconLogic share it."""
    return Session(desktop.scene())
