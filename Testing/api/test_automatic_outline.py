"""`outline` with no click, which needs none of the published models."""

import numpy as np
from PIL import Image

from LungReconLib.core.camera import View
from LungReconLib.core.roles import is_lung
from LungReconLib.scope.pictures import read_frame, write_picture
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_files import SCOPE
from LungReconLib.simulation.phantom_frames import PhantomScope


def test_frames_are_outlined_and_each_mask_has_a_coloured_preview(lungrecon, case, tmp_path):
    out = tmp_path / "out"
    printed = lungrecon("outline", case / "frames", "--weights", tmp_path / "none", "-o", out)
    assert "8, of which 0 doubtful" in printed.out
    for file in (case / "masks").iterdir():
        true, found = np.array(Image.open(file)), np.array(Image.open(out / file.name))
        assert 2 * (is_lung(true) & is_lung(found)).sum() / (is_lung(true).sum() + is_lung(found).sum()) > 0.95
        assert ((found == 255) == (true == 255)).mean() > 0.99
        change = read_frame(out / f"{file.stem}.preview.jpg").astype(int) - read_frame(case / f"frames/{file.stem}.jpg")
        assert np.median((change[..., 2] - change[..., 0])[is_lung(true)]) > 30
        assert np.median(np.abs(change[true == 0])) < 6
    write_picture(out / "002.png", clicked := 0 * true, signed=True)
    assert "made with your help" in lungrecon("outline", case / "frames", "-o", out).err
    assert np.array_equal(Image.open(out / "002.png"), clicked)
    Image.new("RGB", (8, 8)).save(out / "003.preview.jpg")
    assert "did not write it" in lungrecon("outline", case / "frames", "-o", out, status=2).err


class Emptied(Phantom):
    def collapsed(self, points, lobe):
        return 0.01 * points + [40, 0, 90]


def test_the_outline_of_a_phantoms_diaphragm_alone_is_doubtful(lungrecon, tmp_path):
    view = View(np.array([120.0, 0, -15]), np.array([95.0, 10, -95]), np.array([1.0, 0, 0]))
    frame, true = PhantomScope(Emptied(spacing=3), SCOPE.resized(480, 270), 200).picture(view.world_to_camera())
    assert is_lung(true).mean() < 0.02
    write_picture(tmp_path / "frame.png", frame)
    assert "is doubtful" in lungrecon("outline", tmp_path / "frame.png", "-o", tmp_path / "mask.png").err
    assert (tmp_path / "mask.png").exists()


def test_all_but_one_real_frame_of_the_liver_are_doubtful_or_without_lung(lungrecon, shared, tmp_path):
    for path in (shared / "real-files/liver-frames").glob("op*[0-9].png"):
        write_picture(tmp_path / "frames" / path.name, read_frame(path))
    lungrecon("outline", tmp_path / "frames", "-o", tmp_path / "out")
    assert len(list((tmp_path / "out").rglob("*.png"))) == 21
    assert sum(is_lung(np.array(Image.open(file))).any() for file in (tmp_path / "out").glob("*.png")) <= 1
