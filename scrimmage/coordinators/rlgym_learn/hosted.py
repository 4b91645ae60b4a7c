"""`coordinator.kind = "rlgym_learn"`: Scrimmage starts the LearningCoordinator, and wraps the games that it runs.

The wrapping supplies what rlgym-learn has no words for: seeds, teams, winners, masks and many games per process.
"""

import pickle
from functools import partial
from typing import Any

import numpy as np
from rlgym_learn import EnvAction, SerdeTypesModel
from rlgym_learn.pyany_serde import PyAnySerdeType as Serde

from scrimmage.config.run import RunConfig
from scrimmage.coordinators.rlgym_learn.batch_env import GIVE_STATE, TOO_LARGE, BatchEnvWrapper
from scrimmage.coordinators.rlgym_learn.driver import Infos, Observations, SessionDriver
from scrimmage.coordinators.rlgym_learn.quiet import QuietCoordinator
from scrimmage.coordinators.rlgym_learn.serdes import coordinator_config
from scrimmage.core.columns import row_bytes
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.core.timesteps import Tick
from scrimmage.games.processes import single_threaded_children
from scrimmage.training.session import HostSession
from scrimmage.usercode.code import live_code

_ENDING_BYTES = 16_384  # room for a traceback
_SEAT_BYTES = 128  # beside its columns and its action
_STATE_BYTES = 262_144  # for one game. Shared memory that is never written costs nothing


class HostedController(SessionDriver):
    """Drives a session that is already built. Each process runs a `BatchEnvWrapper`: commands in, a tick out."""

    def __init__(self, session: HostSession, games_per_process: int, message_bytes: int) -> None:
        super().__init__()
        self._prepared = session
        self._controls = session.controls
        self._games_per_slot = games_per_process
        self._message_bytes = message_bytes

    def set_space_types(self, env_spaces_data_dict: dict[int, Any]) -> None:
        """The session knows the spaces already."""

    def process_timestep_data(self, timestep_data: dict[int, Any]) -> None:
        """Everything is in the observations."""

    def load(self, config: Any) -> None:
        """The session has its config already, and `QuietCoordinator` calls `take_charge` itself."""

    def _open_session(self, observations: Observations, infos: Infos) -> HostSession:
        if self._prepared.controller.spec.saves_state:
            self._prepared.saver.before_saving = self._fetch_states
        return self._prepared

    def _fetch_states(self) -> None:
        assert self._supervisor is not None
        session = self._prepared
        replies = self._supervisor.ask(self._slots.keys(), EnvAction.STEP([GIVE_STATE]), session.patience)
        by_slot = {self._slots[env_id]: pickle.loads(messages[0]) for env_id, (_, messages) in replies.items()}
        batches: dict[range, State | None] = {}
        for slot, first in enumerate(range(0, session.controller.games, self._games_per_slot)):
            batches[range(first, first + self._games_per_slot)] = by_slot.get(slot)
        session.controller.keep_states(batches)

    def _read(self, observations: Observations, infos: Infos) -> Tick:
        ticks = []
        for env_id in observations.keys() & self._slots.keys():
            _, messages = observations[env_id]
            reply = pickle.loads(messages[0])  # the wrapper has one agent
            if isinstance(reply, ScrimmageError):
                raise reply
            ticks.append(reply)
        if not ticks:
            return Tick(np.zeros(0, np.intp), {})
        return Tick.join(ticks)

    def _write(self, session: HostSession, env_ids: list[int]) -> dict[int, Any]:
        answers: dict[int, Any] = {}
        for env_id in env_ids:
            games = self._games_of(self._slots[env_id])
            first_game = int(games[0])
            message = pickle.dumps((first_game, session.controller.commands(games)))
            if len(message) > self._message_bytes:
                raise UserError(TOO_LARGE)
            answers[env_id] = EnvAction.STEP([message])
        return answers


def coordinate(session: HostSession, config: RunConfig) -> None:
    """Run the session to its end, with the games in rlgym-learn's processes."""
    games = config.games_per_worker
    message_bytes = _largest_message(session.controller.spec, games)
    processes = config.workers
    settings = coordinator_config(_bytes_serdes(), message_bytes, config, session.folder.path, processes)
    recipe_json = session.recipe.model_dump_json()
    build_env = partial(BatchEnvWrapper, recipe_json, live_code().sources, games, message_bytes)
    controller = HostedController(session, games, message_bytes)
    try:
        with single_threaded_children():
            coordinator = QuietCoordinator(build_env, controller, settings, config.coordinator.timeout)
    except InterruptedError:
        if session.controls.stop:  # a signal asked for a stop while the processes were starting
            return
        raise
    coordinator.start()


def _largest_message(spec: GameSpec, games: int) -> int:
    """An upper bound on the bytes in one process's commands, tick or state."""
    seat_bytes = _SEAT_BYTES
    for role in spec.views.values():
        seat_bytes += row_bytes(role.columns) + 4 * role.action.width
    return games * (spec.max_seats * seat_bytes + _ENDING_BYTES + _STATE_BYTES * spec.saves_state)


def _bytes_serdes() -> Any:
    return SerdeTypesModel(
        agent_id_serde_type=Serde.STRING(),
        obs_serde_type=Serde.BYTES(),
        action_serde_type=Serde.BYTES(),
        reward_serde_type=Serde.FLOAT(),
        obs_space_serde_type=Serde.BYTES(),
        action_space_serde_type=Serde.BYTES(),
    )
