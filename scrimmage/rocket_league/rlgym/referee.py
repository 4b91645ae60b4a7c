"""Reads teams, the winner and touches from a user's RLGym env of Rocket League."""

from typing import Any

from scrimmage.games.built_in import EnvReferee


def is_rocket_league(env: Any) -> bool:
    """Whether the env's state looks like RLGym's Rocket League `GameState`."""
    state = getattr(env, "state", None)
    return hasattr(state, "cars") and hasattr(state, "scoring_team")


def referee_of(env: Any) -> EnvReferee | None:
    return _Referee(env) if is_rocket_league(env) else None


class _Referee:
    def __init__(self, env: Any) -> None:
        self._env = env
        self._touches = 0

    def team(self, agent: Any) -> int | None:
        cars = self._env.state.cars
        return int(cars[agent].team_num) if agent in cars else None

    def winner(self) -> int | None:
        team: int | None = self._env.state.scoring_team
        return team

    def after_step(self) -> None:
        self._touches += sum([car.ball_touches > 0 for car in self._env.state.cars.values()])

    def stats(self) -> dict[str, float]:
        return {
            "touch_rate": float(self._touches > 0),
            "touches": self._touches,
            "goal_rate": float(self._env.state.goal_scored),
        }
