"""Step 1: the patient and the nodules."""

from collections.abc import Sequence
from typing import Any

from LungReconLib.core.errors import InputError
from LungReconLib.core.roles import IGNORE, ROLES
from LungReconLib.panel import nodules
from LungReconLib.panel.logic.base import BaseLogic, Callback, check_side
from LungReconLib.panel.steps.base import Source, require
from LungReconLib.scene.nodes import start_placing
from LungReconLib.scene.segmentations import MARGIN_TAG, ROLE_TAG, segments_of


class PatientLogic(BaseLogic):
    def load_sample(self, callback: Callback = None) -> Any:
        return self._run("Making the sample", self._steps.load_sample(), callback)

    def set_patient(
        self,
        segmentations: Source | Sequence[Source],
        side: str | None = None,
        label: str | None = None,
        callback: Callback = None,
    ) -> Any:
        check_side(side)
        sources = segmentations if isinstance(segmentations, list | tuple) else [segmentations]
        return self._run("Reading the segmentation", self._steps.set_patient(sources, side, label), callback)

    def add_to_patient(self, segmentations: Sequence[Source], callback: Callback = None) -> Any:
        return self._run("Reading the segmentation", self._steps.set_patient(segmentations, None, None, True), callback)

    def set_side(self, side: str | None) -> None:
        check_side(side)
        self.store.state.side = side or ""
        self.session.inputs_changed()

    def set_label(self, label: str) -> None:
        self.store.state.label = label.strip()
        self.session.changed()

    def set_role(self, segment_name: str, role: str) -> None:
        require(None if role in (*ROLES, IGNORE) else f"There is no role {role!r}. Use {', '.join(ROLES)} or {IGNORE}.")
        found = [x for x in segments_of(self.store.nodes("segmentation")) if x.name == segment_name]
        require(None if found else f"The patient has no segment named {segment_name!r}.")
        for segment in found:
            segment.segment.SetTag(ROLE_TAG, role)
        self.session.inputs_changed()

    def add_nodule(
        self, name: str, position: Sequence[float], diameter_mm: float, margin_mm: float = nodules.DEFAULT_MM["margin"]
    ) -> None:
        sizes = {"diameter": nodules.checked("diameter", diameter_mm), "margin": nodules.checked("margin", margin_mm)}
        node = nodules.clicked_node(self.store)
        index = node.AddControlPointWorld([float(x) for x in position], name)
        self.store.state.clicked[node.GetNthControlPointID(index)] = sizes
        self.session.inputs_changed()

    def place_nodule(self) -> None:
        """The user's next click in a slice becomes a nodule."""
        start_placing(nodules.clicked_node(self.store), persistent=False)
        self.session.changed()

    def change_nodule(
        self, name: str, new_name: str | None = None, diameter_mm: float | None = None, margin_mm: float | None = None
    ) -> None:
        nodule = self._nodule(name)
        given = {"diameter": diameter_mm, "margin": margin_mm}
        sizes = {size: nodules.checked(size, value) for size, value in given.items() if value is not None}
        if nodule.segment:
            require("A segmented nodule's size is changed in Segment Editor." if "diameter" in sizes else None)
            nodule.segment.segment.SetTag(MARGIN_TAG, str(sizes.get("margin", nodule.margin_mm)))
            if new_name:
                nodule.segment.segment.SetTag(ROLE_TAG, "tumor")  # its new name may not say so
                nodule.segment.segment.SetName(new_name)
        else:
            node = nodules.clicked_node(self.store)
            self.store.state.clicked.setdefault(nodule.point_id, {}).update(sizes)
            if new_name:
                node.SetNthControlPointLabel(node.GetNthControlPointIndexByID(nodule.point_id), new_name)
        self.session.inputs_changed()

    def remove_nodule(self, name: str) -> None:
        """A segment stays in its segmentation, without its role."""
        nodule = self._nodule(name)
        if nodule.segment:
            nodule.segment.segment.SetTag(ROLE_TAG, IGNORE)
        else:
            node = nodules.clicked_node(self.store)
            node.RemoveNthControlPoint(node.GetNthControlPointIndexByID(nodule.point_id))
            self.store.state.clicked.pop(nodule.point_id, None)
        self.session.inputs_changed()

    def _nodule(self, name: str) -> nodules.Nodule:
        for nodule in nodules.nodules_of(self.store):
            if nodule.name == name:
                return nodule
        raise InputError(f"The patient has no nodule named {name!r}.")
