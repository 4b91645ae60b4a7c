"""The plug-in for a user's own rlgym-learn script."""

import inspect
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from rlgym_learn import EnvAction, LearningCoordinator
from rlgym_learn.pyany_serde import PyAnySerdeType as Serde

from scrimmage.checkpoints.lock import locked
from scrimmage.config.layers import read_layer
from scrimmage.config.run import RunConfig
from scrimmage.coordinators.rlgym_learn.driver import Infos, Observations, SessionDriver
from scrimmage.coordinators.rlgym_learn.gate import gate_later_coordinators
from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.core.timesteps import STEP, WAIT, Ending, Tick
from scrimmage.games.adapters.base import Frame
from scrimmage.games.config import GameConfig
from scrimmage.games.env_batch import USUAL_MAX_SEATS
from scrimmage.games.referee import Referee
from scrimmage.games.screening import screen
from scrimmage.games.seating import Seating, Table, describe
from scrimmage.metrics.summary import PlainLines
from scrimmage.training.build import build_session
from scrimmage.training.controls import Controls, signals_stop
from scrimmage.training.job import job
from scrimmage.training.memory import check_memory
from scrimmage.training.session import HostSession
from scrimmage.training.starting import plan_start

_SPARE_SLOTS = 32  # for processes added with rlgym-learn's `a` key


class RLGymLearnController(SessionDriver):
    """Scrimmage as the agent controller of rlgym-learn's `LearningCoordinator`.

    Its config is a `RunConfig`, and its run folder is `agent_controller_save_folder`.
    """

    def __init__(self) -> None:
        super().__init__()
        gate_later_coordinators()
        self._spaces: dict[Any, tuple[Any, Any]] = {}
        self._timesteps: dict[int, Any] = {}
        self._tables: dict[int, Table] = {}  # by slot
        self._agents: dict[int, list[Any]] = {}
        self._last_actions: dict[int, dict[Any, Any]] = {}
        self._shared_sent: dict[int, list[float]] = {}
        self._deferred: set[int] = set()  # env ids, whose last news will come again

    def set_space_types(self, env_spaces_data_dict: dict[int, dict[Any, tuple[Any, Any]]]) -> None:
        """Remember each agent's observation space and action space."""
        for spaces in env_spaces_data_dict.values():
            self._spaces.update(spaces)

    def process_timestep_data(self, timestep_data: dict[int, Any]) -> None:
        """Keep the newest timesteps, by env id, for the rewards in them."""
        self._timesteps = timestep_data

    def load(self, config: Any) -> None:
        """Lock the run folder and work out where the run starts. The session opens with the first observations."""
        base = config.base_config
        run_config = config.agent_controller_config or RunConfig()
        self._controls = Controls()
        self._limit = base.timestep_limit if "timestep_limit" in base.model_fields_set else None
        self._games = config.process_config.n_proc + _SPARE_SLOTS
        self._action_serde = base.serde_types.action_serde_type
        self._can_share = isinstance(base.serde_types.shared_info_setter_serde_type, Serde.PICKLE)
        try:
            # This comes before any check, since it is the Supervisor that closes the processes after a refusal.
            timeout = run_config.coordinator.timeout if isinstance(run_config, RunConfig) else 0
            self.take_charge(_calling_coordinator(), base, timeout)
            self._ensure_stdin_is_a_file()
            if not isinstance(run_config, RunConfig):
                kind = type(run_config).__name__
                raise UserError(f"agent_controller_config is a {kind}. Give a scrimmage.RunConfig.")
            run_dir = Path(config.save_folder).absolute()
            self._stack.enter_context(job())
            self._stack.enter_context(signals_stop(self._controls))
            self._stack.enter_context(locked(run_dir))
            self._start = plan_start(run_dir, read_layer(run_config))
            self._check_is_within_reach(self._start.config)
        except BaseException:
            if self._supervisor is not None:
                self._supervisor.cleanup()
            self._stack.close()
            raise

    def _ensure_stdin_is_a_file(self) -> None:
        """In a notebook, say, it is not, and rlgym-learn's key reader would end the run before the first step."""
        try:
            sys.stdin.fileno()
        except (AttributeError, OSError, ValueError):
            self._stack.callback(setattr, sys, "stdin", sys.stdin)
            sys.stdin = self._stack.enter_context(open(os.devnull))  # noqa: PTH123, SIM115

    def _check_is_within_reach(self, config: RunConfig) -> None:
        games = config.recipe.stages.games
        if any(game.kwargs != config.game.kwargs for game in games):
            raise UserError("A stage changes game.kwargs, but here rlgym-learn makes the envs. Use game.shared.")
        if any(game.shared for game in games) and not self._can_share:
            raise UserError("game.shared needs shared_info_setter_serde_type = PICKLE, as serde_types gives.")
        if config.league or config.evaluation:
            raise UserError(
                "[league] and [evaluation] need to know who won, which rlgym-learn does not tell a controller. "
                'Use scrimmage.train with game.factory and coordinator.kind = "rlgym_learn".'
            )

    def _open_session(self, observations: Observations, infos: Infos) -> HostSession:
        config = self._start.config
        env_with_most_agents = max(observations, key=lambda env_id: len(observations[env_id][0]))
        frame = self._frame(env_with_most_agents, observations, infos)
        spaces = {agent: self._spaces_of(agent) for agent in frame.obs}
        referee = Referee(GameConfig(), list(spaces))  # the user's hooks need the env, which is in another process
        max_seats = config.game.max_seats or max(USUAL_MAX_SEATS, len(spaces))
        masks = config.game.masks
        spec, roster = describe(frame, spaces, None, referee, config.recipe.role_patterns, max_seats, masks)
        check_memory(config, spec)
        self._seating = Seating(spec, roster, referee, self._games, masks)
        self._stages = config.recipe.stages
        session = build_session(
            self._start,
            config.recipe.with_mirror(spec),
            self._games,
            self._controls,
            can_replay=False,
            makes_games=False,
        )
        limits = [limit for limit in (config.total_steps, self._limit) if limit]
        session.total_steps = min(limits, default=None)
        session.listeners.append(PlainLines())
        session.controller.set_present(np.arange(self._games), False)  # until a process takes the slot
        return session

    def _note_slot(self, session: HostSession, slot: int, *, is_filled: bool) -> None:
        session.controller.set_present(np.array([slot]), is_filled)

    def _read(self, observations: Observations, infos: Infos) -> Tick:
        games = []
        endings = []
        expected = self._slots.keys() - self._deferred
        for env_id in observations.keys() & expected:
            game = self._slots[env_id]
            _, _, terminated, _ = infos[env_id]
            if terminated is None:  # no done flags: this follows a reset
                self._tables[game] = Table(self._seating, game, None, self._spaces_of)
            table = self._tables[game]
            table.write(self._frame(env_id, observations, infos))
            self._agents[game] = observations[env_id][0]
            games.append(game)
            if table.is_over:
                endings.append(Ending(game, self._seating.referee.winner(None)))
        tick = Tick(np.array(games, np.intp), self._seating.finish(), endings)
        return screen(tick, self._seating.spec, lambda game, seat: self._tables[game].name_seat(seat))

    def _write(self, session: HostSession, env_ids: list[int]) -> dict[int, Any]:
        games = [self._slots[env_id] for env_id in env_ids]
        commands = session.controller.commands(np.array(games, np.intp))
        native_actions = self._native_actions(commands.actions)
        shared_rows = commands.shared.tolist()
        answers: dict[int, Any] = {}
        for row, command in enumerate(commands.kind.tolist()):
            env_id = env_ids[row]
            game = games[row]
            shared = shared_rows[row]
            setter = None  # values for the env's shared_info, sent at a reset and when they change
            if self._can_share and (command != STEP or shared != self._shared_sent[game]):
                self._shared_sent[game] = shared
                setter = self._stages.for_an_env(shared, int(self._stages.stage_in(commands.shared[row])))
            if command == STEP:
                # An agent that is done still needs an action, and repeats its last.
                actions = self._last_actions.setdefault(game, {})
                actions.update(self._tables[game].actions(native_actions, row))
                answers[env_id] = EnvAction.STEP([actions[agent] for agent in self._agents[game]], setter)
            elif command == WAIT:
                self._deferred.add(env_id)
                answers[env_id] = EnvAction.DEFER()  # type: ignore[attr-defined]
            else:
                self._deferred.discard(env_id)
                answers[env_id] = EnvAction.RESET(setter)
        return answers

    def _native_actions(self, actions: dict[str, Array]) -> dict[str, Array]:
        """Each role's actions, in the shape and type that the user's action serde can send."""
        serde = self._action_serde
        tables = self._seating.native_actions(actions, as_arrays=not isinstance(serde, Serde.INT))
        if isinstance(serde, Serde.NUMPY):
            return {role: table.astype(serde.dtype, copy=False) for role, table in tables.items()}
        return tables

    def _frame(self, env_id: int, observations: Observations, infos: Infos) -> Frame:
        _, _, terminated, truncated = infos[env_id]
        agents, agent_observations = observations[env_id]
        obs = dict(zip(agents, agent_observations, strict=True))
        if terminated is None:
            return Frame(obs)
        rewards = {timestep.agent_id: timestep.reward for timestep in self._timesteps[env_id][0]}
        return Frame(obs, rewards, terminated, truncated)

    def _spaces_of(self, agent: Any) -> tuple[Any, Any]:
        """rlgym-learn reports spaces for each game's first episode only; later agents are taken to be alike."""
        if agent in self._spaces:
            return self._spaces[agent]
        return next(iter(self._spaces.values()))


def _calling_coordinator() -> Any:
    """The user's LearningCoordinator, or None. A controller is given no handle on it, but it is what calls `load`."""
    frame = inspect.currentframe()
    while frame is not None:
        caller = frame.f_locals.get("self")
        if isinstance(caller, LearningCoordinator):
            return caller
        frame = frame.f_back
    return None
