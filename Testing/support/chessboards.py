"""A chessboard of 9×6 inner corners and 5 mm squares, through a known lens."""

import cv2
import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.scope.pictures import write_picture

LENS = Scope(640, 480, np.array([[520.0, 0, 328], [0, 560, 232], [0, 0, 1]]), np.array([-0.25, 0.07, 0, 0, 0]))


def board_pictures(count=10, tilt=0.45, aside=0.0):
    rays = cv2.undistortPoints(LENS.pixels().reshape(-1, 1, 2), LENS.matrix, LENS.distortion).reshape(-1, 2)
    field = np.linalg.norm((LENS.pixels() - [324, 236]) / [1, 560 / 520], axis=2) < 290
    for turn in np.linspace(0, 2 * np.pi, count, endpoint=False):
        way = np.array([np.cos(turn), np.sin(turn), 0])
        rotation = cv2.Rodrigues(tilt * way + [0, 0, 0.1 * way[0]])[0]
        origin = 12 * way + [-aside, 0, 85] - rotation @ [20, 12.5, 0]
        u, v, w = (
            np.linalg.inv(np.column_stack([rotation[:, :2], origin])) @ np.column_stack([rays, np.ones(len(rays))]).T
        )
        u, v = u / w / 5, v / w / 5
        squares = np.tanh(8 * np.sin(np.pi * u)) * np.tanh(8 * np.sin(np.pi * v))
        grey = np.where((u > -1) & (u < 9) & (v > -1) & (v < 6), 125 - 95 * squares, 220).reshape(480, 640)
        yield (grey * field).astype(np.uint8)[..., None].repeat(3, axis=2)


def write_boards(folder, **options):
    for n, picture in enumerate(board_pictures(**options)):
        write_picture(folder / f"{n}.png", picture)
    return folder
