"""The steps that outline a frame, and learn from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from LungReconLib.client import packages
from LungReconLib.client.jobs import Request, Work
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import replacing
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import is_lung
from LungReconLib.panel import desktop
from LungReconLib.panel.status import key_of, picture_key
from LungReconLib.panel.steps.base import BaseSteps, Source, is_path, require
from LungReconLib.scene import nodes
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.outline import FRAME, OUTLINE, mask_of, position_of

_REQUIREMENTS = desktop.RESOURCES / "outline-requirements.txt"


class OutlineSteps(BaseSteps):
    def load_frame(self, path: Path) -> Work:
        require(self.status.why_no_worker())
        node = nodes.add_frame(self.store.scene, path.stem, (yield Request("read_frame", {"path": path})))
        self.choose_frame(node)
        return node

    def choose_frame(self, node: Node | None) -> None:
        if node is not self.store.get("chosen frame"):
            self.store.set("chosen frame", [node])
            self._choose_outline()  # the mask was the other frame's
            self.session.changed()

    def _choose_outline(self) -> None:
        """As the mask, if it is of this frame. A doubtful one is used only if the user chooses it."""
        usable = self.status.outlines_frame and not self.store.state.outline.get("doubtful")
        self.store.set("chosen mask", [self.store.get(OUTLINE)] * usable)

    def _frame(self, source: Source | None) -> Work:
        frame = (yield from self.load_frame(Path(source))) if is_path(source) else source
        self.choose_frame(frame := frame or self.store.get("chosen frame"))
        require(None if frame else "Choose a frame in step 5.")
        return frame

    def _mask(self, source: Source | None, frame: Node) -> Path | Array | None:
        if is_path(source):
            return Path(source)
        if source is not None:
            self.store.set("chosen mask", [source])
        if (node := self.store.get("chosen mask")) is self.store.get(OUTLINE) is not None:
            stale = "The outline is of another frame. Outline this one, or choose no mask."
            require(None if self.status.outlines_frame else stale)
            # As a mask, the network's own outline would silence its doubts, and be learned from.
            untouched = self.store.state.outline.get("automatic") and not self.session.outline.is_painted()
            return None if untouched else self.session.outline.mask()
        if node and node.IsA("vtkMRMLSegmentationNode"):
            return mask_of(node, frame)
        return nodes.pixels_of(node)[..., 0].astype(np.int32) if node else None

    def start_outline(self) -> None:
        """Of the chosen frame, unless it has one."""
        frame = self.store.get("chosen frame")
        require(None if frame else "Choose a frame in step 5.")
        if not self.status.outlines_frame:
            self.session.outline.start(nodes.frame_of(frame))
            self.store.state.outline = {"of": picture_key(frame), "clicks": []}
        self._choose_outline()
        self.session.outline.show()
        self.session.changed()

    def _weights(self) -> Path | None:
        return Path(folder) if (folder := desktop.setting("Weights")) else None

    def _outline_arguments(self) -> dict[str, Any]:
        path = self.session.workspace() / f"frame-{self.store.state.outline['of']}.npy"
        if not path.exists():
            with replacing(path) as aside:
                np.save(aside, nodes.frame_of(self.store.get(FRAME)))
        return {"frame": path, "weights": self._weights()}

    def outlined_file(self) -> Path | None:
        key = self.store.state.outlined.get("key")
        return self.derived.stored_file("outlined frames", key) if key else None

    def get_models(self, folder: Path | None) -> Work:
        """From the folder, or from where they were before. Asks before it installs or downloads anything."""
        require(self.status.why_no_worker())
        if packages.missing(_REQUIREMENTS, desktop.own_packages_folder()):
            asked = "Outlining by clicks needs the Python package transformers. Download and install it?"
            require(None if desktop.confirm(asked) else "Without transformers, draw the outline in Segment Editor.")
            packages.install(
                _REQUIREMENTS, desktop.own_packages_folder(), self.session.workspace(), desktop.pip_install
            )
        weights = folder or self._weights()
        try:
            yield Request("find_models", {"weights": weights, "download": False})
        except InputError:
            asked = "Download the outlining models, SAM 2.1 and DINOv2, from huggingface.co? They take 244 MB."
            require(None if desktop.confirm(asked) else "Without the models, draw the outline in Segment Editor.")
            yield Request("find_models", {"weights": weights, "download": True}, own_process=True)
        desktop.set_setting("Weights", str(weights.absolute()) if weights else "")

    def outline(self, frame: Source | None, clicks: Sequence[Sequence[Any]] | None) -> Work:
        """Given clicks replace those in the view. With none at all, the outline is the automatic one."""
        require(self.status.why_no_worker())
        yield from self._frame(frame)
        self.start_outline()
        if clicks is not None:
            for role in {click[0] for click in (*clicks, *self.session.outline.clicks())}:
                points = [np.array(position_of(click[1:])) for click in clicks if click[0] == role]
                nodes.set_points(self.session.outline.clicks_node(role), [role] * len(points), points)
        self.store.state.outline["clicks"] = None  # so that it is made afresh, with no click too
        if self.session.outline.clicks():
            yield from self.get_models(None)
        yield from self.follow_clicks()
        return self.session.outline.mask()

    def prepare_clicks(self) -> Work:
        """Shows the automatic outline, unless there is one, while SAM reads the frame."""
        if not self.session.outline.mask().any():
            yield from self.outline(None, None)
        yield from self.get_models(None)
        yield Request("prepare_clicks", self._outline_arguments())

    def follow_clicks(self) -> Work:
        outline, state = self.session.outline, self.store.state
        while state.outline and (clicks := [list(x) for x in outline.clicks()]) != state.outline["clicks"]:
            started = state.outline
            found = yield Request("click", {**self._outline_arguments(), "clicks": clicks})
            if state.outline is started:
                state.outline["clicks"] = clicks
                self._take_outline(found, automatic=not clicks)

    def _take_outline(self, found: dict[str, Any], automatic: bool = False) -> None:
        self.session.outline.set_mask(found["mask"])
        self.store.state.outline |= {"doubtful": found["doubtful"], "automatic": automatic and not found["doubtful"]}
        self._choose_outline()
        self.session.changed()

    def outline_as_before(self, frame: Source | None) -> Work:
        yield from self._frame(frame)
        require(self.status.why_no_teacher())
        self.start_outline()
        yield from self.get_models(None)
        state, started = self.store.state, self.store.state.outline
        teachers = {"outlined": self.outlined_file(), "examples": Path(state.examples) if state.examples else None}
        found = yield Request("outline", {**self._outline_arguments(), **teachers})
        require(None if state.outline is started else "The frame was changed meanwhile.")
        self._take_outline(found)
        return found

    def _finished_outline(self) -> tuple[Array, Array]:
        require(self.status.why_no_worker() or (None if self.store.state.outline else "Outline a frame first."))
        mask = self.session.outline.mask()
        require(None if is_lung(mask).any() else "The outline has no lung yet.")
        return nodes.frame_of(self.store.get(FRAME)), mask

    def learn_from_outline(self) -> Work:
        self.learn(*(yield from self.with_outline(*self._finished_outline())))

    def with_outline(self, frame: Array, mask: Path | Array) -> Work:
        """A file of the frames that have been learned from and this one, and how many they are."""
        output = self.session.workspace() / f"outlined frames-{key_of(str(self.derived.new_folder()))}"
        arguments = {"outlined": self.outlined_file(), "frame": frame, "mask": mask, "output": output}
        return output, (yield Request("remember", arguments))

    def learn(self, file: Path, count: int) -> None:
        self.store.keep_file("outlined frames", "LungRecon outlined frames", file)
        self.store.state.outlined = {"key": file.name.rpartition("-")[2], "count": count}
        self.session.changed()

    def keep_outline(self, folder: Path) -> Work:
        frame, mask = self._finished_outline()
        return (yield Request("keep_outline", {"frame": frame, "mask": mask, "folder": folder}))

    def check(self) -> Work:
        yield from self._ready()
        require(self.status.why_not_estimate())
        arguments = {"patient": self._patient_file(), "weights": self._weights()}
        return (yield Request("check", arguments, own_process=True))
