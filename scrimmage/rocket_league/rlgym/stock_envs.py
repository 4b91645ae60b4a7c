"""Describes a user's RLGym env as a view, or as a built-in game that runs the env's parts."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.games.adapters.rlgym_sim import SimEnv, as_rlgym_v2
from scrimmage.games.config import GameConfig
from scrimmage.games.generators import global_generators_restored, seed_global_generators
from scrimmage.games.native_spaces import read_action_space
from scrimmage.rocket_league.parts.factory import PartSpec, engine_delay, is_an_env
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.physics.mutators import HITBOXES
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.referee import is_rocket_league

_RESETS = 12  # to see which team sizes it plays


class StockEnv:
    """Makes and probes one env of `game.factory`. Its methods work only if `is_rocket_league`."""

    def __init__(self, game: GameConfig, steps: int, factory: Callable[..., Any]) -> None:
        assert game.factory is not None
        self._game = game
        self._spec = PartSpec(game.factory, game.kwargs)
        self._shared = game.shared_values(steps)
        with global_generators_restored():
            seed_global_generators(0)
            self._env = as_rlgym_v2(factory(**game.kwargs))
            self.is_rocket_league = is_an_env(self._env) and self._trial_run()
            with suppress(Exception):
                self._env.close()

    def view(self) -> View:
        """Its observation builder, action parser and provider, with their timing."""
        largest_team = max(map(max, self._team_sizes))
        padding = getattr(self._env.obs_builder, "zero_padding", None)  # as `DefaultObs` has it
        room = max(largest_team, padding) if isinstance(padding, int) else largest_team
        return View(
            observation=self._spec,
            actions=self._spec,
            team_size=room,
            zero_padding=room,
            tick_skip=self._tick_skip,
            action_delay=engine_delay(self._env),
            shared_info=self._spec if self._env.shared_info_provider is not None else None,
            hitbox=self._hitbox,
            usual_team_size=largest_team,
            shared=self._shared,
        )

    def as_built_in(self) -> GameConfig:
        """The same game in the built-in arenas, where players with other views can join it."""
        env = self._env
        if isinstance(env, SimEnv) or max(map(max, self._team_sizes)) > MOST_CARS_A_TEAM:
            raise UserError(
                f"Only an RLGym v2 env with teams of up to four can take in a player with another view, and "
                f"{self._spec.function} is not such an env. Let them meet in `scrimmage eval --matches`."
            )
        part = self._spec._asdict()
        conditions = {"terminated": env.termination_cond, "truncated": env.truncation_cond}
        table = {
            "simulator": "rocketsim",  # as in the env's own engine
            "teams": [f"{max(sizes)}v{min(sizes)}" for sizes in self._team_sizes],
            "observation": part,
            "actions": part,
            "shared_info": part if env.shared_info_provider is not None else None,
            "tick_skip": self._tick_skip,
            "action_delay": engine_delay(env),
            "max_seconds": 0,
            "no_touch_seconds": 0,
            "rewards": {"env": part},
            "starts": {"env": part},
            "endings": {
                name: part | {"truncates": name == "truncated"} for name, each in conditions.items() if each is not None
            },
        }
        kept = self._game.model_dump(include={"mirror", "copy_shared_parts", "outlier_factor", "shared"})
        return GameConfig.model_validate(kept | {"rocket_league": table})

    def _trial_run(self) -> bool:
        env = self._env
        self._team_sizes: list[tuple[int, int]] = []
        for _ in range(_RESETS):
            env.shared_info.update(self._shared)
            env.reset()
            if not is_rocket_league(env):
                return False
            teams = [car.team_num for car in env.state.cars.values()]
            if (sizes := (teams.count(0), teams.count(1))) not in self._team_sizes:
                self._team_sizes.append(sizes)
        agents = list(env.state.cars)
        self._hitbox = HITBOXES[env.state.cars[agents[0]].hitbox_type]
        space = read_action_space(env.action_parser.get_action_space(agents[0]))
        action = np.atleast_1d(space.to_game(np.zeros(space.width, space.dtype)))
        controls = env.action_parser.parse_actions(dict.fromkeys(agents, action), env.state, env.shared_info)
        self._tick_skip = len(np.atleast_2d(controls[agents[0]]))
        return True
