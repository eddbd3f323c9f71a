"""The command line's grammar. It imports nothing heavy, so that --help answers at once."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from LungReconLib import PROGRAM
from LungReconLib.core.presets import LAYERS, PRESETS
from LungReconLib.core.roles import CLICK_LABELS, ROLES, SIDES, Click
from LungReconLib.core.settings import LAYOUTS, MARGIN_MM, METHODS, RANGES, REGION_LIMIT_MM, TRANSLATIONS, Settings


def _role(text: str) -> tuple[str, str]:
    name, _, role = text.rpartition("=")
    if not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} must be NAME_OR_VALUE=ROLE, such as 4=upper")
    return name.strip(), role.strip().lower()


def _click(text: str) -> Click:
    try:
        role, place = text.split(":")
        click = Click(role.strip().lower(), *map(float, place.split(",")))
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError(f"{text!r} must be ROLE:X,Y, such as upper:410,300") from None
    if click.role not in CLICK_LABELS:
        raise argparse.ArgumentTypeError(f"there is no role {role!r}. Use {', '.join(CLICK_LABELS)}")
    return click


def _numbers(form: str, *kinds: type) -> Callable[[str], tuple[float, ...]]:
    def parsed(text: str) -> tuple[float, ...]:
        try:
            return tuple(kind(x) for kind, x in zip(kinds, re.split("[:,]", text), strict=True))
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} must be {form}") from None

    return parsed


def _drawing(command: argparse.ArgumentParser) -> None:
    command.add_argument("--points", type=Path, metavar="P.mrk.json", help="points in the CT, to follow the lung")
    command.add_argument("--scope", type=Path, help="a calibration in place of the one used in training")
    command.add_argument("--margin", type=float, default=MARGIN_MM, metavar="MM", help="default: %(default)g")
    limit = "a nodule whose 95%% region is wider is not drawn; default: %(default)g"
    command.add_argument("--region-limit", type=float, default=REGION_LIMIT_MM, metavar="MM", help=limit)
    shown = f"a preset ({', '.join(PRESETS)}), a layer to add ({', '.join(LAYERS)}), or a further structure's name"
    command.add_argument("--show", action="append", default=[], metavar="WHAT", help=f"{shown}; may be repeated")
    command.add_argument("--regions", type=Path, metavar="FILE", help="from evaluate; recalibrates the 95%% regions")
    moves = "OUT,TURN,TILT"
    meaning = "show the wedge, moved from the proposed one by these mm and degrees"
    command.add_argument("--wedge", type=_numbers(moves, float, float, float), metavar=moves, help=meaning)


def _board(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text!r} must be the inner corners each way, such as 14x10")
    return int(found[1]), int(found[2])


def _models(command: argparse.ArgumentParser, models: str = "the outlining models") -> None:
    command.add_argument("--download", action="store_true", help=f"fetch {models} if they are missing")
    command.add_argument("--weights", type=Path, metavar="DIR", help="their folder; default: Hugging Face's cache")


def _anatomy(command: argparse.ArgumentParser, side_required: bool = True) -> None:
    command.add_argument("--side", choices=SIDES, type=str.lower, required=side_required, help="the operated lung")
    command.add_argument(
        "--role",
        type=_role,
        action="append",
        default=[],
        metavar="NAME_OR_VALUE=ROLE",
        help=f"what a segment is, if its name does not say: {', '.join(ROLES)}, or ignore",
    )


def _stereo(command: argparse.ArgumentParser, kind: type = Path) -> None:
    eyes = command.add_mutually_exclusive_group()
    eyes.add_argument("--right", type=kind, help="the right eye of a stereo scope, if INPUT is the left")
    eyes.add_argument("--stereo", choices=LAYOUTS, help="if each picture of INPUT holds both eyes")


def _output(command: argparse.ArgumentParser, name: str, meaning: str) -> None:
    command.add_argument("-o", "--output", type=Path, required=True, metavar=name, help=meaning)


def _pictures(command: argparse.ArgumentParser) -> None:
    meaning = "simulated for training; default: %(default)s"
    command.add_argument("--pictures", type=int, default=Settings.pictures, metavar="N", help=meaning)


def _effort(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--range", choices=RANGES, default=Settings.camera_range, help="how far the scope strays; default: %(default)s"
    )
    _pictures(command)
    command.add_argument("--seed", type=int, default=Settings.seed, metavar="N", help="default: %(default)s")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="lungrecon",
        description="Estimates the collapsed lung from thoracoscope pictures, and draws its vessels, airways and "
        "tumor over them. Research use only.",
    )
    top.add_argument("--version", action="version", version=PROGRAM)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".")

    segmentations = "a .seg.nrrd, a label map, a mask per structure, or a folder of these"

    footage, masks = "a picture, a folder of pictures, or a video", "8-bit PNG masks, named like their frames"

    demo = add("demo", "survey a phantom's lung, grasp it, and draw the overlay")
    demo.add_argument("-o", "--output", type=Path, default=Path("lungrecon-demo"), metavar="DIR", help="%(default)s")
    demo.add_argument("--stereo", action="store_true", help="film the phantom with a stereo scope, side by side")
    _pictures(demo)

    inspect = add("inspect", "list the structures that a segmentation holds")
    inspect.add_argument("segmentations", type=Path, nargs="+", metavar="SEG", help=segmentations)
    _anatomy(inspect, side_required=False)
    inspect.add_argument("--json", action="store_true", help="print JSON instead of a table")

    register = add("register", "move points of the inflated lung into the collapsed one")
    register.add_argument("ct", type=Path, metavar="CT", help="segmentation of the inflated lung")
    register.add_argument("cbct", type=Path, metavar="CBCT", help="segmentation of the collapsed lung")
    _anatomy(register)
    register.add_argument("--transform", type=Path, metavar="T", help="from CBCT to CT; default: align on the airways")
    register.add_argument("--points", type=Path, required=True, metavar="P.mrk.json", help="points in the CT")
    _output(register, "MOVED.mrk.json", "the moved points, in the CT's coordinates")

    build = add("build-model", "learn how lungs collapse from CT and cone-beam CT pairs")
    build.add_argument("cohort", type=Path, metavar="COHORT", help="a folder per patient, with ct.* and cbct.*")
    _anatomy(build)
    _output(build, "MODEL", "the model; its report goes to MODEL.report.json")

    train = add("train", "prepare a patient, on simulated views of their lung")
    train.add_argument("segmentations", type=Path, nargs="+", metavar="SEG", help=segmentations)
    _anatomy(train)
    optics = train.add_mutually_exclusive_group(required=True)
    optics.add_argument("--scope", type=Path, help="the scope's calibration, in OpenCV's YAML, XML or JSON")
    optics.add_argument("--fov", type=float, metavar="DEG", help="the angle that the scope's circular field spans")
    train.add_argument("--view", type=Path, action="append", default=[], help="narrows the search; may be repeated")
    train.add_argument("--port", action="append", default=[], help='such as "7 mid-axillary"; narrows the search too')
    train.add_argument("--scope-angle", type=float, metavar="DEG", help="such as 0 or 30; default: found from video")
    train.add_argument("--model", type=Path, help="from build-model; default: simulate this lung's collapse")
    train.add_argument("--cbct", type=Path, metavar="SEG", help="this patient's collapsed lung, to centre the model on")
    train.add_argument("--transform", type=Path, metavar="T", help="from --cbct to CT; default: align on the airways")
    train.add_argument("--examples", type=Path, metavar="DIR", help="frames/ beside masks/, from any patients")
    train.add_argument("--method", choices=METHODS, default=Settings.method, help="default: %(default)s")
    train.add_argument(
        "--translation", choices=TRANSLATIONS, default=Settings.translation, help="of the paper's method"
    )
    _effort(train)
    train.add_argument("--label", help="names the case on overlays; use no real name")
    _output(train, "PATIENT", "the trained patient; a plot goes to PATIENT.losses.png")

    estimate = add("estimate", "find the collapsed lung and the camera in frames, and draw overlays")
    estimate.add_argument("patient", type=Path, metavar="PATIENT", help="from train")
    estimate.add_argument("input", type=Path, metavar="INPUT", help=footage)
    _stereo(estimate)
    estimate.add_argument("--masks", type=Path, metavar="DIR", help=masks)
    _drawing(estimate)
    estimate.add_argument("--landmarks", type=Path, metavar="FILE", help="JSON that pairs points of the CT with pixels")
    estimate.add_argument("--live", action="store_true", help="of a video: use only each frame and earlier ones")
    estimate.add_argument("--pin", type=int, metavar="N", help="at this frame, pin the surface over each nodule")
    place, pair = _numbers("N:X,Y", int, float, float), "N:X,Y,X,Y"
    estimate.add_argument("--pin-at", type=place, action="append", default=[], metavar="N:X,Y", help="pin any tissue")
    for option, meaning in (("--ruler", "the distance, with stereo,"), ("--cut", "the margin of a cut")):
        ends, words = _numbers(pair, str, *[float] * 4), f"print {meaning} between two pixels of frame N"
        estimate.add_argument(option, type=ends, action="append", default=[], metavar=pair, help=words)
    estimate.add_argument("--resection", type=int, metavar="N", help="the frame from which only pins are followed")
    estimate.add_argument("--scene-frame", metavar="NAME", help="the frame for scene.mrb; default: the first answered")
    estimate.add_argument("--no-overlay", action="store_true", help="write estimates.json alone")
    _output(estimate, "OUT", "a folder for estimates.json, overlays/ and refused/ or overlay.mp4, and scene.mrb")

    add("sources", "list the capture cards and cameras that are plugged in")

    record = add("record", "follow a capture card or a stream, and keep its video, overlay and estimates")
    record.add_argument("patient", type=Path, metavar="PATIENT", help="from train")
    record.add_argument("source", metavar="SOURCE", help="a name from sources, or a udp, tcp, rtp, rtsp or srt address")
    _stereo(record, str)
    _drawing(record)
    record.add_argument("--seconds", type=float, default=float("inf"), help="how long; default: until Ctrl-C")
    _output(record, "OUT", "a new folder for video.mkv, overlay.mkv and estimates.jsonl")

    outline = add(
        "outline", "find the lung in frames, and correct its outline by clicks or by frames that are outlined already"
    )
    outline.add_argument("input", type=Path, metavar="INPUT", help=footage)
    outline.add_argument(
        "--click", type=_click, action="append", default=[], metavar="ROLE:X,Y", help=", ".join(CLICK_LABELS)
    )
    outline.add_argument("--frame", metavar="NAME", help="the frame that the clicks are on; default: the first")
    outline.add_argument("--masks", type=Path, metavar="DIR", help=f"{masks}; the other frames are outlined to match")
    outline.add_argument("--examples", type=Path, metavar="DIR", help="frames/ beside masks/, from any patients")
    outline.add_argument("--keep", type=Path, metavar="DIR", help="add the clicked and given frames to these examples")
    _models(outline)
    _output(outline, "MASK_OR_DIR", "a PNG file for one frame, or a folder")

    calibrate = add("calibrate", "measure the scope's lens on a chessboard")
    calibrate.add_argument("input", type=Path, metavar="INPUT", help="a folder of pictures, or a video")
    _stereo(calibrate)
    calibrate.add_argument("--board", type=_board, required=True, metavar="14x10", help="inner corners each way")
    calibrate.add_argument("--square", type=float, required=True, metavar="MM", help="a square's side")
    _output(calibrate, "SCOPE", "YAML, or .xml or .json; a picture goes to SCOPE.coverage.png")

    check = add("check", "prove, the evening before, that everything works without a network")
    check.add_argument("patient", type=Path, nargs="?", metavar="PATIENT", help="from train")
    _models(check)

    evaluate = add("evaluate", "measure the methods on a cohort, leaving out one patient at a time")
    evaluate.add_argument(
        "cohort", type=Path, metavar="COHORT", help="a folder per patient: ct.*, recordings and truths"
    )
    _anatomy(evaluate)
    _effort(evaluate)
    evaluate.add_argument("--patient", action="append", default=[], metavar="NAME", help="only these; default: all")
    _output(evaluate, "REPORT", "an HTML page; a table and recalibrated regions go beside it")

    pretrain = add("pretrain", "train the segmentation network that ships with LungRecon, on simulated pictures")
    pretrain.add_argument("--rounds", type=int, default=80, metavar="N", help="two phantoms each; default: %(default)s")
    pretrain.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    pretrain.add_argument(
        "--validation", type=Path, metavar="DIR", help="real frames/ beside masks/, on which the checkpoint is chosen"
    )
    _models(pretrain, "MobileNetV4's published weights")
    _output(pretrain, "WEIGHTS", "a safetensors file; the same command goes on after an interruption")
    return top
