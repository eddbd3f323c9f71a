"""The worker's steps on one frame."""

from collections.abc import Sequence
from dataclasses import astuple, replace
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
from LungReconLib.core.measures import CutMargin
from LungReconLib.core.messages import Drawing, Estimated, FrameView, SessionSource, ShownFrame
from LungReconLib.core.roles import IGNORED
from LungReconLib.networks.prediction import shipped_predictor
from LungReconLib.rendering.previews import Segmentation, tinted
from LungReconLib.scope.field import rim_of, shrunk
from LungReconLib.scope.lens import distorted, pinhole_pixels, to_pinhole, undistorted_scope
from LungReconLib.scope.optics import plain_scope, scope_for
from LungReconLib.scope.pictures import write_picture
from LungReconLib.scope.stereo import Packing
from LungReconLib.worker.lung import loaded_patient, shape, viewer_for
from LungReconLib.worker.outlines import pairs_in, remember
from LungReconLib.worker.server import progress

_COARSE, _SHOWN_SIZE, MOVING_SIZE = 400, 1920, 960  # pixels: no view has more than the second


def new_session(source: SessionSource) -> Session:
    tuned = _fine_tuned(source.patient, source.outlined)
    session = Session(tuned.estimator, tuned.viewer, source.optics)
    session.study = source.study
    return session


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
    right: Array | None,
    stereo: str | None,
) -> Estimated:
    """With a mask, the frames that have been learned from are written to `outlined`, together with this one."""
    count = 0 if mask is None or stereo else remember(source.outlined, frame, mask, outlined)
    session = new_session(replace(source, outlined=outlined) if count else source)
    session.viewer = viewer_for(drawing)
    return Estimated(
        view_of(session.estimate(frame, mask, landmarks, None, right, stereo), source.optics, drawing), count
    )


def align_by_hand(drawing: Drawing, frame: Array, optics: Optics, start: Estimate) -> FrameView:
    return view_of(Result("", start, frame, scope_for(frame, optics), viewer_for(drawing)), optics, drawing)


def _lens(frame: ShownFrame) -> Scope:
    return frame.scope or scope_for(frame.pixels, frame.optics)


def mask_of(drawing: Drawing, frame: ShownFrame, estimate: Estimate) -> Array:
    return viewer_for(drawing).mask(frame.pixels, _lens(frame), estimate)


def _result_of(drawing: Drawing, frame: ShownFrame, outcome: Estimate | Refusal, scope: Scope | None) -> Result:
    """As the view shows it, with its lens and its instruments."""
    mask, packing = _covered_by(frame.in_front, scope) if scope else None, frame.packing and Packing(*frame.packing)
    predictor = shipped_predictor() if scope and frame.right is not None else None
    result = Result(frame.name, outcome, frame.pixels, scope, viewer_for(drawing), predictor, mask, frame.right)
    return replace(result, packing=packing or None)


def redraw(drawing: Drawing, frame: ShownFrame, estimate: Estimate) -> FrameView:
    return view_of(_result_of(drawing, frame, estimate, _lens(frame)), frame.optics, drawing, moving=False)


def pixels_of(frame: ShownFrame, rays: Array) -> Array:
    return distorted(_lens(frame), rays[:, :2] / rays[:, 2:])


def ruler(drawing: Drawing, frame: ShownFrame, ends: Array) -> list[float]:
    return list(_result_of(drawing, frame, Refusal(""), _lens(frame)).ruler(*ends))


def cut_margins(drawing: Drawing, frame: ShownFrame, estimate: Estimate, ends: Array) -> dict[str, CutMargin]:
    return _result_of(drawing, frame, estimate, _lens(frame)).cut_margins(*ends)


def export(drawing: Drawing, frame: ShownFrame, outcome: Estimate | Refusal, folder: Path) -> None:
    """A refused frame comes as the view has it."""
    result = _result_of(drawing, frame, outcome, _lens(frame) if isinstance(outcome, Estimate) else None)
    pictures = {"overlay.png" if result.scope else "refused.png": result}
    pictures |= {"overlay-right.png": result.right_eye} if result.right_eye and not result.packing else {}
    for file, eye in pictures.items():
        write_picture(folder / file, eye.overlay())
    method = loaded_patient(drawing.patient).settings.method if drawing.patient else "by hand"
    write_json(folder / ESTIMATES, result.viewer.index(method, folder, list(pictures), [result.record()]))


def view_of(
    result: Result, optics: Optics, drawing: Drawing, moving: bool = True, size: int = _SHOWN_SIZE
) -> FrameView:
    """With its overlay and instruments, or with what was seen. Without `moving`, the 3D models keep their shape."""
    assert result.frame is not None
    outcome, shown = result.outcome, shrunk(result.frame, size)
    view = bare_view(shown, result.scope or plain_scope(result.frame, optics), outcome, result.seen, result.small[1])
    if result.right is not None:
        view = replace(
            view, frame=result.frame, right=result.right, packing=astuple(x) if (x := result.packing) else None
        )
    if isinstance(outcome, Refusal):
        return view
    in_front = [] if result.instruments is None else _strips(result.instruments, view.scope)
    view = replace(view, shape=shape(drawing, outcome, moving), in_front=in_front)
    if outcome.by_hand:  # which Slicer draws itself, as the sliders move
        return view
    lens = view.scope.resized(*shown.shape[1::-1])
    drawn = to_pinhole(result.drawn(shown, lens), lens, view.pinhole)
    nodules = {name: x.record(outcome.world_to_camera) for name, x in result.nodules.items()}
    return replace(view, drawn=drawn, captions=result.captions[1:], nodules=nodules)


def bare_view(
    shown: Array, scope: Scope, outcome: Estimate | Refusal, seen: Segmentation | None, field: Array
) -> FrameView:
    """`shown` and its `field` may be smaller than the scope's frame."""
    pinhole = undistorted_scope(lens := scope.resized(*shown.shape[1::-1]))
    coarse = _coarse(pinhole)
    rim = rim_of(to_pinhole(field.view(np.uint8), scope.resized(*field.shape[::-1]), coarse))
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
