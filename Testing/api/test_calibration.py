import re

import cv2
import numpy as np
import pytest
from support.chessboards import LENS, board_pictures, write_boards
from support.projection import pixel_of

from LungReconLib.scope.calibration import read_scope
from LungReconLib.scope.pictures import read_frame, write_picture
from LungReconLib.scope.video import video_writer

BOARD = ("--board", "9x6", "--square", 5)


def test_a_known_lens_is_found_and_bad_views_are_dropped(lungrecon, tmp_path):
    folder = write_boards(tmp_path / "boards")
    picture, pixels = read_frame(folder / "0.png"), LENS.pixels().astype(np.float32)
    write_picture(folder / "zoomed.png", cv2.remap(picture, (pixels - 280) * 1.1 + 280, None, cv2.INTER_LINEAR))
    write_picture(folder / "none.png", 0 * picture)
    for _ in range(2):
        report = lungrecon("calibrate", folder, *BOARD, "-o", tmp_path / "scope.json").out
    scope = read_scope(tmp_path / "scope.json")
    assert scope.matrix == pytest.approx(LENS.matrix, abs=2.5)
    assert pixel_of([0.35, 0.2, 1], scope) == pytest.approx(pixel_of([0.35, 0.2, 1], LENS), abs=1.5)
    assert scope.rim == pytest.approx([324, 236, 290], abs=2)
    assert "Dropped zoomed: the field has moved" in report
    assert "No whole board in none" in report
    assert re.search(r"RMS error 0\.[01]\d px", report) and re.search(r"covered \d\d%", report)
    assert read_frame(tmp_path / "scope.json.coverage.png")[..., 1].max() == 255


def test_a_view_with_misplaced_corners_is_dropped(lungrecon, tmp_path):
    folder, pixels = write_boards(tmp_path / "boards"), LENS.pixels().astype(np.float32)
    pixels[120:360, 200:450, 1] += 3 * np.sin(np.arange(250) / 15)
    write_picture(folder / "3.png", cv2.remap(read_frame(folder / "3.png"), pixels, None, cv2.INTER_LINEAR))
    assert "Dropped 3: its corners are" in lungrecon("calibrate", folder, *BOARD, "-o", tmp_path / "scope.yaml").out
    assert read_scope(tmp_path / "scope.yaml").matrix == pytest.approx(LENS.matrix, abs=2.5)


def test_a_video_is_calibrated_from_its_different_views(lungrecon, tmp_path):
    with video_writer(tmp_path / "board.mp4", 640, 480, 25) as write:
        for n, picture in enumerate(np.repeat(list(board_pictures(8)), 3, axis=0)):
            write(picture, n / 25)
    assert "over 8 views" in lungrecon("calibrate", tmp_path / "board.mp4", *BOARD, "-o", tmp_path / "scope").out
    assert read_scope(tmp_path / "scope").matrix == pytest.approx(LENS.matrix, abs=4)


def test_views_that_cannot_give_a_calibration_are_refused(lungrecon, tmp_path):
    flat, output = write_boards(tmp_path / "flat", count=5, tilt=0), ("-o", tmp_path / "scope.yaml")
    assert "Tilt the board" in lungrecon("calibrate", flat, *BOARD, *output, status=2).err
    assert "inner corners" in lungrecon("calibrate", flat, "--board", "10x7", "--square", 5, *output, status=2).err
    (tmp_path / "scope.yaml").write_text("the hospital's own")
    assert "did not write it" in lungrecon("calibrate", flat, *BOARD, *output, status=2).err


def test_a_real_laparoscope_comes_out_as_with_plain_opencv(lungrecon, shared, tmp_path):
    folder = shared / "real-files/chessboard"
    lungrecon("calibrate", folder, "--board", "14x10", "--square", 3, "-o", tmp_path / "scope.yaml")
    greys = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in folder.glob("*.jpg")]
    corners = [
        cv2.cornerSubPix(x, cv2.findChessboardCorners(x, (14, 10))[1], (11, 11), (-1, -1), (3, 30, 0.001))
        for x in greys
    ]
    board = np.float32([[3 * x, 3 * y, 0] for y in range(10) for x in range(14)])
    plain = cv2.calibrateCamera([board] * 9, corners, (1920, 1080), None, None)[0]
    assert read_scope(tmp_path / "scope.yaml").matrix.diagonal()[:2] == pytest.approx([2000, 2012], rel=0.01)
    assert cv2.FileStorage(str(tmp_path / "scope.yaml"), 0).getNode("rms_error_px").real() <= plain


def test_a_stereo_scopes_baseline_is_found_in_either_order(lungrecon, tmp_path):
    eyes = write_boards(tmp_path / "left"), write_boards(tmp_path / "right", aside=4.2)
    for left, right in (eyes, eyes[::-1]):
        report = lungrecon("calibrate", left, "--right", right, *BOARD, "-o", tmp_path / "stereo.yaml").out
        assert read_scope(tmp_path / "stereo.yaml").right.position == pytest.approx([4.2, 0, 0], abs=0.08)
        assert ("came swapped" in report) == (left is eyes[1])
    stored = cv2.FileStorage(str(tmp_path / "stereo.yaml"), cv2.FILE_STORAGE_READ)
    assert stored.getNode("T").mat().ravel() == pytest.approx([-4.2, 0, 0], abs=0.08)
