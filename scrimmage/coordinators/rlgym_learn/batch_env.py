"""What runs in one of rlgym-learn's game processes: a batch of games, in the form of an RLGym env with one agent.

The agent's action is the batch's commands, and its observation is the batch's tick. Nothing here imports torch.
"""

import pickle
import time
from contextlib import closing
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from rlgym_learn import SerdeTypesModel
from rlgym_learn._rlgym_learn._backend import env_process_fn
from rlgym_learn.pyany_serde import PyAnySerdeType as Serde

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.hashing import hash_rows
from scrimmage.core.timesteps import EnvCommands
from scrimmage.games.batch import Games
from scrimmage.games.serving import as_a_worker, read_briefing, settle_in

_AGENT = "batch"


class Request(NamedTuple):
    """One message to a game process."""

    commands: EnvCommands | None  # None asks for the games' state
    render_delay: float | None = None  # if given: draw the first game, and then wait this many seconds


def byte_serdes() -> Any:
    """The `SerdeTypesModel` of a `BatchEnv`."""
    return SerdeTypesModel(
        agent_id_serde_type=Serde.STRING(),
        obs_serde_type=Serde.BYTES(),
        action_serde_type=Serde.BYTES(),
        reward_serde_type=Serde.FLOAT(),
        obs_space_serde_type=Serde.BYTES(),
        action_space_serde_type=Serde.BYTES(),
    )


def serve(pipe: Connection, games: range, room: int) -> None:
    """Build the run's `games`, and hand them to rlgym-learn's loop. Its messages have `room` for this many bytes.

    The first request is answered on the pipe. rlgym-learn would wait for ever for a game that dies while it starts.
    """
    with as_a_worker(pipe):
        recipe = read_briefing(pipe)
        request = pipe.recv()
        with closing(recipe.open(len(games), games.start)) as batch:
            settle_in()
            pipe.send(pickle.dumps(_answer(batch, request)))
            env_id, address, flinks_folder = pipe.recv()
            pipe.send(b"")
            # This is `env_process` without its seeding of the global generators, which would change an open episode.
            build_env = partial(BatchEnv, batch, pipe, room)
            env_process_fn(env_id, address, build_env, flinks_folder, byte_serdes(), render=True)


class BatchEnv:
    """Its actions and observations are pickled. One that does not fit into `room` is empty, and takes the pipe."""

    def __init__(self, batch: Games, pipe: Connection, room: int) -> None:
        self._batch = batch
        self._pipe = pipe
        self._room = room
        self._for_the_pipe: bytes | None = None
        self.agents = [_AGENT]
        self.observation_spaces = {_AGENT: b""}
        self.action_spaces = {_AGENT: b""}

    def reset(self) -> dict[str, bytes]:
        """An empty observation. The games themselves are reset by commands, through `step`."""
        return {_AGENT: b""}

    def step(self, actions: dict[str, bytes]) -> tuple[dict[str, Any], ...]:
        """Answer a `Request`. If it fails, the answer is the error, which the trainer raises."""
        request = pickle.loads(actions[_AGENT] or self._pipe.recv_bytes())
        try:
            answer = pickle.dumps(_answer(self._batch, request))
        except ScrimmageError as error:
            answer = pickle.dumps(error)
        fits = len(answer) <= self._room
        self._for_the_pipe = b"" if fits else answer
        return {_AGENT: answer if fits else b""}, {_AGENT: 0.0}, {_AGENT: False}, {_AGENT: False}

    def render(self) -> None:
        """Tell the trainer that the answer is ready. It is the only call that follows the writing of an observation."""
        if self._for_the_pipe is not None:
            self._pipe.send(self._for_the_pipe)

    def close(self) -> None:
        """`serve` closes the games."""


def _answer(batch: Games, request: Request) -> object:
    if request.commands is None:
        return batch.state_dict()
    tick = batch.play(request.commands)
    if not batch.batch.spec.saves_state:  # a replay needs the hashes, and the trainer's thread has less time than this
        tick.obs_hashes = {role: hash_rows(rows.columns["obs"]) for role, rows in tick.roles.items()}
    if request.render_delay is not None and tick.roles:
        batch.render(int(tick.games[0]))
        time.sleep(request.render_delay)
    return tick
