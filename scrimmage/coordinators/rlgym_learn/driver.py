"""Runs a session from rlgym-learn's callbacks. Subclasses translate between its messages and ours."""

import inspect
import os
import sys
from abc import abstractmethod
from contextlib import ExitStack
from typing import Any

import numpy as np
from rlgym_learn import EnvAction, EnvCloseReason, LearningCoordinator
from rlgym_learn.api import AgentController

from scrimmage.config.run import RunConfig
from scrimmage.coordinators.rlgym_learn.supervisor import Supervisor
from scrimmage.core.timesteps import Tick
from scrimmage.training.controls import Controls
from scrimmage.training.session import Session

Observations = dict[int, tuple[list[Any], list[Any]]]
Infos = dict[int, tuple[Any, Any, Any, Any]]

_NO_LIMIT = 2**62


class SessionDriver(AgentController[RunConfig, Any, Any, Any, Any, Any, Any, Any]):  # type: ignore[type-arg]
    """Each game process fills a slot: a stretch of the session's games.

    Errors are held back until `cleanup`, because `LearningCoordinator.start` would swallow them.
    """

    def __init__(self) -> None:
        self._session: Session | None = None
        self._controls = Controls()
        self._stack = ExitStack()
        self._supervisor: Supervisor | None = None
        self._error: BaseException | None = None
        self._slots: dict[int, int] = {}  # by env id
        self._games_per_slot = 1
        self._closes: dict[int, Any] = {}
        self._base_config: Any = None

    @property
    def config_model(self) -> type[RunConfig]:
        return RunConfig

    @abstractmethod
    def _open_session(self, observations: Observations, infos: Infos) -> Session:
        """Called once, with the games' first observations."""

    @abstractmethod
    def _read(self, observations: Observations, infos: Infos) -> Tick:
        """The tick in these replies. Games that have just started are left out."""

    @abstractmethod
    def _write(self, session: Session, env_ids: list[int]) -> dict[int, Any]:
        """The standing commands of these games, as EnvActions."""

    def _take_charge(self, base_config: Any, timeout: float) -> None:
        """Call this from `load`."""
        # Its limit restarts from 0 on a resume and saves nothing, so the session keeps the limit instead.
        self._base_config = base_config
        self._stack.callback(setattr, base_config, "timestep_limit", base_config.timestep_limit)
        base_config.timestep_limit = _NO_LIMIT
        try:
            sys.stdin.fileno()
        except (AttributeError, OSError, ValueError):  # its key reader would end the run before the first step
            self._hide_stdin()
        if (coordinator := _calling_coordinator()) is not None:
            self._supervisor = Supervisor(coordinator, timeout, lambda: self._controls.stop)
            coordinator.env_process_interface = self._supervisor

    def _hide_stdin(self) -> None:
        self._stack.callback(setattr, sys, "stdin", sys.stdin)
        sys.stdin = self._stack.enter_context(open(os.devnull))  # noqa: PTH123, SIM115

    def handle_env_closes(self, env_close_reason_dict: dict[int, Any]) -> None:
        self._closes.update(env_close_reason_dict)

    def get_env_actions(
        self, env_obs_data_dict: Observations, env_state_info_dict: Infos
    ) -> tuple[int, dict[int, Any]]:
        try:
            if self._session is None and env_obs_data_dict:
                self._session = self._stack.enter_context(self._open_session(env_obs_data_dict, env_state_info_dict))
            if self._session is not None and not self._session.is_over:
                answer = self._answer(self._session, env_obs_data_dict, env_state_info_dict)
                if not self._session.is_over:
                    return answer
        except BaseException as error:
            self._error = error
        self._base_config.timestep_limit = 0  # the only way to end its loop
        return 0, {env_id: EnvAction.DEFER() for env_id in env_obs_data_dict}  # type: ignore[attr-defined]

    def save_checkpoint(self) -> None:
        if self._session is not None and self._error is None:
            self._session.save_now()

    def cleanup(self) -> None:
        error = self._error or (self._supervisor and self._supervisor.error)
        if isinstance(error, InterruptedError) and self._controls.stop:
            error = None
        self._session = self._error = self._supervisor = None
        self._slots.clear()
        with self._stack:
            if error:
                raise error

    def _answer(self, session: Session, observations: Observations, infos: Infos) -> tuple[int, dict[int, Any]]:
        live = {env_id: data for env_id, data in observations.items() if env_id not in self._closes}
        replacements = self._report_closes(session) if self._closes else 0
        if len((tick := self._read(live, infos)).games):
            session.receive(tick)
        slot_count = len(session.controller.collector.lineups) // self._games_per_slot
        for env_id in live.keys() - self._slots.keys():
            if free := set(range(slot_count)) - set(self._slots.values()):
                self._slots[env_id] = min(free)
                self._note_slot(session, min(free), is_filled=True)
        actions = self._write(session, [env_id for env_id in live if env_id in self._slots])
        session.advance()
        return replacements, actions | {env_id: EnvAction.CLOSE() for env_id in observations.keys() - actions.keys()}

    def _report_closes(self, session: Session) -> int:
        closes, self._closes = self._closes, {}
        replacements = 0
        for env_id, reason in closes.items():
            if reason is not None and not isinstance(reason, str):
                raised = repr(reason) == repr(EnvCloseReason.EXCEPTION)  # this enum's members never compare equal
                reason = "it raised an error (see above) and was replaced." if raised else None
            replacements += reason is not None
            if env_id in self._slots:
                games = self._games_of(self._slots.pop(env_id))
                session.receive(Tick.lost(games, session.controller.commands(games).kind, reason or ""))
                self._note_slot(session, int(games[0]) // self._games_per_slot, is_filled=False)
        return replacements

    def _note_slot(self, session: Session, slot: int, *, is_filled: bool) -> None:
        """For a subclass whose slots may stay empty."""

    def _games_of(self, slot: int) -> Any:
        return np.arange(slot * self._games_per_slot, (slot + 1) * self._games_per_slot)


def _calling_coordinator() -> Any:
    """rlgym-learn gives a controller no handle on its processes, but `load` is called by their owner."""
    frame = inspect.currentframe()
    while frame is not None and not isinstance(frame.f_locals.get("self"), LearningCoordinator):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None
