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
    """Envs are known by their methods, not their classes."""
    if hasattr(env, "reset") and hasattr(env, "step"):
        if hasattr(env, "agent_iter"):
            return TurnBasedAdapter(env)
        if hasattr(env, "possible_agents") and not hasattr(env, "shared_info"):
            return ParallelAdapter(env)
        if hasattr(env, "action_space") and not callable(env.action_space):
            return GymnasiumAdapter(env)
        if hasattr(env, "action_space") or hasattr(type(env), "action_spaces") or hasattr(env, "action_spaces"):
            return RLGymAdapter(env)
    raise UserError(
        f"game.factory returned {type(env).__name__}, which is not an env. "
        "Return an RLGym v2, Gymnasium or PettingZoo env."
    )


class EnvBatch:
    """Steps its envs one after another. One that raises is reported and built anew."""

    def __init__(self, first: Any, build: Callable[[], Any], config: GameConfig, patterns: Mapping[str, list[str]]):
        self._build = build
        self._shared_names = list(config.schedules())
        adapter = adapt(first)
        self._adapters: list[Adapter | None] = [adapter]
        self._takes_arrays = adapter.takes_action_arrays
        self._tables: dict[int, Table] = {}
        self._shared: dict[int, list[float]] = {}

        self._share(0, adapter, list(config.shared_values(0).values()))
        frame = adapter.reset(0)
        possible = adapter.possible_agents()
        agents = possible or list(frame.obs)
        max_seats = config.max_seats or (len(agents) if possible else max(USUAL_MAX_SEATS, len(agents)))
        self._referee = Referee(config, agents)
        spaces = {agent: adapter.spaces(agent) for agent in agents}
        self.spec, self._roster = describe(frame, spaces, first, self._referee, patterns, max_seats)

    def start(self, count: int) -> None:
        self._adapters += [adapt(self._build()) for _ in range(count - 1)]
        self._seating = Seating(self.spec, self._roster, self._referee, count)

    def play(self, commands: EnvCommands) -> Tick:
        actions = self._seating.native_actions(commands.actions, as_arrays=self._takes_arrays)
        endings = []
        for game, (command, shared) in enumerate(zip(commands.kind.tolist(), commands.shared.tolist(), strict=True)):
            if command == WAIT:
                continue
            try:
                adapter = self._adapters[game] = self._adapters[game] or adapt(self._build())
                if command == RESET:
                    table = self._reset(game, adapter, int(commands.seed[game]), shared)
                else:
                    if shared != self._shared[game]:
                        self._share(game, adapter, shared)
                    table = self._tables[game]
                    table.write(adapter.step(table.actions(actions, game)))
                if table.is_over:
                    endings.append(Ending(game, self._referee.winner(adapter.env, table.timed_out), adapter.stats()))
            except UserError:
                raise
            except (Exception, SystemExit) as error:
                self._seating.discard(game)
                self._close(game)
                endings.append(Ending(game, fault=f"it raised an error:\n{user_traceback(error)}"))
        return Tick(np.flatnonzero(commands.kind), self._seating.finish(), endings)

    def name_seat(self, game: int, seat: int) -> str:
        return self._tables[game].name_seat(seat)

    def scene(self, game: int) -> Scene | None:
        env = getattr(self._adapters[game], "env", None)
        return Scene.of_rlgym(env.state) if env is not None and is_rocket_league(env) else None

    def render(self, game: int) -> None:
        env: Any = getattr(self._adapters[game], "env", None)
        if not hasattr(env, "render") or any(getattr(env, name, True) is None for name in ("renderer", "render_mode")):
            raise UserError(
                "This env has no renderer. Give an RLGym env one, such as RLViserRenderer; "
                "for Gymnasium and PettingZoo, add --set game.kwargs.render_mode=human."
            )
        try:
            env.render()
        except Exception as error:
            raise GameError(f"The renderer failed:\n{user_traceback(error)}") from None

    def close(self) -> None:
        for game in range(len(self._adapters)):
            self._close(game)

    def _reset(self, game: int, adapter: Adapter, seed: int, shared: list[float]) -> Table:
        if not isinstance(adapter, RLGymAdapter):  # for envs that ignore their seed argument
            random.seed(seed)
            np.random.seed(seed)
        self._share(game, adapter, shared)
        frame = adapter.reset(seed)
        adapter.share(self._named(shared))  # the reset may have replaced `shared_info`
        table = self._tables[game] = Table(self._seating, game, adapter.env, adapter.spaces)
        table.write(frame)
        return table

    def _share(self, game: int, adapter: Adapter, shared: list[float]) -> None:
        self._shared[game] = shared
        adapter.share(self._named(shared))

    def _named(self, shared: list[float]) -> dict[str, float]:
        return {"steps": int(shared[0]), **dict(zip(self._shared_names, shared[1:], strict=True))}

    def _close(self, game: int) -> None:
        adapter, self._adapters[game] = self._adapters[game], None
        if adapter is not None:
            with suppress(Exception):  # a broken env must not keep the others from closing
                adapter.close()
