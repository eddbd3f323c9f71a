"""The step `check`: the work of the day of surgery, on made-up pictures, with the network refused."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from LungReconLib.api.outlining import outliner_from
from LungReconLib.api.patient import load_patient
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, silent
from LungReconLib.core.roles import WALL, Click, is_lung
from LungReconLib.estimation.estimator import FitEstimator
from LungReconLib.networks.prediction import shipped_predictor
from LungReconLib.networks.pretrained import Pretrained
from LungReconLib.perception.clicks import Clicker
from LungReconLib.perception.segments import Parsed
from LungReconLib.scope.video import Video, video_writer
from LungReconLib.simulation.patient_scenes import patient_pictures
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_files import SCOPE, view_of
from LungReconLib.simulation.phantom_frames import PhantomScope
from LungReconLib.storage.patient import is_outdated

_LEAST_FREE_GB, _LEAST_AGREEMENT = 2, 0.9


class Finding(NamedTuple):
    part: str
    works: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.part}: {'ok' if self.works else 'FAILED'}, {self.detail}"


def check(patient: Path | None, weights: Path | None, progress: Progress = silent) -> list[Finding]:
    """It also compiles the kernels, so that the first real frame does not wait for them."""
    phantom = Phantom()
    camera = PhantomScope(phantom, SCOPE.resized(640, 360), 300)
    first, second = map(camera.picture, view_of(phantom).strayed(np.array([[0.0] * 6, [4, -3, 2, 8, 5, 6]])))
    parts: dict[str, Callable[[], str]] = {
        "Disk": _disk,
        "Video": lambda: _video(first[0]),
        "Outlining": lambda: _outlining(first, second, weights),
    }
    if patient:
        parts["Patient"] = lambda: _patient(patient)
    findings = []
    with _offline():
        for part, trial in counted(parts.items(), len(parts), "Checking", progress):
            start = time.perf_counter()
            try:
                findings.append(Finding(part, True, f"{trial()} ({time.perf_counter() - start:.1f} s)"))
            except (InputError, OSError) as error:
                findings.append(Finding(part, False, str(error)))
    return findings


@contextmanager
def _offline() -> Iterator[None]:
    refusing = True

    def refuse(event: str, _: Any) -> None:
        if refusing and event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
            raise OSError("it reaches for the network, which a theatre may not have")

    sys.addaudithook(refuse)  # which cannot be removed
    try:
        yield
    finally:
        refusing = False


def _disk() -> str:
    free = shutil.disk_usage(tempfile.gettempdir()).free / 1e9
    if free < _LEAST_FREE_GB:
        raise InputError(f"only {free:.1f} GB are free for temporary files. Make room for {_LEAST_FREE_GB} GB.")
    return f"{free:.0f} GB are free for temporary files"


def _video(frame: Array) -> str:
    with tempfile.TemporaryDirectory() as folder:
        with video_writer(path := Path(folder) / "check.mp4", frame.shape[1], frame.shape[0], rate=25) as write:
            write(frame, 0)
        if cv2.absdiff(Video(path).frame(0), frame).mean() > 5:
            raise InputError("a frame came back changed. Install the package av again.")
    return "H.264 is written and read"


def _outlining(first: tuple[Array, Array], second: tuple[Array, Array], weights: Path | None) -> str:
    (frame, true), networks, clicks = first, Pretrained(weights), []
    for role, value in (("wall", WALL), *(("lung", x) for x in np.unique(true[is_lung(true)]))):
        y, x = ndimage.maximum_position(ndimage.distance_transform_edt(np.pad(true == value, 1)))
        clicks.append(Click(role, x - 1, y - 1))
    clicked = Clicker(Parsed(frame, networks), shipped_predictor()).mask(clicks)
    learned = outliner_from([(frame, clicked)], None, networks).outline(Parsed(second[0], networks)).mask
    right = min((is_lung(x) == is_lung(y)).mean() for x, y in ((clicked, true), (learned, second[1])))
    if right < _LEAST_AGREEMENT:
        raise InputError(f"only {right:.0%} of a phantom's picture is outlined right. Download the models again.")
    return f"clicked and learned outlines of a phantom are {right:.0%} right"


def _patient(path: Path) -> str:
    if is_outdated(path):
        raise InputError(
            "it was trained by another version, and would be learned again before its first frame. Train it again now."
        )
    patient = load_patient(path)
    estimator, about = patient.estimator, f"{patient.label}, {patient.side} lung"
    if not isinstance(estimator, FitEstimator):
        return f"{about}, opens"
    rng = np.random.default_rng(0)
    for picture, *_ in patient_pictures(estimator.thorax, estimator.space.poses(400, rng), 30, rng):
        result = patient.session(scope=picture.pinhole).estimate(picture.colour, picture.mask)
        if result.status == "ok":
            result.overlay()
            return f"{about}: a simulated frame is estimated and drawn"
    raise InputError(f"{about}: no simulated frame is answered. Check its segmentation, and train again.")
