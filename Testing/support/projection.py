"""OpenCV's projection: the independent answer to where a point in the camera's frame is seen."""

import cv2
import numpy as np


def pixel_of(point, scope):
    pixels, _ = cv2.projectPoints(np.array([point], float), np.zeros(3), np.zeros(3), scope.matrix, scope.distortion)
    return pixels.ravel()
