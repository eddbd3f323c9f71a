"""The calibration of one frame: rescaled, following the scope's field, or guessed from a field of view."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from LungReconLib.core.camera import Optics, Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.scope.circle import Circle
from LungReconLib.scope.field import Field, field_of

_BARREL, _BARREL_SPREAD, _FOCAL_SPREAD = 0.15, 0.12, 0.08  # rigid scopes range from none to about 0.4
_STILL, _OFF_AXIS = 0.004, 0.06  # in the field's radii: within its measurement, and further than lenses are decentred
_MOST_ZOOM = 2.0
USUAL_FOV = 75.0


class FieldChanged(InputError):
    """The calibration cannot follow. The frame is refused, and others may be good."""


def rescaled(optics: Optics, width: int, height: int) -> Optics:
    if not isinstance(optics, Scope):
        return optics
    if abs(width / optics.width * optics.height - height) > 1:
        raise InputError(
            f"the frame is {width}×{height}, and the calibration is for {optics.width}×{optics.height}. "
            "Give uncropped frames, or their own calibration with --scope."
        )
    return optics.resized(width, height)


def scope_for(frame: Array, optics: Optics, field: Field | None = None) -> Scope:
    optics = rescaled(optics, frame.shape[1], frame.shape[0])
    field = field or field_of(frame)
    if not isinstance(optics, Scope):
        return _guessed(optics, field)
    return _following(optics, field.circle) if len(field.outline) else optics


def plain_scope(frame: Array, optics: Optics) -> Scope:
    """Good enough to show a frame that gets no overlay, whatever its field."""
    with suppress(InputError):
        if isinstance(found := rescaled(optics, frame.shape[1], frame.shape[0]), Scope):
            return found
    return _guessed(USUAL_FOV if isinstance(optics, Scope) else optics, field_of(frame))


def _guessed(degrees: float, field: Field) -> Scope:
    """The angle spans the circular field or, if no rim shows, the diagonal between any black bars."""
    (height, width), corners = (
        field.shape,
        field.between_bars if len(field.outline) else np.array([(0, 0), field.shape[::-1]]),
    )
    circle = field.circle or Circle(corners.mean(axis=0), np.full(2, np.hypot(*(np.ptp(corners, axis=0) + 1)) / 2))
    reach = np.tan(np.radians(degrees / 2))
    barrel = min(_BARREL, 0.4 / reach**2)  # so that a very wide lens's picture still grows out to its rim
    (fx, fy), (x, y) = circle.radii * (1 + barrel * reach**2) / reach, circle.centre
    return Scope(width, height, np.array([[fx, 0, x], [0, fy, y], [0, 0, 1]]), barrel * np.eye(8)[5], guessed=True)


def _following(scope: Scope, circle: Circle | None) -> Scope:
    """Turning the scope on its camera moves the whole image, and zooming scales it; the rim shows by how much."""
    if scope.rim is None:
        if circle is None or np.linalg.norm((circle.centre - scope.matrix[:2, 2]) / circle.radii) < _OFF_AXIS:
            return scope
        return replace(_moved(scope, scope.matrix[:2, 2], circle.centre, 1), guessed=True)
    centre, radius = scope.rim[:2], scope.rim[2]
    if circle is None:
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * [scope.width, scope.height]
        if radius and np.linalg.norm(corners - centre, axis=1).max() > 1.15 * radius:
            raise FieldChanged("the field's rim showed at calibration, and does not now: zoom out, or calibrate again")
        return scope
    if not radius or not 1 / _MOST_ZOOM < circle.radii[0] / radius < _MOST_ZOOM:
        raise FieldChanged("the scope's field has another size than at calibration: zoom back, or calibrate again")
    if np.abs(np.append(circle.centre, circle.radii[0]) - scope.rim).max() < _STILL * radius:
        return scope
    return _moved(scope, centre, circle.centre, circle.radii[0] / radius)


def _moved(scope: Scope, before: Array, after: Array, zoom: float) -> Scope:
    x, y = after - zoom * before
    return replace(scope, matrix=np.array([[zoom, 0, x], [0, zoom, y], [0, 0, 1]]) @ scope.matrix, rim=None)


def anchored(optics: Optics, frame: Array) -> Optics:
    """A calibration that does not record the field is taken to hold for a video's first, which later ones follow."""
    if not isinstance(optics, Scope) or optics.rim is not None or (circle := field_of(frame).circle) is None:
        return optics
    return replace(scope_for(frame, optics), rim=np.append(circle.centre, circle.radii[0]))


def rivals_of(scope: Scope) -> list[Scope]:
    """One standard deviation away, in each way in which a guessed calibration may be wrong."""
    if not scope.guessed:
        return []
    distortion = np.pad(scope.distortion, (0, max(8 - len(scope.distortion), 0)))
    centre = scope.matrix[:2, 2]
    distortion[5] -= _BARREL_SPREAD
    return [_moved(scope, centre, centre, 1 + _FOCAL_SPREAD), replace(scope, distortion=distortion)]
