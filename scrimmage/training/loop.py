"""The training loop. Every coordinator runs this one."""

from collections.abc import Callable
from typing import Any

from scrimmage.training.session import Session


def run_loop(session: Session[Any], collect: Callable[[], None]) -> None:
    """Train until the run ends or is stopped. `collect` plays a little: one tick, or one round of the workers."""
    while not session.is_over:
        collect()
        session.advance()
