"""Step 5's tools: the outline and the landmarks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from LungReconLib.client.jobs import Job
from LungReconLib.core.files import PathLike
from LungReconLib.core.roles import CLICK_LABELS
from LungReconLib.panel import desktop, landmarks
from LungReconLib.panel.logic.base import BaseLogic, Callback
from LungReconLib.panel.steps.base import Source, require
from LungReconLib.scene import nodes
from LungReconLib.scene.layouts import FRAME_LAYOUT
from LungReconLib.scene.outline import CLICKS, FRAME, LANDMARK_PIXELS, OUTLINE, position_of


class OutlineLogic(BaseLogic):
    def get_outlining_models(self, folder: PathLike | None = None, callback: Callback = None) -> Any:
        return self._run("Finding the models", self._steps.get_models(Path(folder) if folder else None), callback)

    def outline(
        self, frame: Source | None = None, clicks: Sequence[Sequence[Any]] | None = None, callback: Callback = None
    ) -> Any:
        for role, *_ in clicks or ():
            _check_role(role)
        self.session.on_clicks = self._follow_clicks
        return self._run("Outlining", self._steps.outline(frame, clicks), callback)

    def prepare_clicks(self, callback: Callback = None) -> Any:
        return self._run("Reading the frame", self._steps.prepare_clicks(), callback)

    def _follow_clicks(self) -> None:
        self.session.jobs.add(Job("Outlining", self._steps.follow_clicks(), automatic=True))

    def place_clicks(self, role: str) -> None:
        """The user's next clicks on the frame have this role."""
        _check_role(role)
        self.show_frame()
        self.session.on_clicks = self._follow_clicks
        nodes.start_placing(self.session.outline.clicks_node(role), persistent=True)
        self.session.changed()

    def show_frame(self) -> None:
        self._steps.start_outline()
        self.show_layout(FRAME_LAYOUT)
        self.session.outline.show()

    def clear_outline(self) -> None:
        self.store.discard(*CLICKS.values())
        self.store.state.outline = {}
        self.show_frame()

    def outline_as_before(self, frame: Source | None = None, callback: Callback = None) -> Any:
        return self._run("Outlining", self._steps.outline_as_before(frame), callback)

    def edit_outline(self) -> None:
        self.show_frame()
        nodes.stop_placing(self.store.scene)
        desktop.open_segment_editor(self.store.get(OUTLINE), self.store.get(FRAME))

    def learn_from_outline(self, callback: Callback = None) -> Any:
        return self._run("Learning from the outline", self._steps.learn_from_outline(), callback)

    def forget_outlines(self) -> None:
        self.store.discard("outlined frames")
        self.store.state.outlined = {}
        self.session.changed()

    def keep_outline(self, folder: PathLike, callback: Callback = None) -> Any:
        return self._run("Keeping the example", self._steps.keep_outline(Path(folder)), callback)

    def set_landmark(self, name: str, position: Sequence[float], pixel: Sequence[float]) -> None:
        """A point of the CT, in RAS, and where the chosen frame shows it."""
        self._pixels_node()
        self.remove_landmark(name)
        landmarks.places_node(self.store).AddControlPointWorld([float(x) for x in position], name)
        self._pixels_node().AddControlPointWorld(position_of(pixel), name)
        self.session.changed()

    def place_landmark(self, name: str, where: str) -> None:
        """The user's next click, on the "frame", on the collapsed "model" or in the "ct", is that of this landmark."""
        if where == "frame":
            node = self._pixels_node()
            self.show_layout(FRAME_LAYOUT)
        else:
            require(self.status.why_no_plan())
            node = landmarks.places_node(self.store, landmarks.ON_MODEL if where == "model" else landmarks.PLACES)
        landmarks.remove_point(node, name)
        node.SetControlPointLabelFormat(name.replace("%", "%%"))
        nodes.start_placing(node, persistent=False)
        self.session.changed()

    def remove_landmark(self, name: str) -> None:
        for role in (landmarks.PLACES, LANDMARK_PIXELS):
            landmarks.remove_point(self.store.get(role), name)
        self.session.changed()

    def _pixels_node(self) -> nodes.Node:
        mask = self.store.nodes("chosen mask")
        self._steps.start_outline()
        self.store.set("chosen mask", mask)  # landmarks alone make no outline
        return self.session.outline.points(LANDMARK_PIXELS, landmarks.COLOUR, labelled=True)

    def check_readiness(self, callback: Callback = None) -> Any:
        return self._run("Checking", self._steps.check(), callback)


def _check_role(role: str) -> None:
    require(None if role in CLICK_LABELS else f"There is no role {role!r}. Use {', '.join(CLICK_LABELS)}.")
