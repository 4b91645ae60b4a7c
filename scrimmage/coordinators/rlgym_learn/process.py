"""The trainer's handle on one of rlgym-learn's game processes.

Commands and ticks travel in rlgym-learn's shared memory. But its wait for a reply has no time limit, holds the GIL,
and misses a reply that comes quickly. So the trainer waits on a pipe, and calls rlgym-learn once the reply is there.
"""

import pickle
import secrets
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rlgym_learn import EnvAction
from rlgym_learn._rlgym_learn._backend import EnvProcessInterface

from scrimmage.coordinators.rlgym_learn.batch_env import Request, byte_serdes, serve
from scrimmage.core.columns import row_bytes
from scrimmage.core.errors import GameError, ScrimmageError
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.core.timesteps import EnvCommands, Tick
from scrimmage.games.factory import GameRecipe
from scrimmage.games.processes import children_deaf_at_first
from scrimmage.games.worker_process import Lost, WorkerProcess

_SEAT_BYTES = 128  # beside its columns and its action
_SPARE_BYTES = 65_536  # for endings and pickle's own bytes
_HEADER_BYTES = 4096  # rlgym-learn's own
_LAST_TICK_SECONDS = 1.0


class Channel:
    """rlgym-learn's process interface, for a single process. One for all would panic if a game failed at a bad time."""

    def __init__(self, flinks_folder: str, room: int) -> None:
        self._interface: Any = EnvProcessInterface(byte_serdes(), False, flinks_folder, room + _HEADER_BYTES, 1.0)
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


class GameProcess(WorkerProcess):
    """A process that plays the run's `games`. Each `send` is followed by one `receive`."""

    def __init__(self, recipe: GameRecipe, spec: GameSpec, games: range, timeout: float) -> None:
        self.games = games
        self.render_delay: float | None = None  # if set, the first game is drawn
        self._room = _room_for_a_tick(spec, len(games))
        self._channel: Channel | None = None  # until the process has answered once
        self._is_busy = False
        self._kinds = np.zeros(len(games), np.uint8)  # of the last commands
        self._early_answer: Any = None  # to those commands, read while a save waited for the state
        super().__init__(serve, (games, self._room), recipe, timeout)

    def send(self, commands: EnvCommands) -> None:
        """Hand over a command for each game, without waiting."""
        self._kinds = commands.kind
        if self._early_answer is None:
            self._ask(Request(commands, self.render_delay))

    @property
    def has_answered(self) -> bool:
        """Whether `receive` would return at once."""
        return self._early_answer is not None or self._connection.poll()

    def receive(self, gives_up: Callable[[], bool]) -> Tick | None:
        """The games' tick. None if the wait was long and `gives_up()` was true.

        If the process has died or hung, it is replaced, and the tick aborts its episodes.
        """
        answer = self._early_answer or self._wait(gives_up)
        self._early_answer = None
        if isinstance(answer, Lost):
            return Tick.lost(np.array(self.games), self._kinds, answer.fault)
        if isinstance(answer, ScrimmageError):
            raise answer
        tick: Tick | None = answer
        return tick

    def state(self, gives_up: Callable[[], bool]) -> State | None:
        """The games' state after the last commands. None if the process has died or hung, which `receive` reports."""
        with suppress(GameError):  # it failed while starting, which must not cost the save
            if self._is_busy:
                self._early_answer = self._wait(gives_up)
            if self._is_busy or isinstance(self._early_answer, Lost | ScrimmageError):
                return None
            self._ask(Request(None))
            answer = self._wait(gives_up)
            if self._is_busy:
                answer = self.replace("its worker did not answer at a save.")
            if not isinstance(answer, Lost):
                return answer if isinstance(answer, dict) else None
            self._early_answer = answer
        return None

    def hang_up(self) -> None:
        """Tell the process to close its games and exit. It hears that only between two ticks."""
        channel = self._channel
        self._channel = None
        if channel is not None:
            with suppress(EOFError, OSError):
                if self._is_busy and self._connection.poll(_LAST_TICK_SECONDS):
                    self._connection.recv()
                    self._is_busy = False
            channel.close(is_idle=not self._is_busy)
        self._is_busy = False
        super().hang_up()

    def _ask(self, request: Request) -> None:
        message = pickle.dumps(request)
        fits = len(message) <= self._room
        self._is_busy = True
        if self._channel is not None:
            self._channel.send(message if fits else b"")
        if self._channel is None or not fits:
            self.send_bytes(message)

    def _wait(self, gives_up: Callable[[], bool]) -> Any:
        """The answer to the last request, or `Lost`. The process is still busy if `gives_up()` ended the wait."""
        notice = self.reply(gives_up)
        if not isinstance(notice, bytes):
            return notice
        self._is_busy = False
        if self._channel is None:
            return self._open_channel() or pickle.loads(notice)
        observation = self._channel.read()
        return pickle.loads(observation or notice)

    def _open_channel(self) -> Lost | None:
        with TemporaryDirectory(prefix="scrimmage-", ignore_cleanup_errors=True) as flinks_folder:
            channel = Channel(flinks_folder, self._room)
            self.send_bytes(pickle.dumps((channel.env_id, channel.address, flinks_folder)))
            readiness = self.reply(lambda: False)
            if isinstance(readiness, Lost):
                channel.close(is_idle=False)
                return readiness
            with children_deaf_at_first():  # a signal would break the handshake, which takes milliseconds
                channel.accept()
        self._channel = channel
        return None


def _room_for_a_tick(spec: GameSpec, games: int) -> int:
    """In bytes. The games' saved state may be larger."""
    seat_bytes = _SEAT_BYTES + sum(row_bytes(role.columns) + 4 * role.action.width for role in spec.views.values())
    return games * spec.max_seats * seat_bytes + _SPARE_BYTES
