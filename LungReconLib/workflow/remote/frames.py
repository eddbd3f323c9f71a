"""The worker's steps on one frame."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.files import write_json
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.workflow.remote.lung import Content, LungSteps, loaded_patient
from LungReconLib.workflow.remote.outlines import checked, estimator_for

if TYPE_CHECKING:
    from LungReconLib.rendering.previews import Segmentation

_COARSE = 400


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
        from LungReconLib.perception.automatic import instruments_in, seen_in
        from LungReconLib.scope.optics import scope_for

        scope, result, in_front, seen = scope_for(frame, optics), None, None, None
        if patient:
            labels, estimator = None if mask is None else checked(mask, frame), estimator_for(patient, outlined)
            result = estimator.estimate(frame, labels, scope, landmarks)
            if isinstance(result, Refusal):
                seen = seen_in(frame, labels, scope, estimator.predictor)
            else:
                in_front = instruments_in(frame, labels, estimator.predictor)
        return {**for_view(frame, scope, in_front, seen), "result": result}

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
        shown: Array | None,
        folder: Path,
    ) -> None:
        """A refused frame is saved as the view has `shown` it."""
        from LungReconLib.perception.automatic import instruments_in
        from LungReconLib.scope.optics import scope_for
        from LungReconLib.scope.pictures import write_picture
        from LungReconLib.workflow.viewer import ESTIMATES, Answer

        viewer, files = self._viewer(self._plan(lung, patient), label, margins_mm, hidden), []
        method = loaded_patient(patient).settings.method if patient else "by hand"
        if isinstance(result, Estimate):
            files = ["overlay.png"]
            in_front = instruments_in(frame, None, loaded_patient(patient).estimator.predictor if patient else None)
            write_picture(folder / files[0], viewer.overlay(frame, scope_for(frame, optics), result, in_front))
        elif shown is not None:
            files = ["refused.png"]
            write_picture(folder / files[0], viewer.pictured(Answer(name, shown, None, result)))
        write_json(folder / ESTIMATES, viewer.index(method, folder, files, [viewer.record(name, result)]))


def for_view(frame: Array, scope: Scope, in_front: Array | None, seen: "Segmentation | None") -> dict[str, Any]:
    """The frame without its distortion, its field's rim, and its instruments as strips or what was `seen`."""
    import cv2

    from LungReconLib.rendering.previews import tinted
    from LungReconLib.scope.field import lit_part, rim_of, shrunk
    from LungReconLib.scope.lens import to_pinhole, undistorted_scope

    pinhole, small = undistorted_scope(scope), shrunk(frame, _COARSE)
    lens, coarse = (
        scope.resized(*small.shape[1::-1]),
        pinhole.resized(_COARSE, _COARSE * pinhole.height // pinhole.width),
    )
    size = np.array([coarse.width, coarse.height])
    rim = (
        (rim_of(to_pinhole(lit_part(small).view(np.uint8), lens, coarse)) + 0.5)
        * [pinhole.width, pinhole.height]
        / size
    )
    picture = to_pinhole(tinted(frame, seen)[0] if seen else frame, scope, pinhole)
    found = {"pinhole": pinhole, "picture": picture, "rim": (rim - 0.5).tolist(), "seen": seen is not None}
    if in_front is None or not in_front.any():
        return found
    covered = to_pinhole(cv2.resize(in_front, small.shape[1::-1]), lens, coarse) > 127
    rows, columns = np.nonzero(np.diff(covered, axis=1, prepend=False, append=False))
    strips = np.column_stack([columns[::2], rows[::2], columns[1::2], rows[::2] + 1]) / np.tile(size, 2)
    return {**found, "in_front": strips.round(4).tolist()}
