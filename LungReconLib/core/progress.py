"""How long steps report where they are. Notices for the user go through `logging`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    stage: str
    done: int
    total: int
    losses: Mapping[str, float] = field(default_factory=dict)


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """Progress for callers that want none."""


def even_share[T](items: Sequence[T], most: int) -> Sequence[T]:
    return items[:: -(-len(items) // most) or 1]


def counted[T](items: Iterable[T], total: int, stage: str, progress: Progress) -> Iterator[T]:
    progress(Step(stage, 0, total))
    for done, item in enumerate(items, 1):
        yield item
        progress(Step(stage, done, total))
