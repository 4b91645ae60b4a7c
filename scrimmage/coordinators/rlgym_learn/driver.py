"""Runs a session from rlgym-learn's callbacks. Subclasses translate between its messages and ours."""

from abc import abstractmethod
from contextlib import ExitStack
from typing import Any

import numpy as np
from rlgym_learn import EnvAction, EnvCloseReason
from rlgym_learn.api import AgentController

from scrimmage.config.run import RunConfig
from scrimmage.coordinators.rlgym_learn.supervisor import Supervisor
from scrimmage.core.state import Array
from scrimmage.core.timesteps import Tick
from scrimmage.training.controls import Controls
from scrimmage.training.session import HostSession

# Both are by env id, which is rlgym-learn's number for a game process.
Observations = dict[int, tuple[list[Any], list[Any]]]  # the agents, and their observations
Infos = dict[int, tuple[Any, Any, Any, Any]]  # shared info, state, terminated, truncated

_NO_LIMIT = 2**62


class SessionDriver(AgentController[RunConfig, Any, Any, Any, Any, Any, Any, Any]):  # type: ignore[type-arg]
    """An rlgym-learn agent controller that feeds a Scrimmage session.

    Each game process fills a slot, which is a fixed range of the session's games. A replacement takes a free slot.
    Errors are held back until `cleanup`, because `LearningCoordinator.start` would swallow them.
    """

    def __init__(self) -> None:
        self._session: HostSession | None = None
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
        """The model with which rlgym-learn validates `agent_controller_config`."""
        return RunConfig

    @abstractmethod
    def _open_session(self, observations: Observations, infos: Infos) -> HostSession:
        """Called once, with the games' first observations."""

    @abstractmethod
    def _read(self, observations: Observations, infos: Infos) -> Tick:
        """The tick in these replies. Games that have just started are left out."""

    @abstractmethod
    def _write(self, session: HostSession, env_ids: list[int]) -> dict[int, Any]:
        """What the games of these processes must do next, as an EnvAction for each env id."""

    def take_charge(self, coordinator: Any, base_config: Any, timeout: float) -> None:
        """Take over the step limit, and put a `Supervisor` over the processes of `coordinator`, unless it is None."""
        # rlgym-learn counts from 0 after a resume and saves nothing at its limit, so the session keeps the limit.
        self._base_config = base_config
        self._stack.callback(setattr, base_config, "timestep_limit", base_config.timestep_limit)
        base_config.timestep_limit = _NO_LIMIT
        if coordinator is not None:
            self._supervisor = Supervisor(coordinator, timeout, lambda: self._controls.stop)
            coordinator.env_process_interface = self._supervisor

    def hold_error(self, error: BaseException) -> None:
        """Keep an error for `cleanup` to raise. Of several, the first is kept."""
        if self._error is None:
            self._error = error

    def handle_env_closes(self, env_close_reason_dict: dict[int, Any]) -> None:
        """Note which processes have ended. The next `get_env_actions` tells the session."""
        self._closes.update(env_close_reason_dict)

    def get_env_actions(
        self, env_obs_data_dict: Observations, env_state_info_dict: Infos
    ) -> tuple[int, dict[int, Any]]:
        """Give the replies to the session. Returns how many processes to add, and an EnvAction for each reply."""
        try:
            if self._session is None and env_obs_data_dict:
                session = self._open_session(env_obs_data_dict, env_state_info_dict)
                self._session = self._stack.enter_context(session)
            if self._session is not None and not self._session.is_over:
                answer = self._answer(self._session, env_obs_data_dict, env_state_info_dict)
                if not self._session.is_over:
                    return answer
        except BaseException as error:
            self.hold_error(error)
        self._base_config.timestep_limit = 0  # the only way to end rlgym-learn's loop
        return 0, {env_id: EnvAction.DEFER() for env_id in env_obs_data_dict}  # type: ignore[attr-defined]

    def save_checkpoint(self) -> None:
        """Save now, as rlgym-learn's keys ask. After an error, the session saves as it closes."""
        if self._session is not None and self._error is None:
            self._session.save_now()

    def cleanup(self) -> None:
        """Close the session, which makes its last save, and raise any error that was held back."""
        error = self._error
        if error is None and self._supervisor is not None:
            error = self._supervisor.error
        if isinstance(error, InterruptedError) and self._controls.stop:
            error = None  # the signal that asked for the stop also broke a wait
        self._session = None
        self._error = None
        try:
            with self._stack:  # raised inside, so that the session sees it
                if error is not None:
                    raise error
        finally:
            self._supervisor = None
            self._slots.clear()

    def _answer(self, session: HostSession, observations: Observations, infos: Infos) -> tuple[int, dict[int, Any]]:
        live = {env_id: data for env_id, data in observations.items() if env_id not in self._closes}
        replacements = self._report_closes(session)
        tick = self._read(live, infos)
        if len(tick.games):
            session.receive(tick)
        for env_id in live.keys() - self._slots.keys():
            self._give_slot(session, env_id)
        actions = self._write(session, [env_id for env_id in live if env_id in self._slots])
        session.advance()
        # rlgym-learn wants an action for every reply, even from a process that has ended or that found no slot.
        for env_id in observations.keys() - actions.keys():
            actions[env_id] = EnvAction.CLOSE()
        return replacements, actions

    def _give_slot(self, session: HostSession, env_id: int) -> None:
        """Give a new process the first free slot, if there is one."""
        slot_count = session.controller.games // self._games_per_slot
        free = set(range(slot_count)) - set(self._slots.values())
        if free:
            slot = min(free)
            self._slots[env_id] = slot
            self._note_slot(session, slot, is_filled=True)

    def _report_closes(self, session: HostSession) -> int:
        """Abort the episodes of the processes that have ended. Returns how many of those need a replacement."""
        closes = self._closes
        self._closes = {}
        replacements = 0
        for env_id, reason in closes.items():
            fault = _fault_in(reason)
            if fault is not None:
                replacements += 1
            if env_id in self._slots:
                slot = self._slots.pop(env_id)
                games = self._games_of(slot)
                kinds = session.controller.commands(games).kind
                session.receive(Tick.lost(games, kinds, fault or ""))
                self._note_slot(session, slot, is_filled=False)
        return replacements

    def _note_slot(self, session: HostSession, slot: int, *, is_filled: bool) -> None:
        """Called when a slot gains or loses its process, for a subclass whose slots may stay empty."""

    def _games_of(self, slot: int) -> Array:
        return np.arange(slot * self._games_per_slot, (slot + 1) * self._games_per_slot)


def _fault_in(reason: Any) -> str | None:
    """What went wrong with a process that has ended, or None if it was closed on purpose."""
    if reason is None or isinstance(reason, str):  # the Supervisor's reasons are in this form already
        return reason
    if repr(reason) == repr(EnvCloseReason.EXCEPTION):  # this enum's members never compare equal
        return "it raised an error (see above) and was replaced."
    return None
