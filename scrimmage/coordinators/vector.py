"""The coordinator of a vector game, which has no processes: collecting and learning take turns on one device."""

from scrimmage.controller.vector.controller import VectorController
from scrimmage.core.errors import GameError
from scrimmage.training.session import Session


def coordinate(session: Session[VectorController]) -> None:
    """Run the session to its end."""
    controller = session.controller
    session.saver.before_saving = controller.count_steps
    with session:
        if session.is_over:
            return
        session.begin_collecting()
        try:
            while not session.is_over:
                controller.play(session.total_steps)
                session.advance()
        except (GameError, KeyboardInterrupt):
            # The signal may also have ended the env's own processes. AsyncVectorEnv passes their KeyboardInterrupt on.
            if not session.controls.was_signalled or session.controls.is_forced:
                raise
