"""Rocket League from RLGym's own parts, as the preset `rocket_stock` plays it."""

from typing import Any

import numpy as np

from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim


class SpeedTowardBall:
    """An RLGym reward function: the car's speed toward the ball, as a fraction of its top speed."""

    def reset(self, *_: Any) -> None:
        """It keeps nothing between episodes."""

    def get_rewards(self, agents: list[str], state: Any, *_: Any) -> dict[str, float]:
        """Each agent's reward, from -1 to 1."""
        rewards = {}
        for agent in agents:
            car = state.cars[agent].physics
            offset = state.ball.position - car.position
            speed = float(car.linear_velocity @ offset / np.sqrt(offset @ offset))
            rewards[agent] = speed / 2300
        return rewards


def kickoffs(team_size: int = 1, seconds: float = 10.0) -> Any:
    """Short episodes from a kickoff, with rewards for reaching the ball."""
    load_rocketsim()
    from rlgym.api import RLGym
    from rlgym.rocket_league import action_parsers, done_conditions, obs_builders, reward_functions, state_mutators
    from rlgym.rocket_league.sim import RocketSimEngine

    return RLGym(
        state_mutator=state_mutators.MutatorSequence(
            state_mutators.FixedTeamSizeMutator(team_size, team_size), state_mutators.KickoffMutator()
        ),
        obs_builder=obs_builders.DefaultObs(zero_padding=team_size),
        action_parser=action_parsers.RepeatAction(action_parsers.LookupTableAction(), 8),
        reward_fn=reward_functions.CombinedReward((SpeedTowardBall(), 0.1), (reward_functions.TouchReward(), 1.0)),
        termination_cond=done_conditions.GoalCondition(),
        truncation_cond=done_conditions.TimeoutCondition(seconds),
        transition_engine=RocketSimEngine(),
    )
