from fractions import Fraction

import av
import numpy as np
import pytest

from LungReconLib.core.errors import InputError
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
        stream.width, stream.height, stream.pix_fmt = 128, 64, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if ticks is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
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


def test_a_rotation_tag_is_applied(tmp_path):
    video = Video(write(tmp_path / "a.mp4", prepare=lambda stream: stream.set_display_rotation(90)))
    assert (video.width, video.height) == (64, 128)
    assert video.frame(3)[-10, 10] == pytest.approx([220, 0, 0], abs=10)  # anticlockwise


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


def test_a_file_that_is_cut_short_or_no_video_is_named(tmp_path):
    whole = write(tmp_path / "a.mp4").read_bytes()
    for content in (whole[: len(whole) // 2], b"", b"ffconcat version 1.0\nfile a.mp4\n"):
        (tmp_path / "bad.mp4").write_bytes(content)
        with pytest.raises(InputError, match=r"bad\.mp4: cannot be read"):
            Video(tmp_path / "bad.mp4")
