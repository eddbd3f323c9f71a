"""The panel, the command line and the Python API give one answer for one input."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import LungReconLib
from LungReconLib.scope.calibration import read_scope, write_scope
from LungReconLib.scope.optics import anchored
from LungReconLib.scope.pictures import read_frame, write_picture


def test_a_zoom_a_changed_field_and_an_instrument_come_out_alike(reopened, lungrecon, case, tmp_path):
    frame, mask = read_frame(case / "frames/003.jpg"), np.array(Image.open(case / "masks/003.png"))
    for name, zoom in (("a", 1), ("b", 0.85), ("c", 1.6)):
        move = cv2.getRotationMatrix2D((260.0, 120.0), 0, zoom)
        write_picture(tmp_path / f"frames/{name}.png", cv2.warpAffine(frame, move, (480, 270), borderMode=1))
    write_scope(tmp_path / "scope.yaml", anchored(read_scope(case / "scope.yaml"), frame))
    reopened.set_scope(scope := tmp_path / "scope.yaml")
    files = sorted((tmp_path / "frames").iterdir())
    reopened.save_patient(tmp_path / "patient")
    lungrecon(
        "estimate", tmp_path / "patient", tmp_path / "frames", "--scope", scope, "--no-overlay", "-o", tmp_path / "out"
    )
    session = LungReconLib.load_patient(tmp_path / "patient").session(scope=scope)
    commands = json.loads((tmp_path / "out/estimates.json").read_text())["frames"]
    assert [x["status"] for x in commands] == ["ok", "ok", "refused"]
    for file, command in zip(files, commands):
        for other in (reopened.estimate(file), session.estimate(file).record()):
            assert other.get("reason") == command.get("reason")
            for name, point in command.get("points", {}).items():
                assert other["points"][name] == pytest.approx(point, abs=0.5)

    mask[150:230, 200:300] = 254
    write_picture(tmp_path / "mask.png", mask)
    assert reopened.estimate(files[0], tmp_path / "mask.png")["status"] == "ok"
    reopened.set_preset("anatomy")
    changed = (np.array(Image.open(reopened.export(tmp_path) / "overlay.png")) != frame).any(axis=2)
    assert not changed[190:224, 206:294].any() and changed[236:250, 206:294].mean() > 0.9
