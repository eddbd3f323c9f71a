import time

import numpy as np
import pytest
from support.streams import Sender

from LungReconLib.core.errors import InputError
from LungReconLib.scope.live import LiveFeed


def plain(colour, size=(90, 160)):
    return [np.full((*size, 3), colour, np.uint8)] * 2


def wait_for(feed, wanted):
    deadline = time.monotonic() + 30
    while not wanted(frame := feed.newest()):
        assert time.monotonic() < deadline
    return frame


@pytest.mark.parametrize("scheme", ["tcp", "udp"])
def test_a_stream_outlasts_a_stall_a_disconnection_and_a_change_of_size(scheme):
    with Sender(plain((200, 60, 40)), scheme=scheme) as sender, LiveFeed(sender.address) as feed:
        assert wait_for(feed, bool).picture[40, 80] == pytest.approx([200, 60, 40], abs=4)
        sender.stalled.set()
        wait_for(feed, lambda frame: frame is None)
        sender.stalled.clear()
        first = wait_for(feed, bool)
        time.sleep(1)
        assert wait_for(feed, bool).index > first.index + 1, "frames that were not asked for are dropped"
        sender.pictures = plain(90, (120, 200))
        assert wait_for(feed, lambda frame: frame and frame.picture.shape[:2] == (120, 200)).picture.mean() < 100


def test_a_right_eye_that_has_stalled_is_a_blinded_one():
    with Sender(plain(200)) as left, Sender(plain(100)) as right, LiveFeed(left.address, right.address) as feed:
        right.stalled.set()
        assert wait_for(feed, lambda frame: frame and not frame.right.any()).picture.any()


@pytest.mark.parametrize("name", ["", "video.mp4", "file:///x.ts", "concat:a|b"])
def test_only_cards_and_streams_are_opened(name):
    with pytest.raises(InputError, match="is no capture card"):
        LiveFeed(name)
