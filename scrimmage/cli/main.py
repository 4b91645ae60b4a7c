"""The `scrimmage` command. It imports nothing heavy until it knows what is asked."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from scrimmage.cli.parser import build_parser
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.streams import forgiving_output


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command and exit: with 0 on success, 2 for the user's mistake, and 1 for any other failure."""
    options = build_parser().parse_args(arguments)
    try:
        from scrimmage.cli import commands
        from scrimmage.cli.output import printing_messages
        from scrimmage.training.job import job

        run_command = getattr(commands, f"{options.command}_command")
        with job(trust=options.trust), printing_messages():
            run_command(options)
    except (ScrimmageError, OSError) as error:
        is_held = isinstance(error, PermissionError) and sys.platform == "win32"
        _complain(f"error: {error}" + (". If another program has it open, close it there." if is_held else ""))
        sys.exit(2 if isinstance(error, UserError) else 1)
    except (MemoryError, RuntimeError) as error:
        from scrimmage.core.ram import is_out_of_ram, out_of_ram

        if not is_out_of_ram(error):
            raise
        _complain(f"error: {out_of_ram('Lower policy.hidden, or the counts of steps.')}")
        sys.exit(2)
    except KeyboardInterrupt:
        _complain("Left at once. Every finished checkpoint is intact.")
        os._exit(1)  # a normal exit would wait for the save or the update that is under way
    sys.exit(0)


def _complain(text: str) -> None:
    with forgiving_output():
        print(text, file=sys.stderr)
