"""Each command calls the API. It imports what it needs itself, because torch and Slicer take seconds to load."""

import json
import logging
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import LungReconLib as lungrecon
from LungReconLib.cli import tables
from LungReconLib.core.errors import InputError
from LungReconLib.core.progress import Progress
from LungReconLib.core.settings import Settings

if TYPE_CHECKING:
    from LungReconLib.api.results_folder import SceneWriter
    from LungReconLib.api.session import Session
    from LungReconLib.core.snapshot import Snapshot


def _write_scene(path: Path, snapshot: "Snapshot") -> None:
    from LungReconLib.scene.bundle import write_bundle

    write_bundle(path, snapshot)


def _scene_writer() -> "SceneWriter | None":
    if sys.version_info < (3, 14):
        return _write_scene
    logging.getLogger(__name__).warning("No scene.mrb is written, because Slicer's libraries need Python 3.12 or 3.13.")
    return None


def demo(args: Namespace, progress: Progress) -> None:
    from LungReconLib.api import demo

    write_scene = _scene_writer()
    for part, error in demo.demo(args.output, args.pictures, args.stereo, write_scene, progress).items():
        print(f"{part}: the tumor is {error:.1f} mm from the phantom's true one")
    print(f"Overlay: {args.output / 'overlay.mp4'}\nEstimates: {args.output / 'estimates.json'}")
    if write_scene:
        print(f"Scene for Slicer: {args.output / 'scene.mrb'}")


def inspect(args: Namespace, progress: Progress) -> None:
    found = lungrecon.inspect(args.segmentations, side=args.side, role=dict(args.role))
    print(json.dumps(found, indent=1) if args.json else tables.anatomy(found))


def register(args: Namespace, progress: Progress) -> None:
    from LungReconLib.api import registration

    files = registration.PairFiles(args.ct, args.cbct, args.transform)
    pair = registration.register(files, args.side, dict(args.role), args.points, args.output)
    cut = "; the cone-beam CT cuts it off" if pair.cut_off else ""
    print(
        f"The surfaces fit to {pair.distance_mm:.1f} mm. The lung has {pair.remaining_volume:.0%} of its volume{cut}."
    )


def build_model(args: Namespace, progress: Progress) -> None:
    print(tables.model(lungrecon.build_model(**_keywords(args), progress=progress)))


def train(args: Namespace, progress: Progress) -> None:
    patient = lungrecon.train(**_keywords(args), progress=progress)
    print(f"Trained {args.output}. {patient.estimator.summary}".strip())


def _keywords(args: Namespace) -> dict[str, Any]:
    """The API takes the command's options by the same names."""
    return {name: value for name, value in vars(args).items() if name != "command"} | {"role": dict(args.role)}


def _session(args: Namespace, progress: Progress) -> "Session":
    return lungrecon.load_patient(args.patient, progress).session(
        args.points, args.scope, args.margin, progress, args.region_limit, args.show, args.wedge, args.regions
    )


def estimate(args: Namespace, progress: Progress) -> None:
    from LungReconLib.api import estimation, results_folder

    drawn, names = not args.no_overlay, ("live", "masks", "landmarks", "pin", "pin_at", "resection", "right", "stereo")
    outputs = results_folder.Outputs(args.output, drawn, _scene_writer() if drawn else None, args.scene_frame)
    session, measures = _session(args, progress), estimation.Measures(args.ruler, args.cut)
    options = {name: getattr(args, name) for name in names}
    answered, count = estimation.estimate(session, args.input, outputs, progress, measures, **options)
    for line in measures.lines:
        print(tables.printable(line))
    print(f"Answered {answered} of {count} frames: {args.output / results_folder.ESTIMATES}")


def sources(args: Namespace, progress: Progress) -> None:
    print(tables.printable("\n".join(lungrecon.sources()) or "No capture card or camera is plugged in."))


def record(args: Namespace, progress: Progress) -> None:
    from LungReconLib.api import recording

    recorder, session = recording.Recorder(args.output), _session(args, progress)
    with suppress(KeyboardInterrupt):  # which is how a recording is ended
        recording.record(session.live(args.source, args.right, args.stereo), recorder, args.seconds, print)
    if not recorder.frames:
        raise InputError(f"no picture came from {args.source}. Check the camera, its cable and the address.")
    delay = 1000 * median(recorder.delays)
    print(f"Recorded {recorder.frames} frames, each drawn about {delay:.0f} ms after it came: {args.output}")


def _download(args: Namespace) -> None:
    from LungReconLib.networks.pretrained import download

    if args.download:
        download(args.weights)


def outline(args: Namespace, progress: Progress) -> None:
    from LungReconLib.api import outlining

    _download(args)
    prompts = outlining.Prompts(args.click, args.frame, args.masks, args.examples)
    doubtful = outlining.outline(args.input, prompts, args.weights, args.output, args.keep, progress)
    print(f"Outlined frames: {len(doubtful)}, of which {sum(doubtful.values())} doubtful. Masks: {args.output}")


def calibrate(args: Namespace, progress: Progress) -> None:
    from LungReconLib.api import calibration
    from LungReconLib.scope.chessboard import Board

    board = Board(args.board[0], args.board[1], args.square)
    print(*calibration.calibrate(args.input, board, args.output, progress, args.right, args.stereo), sep="\n")


def check(args: Namespace, progress: Progress) -> None:
    from LungReconLib.api import readiness

    _download(args)
    findings = readiness.check(args.patient, args.weights, progress)
    print(*map(str, findings), sep="\n")
    if failed := [x.part.lower() for x in findings if not x.works]:
        raise InputError(f"not ready: {' and '.join(failed)}, as printed above.")
    print("Ready, with no network.")


def evaluate(args: Namespace, progress: Progress) -> None:
    from LungReconLib.evaluation import study as evaluation

    settings = Settings(camera_range=args.range, pictures=args.pictures, seed=args.seed)
    study = evaluation.Study(args.cohort, args.side, dict(args.role), settings, args.patient)
    print(tables.plain(evaluation.evaluate(study, args.output, progress)), f"Report: {args.output}", sep="\n\n")


def pretrain(args: Namespace, progress: Progress) -> None:
    from LungReconLib.api import pretraining
    from LungReconLib.networks.pretrained import BACKBONE, download

    if args.download:
        download(args.weights, [BACKBONE])
    pretraining.pretrain(args.rounds, args.seed, args.validation, args.weights, args.output, progress)
    print(f"Learned {args.output}")


COMMANDS = {
    "demo": demo,
    "inspect": inspect,
    "register": register,
    "build-model": build_model,
    "train": train,
    "estimate": estimate,
    "sources": sources,
    "record": record,
    "outline": outline,
    "calibrate": calibrate,
    "check": check,
    "evaluate": evaluate,
    "pretrain": pretrain,
}
