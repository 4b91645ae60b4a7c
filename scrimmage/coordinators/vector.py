"""The coordinator of a vector game, which has no processes: collecting and learning take turns on one device."""

import torch

from scrimmage.controller.vector.controller import VectorController
from scrimmage.core.errors import GameError
from scrimmage.training.loop import run_loop
from scrimmage.training.session import Session

_SEATS_WORTH_A_THREAD = 64


def coordinate(session: Session[VectorController], threads: int) -> None:
    """Run the session to its end. No worker needs the cores, so torch may have up to this many `threads`."""
    controller = session.controller
    session.saver.before_saving = controller.count_steps
    with session:
        if session.is_over:
            return
        seats = controller.games * controller.spec.max_seats
        torch.set_num_threads(max(min(threads, seats // _SEATS_WORTH_A_THREAD), 1))  # until the session ends
        session.begin_collecting()
        try:
            run_loop(session, lambda: controller.play(session.total_steps))
        except (GameError, KeyboardInterrupt):
            # The signal may also have ended the env's own processes. AsyncVectorEnv passes their KeyboardInterrupt on.
            if not session.controls.was_signalled or session.controls.is_forced:
                raise
