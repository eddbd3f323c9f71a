"""Each command calls one workflow step. It imports that step itself, because torch and Slicer take seconds to load."""

import json
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from LungReconLib.cli import tables
from LungReconLib.core.errors import InputError
from LungReconLib.core.progress import Progress
from LungReconLib.core.settings import Settings

if TYPE_CHECKING:
    from LungReconLib.core.snapshot import Snapshot


def _write_scene(path: Path, snapshot: "Snapshot") -> None:
    from LungReconLib.scene.bundle import write_bundle

    write_bundle(path, snapshot)


def demo(args: Namespace, progress: Progress) -> None:
    from LungReconLib.workflow import demo

    for name, error in demo.demo(args.output, args.pictures, _write_scene, progress).items():
        print(f"{args.output / name}: the tumor is {error:.1f} mm from the phantom's true one")
    print(f"Estimates: {args.output / 'estimates.json'}\nScene for Slicer: {args.output / 'scene.mrb'}")
    print(f"A tracked sweep: {args.output / 'sweep' / 'overlay.mp4'}")


def inspect(args: Namespace, progress: Progress) -> None:
    from LungReconLib.workflow import inspection

    found = inspection.inspect(args.segmentations, args.side, dict(args.role))
    print(json.dumps(found, indent=1) if args.json else tables.anatomy(found))


def register(args: Namespace, progress: Progress) -> None:
    from LungReconLib.workflow import registration

    files = registration.PairFiles(args.ct, args.cbct, args.transform)
    pair = registration.register(files, args.side, dict(args.role), args.points, args.output)
    cut = "; the cone-beam CT cuts it off" if pair.cut_off else ""
    print(
        f"The surfaces fit to {pair.distance_mm:.1f} mm. The lung has {pair.remaining_volume:.0%} of its volume{cut}."
    )


def build_model(args: Namespace, progress: Progress) -> None:
    from LungReconLib.workflow import cohorts

    report = cohorts.build_model(cohorts.pairs_in(args.cohort), args.side, dict(args.role), args.output, progress)
    print(tables.model(report))


def train(args: Namespace, progress: Progress) -> None:
    from LungReconLib.scope.calibration import read_scope, read_view

    settings = Settings(args.method, args.range, args.translation, args.pictures, args.seed)
    if args.transform and not args.cbct:
        raise InputError("--transform moves the cone-beam CT. Give --cbct too.")
    optics, views = read_scope(args.scope) if args.scope else args.fov, [read_view(path) for path in args.view]

    from LungReconLib.workflow import planning, training

    lung = planning.LungFiles(args.segmentations, args.side, args.model, dict(args.role), {}, args.cbct, args.transform)
    case = training.Case(lung, optics, views, args.examples, args.label)
    patient = training.train(case, settings, args.output, progress)
    print(f"Trained {args.output}. {patient.estimator.summary}".strip())


def estimate(args: Namespace, progress: Progress) -> None:
    from LungReconLib.scope.calibration import read_scope
    from LungReconLib.workflow import estimation, results
    from LungReconLib.workflow.patient import load_patient
    from LungReconLib.workflow.videos import Course

    scope, course = read_scope(args.scope) if args.scope else None, Course(args.live, args.pin, args.resection)
    frames = estimation.Frames(args.input, args.masks, scope, args.landmarks, course)
    drawn = not args.no_overlay
    outputs = results.Outputs(args.output, drawn, _write_scene if drawn else None, args.scene_frame, args.margin)
    answered, count = estimation.estimate(load_patient(args.patient, progress), frames, args.points, outputs, progress)
    print(f"Answered {answered} of {count} frames: {args.output / results.ESTIMATES}")


def _download(args: Namespace) -> None:
    from LungReconLib.networks.pretrained import download

    if args.download:
        download(args.weights)


def outline(args: Namespace, progress: Progress) -> None:
    from LungReconLib.workflow import outlining

    _download(args)
    prompts = outlining.Prompts(args.click, args.frame, args.masks, args.examples)
    files = outlining.outline(args.input, prompts, args.weights, args.output, args.keep, progress).values()
    doubtful = sum(
        file.parent != args.output and file.parent.name == outlining.DOUBTFUL and file != args.output for file in files
    )
    print(f"Outlined frames: {len(files)}, of which {doubtful} doubtful. Masks: {args.output}")


def calibrate(args: Namespace, progress: Progress) -> None:
    from LungReconLib.scope.chessboard import Board
    from LungReconLib.workflow import calibration

    print(
        *calibration.calibrate(args.input, Board(args.board[0], args.board[1], args.square), args.output, progress),
        sep="\n",
    )


def check(args: Namespace, progress: Progress) -> None:
    from LungReconLib.workflow import readiness

    _download(args)
    findings = readiness.check(args.patient, args.weights, progress)
    print(*map(str, findings), sep="\n")
    if failed := [x.part.lower() for x in findings if not x.works]:
        raise InputError(f"not ready: {' and '.join(failed)}, as printed above.")
    print("Ready, with no network.")


def evaluate(args: Namespace, progress: Progress) -> None:
    from LungReconLib.workflow import evaluation

    settings = Settings(camera_range=args.range, pictures=args.pictures, seed=args.seed)
    study = evaluation.Study(args.cohort, args.side, dict(args.role), settings, args.patient)
    print(tables.plain(evaluation.evaluate(study, args.output, progress)), f"Report: {args.output}", sep="\n\n")


def pretrain(args: Namespace, progress: Progress) -> None:
    from LungReconLib.networks.pretrained import BACKBONE, download
    from LungReconLib.workflow import pretraining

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
    "outline": outline,
    "calibrate": calibrate,
    "check": check,
    "evaluate": evaluate,
    "pretrain": pretrain,
}
