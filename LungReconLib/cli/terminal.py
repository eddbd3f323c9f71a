"""Progress and notices, on standard error."""

import logging
import sys
from typing import Any

from tqdm import tqdm

from LungReconLib.cli.tables import printable
from LungReconLib.core.progress import Step


class Terminal(logging.Handler):
    """One progress bar per stage, and notices that do not tear it."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(printable(record.getMessage()), sys.stderr)

    def show(self, step: Step) -> None:
        if self._bar is None or step.done == 0:
            self.end_bar()
            # A log file gets a line now and then, not ten a second.
            self._bar = tqdm(desc=step.stage, total=step.total, mininterval=0.1 if sys.stderr.isatty() else 10)
        self._bar.set_postfix(step.losses, refresh=False)
        self._bar.update(step.done - self._bar.n)
        if step.done == step.total:
            self.end_bar()

    def end_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
