"""The worker's steps on one frame."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from LungReconLib.core.camera import Optics, Scope, optics_to_json
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.files import write_json
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.roles import IGNORED
from LungReconLib.worker.lung import Content, LungSteps
from LungReconLib.worker.sessions import loaded_patient, new_session

if TYPE_CHECKING:
    from LungReconLib.api.result import Result

_COARSE, _SHOWN_SIZE = 400, 1920  # pixels: no view has more than the second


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
        from LungReconLib.scope.optics import scope_for

        if patient is None:
            return for_view(frame, scope_for(frame, optics), None)
        session = new_session(patient, outlined, optics, self.progress)
        result = session.estimate(frame, mask, landmarks)
        return {**for_view(frame, result.scope or optics, result), "anchored": optics_to_json(session.optics)}

    def keep_example(
        self,
        lung: Content,
        patient: Path | None,
        frame: Array,
        optics: Optics,
        scope: Scope | None,
        estimate: Estimate,
        folder: Path,
    ) -> Path:
        from LungReconLib.scope.optics import scope_for
        from LungReconLib.storage.examples import keep_example

        mask = self._viewer(self._plan(lung, patient), "", {}).mask(frame, scope or scope_for(frame, optics), estimate)
        return keep_example(folder, frame, mask)

    def export(
        self,
        lung: Content,
        patient: Path | None,
        label: str,
        name: str,
        frame: Array,
        optics: Optics,
        scope: Scope | None,
        outcome: Estimate | Refusal,
        in_front: Sequence[Sequence[float]],
        margins_mm: Mapping[str, float],
        hidden: Sequence[Sequence[str]],
        folder: Path,
    ) -> None:
        """As the view shows it, with its lens and its instruments. A refused frame comes as the view has it."""
        from LungReconLib.api.result import Result
        from LungReconLib.api.viewer import ESTIMATES
        from LungReconLib.scope.optics import scope_for
        from LungReconLib.scope.pictures import write_picture

        viewer = self._viewer(self._plan(lung, patient), label, margins_mm, hidden)
        scope = scope or scope_for(frame, optics) if isinstance(outcome, Estimate) else None
        result = Result(name, outcome, frame, scope, viewer, mask=_covered_by(in_front, scope) if scope else None)
        write_picture(folder / (file := "overlay.png" if scope else "refused.png"), result.overlay())
        method = loaded_patient(patient, self.progress).settings.method if patient else "by hand"
        write_json(folder / ESTIMATES, viewer.index(method, folder, [file], [result.record()]))


def for_view(frame: Array, optics: Optics, result: "Result | None") -> dict[str, Any]:
    """The frame without its distortion, its field's rim, and the result with its instruments or with what was seen."""
    import cv2

    from LungReconLib.rendering.previews import tinted
    from LungReconLib.scope.field import lit_part, rim_of, shrunk
    from LungReconLib.scope.lens import to_pinhole, undistorted_scope
    from LungReconLib.scope.optics import plain_scope

    scope, shown, small = plain_scope(frame, optics), shrunk(frame, _SHOWN_SIZE), shrunk(frame, _COARSE)
    lens, small_lens = (scope.resized(*x.shape[1::-1]) for x in (shown, small))
    pinhole, coarse = undistorted_scope(lens), _coarse(scope)
    size, seen = np.array([coarse.width, coarse.height]), result and result.seen
    rim = (rim_of(to_pinhole(lit_part(small).view(np.uint8), small_lens, coarse)) + 0.5) / size
    found = {
        "scope": scope.to_json(),
        "pinhole": pinhole,
        "picture": to_pinhole(tinted(shown, seen)[0] if seen else shown, lens, pinhole),
        "rim": (rim * [pinhole.width, pinhole.height] - 0.5).tolist(),
        "seen": bool(seen),
        "result": result and result.outcome,
    }
    if result is None or result.instruments is None or not result.instruments.any():
        return found
    covered = to_pinhole(cv2.resize(result.instruments, small.shape[1::-1]), small_lens, coarse) > 127
    rows, columns = np.nonzero(np.diff(covered, axis=1, prepend=False, append=False))
    strips = np.column_stack([columns[::2], rows[::2], columns[1::2], rows[::2] + 1]) / np.tile(size, 2)
    return {**found, "in_front": strips.round(4).tolist()}


def _coarse(scope: Scope) -> Scope:
    from LungReconLib.scope.lens import undistorted_scope

    pinhole = undistorted_scope(scope)
    return pinhole.resized(_COARSE, _COARSE * pinhole.height // pinhole.width)


def _covered_by(strips: Sequence[Sequence[float]], scope: Scope) -> Array:
    """A mask of the frame, from the strips that `for_view` made."""
    import cv2

    from LungReconLib.scope.lens import pinhole_pixels

    coarse = _coarse(scope)
    covered = np.zeros((coarse.height, coarse.width), np.uint8)
    for left, top, right, bottom in np.rint(np.reshape(strips, (-1, 4)) * (covered.shape[::-1] * 2)).astype(int):
        covered[top:bottom, left:right] = IGNORED
    return cv2.remap(covered, pinhole_pixels(scope, coarse), None, cv2.INTER_NEAREST)
