"""Stereo on real pictures: depth beside a CT's surface, and calibration beside plain OpenCV."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import LUNGRECON, SHARED, run

from LungReconLib.core.config import CONFIG
from LungReconLib.perception.rectification import Rectifier
from LungReconLib.perception.stereo_depth import StereoDepth
from LungReconLib.scope.calibration import read_scope
from LungReconLib.scope.field import clear_part
from LungReconLib.scope.pictures import read_frame

REAL = SHARED / "real-files"

scope = read_scope(REAL / "stereo-pair/stereo.yaml")
eyes = [read_frame(REAL / f"stereo-pair/{eye}.png") for eye in ("left", "right")]
points = np.loadtxt(REAL / "stereo-pair/ct-surface.csv", delimiter=",", skiprows=1)
pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), scope.matrix, scope.distortion)[0][:, 0]
points = points[((pixels >= 0) & (pixels < [scope.width, scope.height])).all(axis=1)]
depth = StereoDepth.of(Rectifier(scope, *map(clear_part, eyes)).rectified(*eyes), CONFIG.stereo)
errors = np.abs(1 / depth.inverse_depths(points / points[:, 2:])[0] - points[:, 2])
print(f"A depth at {np.isfinite(errors).mean():.0%} of {len(points)} points, median {np.nanmedian(errors):.2f} mm off")

with tempfile.TemporaryDirectory() as folder:
    words = REAL / "chessboard", "--right", REAL / "chessboard-right", "--board", "14x10", "--square", 3
    print(run(*LUNGRECON, "calibrate", *words, "-o", Path(folder, "stereo.yaml")))
