"""Gives the RLGym v2 interface to rlgym_sim envs, and unwraps rlgym-ppo's wrapper around a v2 env."""

from copy import copy
from types import SimpleNamespace
from typing import Any

import numpy as np

_COLOURS = ("blue", "orange")


def as_rlgym_v2(env: Any) -> Any:
    """An rlgym_sim env or an rlgym-ppo wrapper as an RLGym v2 env. Any other env is returned unchanged."""
    if hasattr(env, "rlgym_env") and hasattr(env.rlgym_env, "shared_info"):
        return env.rlgym_env
    if hasattr(env, "_match") and hasattr(env, "_game"):
        return SimEnv(env)
    return env


class SimEnv:
    """Wraps an rlgym_sim env, which returns lists (single values if there is one car) and one `done` for all cars."""

    shared_info_provider = None
    renderer = True  # rlgym_sim has its own renderer

    def __init__(self, env: Any) -> None:
        self.env = env
        self.shared_info: dict[str, Any] = {}
        self.agents: list[str] = []
        self.state: Any = None
        # rlgym_sim returns the state after an action's first tick, so the next action is tick_skip - 1 ticks late.
        self.transition_engine = SimpleNamespace(_rlbot_delay=env._game.tick_skip - 1)
        self.reward_fn = None
        self._ticks = 0

    @property
    def obs_builder(self) -> "_Observer":
        return _Observer(self.env)

    @property
    def action_parser(self) -> "_Parser":
        return _Parser(self.env)

    def observation_space(self, agent: str) -> Any:
        """None: the size is read from the first observation, since a builder's declared size is often wrong."""
        return None

    def action_space(self, agent: str) -> Any:
        return self.env.action_space

    def reset(self) -> dict[str, Any]:
        obs, info = self.env.reset(return_info=True)
        teams = [int(player.team_num) for player in info["state"].players]
        self.agents = [f"{_COLOURS[team]}-{teams[:index].count(team)}" for index, team in enumerate(teams)]
        self._ticks = 0
        self.state = _as_v2(info["state"], self.agents, 0, lead=0)
        return self._by_agent(obs)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        obs, rewards, done, info = self.env.step(np.array([actions[agent] for agent in self.agents]))
        self._ticks += self.env._game.tick_skip
        self.state = _as_v2(info["state"], self.agents, self._ticks, info["result"])
        is_cut_off = bool(done) and not self.state.goal_scored and self._has_timed_out()
        terminated = dict.fromkeys(self.agents, bool(done) and not is_cut_off)
        return self._by_agent(obs), self._by_agent(rewards), terminated, dict.fromkeys(self.agents, is_cut_off)

    def render(self) -> None:
        self.env.render()

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.agents, values if len(self.agents) > 1 else [values], strict=True))

    def _has_timed_out(self) -> bool:
        """rlgym_sim's time limits, and those derived from them, count `steps` up to `max_steps`."""
        conditions = self.env._match._terminal_conditions
        return any(getattr(each, "steps", 0) >= getattr(each, "max_steps", np.inf) for each in conditions)


def _as_v2(state: Any, agents: list[str], ticks: int, lead: int) -> SimpleNamespace:
    """The fields of a v2 state that teams, winners and replays need. The rlgym_sim state is kept as `v1`."""
    cars = {}
    for agent, player in zip(agents, state.players, strict=True):
        cars[agent] = SimpleNamespace(
            team_num=int(player.team_num),
            hitbox_type=0,
            ball_touches=int(player.ball_touched),
            physics=_Body(player.car_data),
            boost_amount=100 * player.boost_amount,
            is_boosting=False,
            demo_respawn_timer=float(player.is_demoed),
        )
    scoring_team = None if lead == 0 else int(lead < 0)
    return SimpleNamespace(
        cars=cars,
        ball=state.ball,
        boost_pad_timers=1 - state.boost_pads,
        tick_count=ticks,
        goal_scored=lead != 0,
        scoring_team=scoring_team,
        v1=state,
    )


class _Body:
    """A car's position and forward vector. The vector is computed only when a replay needs it."""

    def __init__(self, body: Any) -> None:
        self.position = body.position
        self._body = body

    @property
    def forward(self) -> Any:
        return self._body.forward()


class _Part:
    """Runs a part of an rlgym_sim env on v2 states. The parts of one arena communicate through `shared_info`."""

    def __init__(self, env: Any) -> None:
        self._match = env._match
        self._tick_skip = env._game.tick_skip
        self._example = env.reset(return_info=True)[1]["state"]  # for rlgym_sim's own classes

    def _as_v1(self, state: Any) -> Any:
        if hasattr(state, "v1"):
            return state.v1
        old = copy(self._example)
        old.blue_score = old.orange_score = 0
        old.boost_pads = (state.boost_pad_timers == 0).astype(np.float32)
        old.inverted_boost_pads = old.boost_pads[::-1]
        old.ball = self._body(state.ball)
        old.inverted_ball = self._body(state.ball.inverted())
        old.players = [self._player(number, car) for number, car in enumerate(state.cars.values(), 1)]
        return old

    def _player(self, number: int, car: Any) -> Any:
        player = copy(self._example.players[0])
        player.car_id = number
        player.team_num = car.team_num
        player.is_demoed = car.is_demoed
        player.on_ground = car.on_ground
        player.ball_touched = car.ball_touches > 0
        player.has_jump = not car.has_jumped
        player.has_flip = car.has_flip
        player.boost_amount = car.boost_amount / 100
        player.car_data = self._body(car.physics)
        player.inverted_car_data = self._body(car.physics.inverted())
        return player

    def _body(self, body: Any) -> Any:
        kind = type(self._example.ball)
        return kind(body.position, body.quaternion, body.linear_velocity, body.angular_velocity)


class _Observer(_Part):
    """The env's `ObsBuilder`, with the v2 interface."""

    def reset(self, agents: list[Any], initial_state: Any, shared_info: dict[str, Any]) -> None:
        self._match._obs_builder.reset(self._as_v1(initial_state))

    def build_obs(self, agents: list[Any], state: Any, shared_info: dict[str, Any]) -> dict[Any, Any]:
        builder = self._match._obs_builder
        old = self._as_v1(state)
        builder.pre_step(old)
        previous = shared_info.get("previous_actions", {})
        players = dict(zip(state.cars, old.players, strict=True))
        return {agent: builder.build_obs(players[agent], old, previous.get(agent, np.zeros(8))) for agent in agents}


class _Parser(_Part):
    """The env's `ActionParser`, with the v2 interface."""

    def get_action_space(self, agent: Any) -> Any:
        return self._match.action_space

    def reset(self, agents: list[Any], initial_state: Any, shared_info: dict[str, Any]) -> None:
        shared_info["previous_actions"] = {}

    def parse_actions(self, actions: dict[Any, Any], state: Any, shared_info: dict[str, Any]) -> dict[Any, Any]:
        controls = np.asarray(self._match.parse_actions(np.array(list(actions.values())), self._as_v1(state)), float)
        shared_info["previous_actions"] = dict(zip(actions, controls, strict=True))
        return {agent: np.tile(row, (self._tick_skip, 1)) for agent, row in shared_info["previous_actions"].items()}
