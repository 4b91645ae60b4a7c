"""A `Worker` whose process runs rlgym-learn's loop, and gets its messages through rlgym-learn's process interface.

rlgym-learn's wait for a reply has no time limit, holds the GIL, and misses a reply that comes quickly.
So the trainer waits on the worker's pipe, and calls rlgym-learn once the reply is there.
"""

import pickle
import secrets
import socket
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rlgym_learn import EnvAction
from rlgym_learn._rlgym_learn._backend import EnvProcessInterface

from scrimmage.coordinators.rlgym_learn.batch_env import byte_serdes, serve
from scrimmage.games.factory import GameRecipe
from scrimmage.games.groups import Worker
from scrimmage.games.mailbox import Mailbox
from scrimmage.games.processes import children_deaf_at_first
from scrimmage.games.worker_process import Lost

_ROOM = 2**20  # bytes for one message. The games' saved state may need more
_HEADER_BYTES = 4096  # rlgym-learn's own
_LAST_TICK_SECONDS = 1.0


class Channel:
    """rlgym-learn's process interface, for a single process. One for all would panic if a game failed at a bad time."""

    def __init__(self, flinks_folder: str) -> None:
        self._interface: Any = EnvProcessInterface(byte_serdes(), False, flinks_folder, _ROOM + _HEADER_BYTES, 1.0)
        self.env_id = secrets.randbits(128)
        self.address: str = self._interface.get_new_parent_socket(self.env_id)
        self._flink = Path(flinks_folder, str(self.env_id))
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        host, _, port = self.address.partition(":")
        self._destination = host, int(port)

    def accept(self) -> None:
        """Make rlgym-learn's handshake with the process, which must be ready for it."""
        self._interface.add_processes([(None, self.env_id)])
        self._interface.collect_env_responses({}, {})
        if sys.platform == "linux":  # both sides have mapped the memory, and with no name it cannot outlive them
            Path("/dev/shm", Path(self._flink.read_text()).name).unlink()

    def send(self, action: bytes) -> None:
        self._interface.send_env_actions({self.env_id: EnvAction.STEP([action])})

    def read(self) -> bytes:
        """The observation, which the process has said is ready."""
        self._socket.sendto(b"\0", self._destination)  # the process's own notice may have been missed
        _, _, observations, *_ = self._interface.collect_env_responses({}, {})
        _, (observation,) = observations[self.env_id]
        return bytes(observation)

    def close(self, *, is_idle: bool) -> None:
        """An idle process is told to end."""
        if is_idle:
            self._interface.send_env_actions({self.env_id: EnvAction.CLOSE()})
        self._socket.close()


class RLGymLearnWorker(Worker):
    """It has one mailbox, since rlgym-learn carries one message at a time."""

    def __init__(self, recipe: GameRecipe, mailbox: Mailbox, timeout: float) -> None:
        self.render_delay: float | None = None  # if set, the first game is drawn
        self._channel: Channel | None = None  # until the process has replied once
        self._unanswered: deque[bytes] = deque()  # only the first has been sent
        super().__init__(recipe, [mailbox], timeout, partial(serve, room=_ROOM))

    @property
    def has_replied(self) -> bool:
        """Whether `receive` would return at once."""
        return not self._unanswered or self._connection.poll()

    def send_bytes(self, message: bytes) -> None:
        self._unanswered.append(message)
        if len(self._unanswered) == 1:
            self._send_next()

    def reply(self, gives_up: Callable[[], bool]) -> Any:
        notice = super().reply(gives_up)
        if not isinstance(notice, bytes):
            return notice
        self._unanswered.popleft()
        observation = b""
        if self._channel is not None:
            observation = self._channel.read()
        elif lost := self._open_channel():
            return lost
        if self._unanswered:
            self._send_next()
        return pickle.loads(observation or notice)

    def hang_up(self) -> None:
        """rlgym-learn's loop hears that it should end only between two ticks."""
        if self._channel is not None:
            with suppress(EOFError, OSError):
                if self._unanswered and self._connection.poll(_LAST_TICK_SECONDS):
                    self._connection.recv()
                    self._unanswered.clear()
            self._channel.close(is_idle=not self._unanswered)
        self._channel = None
        self._unanswered.clear()
        super().hang_up()

    def _send_next(self) -> None:
        action = pickle.dumps((self._unanswered[0], self.render_delay))
        fits = len(action) <= _ROOM
        if self._channel is not None:
            self._channel.send(action if fits else b"")
        if self._channel is None or not fits:
            super().send_bytes(action)

    def _open_channel(self) -> Lost | None:
        with TemporaryDirectory(prefix="scrimmage-", ignore_cleanup_errors=True) as flinks_folder:
            channel = Channel(flinks_folder)
            super().send_bytes(pickle.dumps((channel.env_id, channel.address, flinks_folder)))
            readiness = super().reply(lambda: False)
            if isinstance(readiness, Lost):
                channel.close(is_idle=False)
                return readiness
            with children_deaf_at_first():  # a signal would break the handshake, which takes milliseconds
                channel.accept()
        self._channel = channel
        return None
