"""The step `outline`: masks from clicks, and from frames that have been outlined."""

import logging
from collections.abc import Iterable, Iterator, Sequence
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
from LungReconLib.workflow.outputs import claim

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
    given, clicked = footage.masks_in(prompts.masks), footage.named(prompts.frame or footage.names[0])
    files = _claimed(footage, output, given)

    def own(names: Iterable[str]) -> Iterator[Outlined]:
        return ((frame, read_mask(given[name], frame)) for name, frame in footage.frames(names))

    if prompts.clicks:
        with concerning(footage.source(clicked)):
            mask = Clicker(Parsed(footage.frame(clicked), networks)).mask(prompts.clicks)
        claim(files[clicked], is_our_picture)
        write_picture(files[clicked], mask, signed=True)
        given[clicked] = files[clicked]
    for name, (_, mask) in zip(copied := [x for x in footage.names if given.get(x, files[x]) != files[x]], own(copied)):
        write_picture(files[name], mask, signed=True)
    for frame, mask in own(given if keep else ()):
        assert keep
        keep_example(keep, frame, mask)
    written = {name: files[name] for name in given}
    if rest := [name for name in footage.names if name not in given]:
        outliner = outliner_from(own(even_share(list(given), _MOST_TEACHERS)), prompts.examples, networks)
        carried, names = (Carried(outliner), footage.names) if footage.video else (None, rest)
        for name, frame in counted(footage.frames(names), len(names), "Outlining", progress):
            if carried and name in given:
                carried.given(Parsed(frame, networks), read_mask(given[name], frame))
                continue
            sure, unsure = files[name], files[name].parent / DOUBTFUL / files[name].name
            for earlier in filter(Path.exists, (sure, unsure)):
                claim(earlier, is_our_picture)
                earlier.unlink()
            try:
                found = (carried or outliner).outline(Parsed(frame, networks))
            except DarkFrame:
                log.warning("Left out %s: the frame is dark.", name)
                continue
            written[name] = unsure if found.doubtful else sure
            write_picture(written[name], found.mask, signed=True)
            if found.doubtful:
                log.warning("The outline of %s is doubtful: click on it, or check %s.", name, unsure)
    return written


def _claimed(footage: Footage, output: Path, given: dict[str, Path]) -> dict[str, Path]:
    if output.suffix and not output.is_dir() and (len(footage.names) == 1 or output.suffix.lower() == ".png"):
        if len(footage.names) > 1 or output.suffix.lower() != ".png":
            raise InputError(f"{output}: a mask is one PNG file for each frame. Give a folder, or MASK.png for one.")
        files = {footage.names[0]: output}
    else:
        files = {name: output / f"{name}.png" for name in footage.names}
    for n, (name, file) in enumerate(files.items()):
        if name in given and file.exists() and file.samefile(given[name]):
            given[name] = file
        elif file.exists() or not n:
            claim(file, is_our_picture)
    return files
