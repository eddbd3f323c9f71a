"""The folder that `estimate` fills: estimates.json, overlays, pictures of refused frames, and a scene."""

import json
import logging
import re
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from threadpoolctl import threadpool_limits

from LungReconLib.api.result import Result
from LungReconLib.api.session import Session
from LungReconLib.api.viewer import ESTIMATES
from LungReconLib.core.files import file_digest
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.core.threads import cores
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.pictures import write_picture
from LungReconLib.scope.stereo_video import PackedVideo, PairedVideo
from LungReconLib.scope.video import video_writer
from LungReconLib.storage.outputs import claim, is_our_json, json_head, reserved

log = logging.getLogger(__name__)

SCENE, OVERLAY_VIDEO = "scene.mrb", "overlay.mp4"
SceneWriter = Callable[[Path, Snapshot], None]


@dataclass(frozen=True)
class Outputs:
    folder: Path
    overlays: bool = True
    write_scene: SceneWriter | None = None
    scene_frame: str | None = None  # the first answered frame without one


def write_results(
    results: Iterable[Result], footage: Footage, session: Session, outputs: Outputs, progress: Progress
) -> int:
    """Frame by frame, so that memory does not grow with their number. Returns how many were answered."""
    stills = [_picture_name(name, answered) for name in footage.names for answered in (True, False)]
    folder, overlays = outputs.folder, [OVERLAY_VIDEO] if footage.video else stills
    overlays = overlays + [_of_right_eye(x) for x in overlays] * (footage.stereo and not footage.layout)
    names = overlays * outputs.overlays + [SCENE] * bool(outputs.write_scene)
    with reserved(folder / ESTIMATES) as stage, tempfile.TemporaryFile("w+", encoding="utf-8", dir=stage) as records:
        _claim_outputs(folder, names)
        results = counted(results, len(footage.names), "Estimating", progress)
        answered = _write_frames(results, footage, outputs, stage, records)
        written = [name for name in names if (stage / name).exists()]
        _write_index(stage / ESTIMATES, session.viewer.index(session.estimator.method, stage, written, []), records)
        # An earlier overlay of a frame that is now refused must not stay behind.
        for file in _claim_outputs(folder, names):
            file.unlink()
        for name in (ESTIMATES, *written):
            (folder / name).parent.mkdir(exist_ok=True)
            (stage / name).replace(folder / name)
    return answered


def _picture_name(frame: str, answered: bool) -> str:
    return f"{'overlays' if answered else 'refused'}/{frame}.png"


def _of_right_eye(name: str) -> str:
    return re.sub(r"^\w+", r"\g<0>-right", name)


def _write_frames(results: Iterable[Result], footage: Footage, outputs: Outputs, stage: Path, records: TextIO) -> int:
    video, scene_frame = footage.video, outputs.scene_frame and footage.named(outputs.scene_frame)
    write_scene, answered, reason = outputs.write_scene, 0, None

    def drawn(result: Result) -> list[Array]:
        """A video's pictures are returned, to be written in their turn."""
        if not outputs.overlays or result.frame is None:
            return []
        pictures = [x.overlay() for x in (result, None if result.packing else result.right_eye) if x]
        name = _picture_name(result.name, result.status == "ok")
        for file, picture in () if video else zip((name, _of_right_eye(name)), pictures):
            write_picture(stage / file, picture)
        return pictures

    with threadpool_limits(1, "blas"), ExitStack() as stack:  # whose idle threads would spin on the drawing's core
        writers = []
        if video and outputs.overlays:
            size = video.packing.size if isinstance(video, PackedVideo) else (video.width, video.height)
            files = [OVERLAY_VIDEO, *[_of_right_eye(OVERLAY_VIDEO)] * isinstance(video, PairedVideo)]
            writers = [stack.enter_context(video_writer(stage / x, *size, video.rate)) for x in files]
        results = map(_perceived, results) if outputs.overlays else results
        for n, (result, pictures) in enumerate(
            _ahead(drawn, results, stack.enter_context(ThreadPoolExecutor(cores())))
        ):
            records.write(",\n" * bool(n) + json.dumps(result.record(), allow_nan=False))
            if result.reason and not (video and result.reason == reason):
                log.warning("Refused %s%s: %s.", "from " * bool(video), result.name, result.reason)
            reason, answered = result.reason, answered + (result.status == "ok")
            for add, picture in zip(writers, pictures):
                assert video
                add(picture, video.seconds[int(result.name)])
            if write_scene and result.status == "ok" and scene_frame in (None, result.name):
                write_scene(stage / SCENE, result.snapshot())
                write_scene = None
    return answered


def _perceived(result: Result) -> Result:
    """Not in the drawing threads: each would start threads for the network, and shapes would depend on their order."""
    for eye in filter(None, (result, result.right_eye)):
        _ = eye.instruments, eye.seen, eye.graphics, eye.captions
    return result


def _ahead(
    draw: Callable[[Result], list[Array]], results: Iterable[Result], pool: ThreadPoolExecutor
) -> Iterator[tuple[Result, list[Array]]]:
    """In order, while the next few are being drawn. `pool.map` would hold every frame."""
    waiting: deque[tuple[Result, Future[list[Array]]]] = deque()
    for result in chain(results, [None]):
        waiting += [(result, pool.submit(draw, result))] if result else []
        while len(waiting) > (cores() if result else 0):
            earliest, drawing = waiting.popleft()
            yield earliest, drawing.result()


def _write_index(path: Path, head: Mapping[str, Any], records: TextIO) -> None:
    """The head ends with an empty list of frames, into which the records go."""
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(head, indent=1).rpartition("]")[0] + "\n")
        records.seek(0)
        shutil.copyfileobj(records, file)
        file.write("\n]}\n")


def _claim_outputs(folder: Path, names: list[str]) -> set[Path]:
    """Returns the files of the earlier run into this folder, but for those that the user has changed since."""
    index = folder / ESTIMATES
    claim(index, lambda path: is_our_json(path, "frames"))
    listed = json_head(index).get("files", {}) if is_our_json(index, "frames") else {}
    patterns = [OVERLAY_VIDEO, *(_picture_name("*", answered) for answered in (True, False))]
    ours = filter(
        Path.is_file, (x for name in (SCENE, *patterns, *map(_of_right_eye, patterns)) for x in folder.glob(name))
    )
    earlier = {file for file in ours if listed.get(file.relative_to(folder).as_posix()) == file_digest(file)}
    for name in names:
        if (folder / name).exists():
            claim(folder / name, earlier.__contains__)
    return earlier
