"""The step `outline`: masks from clicks, and from frames that have been outlined."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path

from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, even_share, silent
from LungReconLib.core.roles import Click, is_lung
from LungReconLib.learning.pretrained import Pretrained
from LungReconLib.outlining.carried import Carried
from LungReconLib.outlining.clicks import Clicker
from LungReconLib.outlining.segments import DarkFrame, Parsed
from LungReconLib.outlining.taught import Lesson, Outliner
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.pictures import example_files, is_our_picture, read_frame, read_mask, write_picture
from LungReconLib.workflow.examples import keep_example
from LungReconLib.workflow.outputs import claim, reserved

log = logging.getLogger(__name__)

DOUBTFUL = "doubtful"  # the folder of masks that need a look before use
_MOST_TEACHERS = 16  # of this operation's frames, and again of the examples

Outlined = tuple[Array, Array]  # a frame and its mask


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
        [Lesson.of(Parsed(x, networks), mask) for x, mask in y if is_lung(mask).any()] for y in (own, others)
    )
    if not ours + theirs:
        raise InputError("no outlined frame shows any lung. Click on the lung in one frame first.")
    return Outliner(reduce(add, [*ours, *(x.scaled(0.5 / len(theirs) if ours else 1) for x in theirs)]))


def outline(
    source: Path, prompts: Prompts, weights: Path | None, output: Path, keep: Path | None, progress: Progress = silent
) -> dict[str, Path]:
    """Returns the mask of each frame that has one. `keep` gets those from the user as examples."""
    if not (prompts.clicks or prompts.masks or prompts.examples):
        raise InputError("nothing says what lung looks like here. Give --click lung:X,Y, --masks or --examples.")
    footage, networks = Footage(source), Pretrained(weights)
    given, files = footage.masks_in(prompts.masks), _files_for(footage, output)
    with reserved(files[footage.names[0]]):
        for name, file in files.items():
            if name in given and file.exists() and file.samefile(given[name]):
                given[name] = file
            else:
                claim(file, is_our_picture)
        _write_given(footage, prompts, networks, given, files, keep)
        written = {name: files[name] for name in given}
        if len(given) < len(files):
            written |= _write_rest(footage, prompts.examples, networks, given, files, progress)
    return written


def _files_for(footage: Footage, output: Path) -> dict[str, Path]:
    if output.suffix and not output.is_dir() and (len(footage.names) == 1 or output.suffix.lower() == ".png"):
        if len(footage.names) > 1 or output.suffix.lower() != ".png":
            raise InputError(f"{output}: a mask is one PNG file for each frame. Give a folder, or MASK.png for one.")
        return {footage.names[0]: output}
    return {name: output / f"{name}.png" for name in footage.names}


def _write_given(
    footage: Footage,
    prompts: Prompts,
    networks: Pretrained,
    given: dict[str, Path],
    files: Mapping[str, Path],
    keep: Path | None,
) -> None:
    """The clicked frame joins those that are `given`."""
    clicked = footage.named(prompts.frame or footage.names[0])
    if prompts.clicks:
        with concerning(footage.source(clicked)):
            mask = Clicker(Parsed(footage.frame(clicked), networks)).mask(prompts.clicks)
        claim(files[clicked], is_our_picture)
        write_picture(files[clicked], mask, signed=True)
        given[clicked] = files[clicked]
    for name, frame in footage.frames(name for name in given if keep or given[name] != files[name]):
        mask = read_mask(given[name], frame)
        if given[name] != files[name]:
            write_picture(files[name], mask, signed=True)
        if keep:
            keep_example(keep, frame, mask)


def _write_rest(
    footage: Footage,
    examples: Path | None,
    networks: Pretrained,
    given: Mapping[str, Path],
    files: Mapping[str, Path],
    progress: Progress,
) -> dict[str, Path]:
    teachers = footage.frames(even_share(list(given), _MOST_TEACHERS))
    outliner = outliner_from(((x, read_mask(given[name], x)) for name, x in teachers), examples, networks)
    carried, written = Carried(outliner) if footage.video else None, {}
    names = [name for name in footage.names if carried or name not in given]
    for name, frame in counted(footage.frames(names), len(names), "Outlining", progress):
        if carried and name in given:
            carried.given(Parsed(frame, networks), read_mask(given[name], frame))
            continue
        places = files[name], files[name].parent / DOUBTFUL / files[name].name
        for place in places:
            claim(place, is_our_picture)
        try:
            found = (carried or outliner).outline(Parsed(frame, networks))
            written[name] = places[bool(found.doubtful)]
            write_picture(written[name], found.mask, signed=True)
            if found.doubtful:
                log.warning("The outline of %s is doubtful: click on it, or check %s.", name, written[name])
        except DarkFrame:
            log.warning("Left out %s: the frame is dark.", name)
        for earlier in set(places) - {written.get(name)}:
            earlier.unlink(missing_ok=True)
    return written
