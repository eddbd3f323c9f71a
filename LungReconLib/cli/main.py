"""The entry point. Results go to files or standard output; progress and messages go to standard error."""

import gc
import io
import logging
import signal
import sys
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from LungReconLib.cli.arguments import parser
from LungReconLib.cli.commands import COMMANDS
from LungReconLib.cli.tables import printable
from LungReconLib.core.errors import InputError, system_fault
from LungReconLib.core.progress import Step


class _Terminal(logging.Handler):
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


def main(argv: Sequence[str] | None = None) -> int:
    args, terminal, log = parser().parse_args(argv), _Terminal(), logging.getLogger("LungReconLib")
    log.addHandler(terminal)
    try:
        COMMANDS[args.command](args, terminal.show)
        return 0
    except InputError as error:
        message, status = str(error), 2
    except (OSError, MemoryError) as error:
        message, status = system_fault(error), 1
    except KeyboardInterrupt:
        message, status = "interrupted. Earlier results are unchanged.", 130
    finally:
        terminal.end_bar()
        log.removeHandler(terminal)
    print(f"lungrecon {args.command}: {printable(message)}", file=sys.stderr)
    return status


def run() -> None:
    # Importing torch makes a million lasting objects. Sweeping them, meanwhile and at exit, takes most of a second.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it tidies up, as after Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be in a script that this terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    gc.freeze()
    sys.exit(status)
