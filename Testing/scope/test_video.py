from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.video import Video, video_writer

COUNT = 60


def numbered(n):
    """Red at the top left, and its number in binary stripes below."""
    picture = np.zeros((64, 128, 3), np.uint8)
    picture[:32, :32, 0] = 220
    picture[32:] = (220 * (n >> np.arange(128) // 16 & 1))[:, None]
    return picture


def number_of(picture):
    return int((picture[48, 8::16, 1] > 110) @ 2 ** np.arange(8))


def write(path, codec="libx264", ticks=None, options=None, pictures=None, prepare=lambda stream: None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options=options or {"g": "12", "bf": "2"})
        coder = stream.codec_context
        (coder.height, coder.width), coder.pix_fmt = (
            pictures[0].shape[:2] if pictures else (64, 128),
            "yuvj420p" if codec == "mjpeg" else "yuv420p",
        )
        if ticks is not None:
            coder.time_base = Fraction(1, 1000)
        prepare(stream)
        for n, picture in enumerate(pictures or map(numbered, range(COUNT))):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = (n, Fraction(1, 25)) if ticks is None else (int(ticks[n]), Fraction(1, 1000))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("é 肺.mp4", "libx264"),
        ("a.MOV", "libx264"),
        ("a.avi", "mpeg4"),
        ("b.avi", "libx264"),
        ("a.ts", "libx264"),
        ("b.ts", "mpeg2video"),
    ],
)
def test_frame_n_is_frame_n_also_after_a_seek(tmp_path, name, codec):
    video = Video(write(tmp_path / name, codec))
    frames = list(video.frames())
    assert [(x.index, number_of(x.picture)) for x in frames] == [(n, n) for n in range(COUNT)]
    assert (len(video), frames[50].seconds) == (COUNT, pytest.approx(2))
    assert frames[0].picture[10, 10] == pytest.approx([220, 0, 0], abs=10)
    for n in (59, 0, 37, 11, 12, 13, 24, 35):
        assert np.array_equal(video.frame(n), frames[n].picture)


def test_a_variable_rate_keeps_its_times(tmp_path):
    ticks = np.cumsum(np.random.default_rng(0).choice([17, 40, 200], COUNT))
    video = Video(write(tmp_path / "a.mp4", ticks=ticks))
    assert video.seconds == pytest.approx((ticks - ticks[0]) / 1000)
    assert [number_of(video.frame(n)) for n in range(0, COUNT, 7)] == list(range(0, COUNT, 7))


def test_two_recordings_joined_end_to_end_are_counted_through(tmp_path):
    (tmp_path / "both.ts").write_bytes(2 * write(tmp_path / "a.ts").read_bytes())
    video = Video(tmp_path / "both.ts")
    assert (len(video), number_of(video.frame(COUNT + 5))) == (2 * COUNT, 5)


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_every_display_matrix_is_applied_as_ffmpeg_does(tmp_path, degrees, mirrored):
    """It turns anticlockwise, and then mirrors."""
    video = Video(write(tmp_path / "a.mp4", prepare=lambda x: x.set_display_rotation(degrees, hflip=mirrored)))
    wanted = np.rot90(numbered(3), degrees // 90)[:, :: -1 if mirrored else 1]
    assert (video.height, video.width, 3) == wanted.shape
    assert np.abs(video.frame(3) - wanted.astype(int)).mean() < 4


def test_pixels_are_made_square_and_a_calibration_of_the_stored_ones_fits(tmp_path):
    path = write(tmp_path / "a.mp4", prepare=lambda x: setattr(x.codec_context, "sample_aspect_ratio", Fraction(3, 2)))
    assert np.abs(Video(path).frame(5) - cv2.resize(numbered(5), (192, 64)).astype(int)).mean() < 5
    stored = Scope(128, 64, np.array([[100.0, 0, 64], [0, 150, 32], [0, 0, 1]]))
    assert Footage(path).optics_for(stored).matrix.diagonal() == pytest.approx([150, 150, 1])


def test_a_change_of_size_is_undone_and_one_of_shape_is_left_out(tmp_path):
    parts = []
    for n, size in enumerate([(128, 64), (256, 128), (128, 128)]):
        pictures = [cv2.resize(numbered(20 * n + k), size) for k in range(20)]
        ticks = 40 * (np.arange(20) + 22 * n + 2)
        parts.append(write(tmp_path / "a.ts", ticks=ticks, pictures=pictures).read_bytes())
    (tmp_path / "all.ts").write_bytes(b"".join(parts))
    frames = list(Video(tmp_path / "all.ts").frames())
    assert [(x.picture.shape, number_of(x.picture)) for x in frames] == [((64, 128, 3), n) for n in range(40)]


@pytest.mark.parametrize(
    ("size", "tag", "red"), [((1280, 720), 2, 0.2126), ((640, 360), 2, 0.299), ((640, 360), 1, 0.2126)]
)
def test_colours_follow_the_tag_or_else_the_size(tmp_path, size, tag, red):
    """Pure red of 200, by the standards' own formulas."""
    blue, planes = {0.2126: 0.0722, 0.299: 0.114}[red], np.empty((size[1] * 3 // 2, size[0]), np.uint8)
    values = np.array([16, 128, 128]) + 200 / 255 * np.array([219 * red, -112 * red / (1 - blue), 112])
    planes[: size[1]], planes[size[1] : size[1] * 5 // 4], planes[size[1] * 5 // 4 :] = values.round()
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, width=size[0], height=size[1])
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        stream.codec_context.colorspace = frame.colorspace = tag
        container.mux([*stream.encode(frame), *stream.encode()])
    picture = Video(tmp_path / "a.mp4").frame(0)
    assert picture[9, 9] == pytest.approx([200, 0, 0], abs=3)
    with video_writer(tmp_path / "b.mp4", *size, 25) as add:
        add(picture, 0)
    with av.open(str(tmp_path / "b.mp4")) as container:
        written = next(container.decode(video=0))
    assert written.colorspace == 1 and written.to_ndarray()[9, 9] == pytest.approx(16 + 219 * 0.2126 * 200 / 255, abs=2)


def test_a_recording_that_was_cut_short_says_so(tmp_path):
    for name in ("a.mkv", "a.mp4"):
        path = write(tmp_path / name)
        assert not Video(path).cut_short
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    assert Video(tmp_path / "a.mkv").cut_short
    with pytest.raises(InputError, match="cut short"):
        Video(tmp_path / "a.mp4")


def test_an_interlaced_frame_has_no_comb(tmp_path):
    combed = numbered(0)
    combed[1::2] = numbered(255)[1::2]
    options = {"x264-params": "tff=1", "crf": "5"}
    picture = Video(write(tmp_path / "a.ts", options=options, pictures=[combed] * 4)).frame(1)
    assert np.ptp(picture[40:60, 20:100, 1]) < 30


def test_what_is_written_is_read(tmp_path):
    with video_writer(tmp_path / "a.mp4", 127, 63, 25) as add:
        for n, seconds in enumerate([0, 0.04, 0.2]):
            add(numbered(n)[:63, :127].copy(), seconds)
    frames = list(Video(tmp_path / "a.mp4").frames())
    assert [(number_of(x.picture), x.seconds) for x in frames] == [
        (0, 0),
        (1, pytest.approx(0.04)),
        (2, pytest.approx(0.2)),
    ]


def test_a_file_that_is_no_video_is_named(tmp_path):
    for content in (b"", b"ffconcat version 1.0\nfile a.mp4\n"):
        (tmp_path / "bad.mp4").write_bytes(content)
        with pytest.raises(InputError, match=r"bad\.mp4: cannot be read"):
            Video(tmp_path / "bad.mp4")
