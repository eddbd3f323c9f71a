"""The step `outline`: automatic masks, corrected by clicks or by frames that have been outlined."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path

from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.estimate import DISCLAIMER
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, even_share, silent
from LungReconLib.core.roles import Click, is_lung
from LungReconLib.networks.prediction import shipped_predictor
from LungReconLib.networks.pretrained import Pretrained
from LungReconLib.perception.automatic import automatic_outline
from LungReconLib.perception.clicks import Clicker
from LungReconLib.perception.cropped import Cropped, DarkFrame
from LungReconLib.perception.linear_probe import Moments, Outliner
from LungReconLib.perception.outline import Outline
from LungReconLib.perception.segments import Parsed
from LungReconLib.perception.video_outline import VideoOutliner
from LungReconLib.rendering.previews import Segmentation, preview
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.pictures import (
    example_files,
    is_automatic,
    is_our_picture,
    is_our_preview,
    preview_beside,
    read_frame,
    read_mask,
    write_picture,
    write_preview,
)
from LungReconLib.storage.examples import keep_example, tissue_only
from LungReconLib.storage.outputs import claim, reserved

log = logging.getLogger(__name__)

DOUBTFUL = "doubtful"  # the folder of masks that need a look before use
_MOST_TEACHERS = 16  # of this operation's frames, and again of the examples

Outlined = tuple[Array, Array]  # a frame and its mask
Finder = Callable[[str, Array], Outline]  # for a frame's name and picture


@dataclass(frozen=True)
class Prompts:
    clicks: Sequence[Click] = ()
    frame: str | None = None  # that the clicks are on; the first without one
    masks: Path | None = None
    examples: Path | None = None


def outliner_from(own: Iterable[Outlined], examples: Path | None, networks: Pretrained) -> Outliner:
    """Beside this operation's frames, all the examples together count as half of one."""
    files = even_share(example_files(examples), _MOST_TEACHERS) if examples else []
    others = ((frame := read_frame(path), read_mask(mask, frame)) for path, mask in files)
    ours, theirs = (
        [Moments.of(Parsed(x, networks), mask) for x, mask in y if is_lung(mask).any()] for y in (own, others)
    )
    if not ours + theirs:
        raise InputError("no outlined frame shows any lung. Click on the lung in one frame first.")
    return Outliner(reduce(add, [*ours, *(x.scaled(0.5 / len(theirs) if ours else 1) for x in theirs)]))


def outline(
    source: Path, prompts: Prompts, weights: Path | None, output: Path, keep: Path | None, progress: Progress = silent
) -> dict[str, bool]:
    """Returns, for each frame that has a mask, whether that is doubtful.

    `keep` gets the masks from the user as examples.
    """
    if keep and not (prompts.clicks or prompts.masks):
        log.warning("No example is kept: --keep takes only frames that you have clicked on or given a mask.")
    footage = Footage(source)
    given, files = footage.masks_in(prompts.masks), _files_for(footage, output)
    # The automatic outline needs none of the published models.
    networks = Pretrained(weights) if prompts.clicks or prompts.masks or prompts.examples else None
    with reserved(files[footage.names[0]]):
        for name, file in files.items():
            if name in given and file.exists() and file.samefile(given[name]):
                given[name] = file
            else:
                claim(file, is_our_picture)
            claim(preview_beside(file), is_our_preview)
            if not networks and file.exists() and file.stat().st_size and not is_automatic(file):
                log.warning("Kept %s, which was made with your help. Remove it to have it outlined afresh.", file)
                given[name] = file
        if prompts.clicks and networks:
            clicked = footage.named(prompts.frame or footage.names[0])
            with concerning(footage.source(clicked)):
                frame = footage.frame(clicked)
                mask = Clicker(Parsed(frame, networks), shipped_predictor()).mask(prompts.clicks)
            claim(files[clicked], is_our_picture)
            write_picture(files[clicked], mask, signed=True)
            given[clicked] = files[clicked]
        _write_given(footage, given, files, keep if networks else None)
        written = dict.fromkeys(given, False)
        if len(given) < len(files):
            find = _learned(footage, given, prompts.examples, networks) if networks else _automatic
            written |= _write_rest(footage, find, given, files, output, progress)
    return written


def _files_for(footage: Footage, output: Path) -> dict[str, Path]:
    if output.suffix and not output.is_dir() and (len(footage.names) == 1 or output.suffix.lower() == ".png"):
        if len(footage.names) > 1 or output.suffix.lower() != ".png":
            raise InputError(f"{output}: a mask is one PNG file for each frame. Give a folder, or MASK.png for one.")
        return {footage.names[0]: output}
    return {name: output / f"{name}.png" for name in footage.names}


def _write_given(footage: Footage, given: Mapping[str, Path], files: Mapping[str, Path], keep: Path | None) -> None:
    for name, frame in footage.frames(given):
        mask = read_mask(given[name], frame)
        if given[name] != files[name]:
            write_picture(files[name], mask, signed=True)
        write_preview(preview_beside(files[name]), preview(frame, Segmentation(mask), [DISCLAIMER]))
        if keep:
            file = keep_example(keep, *tissue_only(frame, mask), seen=False)
            log.warning(
                "Look at %s. If it shows no name, move it into %s: only then does it count.", file, keep / "frames"
            )


def _automatic(name: str, frame: Array) -> Outline:
    return automatic_outline(Cropped(frame), shipped_predictor())


def _learned(footage: Footage, given: Mapping[str, Path], examples: Path | None, networks: Pretrained) -> Finder:
    teachers = footage.frames(even_share(list(given), _MOST_TEACHERS))
    outliner = outliner_from(((x, read_mask(given[name], x)) for name, x in teachers), examples, networks)
    if not footage.video:
        return lambda name, frame: outliner.outline(Parsed(frame, networks))
    through_video = VideoOutliner(outliner)

    def find(name: str, frame: Array) -> Outline:
        parsed = Parsed(frame, networks)
        return (
            through_video.given(parsed, read_mask(given[name], frame))
            if name in given
            else through_video.outline(parsed)
        )

    return find


def _write_rest(
    footage: Footage,
    find: Finder,
    given: Mapping[str, Path],
    files: Mapping[str, Path],
    output: Path,
    progress: Progress,
) -> dict[str, bool]:
    names, written = [name for name in footage.names if footage.video or name not in given], {}
    for name, frame in counted(footage.frames(names), len(names), "Outlining", progress):
        if name in given:  # so that a video's outline goes on from the user's
            find(name, frame)
            continue
        # A file that the user has named is written, doubtful or not.
        places = files[name], output if files[name] == output else output / DOUBTFUL / files[name].name
        for place in places:
            claim(place, is_our_picture)
            claim(preview_beside(place), is_our_preview)
        try:
            found = find(name, frame)
            written[name], file = found.doubtful, places[found.doubtful]
            write_picture(file, found.mask, signed=True, automatic=find is _automatic)
            lines = [f"{'Doubtful outline. ' * found.doubtful}{DISCLAIMER}"]
            write_preview(preview_beside(file), preview(frame, found.segmentation, lines))
            if found.doubtful:
                log.warning("The outline of %s is doubtful: click on it, or check %s.", name, preview_beside(file))
        except DarkFrame:
            log.warning("Left out %s: the frame is dark.", name)
        for earlier in set(places) - ({places[written[name]]} if name in written else set()):
            earlier.unlink(missing_ok=True)
            preview_beside(earlier).unlink(missing_ok=True)
    return written
