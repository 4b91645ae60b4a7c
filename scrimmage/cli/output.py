"""Where the commands' messages and results go."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from typing import TypeVar

from rich.console import Console, RenderableType
from rich.progress import Progress, track

from scrimmage.core.state import State
from scrimmage.metrics.summary import logging_to

Item = TypeVar("Item")


def say(text: str) -> None:
    """Print a line on standard output."""
    print(text, flush=True)


def printing_messages() -> AbstractContextManager[None]:
    """Inside this block, Scrimmage's log is printed: progress on standard output, and trouble on standard error."""
    return logging_to(_MessageHandler())


def print_result(result: State, render: Callable[[State], RenderableType], *, as_json: bool) -> None:
    """Print a job's result as one JSON object, or as `render` lays it out for people."""
    if as_json:
        print(json.dumps(result, allow_nan=False))
    else:
        console = Console(markup=False, highlight=False, emoji=False)
        console.print(render(result), crop=False)


def with_a_bar(label: str, items: Sequence[Item]) -> Iterable[Item]:
    """Show the progress through the items on standard error, if that is a terminal."""
    console = Console(stderr=True)
    return track(items, label, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Show a bar on standard error, if that is a terminal. Call the result with the share of the work that is done."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send all output inside this block to standard error, so that standard output holds only the result.

    The file descriptor is redirected too, because a game may print from C++.
    """
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


class _MessageHandler(logging.Handler):
    """Prints log records. It looks up the streams for each one, because the live view replaces them."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print(f"{record.levelname.lower()}: {record.getMessage()}", file=sys.stderr, flush=True)
        else:
            say(record.getMessage())
