"""The worker's steps on one frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from LungReconLib.api.result import Result
from LungReconLib.api.session import Session
from LungReconLib.api.viewer import ESTIMATES
from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.files import write_json
from LungReconLib.core.geometry import Array
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.messages import Drawing, Estimated, FrameView, SessionSource, ShownFrame
from LungReconLib.core.roles import IGNORED
from LungReconLib.rendering.previews import Segmentation, tinted
from LungReconLib.scope.field import lit_part, rim_of, shrunk
from LungReconLib.scope.lens import pinhole_pixels, to_pinhole, undistorted_scope
from LungReconLib.scope.optics import plain_scope, scope_for
from LungReconLib.scope.pictures import write_picture
from LungReconLib.worker.lung import loaded_patient, shape, viewer_for
from LungReconLib.worker.outlines import pairs_in, remember
from LungReconLib.worker.server import progress

_COARSE, _SHOWN_SIZE = 400, 1920  # pixels: no view has more than the second


def new_session(source: SessionSource) -> Session:
    tuned = _fine_tuned(source.patient, source.outlined)
    return Session(tuned.estimator, tuned.viewer, source.optics)


@lru_cache(1)
def _fine_tuned(patient: Path, outlined: Path | None) -> Session:
    session = loaded_patient(patient).session(progress=progress)
    session.fine_tune(pairs_in(outlined))
    return session


def estimate(
    source: SessionSource,
    drawing: Drawing,
    frame: Array,
    mask: Path | Array | None,
    landmarks: Sequence[Landmark],
    outlined: Path,
) -> Estimated:
    """With a mask, the frames that have been learned from are written to `outlined`, together with this one."""
    count = 0 if mask is None else remember(source.outlined, frame, mask, outlined)
    session = new_session(replace(source, outlined=outlined) if count else source)
    result = session.estimate(frame, mask, landmarks)
    return Estimated(view_of(result, source.optics, drawing), count)


def align_by_hand(drawing: Drawing, frame: Array, optics: Optics, start: Estimate) -> FrameView:
    return view_of(Result("", start, frame, scope_for(frame, optics), viewer_for(drawing)), optics, drawing)


def _lens(frame: ShownFrame) -> Scope:
    return frame.scope or scope_for(frame.pixels, frame.optics)


def mask_of(drawing: Drawing, frame: ShownFrame, estimate: Estimate) -> Array:
    return viewer_for(drawing).mask(frame.pixels, _lens(frame), estimate)


def export(drawing: Drawing, frame: ShownFrame, outcome: Estimate | Refusal, folder: Path) -> None:
    """As the view shows it, with its lens and its instruments. A refused frame comes as the view has it."""
    viewer, scope = viewer_for(drawing), _lens(frame) if isinstance(outcome, Estimate) else None
    mask = _covered_by(frame.in_front, scope) if scope else None
    result = Result(frame.name, outcome, frame.pixels, scope, viewer, mask=mask)
    write_picture(folder / (file := "overlay.png" if scope else "refused.png"), result.overlay())
    method = loaded_patient(drawing.patient).settings.method if drawing.patient else "by hand"
    write_json(folder / ESTIMATES, viewer.index(method, folder, [file], [result.record()]))


def view_of(result: Result, optics: Optics, drawing: Drawing, shown: Sequence[float] = ()) -> FrameView:
    """With its shape and instruments, or with what was seen. `shown` are the coefficients that the models have now."""
    assert result.frame is not None
    seen, outcome = result.seen, result.outcome
    view = bare_view(result.frame, result.scope or optics, outcome, seen)
    if isinstance(outcome, Refusal):
        return view
    in_front = [] if result.instruments is None else _strips(result.instruments, view.scope)
    return replace(view, shape=shape(drawing, outcome, shown), in_front=in_front)


def bare_view(frame: Array, optics: Optics, outcome: Estimate | Refusal, seen: Segmentation | None = None) -> FrameView:
    scope, shown, small = plain_scope(frame, optics), shrunk(frame, _SHOWN_SIZE), shrunk(frame, _COARSE)
    pinhole = undistorted_scope(lens := scope.resized(*shown.shape[1::-1]))
    coarse = _coarse(pinhole)
    rim = rim_of(to_pinhole(lit_part(small).view(np.uint8), scope.resized(*small.shape[1::-1]), coarse))
    rim = (rim + 0.5) * [pinhole.width / coarse.width, pinhole.height / coarse.height] - 0.5
    picture = to_pinhole(tinted(shown, seen)[0] if seen else shown, lens, pinhole)
    return FrameView(scope, pinhole, picture, rim, outcome, seen=bool(seen))


def _coarse(pinhole: Scope) -> Scope:
    return pinhole.resized(_COARSE, _COARSE * pinhole.height // pinhole.width)


def _strips(instruments: Array, scope: Scope) -> list[list[float]]:
    if not instruments.any():
        return []
    coarse = _coarse(undistorted_scope(scope))
    covered = to_pinhole(instruments, scope.resized(*instruments.shape[::-1]), coarse) > 127
    rows, columns = np.nonzero(np.diff(covered, axis=1, prepend=False, append=False))
    strips = np.column_stack([columns[::2], rows[::2], columns[1::2], rows[::2] + 1])
    return (strips / (covered.shape[::-1] * 2)).round(4).tolist()


def _covered_by(strips: Sequence[Sequence[float]], scope: Scope) -> Array:
    """A mask of the frame."""
    coarse = _coarse(undistorted_scope(scope))
    covered = np.zeros((coarse.height, coarse.width), np.uint8)
    for left, top, right, bottom in np.rint(np.reshape(strips, (-1, 4)) * (covered.shape[::-1] * 2)).astype(int):
        covered[top:bottom, left:right] = IGNORED
    return cv2.remap(covered, pinhole_pixels(scope, coarse), None, cv2.INTER_NEAREST)
