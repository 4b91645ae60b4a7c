"""`coordinator.kind = "rlgym_learn"`: Scrimmage starts the LearningCoordinator, and wraps the games that it runs.

The wrapping supplies what rlgym-learn has no words for: seeds, teams, winners, masks and many games per process.
"""

import pickle
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from rlgym_learn import EnvAction, LearningCoordinator, SerdeTypesModel
from rlgym_learn.pyany_serde import PyAnySerdeType as Serde

from scrimmage.config.run import RunConfig
from scrimmage.coordinators.rlgym_learn.batch_env import BatchEnvWrapper
from scrimmage.coordinators.rlgym_learn.driver import Infos, Observations, SessionDriver
from scrimmage.coordinators.rlgym_learn.serdes import coordinator_config
from scrimmage.core.columns import row_bytes
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.timesteps import Tick
from scrimmage.games.processes import single_threaded_children
from scrimmage.training.session import Session

_TALKATIVE_MODULES = ("learning_coordinator", "env_processing.env_process_interface", "util.kbhit")
_ENDING_BYTES = 16_384  # room for a traceback
_SEAT_BYTES = 128  # beside its columns and its action


class HostedController(SessionDriver):
    def __init__(self, session: Session, config: RunConfig) -> None:
        super().__init__()
        self._prepared, self._controls = session, session.controls
        self._games_per_slot, self._timeout = config.games_per_worker, config.coordinator.timeout

    def set_space_types(self, env_spaces_data_dict: dict[int, Any]) -> None:
        """The session knows the spaces already."""

    def process_timestep_data(self, timestep_data: dict[int, Any]) -> None:
        """Everything is in the observations."""

    def load(self, config: Any) -> None:
        self._hide_stdin()  # the keys belong to the live view
        self._take_charge(config.base_config, self._timeout)

    def _open_session(self, observations: Observations, infos: Infos) -> Session:
        return self._prepared

    def _read(self, observations: Observations, infos: Infos) -> Tick:
        ticks = [pickle.loads(observations[env_id][1][0]) for env_id in observations.keys() & self._slots.keys()]
        for tick in ticks:
            if isinstance(tick, ScrimmageError):
                raise tick
        return Tick.join(ticks) if ticks else Tick(np.zeros(0, np.intp), {})

    def _write(self, session: Session, env_ids: list[int]) -> dict[int, Any]:
        answers: dict[int, Any] = {}
        for env_id in env_ids:
            games = self._games_of(self._slots[env_id])
            answers[env_id] = EnvAction.STEP([pickle.dumps((int(games[0]), session.controller.commands(games)))])
        return answers


def coordinate(session: Session, config: RunConfig) -> None:
    spec, games = session.controller.spec, config.games_per_worker
    seat_bytes = sum(row_bytes(role.columns) + 4 * role.action.width for role in spec.roles.values())
    message_bytes = games * (spec.max_seats * (seat_bytes + _SEAT_BYTES) + _ENDING_BYTES)
    serdes: Any = SerdeTypesModel(
        agent_id_serde_type=Serde.STRING(),
        obs_serde_type=Serde.BYTES(),
        action_serde_type=Serde.BYTES(),
        reward_serde_type=Serde.FLOAT(),
        obs_space_serde_type=Serde.BYTES(),
        action_space_serde_type=Serde.BYTES(),
    )
    settings = coordinator_config(serdes, message_bytes, config, session.folder.path, config.coordinator.worker_count)
    build: Any = partial(BatchEnvWrapper, config.recipe.model_dump_json(), games)
    with ExitStack() as stack:
        for module in _TALKATIVE_MODULES:  # their keys and advice do not apply here
            stack.enter_context(patch(f"rlgym_learn.{module}.print", lambda *_: None, create=True))
        try:
            with single_threaded_children():
                coordinator: Any = LearningCoordinator(build, HostedController(session, config), settings)
        except InterruptedError:
            if not session.controls.stop:
                raise
            return
        coordinator.process_kbhit = lambda _: False
        coordinator.start()
