"""A batch of games made of single envs."""

import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from scrimmage.core.errors import GameError, UserError, user_traceback
from scrimmage.core.timesteps import RESET, WAIT, Ending, EnvCommands, Tick
from scrimmage.games.adapters.base import Adapter
from scrimmage.games.adapters.gymnasium import GymnasiumAdapter
from scrimmage.games.adapters.pettingzoo import ParallelAdapter, TurnBasedAdapter
from scrimmage.games.adapters.rlgym import RLGymAdapter, is_rocket_league
from scrimmage.games.config import GameConfig
from scrimmage.games.referee import Referee
from scrimmage.games.rocket_league.scenes import Scene
from scrimmage.games.seating import Seating, Table, describe

USUAL_MAX_SEATS = 8


def adapt(env: Any) -> Adapter:
    """Wrap an env in the adapter for its API. Envs are known by their methods, not their classes."""
    if hasattr(env, "reset") and hasattr(env, "step"):
        if hasattr(env, "agent_iter"):
            return TurnBasedAdapter(env)
        if hasattr(env, "possible_agents") and not hasattr(env, "shared_info"):
            return ParallelAdapter(env)
        if hasattr(env, "action_space") and not callable(env.action_space):
            return GymnasiumAdapter(env)
        # The class is asked before the env, whose `action_spaces` may be a property that fails until a reset.
        if hasattr(env, "action_space") or hasattr(type(env), "action_spaces") or hasattr(env, "action_spaces"):
            return RLGymAdapter(env)
    raise UserError(
        f"game.factory returned {type(env).__name__}, which is not an env. "
        "Return an RLGym v2, Gymnasium or PettingZoo env."
    )


class EnvBatch:
    """A `GameBatch` that steps its envs one after another. One that raises is reported and built anew.

    `first` is an env that `build` has made. It is reset once to learn the spec, and then serves as game 0.
    `patterns` has, by role, the patterns for its agents' names.
    """

    def __init__(self, first: Any, build: Callable[[], Any], config: GameConfig, patterns: Mapping[str, list[str]]):
        self._build = build
        self._shared_names = list(config.schedules())
        adapter = adapt(first)
        self._adapters: list[Adapter | None] = [adapter]  # None after an error, until the game is next played
        self._takes_arrays = adapter.takes_action_arrays
        self._tables: dict[int, Table] = {}
        self._shared: dict[int, list[float]] = {}  # by game, the values that its env was last given

        self._share(0, adapter, list(config.shared_values(0).values()))
        frame = adapter.reset(0)
        possible = adapter.possible_agents()
        agents = possible or list(frame.obs)
        if config.max_seats:
            max_seats = config.max_seats
        elif possible:
            max_seats = len(possible)
        else:
            max_seats = max(USUAL_MAX_SEATS, len(agents))  # later episodes may have more agents than this one
        self._referee = Referee(config, agents)
        spaces = {agent: adapter.spaces(agent) for agent in agents}
        self.spec, self._roster = describe(frame, spaces, first, self._referee, patterns, max_seats)

    def start(self, count: int) -> None:
        """Build the other envs, to make `count` in all."""
        self._adapters += [adapt(self._build()) for _ in range(count - 1)]
        self._seating = Seating(self.spec, self._roster, self._referee, count)

    def play(self, commands: EnvCommands) -> Tick:
        """Carry out one command in each env. The tick is valid until the next call."""
        actions = self._seating.native_actions(commands.actions, as_arrays=self._takes_arrays)
        endings = []
        shared_rows = commands.shared.tolist()
        for game, command in enumerate(commands.kind.tolist()):
            if command == WAIT:
                continue
            shared = shared_rows[game]
            try:
                adapter = self._adapters[game]
                if adapter is None:
                    adapter = adapt(self._build())
                    self._adapters[game] = adapter
                if command == RESET:
                    table = self._reset(game, adapter, int(commands.seed[game]), shared)
                else:
                    if shared != self._shared[game]:
                        self._share(game, adapter, shared)
                    table = self._tables[game]
                    frame = adapter.step(table.actions(actions, game))
                    table.write(frame)
                if table.is_over:
                    winner = self._referee.winner(adapter.env, table.timed_out)
                    endings.append(Ending(game, winner, adapter.stats()))
            except UserError:
                raise
            except (Exception, SystemExit) as error:
                self._seating.discard(game)
                self._close(game)
                endings.append(Ending(game, fault=f"it raised an error:\n{user_traceback(error)}"))
        played = np.flatnonzero(commands.kind)  # WAIT is 0
        return Tick(played, self._seating.finish(), endings)

    def name_seat(self, game: int, seat: int) -> str:
        """The env's own name for the agent in this seat, for messages."""
        return self._tables[game].name_seat(seat)

    def scene(self, game: int) -> Scene | None:
        """What a replay shows of this game now. None unless the env is Rocket League."""
        env = getattr(self._adapters[game], "env", None)
        if env is None or not is_rocket_league(env):
            return None
        return Scene.of_rlgym(env.state)

    def render(self, game: int) -> None:
        """Draw this game with its env's own renderer."""
        env: Any = getattr(self._adapters[game], "env", None)
        is_switched_off = any(getattr(env, name, True) is None for name in ("renderer", "render_mode"))
        if not hasattr(env, "render") or is_switched_off:
            raise UserError(
                "This env has no renderer. Give an RLGym env one, such as RLViserRenderer; "
                "for Gymnasium and PettingZoo, add --set game.kwargs.render_mode=human."
            )
        try:
            env.render()
        except Exception as error:
            raise GameError(f"The renderer failed:\n{user_traceback(error)}") from None

    def close(self) -> None:
        """Close every env."""
        for game in range(len(self._adapters)):
            self._close(game)

    def _reset(self, game: int, adapter: Adapter, seed: int, shared: list[float]) -> Table:
        if not isinstance(adapter, RLGymAdapter):  # for envs that ignore their seed argument
            random.seed(seed)
            np.random.seed(seed)
        self._share(game, adapter, shared)
        frame = adapter.reset(seed)
        adapter.share(self._named(shared))  # the reset may have replaced `shared_info`
        table = Table(self._seating, game, adapter.env, adapter.spaces)
        self._tables[game] = table
        table.write(frame)
        return table

    def _share(self, game: int, adapter: Adapter, shared: list[float]) -> None:
        self._shared[game] = shared
        adapter.share(self._named(shared))

    def _named(self, shared: list[float]) -> dict[str, float]:
        scheduled = dict(zip(self._shared_names, shared[1:], strict=True))
        return {"steps": int(shared[0]), **scheduled}

    def _close(self, game: int) -> None:
        adapter = self._adapters[game]
        self._adapters[game] = None
        if adapter is not None:
            with suppress(Exception):  # a broken env must not keep the others from closing
                adapter.close()
