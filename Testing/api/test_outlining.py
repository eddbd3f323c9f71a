import cv2
import numpy as np
import pytest
from PIL import Image
from support.clicks import clicks_for

from LungReconLib.core.roles import Click, is_lung
from LungReconLib.evaluation.truth import outline_px
from LungReconLib.networks.prediction import shipped_predictor
from LungReconLib.networks.pretrained import Pretrained
from LungReconLib.perception.automatic import automatic_outline
from LungReconLib.perception.clicks import Clicker
from LungReconLib.perception.segments import Parsed
from LungReconLib.scope.pictures import read_frame, write_picture

pytestmark = pytest.mark.usefixtures("pretrained")


def opened(path):
    return np.array(Image.open(path))


def words(clicks):
    return [word for role, x, y in clicks for word in ("--click", f"{role}:{x},{y}")]


def test_a_few_clicks_give_lobes_with_crisp_borders_and_a_further_one_corrects(case):
    frame, true = read_frame(case / "frames/002.jpg"), opened(case / "masks/002.png")
    gauze = cv2.circle(np.zeros_like(true), (300, 200), 30, 1, -1) > 0
    frame[gauze] = np.random.default_rng(0).integers(190, 230, (gauze.sum(), 1))
    clicker = Clicker(Parsed(frame, Pretrained(None)), shipped_predictor())
    clicks = [Click(*x) for x in clicks_for(np.where(gauze, 255, true), 3)]
    mask = clicker.mask([*clicks, Click("ignore", 300, 200)])
    assert (mask == true)[~gauze].mean() > 0.93
    assert (mask[gauze] == 254).mean() > 0.9
    assert outline_px(mask, true) < 1.5
    assert clicker.mask([*clicks, Click("lower", 300, 200)])[200, 300] == 3


def test_a_click_mends_its_own_region_and_further_clicks_bound_it(case):
    frame, true = read_frame(case / "frames/002.jpg"), opened(case / "masks/002.png")
    parsed = Parsed(frame, Pretrained(None))
    clicker, automatic = Clicker(parsed, shipped_predictor()), automatic_outline(parsed, shipped_predictor()).mask
    wall, *lobes = clicks_for(true, 1)
    assert (clicker.mask([Click(*wall)]) == automatic).mean() > 0.98
    for _, x, y in lobes:
        own, others = true == true[y, x], is_lung(true) & (true != true[y, x])
        if others.sum() > own.sum():
            alone = clicker.mask([Click("lower", x, y)])
            assert (alone[own] == 3).mean() > 0.9 and (alone[others] == 4).mean() > 0.5
            rest = [Click("lung", *click[1:]) for click in lobes if tuple(click[1:]) != (x, y)]
            named, denied = (clicker.mask([Click(role, x, y), *rest]) for role in ("lower", "wall"))
            assert (named[own] == 3).mean() > 0.5 and (named[others] == 4).mean() > 0.7
            assert (denied[own] == 0).mean() > 0.5 and is_lung(denied[others]).mean() > 0.7


def test_one_clicked_frame_teaches_the_rest_and_is_kept_without_its_text(lungrecon, case, tmp_path):
    for name in ("001", "004", "006"):
        frame = read_frame(case / f"frames/{name}.jpg")
        cv2.putText(frame, "DOE Jane 1961", (5, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1)
        write_picture(tmp_path / f"frames/{name}.png", frame)
    write_picture(tmp_path / "frames/dark.png", 0 * frame)
    write_picture(tmp_path / "frames/other.png", np.random.default_rng(0).integers(90, 160, frame.shape, np.uint8))
    clicks, out = words(clicks_for(opened(case / "masks/004.png"))), tmp_path / "out"
    printed = lungrecon(
        "outline", tmp_path / "frames", "--frame", "004", *clicks, "--keep", tmp_path / "kept", "-o", out
    )
    for name in ("001", "004", "006"):
        assert (is_lung(opened(out / f"{name}.png")) == is_lung(opened(case / f"masks/{name}.png"))).mean() > 0.96
    assert "Left out dark" in printed.err and "The outline of other is doubtful" in printed.err
    expected = {f"{name}{end}" for name in ("001", "004", "006", "other") for end in (".png", ".preview.jpg")}
    assert {x.name for x in out.rglob("*")} == {*expected, "doubtful"}
    assert not (out / "other.png").exists()
    assert not opened(tmp_path / "kept-unchecked/example.png")[15:35, :110].any()
    assert [x.name for x in (tmp_path / "kept").rglob("*.*")] == ["example.png"] and "Look at" in printed.err
    (tmp_path / "kept-unchecked/example.png").rename(tmp_path / "kept/frames/example.png")

    lungrecon("outline", tmp_path / "frames/006.png", "--examples", tmp_path / "kept", "-o", out)
    assert (is_lung(opened(out / "006.png")) == is_lung(opened(case / "masks/006.png"))).mean() > 0.96
    Image.fromarray(opened(out / "006.png")[::-1]).save(out / "006.png")
    again = ("outline", tmp_path / "frames/006.png", "--examples", tmp_path / "kept", "-o", out)
    assert "did not write it" in lungrecon(*again, status=2).err


def test_wrong_requests_are_named_and_nothing_is_downloaded_unasked(lungrecon, case, tmp_path):
    start = ("outline", case / "frames/000.jpg", "-o", tmp_path / "mask.png")
    assert "outside the frame of 480×270" in lungrecon(*start, "--click", "lung:100,400", status=2).err
    assert "--download" in lungrecon(*start, "--click", "lung:1,1", "--weights", tmp_path / "none", status=2).err
    assert not list(tmp_path.iterdir())


def test_the_readiness_check_passes_offline_and_names_what_is_missing(lungrecon, fitted, tmp_path):
    assert lungrecon("check", fitted).out.count(": ok, ") == 4
    assert "Outlining: FAILED" in lungrecon("check", "--weights", tmp_path, status=2).out


def test_real_liver_is_outlined_from_six_clicks(lungrecon, shared, tmp_path):
    folder = shared / "real-files/liver-frames"
    labels = opened(folder / "opC_a5_mask.png")
    clicks = words(clicks_for(np.select([labels == 2, labels == 0], [1, 255]), 3))
    lungrecon("outline", folder / "opC_a5.png", *clicks, "-o", tmp_path / "mask.png")
    found = is_lung(opened(tmp_path / "mask.png"))
    assert 2 * (found & (labels == 2)).sum() / (found.sum() + (labels == 2).sum()) > 0.9
