"""The worker's steps on one frame."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from LungReconLib.core.camera import Optics
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.files import write_json
from LungReconLib.core.geometry import Array

if TYPE_CHECKING:
    pass

from LungReconLib.core.landmark import Landmark
from LungReconLib.workflow.remote.lung import Content, LungSteps, loaded_patient
from LungReconLib.workflow.remote.outlines import checked, estimator_for


class FrameSteps(LungSteps):
    def read_frame(self, path: Path) -> Array:
        from LungReconLib.scope.pictures import read_frame

        return read_frame(path)

    def estimate(
        self,
        patient: Path | None,
        outlined: Path | None,
        frame: Array,
        mask: Path | Array | None,
        landmarks: Sequence[Landmark],
        optics: Optics,
    ) -> Content:
        """Without a patient, the frame is only undistorted, to be aligned by hand."""
        from LungReconLib.scope.field import lit_part, rim_of
        from LungReconLib.scope.lens import to_pinhole, undistorted_scope
        from LungReconLib.scope.optics import scope_for

        scope = scope_for(frame, optics)
        pinhole, result = undistorted_scope(scope), None
        if patient:
            labels = None if mask is None else checked(mask, frame)
            result = estimator_for(patient, outlined).estimate(frame, labels, scope, landmarks)
        rim = rim_of(to_pinhole(lit_part(frame).view(np.uint8), scope, pinhole)).tolist()
        return {"pinhole": pinhole, "picture": to_pinhole(frame, scope, pinhole), "rim": rim, "result": result}

    def keep_example(
        self, lung: Content, patient: Path | None, frame: Array, optics: Optics, estimate: Estimate, folder: Path
    ) -> Path:
        from LungReconLib.scope.optics import scope_for
        from LungReconLib.workflow.examples import keep_example

        mask = self._viewer(self._plan(lung, patient), "", {}).mask(frame, scope_for(frame, optics), estimate)
        return keep_example(folder, frame, mask)

    def export(
        self,
        lung: Content,
        patient: Path | None,
        label: str,
        name: str,
        frame: Array,
        optics: Optics,
        result: Estimate | Refusal,
        margins_mm: Mapping[str, float],
        hidden: Sequence[Sequence[str]],
        folder: Path,
    ) -> None:
        from LungReconLib.scope.optics import scope_for
        from LungReconLib.scope.pictures import write_picture
        from LungReconLib.workflow.viewer import ESTIMATES

        viewer, files = self._viewer(self._plan(lung, patient), label, margins_mm, hidden), []
        method = loaded_patient(patient).settings.method if patient else "by hand"
        if isinstance(result, Estimate):
            files = ["overlay.png"]
            write_picture(folder / files[0], viewer.overlay(frame, scope_for(frame, optics), result))
        write_json(folder / ESTIMATES, viewer.index(method, folder, files, [viewer.record(name, result)]))
