"""The entry point. Results go to files or standard output; progress and messages go to standard error."""

import gc
import io
import logging
import signal
import sys
from collections.abc import Sequence

from LungReconLib.cli.arguments import parser
from LungReconLib.cli.commands import COMMANDS
from LungReconLib.cli.tables import printable
from LungReconLib.core.errors import InputError, system_fault


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    from LungReconLib.cli.terminal import Terminal  # which --help need not wait for

    terminal, log = Terminal(), logging.getLogger("LungReconLib")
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
