"""Live video at 1080p, as it is seen: live.py PATIENT [command | panel], for a patient of thorax-bench's op-04.

Its video is sent over loopback at its own rate, encoded beforehand so that the sender costs nothing.
"""

import json
import socket
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import cv2
import numpy as np
from common import BENCH, LUNGRECON, run, timed

from LungReconLib.scope.video import Video, video_writer

OPERATION = BENCH / "operations/op-04"


@contextmanager
def streaming(video):
    """Yields the address. Sending begins when a client connects."""

    def send():
        with (
            suppress(OSError, av.FFmpegError),
            server.accept()[0] as connection,
            av.open(video) as source,
            av.open(connection.makefile("wb", 0), "w", "mpegts", container_options={"flush_packets": "1"}) as output,
        ):
            stream, start = output.add_stream_from_template(source.streams.video[0]), time.monotonic()
            for n, packet in enumerate(x for x in source.demux() if x.size):
                time.sleep(max(start + n / 25 - time.monotonic(), 0))
                packet.stream = stream
                output.mux(packet)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=send, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}"


def command(patient, video, folder):
    with streaming(video) as address:
        print(run(*LUNGRECON, "record", patient, address, "--seconds", 18, "-o", folder / "out").splitlines()[-1])
    lines = [json.loads(x) for x in (folder / "out/estimates.jsonl").read_text().splitlines()]
    seconds = [x["seconds"] for x in lines if x["status"] == "ok"]
    print(f"command: first overlay at {seconds[0]:.1f} s, then {len(seconds) / np.ptp(seconds):.1f} a second")


def panel(patient, video, folder):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from support.desktop import Desktop

    desktop = Desktop(folder)
    widget = desktop.open_module(desktop.load_module(Path(__file__).parents[2] / "LungRecon/LungRecon.py"))
    logic = widget.panel.logic
    logic.open_patient(patient)
    logic.estimate(OPERATION / "anywhere/frames/000.jpg")  # so that the worker is warm
    shown = {}

    def note():
        if (source := logic.session.stream.source) and logic.status.estimate():
            shown.setdefault(source.shown_since, time.monotonic())

    logic.session.listeners.append(note)
    with streaming(video) as address:
        logic.connect(address)
        end = time.monotonic() + 17
        desktop.run_until(lambda: time.monotonic() > end)
    came, drawn = np.array(list(shown.items())).T
    delay = 1000 * np.median(drawn - came)
    print(f"panel: {len(came) / np.ptp(came):.1f} overlays a second, each {delay:.0f} ms after its frame came")
    desktop.emit("aboutToQuit()")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        with video_writer(path := Path(temporary, "a.mkv"), 1920, 1080, 25, live=True) as add:
            for frame in Video(OPERATION / "video/left.mp4").frames():
                add(cv2.resize(frame.picture, (1920, 1080), interpolation=cv2.INTER_CUBIC), frame.seconds)
        print(f"decoding alone: {450 / timed(sum, (1 for _ in Video(path).frames()))[1]:.0f} frames a second")
        for part in sys.argv[2:] or ("command", "panel"):
            globals()[part](Path(sys.argv[1]), path, Path(tempfile.mkdtemp(dir=temporary)))
