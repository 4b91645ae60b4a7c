"""The `scrimmage` command. It imports nothing heavy until it knows what is asked."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from scrimmage.cli.parser import build_parser
from scrimmage.core.errors import ScrimmageError, UserError


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command and exit: with 0 on success, 2 for the user's mistake, and 1 for any other failure."""
    options = build_parser().parse_args(arguments)
    try:
        from scrimmage.cli.commands import COMMANDS

        run_command = COMMANDS[options.command]
        run_command(options)
    except (ScrimmageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    except KeyboardInterrupt:
        print("Left at once. Every finished checkpoint is intact.", file=sys.stderr, flush=True)
        os._exit(1)  # a normal exit would wait for the save or the update that is under way
    sys.exit(0)
