import cv2
import numpy as np
import pytest
from PIL import Image

from LungReconLib.core.errors import InputError
from LungReconLib.scope.pictures import example_files, masks_for, pictures_in, read_frame, read_mask

FRAME = cv2.circle(np.zeros((90, 160, 3), np.uint8), (80, 45), 60, (200, 80, 70), -1)
OUTSIDE = FRAME[..., 0] == 0
LUNG = ~OUTSIDE & (np.arange(90)[:, None] > 50)


def mask_from(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "mask.png")
    return read_mask(tmp_path / "mask.png", FRAME)


@pytest.mark.parametrize("values", [LUNG, LUNG.astype(np.uint8), LUNG * np.uint8(255), LUNG.astype(np.uint16)])
def test_a_two_valued_mask_is_lung_against_wall(tmp_path, values):
    assert (mask_from(tmp_path, values) == 4 * LUNG).all()


def test_unless_its_255_is_the_dark_border(tmp_path):
    assert (mask_from(tmp_path, OUTSIDE * np.uint8(255)) == 255 * OUTSIDE).all()


def test_a_palette_mask_is_read_by_its_indices(tmp_path):
    values = (LUNG * 3 + OUTSIDE * 255).astype(np.uint8)
    image = Image.fromarray(values)
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    image.save(tmp_path / "mask.png")
    assert (read_mask(tmp_path / "mask.png", FRAME) == values).all()


@pytest.mark.parametrize(("values", "cause"), [(LUNG * np.uint8(128), "value 128"), (LUNG[:50], "160×50")])
def test_a_mask_that_could_be_misread_is_refused(tmp_path, values, cause):
    with pytest.raises(InputError, match=f"mask.png.*{cause}"):
        mask_from(tmp_path, values)


def test_red_stays_red_and_up_stays_up(tmp_path):
    picture = FRAME.copy()
    picture[:20] = (0, 0, 255)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(picture)).save(tmp_path / "turned.png", exif=exif)
    cv2.imwrite(str(tmp_path / "deep.png"), picture[..., ::-1] * np.uint16(257))
    cv2.imwrite(str(tmp_path / "alpha.png"), cv2.cvtColor(picture, cv2.COLOR_RGB2BGRA))
    assert all((read_frame(path) == picture).all() for path in pictures_in(tmp_path).values())


def test_pictures_are_found_among_stray_files_and_need_distinct_names(tmp_path):
    for name in ("b.PNG", "a.jpg", "._a.jpg", "Thumbs.db"):
        (tmp_path / name).write_text("not a picture")
    assert list(pictures_in(tmp_path)) == ["a", "b"]
    with pytest.raises(InputError, match=r"a\.jpg: cannot be read"):
        read_frame(tmp_path / "a.jpg")
    (tmp_path / "a.png").touch()
    with pytest.raises(InputError, match="same name"):
        pictures_in(tmp_path)


def test_examples_are_found_anywhere_in_a_tree(cohort, tmp_path):
    assert len(example_files(cohort)) == 15
    with pytest.raises(InputError, match="no example"):
        example_files(tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_a_deep_picture_is_as_bright_as_its_twin(tmp_path, suffix, bits):
    glinting = cv2.circle(FRAME.copy(), (80, 45), 2, (255, 255, 255), -1)
    for twin in (glinting, glinting[..., :1]):
        cv2.imwrite(str(path := tmp_path / f"a{suffix}"), twin[..., ::-1].astype(np.uint16) << bits - 8)
        assert (read_frame(path) == twin).all()


@pytest.mark.parametrize("dimming", [3, 5, 12, 40, 100])
def test_a_dim_deep_picture_stays_dim(tmp_path, dimming):
    cv2.imwrite(str(tmp_path / "a.png"), FRAME[..., ::-1] * np.uint16(257) // dimming)
    assert read_frame(tmp_path / "a.png") == pytest.approx(FRAME / dimming, abs=1)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".webp"])
def test_every_exif_orientation_is_opencvs(tmp_path, suffix, orientation):
    exif, picture = Image.Exif(), FRAME.copy()
    exif[0x0112], picture[:30, :60] = orientation, (0, 0, 255)
    Image.fromarray(picture).save(path := tmp_path / f"a{suffix}", exif=exif)
    Image.fromarray(picture).save(tmp_path / "a.png", exif=exif)
    assert cv2.absdiff(read_frame(path), cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_COLOR_RGB)).mean() < 3


def test_grey_palette_and_clear_pixels(tmp_path):
    white_and_clear = np.dstack([np.where(OUTSIDE[..., None], 255, FRAME), 200 * ~OUTSIDE]).astype(np.uint8)
    twins = [
        (Image.fromarray(FRAME[..., 0]), FRAME[..., :1]),
        (Image.fromarray(FRAME).quantize(4), FRAME),
        (Image.fromarray(white_and_clear), FRAME),
        (Image.fromarray(np.dstack([FRAME, 0 * FRAME[..., 0]])), FRAME),  # an alpha channel that was never filled
    ]
    for image, twin in twins:
        image.save(tmp_path / "a.png")
        assert (read_frame(tmp_path / "a.png") == twin).all()


def test_a_mask_whose_values_went_into_its_palette_is_read_by_them(tmp_path):
    values = np.array([255, 3, 0], np.uint8)
    image = Image.fromarray(indices := np.select([OUTSIDE, LUNG], [0, 1], 2).astype(np.uint8))
    image.putpalette(values.repeat(3).tolist())
    image.save(tmp_path / "mask.png")
    assert (read_mask(tmp_path / "mask.png", FRAME) == values[indices]).all()


def test_a_mask_finds_its_frame_whatever_the_case_and_accents(tmp_path):
    for name in ("Re\u0301section.PNG", "b.png"):
        (tmp_path / name).touch()
    (tmp_path / "c.png").mkdir()
    found = masks_for(["r\u00e9section", "B", "b", "c"], tmp_path)
    assert found == {"r\u00e9section": tmp_path / "Re\u0301section.PNG", "b": tmp_path / "b.png"}
