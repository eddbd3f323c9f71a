"""A live stream on loopback: FFmpeg's own H.264 in MPEG-TS, over TCP or UDP."""

import socket
import threading
from contextlib import contextmanager, suppress
from itertools import count

import av


class Sender:
    """Sends the pictures back and forth. When they are replaced, it ends the connection and begins another."""

    def __init__(self, pictures, rate=25, scheme="tcp"):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = f"{scheme}://127.0.0.1:{probe.getsockname()[1]}"
        self.pictures, self.rate, self.stalled, self._done = pictures, rate, threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def _serve(self):
        while not self._done.is_set():
            with suppress(av.FFmpegError, OSError):
                self._send(self.pictures)

    @contextmanager
    def _connection(self):
        if self.address.startswith("udp"):
            yield self.address
            return
        with socket.create_server(("127.0.0.1", int(self.address.rpartition(":")[2]))) as server:
            server.settimeout(0.5)
            with server.accept()[0] as connection, connection.makefile("wb", 0) as file:
                yield file

    def _send(self, pictures):
        options = {"flush_packets": "1", "omit_video_pes_length": "0"}
        with self._connection() as address, av.open(address, "w", "mpegts", container_options=options) as out:
            stream = out.add_stream(
                "libx264", self.rate, options={"preset": "ultrafast", "tune": "zerolatency", "g": "5"}
            )
            stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
            order = [*pictures, *pictures[-2:0:-1]]
            for n in count():
                if self._done.wait(1 / self.rate) or self.pictures is not pictures:
                    return
                if not self.stalled.is_set():
                    out.mux(stream.encode(av.VideoFrame.from_ndarray(order[n % len(order)], format="rgb24")))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join(5)
