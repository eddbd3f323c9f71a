"""The step `estimate`: from frames to estimates.json, overlays and a scene."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from LungReconLib.api.result import Result
from LungReconLib.api.results_folder import Outputs, write_results
from LungReconLib.api.session import Session
from LungReconLib.core.errors import InputError
from LungReconLib.core.measures import RULER
from LungReconLib.core.progress import Progress
from LungReconLib.scope.footage import Footage

Ends = tuple[str, float, float, float, float]  # a frame's name, and two pixels


@dataclass
class Measures:
    """What is to be measured on the way, and what was."""

    rulers: Sequence[Ends] = ()
    cuts: Sequence[Ends] = ()
    lines: list[str] = field(default_factory=list)

    def taken(self, results: Iterable[Result], footage: Footage) -> Iterator[Result]:
        orders = [(footage.named(x[0]), x[1:3], x[3:], False) for x in self.rulers]
        orders += [(footage.named(x[0]), x[1:3], x[3:], True) for x in self.cuts]
        for result in results:
            for name, start, end, cut in (x for x in orders if x[0] == result.name):
                try:
                    self.lines += [f"Frame {name}: {x}." for x in measured(result, start, end, cut)]
                except InputError as error:  # the estimates are worth keeping all the same
                    self.lines.append(f"Frame {name} is not measured: {error}")
            yield result


def measured(result: Result, start: Sequence[float], end: Sequence[float], cut: bool) -> list[str]:
    if cut:
        return [margin.sentence(name) for name, margin in result.cut_margins(start, end).items()]
    return [RULER.format(*result.ruler(start, end))]


def estimate(
    session: Session,
    source: Path,
    outputs: Outputs,
    progress: Progress,
    measures: Measures | None = None,
    **options: Any,
) -> tuple[int, int]:
    """The options are those of `Session.video`. Returns how many frames were answered, and how many there are."""
    footage, measures = (
        session.footage(source, options.pop("right", None), options.pop("stereo", None)),
        measures or Measures(),
    )
    pictures = outputs.overlays or bool(outputs.write_scene or measures.rulers)
    results = measures.taken(session.video(footage, pictures=pictures, **options), footage)
    return write_results(results, footage, session, outputs, progress), len(footage.names)
