"""Where in the picture a calibration has seen the chessboard."""

from collections.abc import Sequence

import cv2
import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import COLOURS
from LungReconLib.scope.chessboard import Sighting


def coverage_picture(sightings: Sequence[Sighting], width: int) -> Array:
    """Every corner, over the dimmed field."""
    picture = cv2.resize(np.max([x.picture for x in sightings], axis=0) // 3, None, fx=2, fy=2)
    for corner in np.vstack([x.corners for x in sightings]) * picture.shape[1] / width:
        cv2.circle(picture, np.rint(corner).astype(int).tolist(), 2, COLOURS["tumor"], -1, cv2.LINE_AA)
    return picture
