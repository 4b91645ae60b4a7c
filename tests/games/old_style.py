"""Envs as older projects make them. rlgym_sim is on no package index, so its interface is copied here over RLGym v2."""

from types import SimpleNamespace

import numpy as np
from gymnasium.spaces import MultiDiscrete
from rlgym.rocket_league.math import quat_to_rot_mtx
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator


class Body:
    def __init__(self, position, quaternion, linear_velocity, angular_velocity):
        self.position = position
        self.quaternion = quaternion

    def forward(self):
        return quat_to_rot_mtx(self.quaternion)[:, 0]


class Obs:
    def reset(self, state):
        pass

    def pre_step(self, state):
        pass

    def build_obs(self, player, state, previous_action):
        car, ball = (
            (player.inverted_car_data, state.inverted_ball) if player.team_num else (player.car_data, state.ball)
        )
        return np.r_[car.position / 2300, car.forward(), ball.position / 2300, player.boost_amount, previous_action]


class Match:
    action_space = MultiDiscrete([3] * 5 + [2] * 3)
    del action_space.start  # the old gym's has none

    def __init__(self):
        self._obs_builder = Obs()
        self._terminal_conditions = [SimpleNamespace(steps=0, max_steps=20)]

    def parse_actions(self, actions, state):
        return actions.reshape(-1, 8) - [1, 1, 1, 1, 1, 0, 0, 0]


def body(physics):
    return Body(physics.position, physics.quaternion, None, None)


class SimGym:
    """Blue is given a goal in every episode if `scores`."""

    def __init__(self, opponents=True, scores=False):
        self._match = Match()
        self._game = SimpleNamespace(tick_skip=8)
        self.action_space = Match.action_space
        self.engine = RocketSimEngine()
        self.opponents = opponents
        self.scores = scores

    def reset(self, return_info=False):
        state = self.engine.create_base_state()
        FixedTeamSizeMutator(1, int(self.opponents)).apply(state, {})
        KickoffMutator().apply(state, {})
        if self.scores:
            state.ball.position[:2] = 500, 5000
            state.ball.linear_velocity[1] = 1000
        self._match._terminal_conditions[0].steps = 0
        return self.answer(self.engine.set_state(state, {}), np.zeros((2, 8)))

    def step(self, actions):
        controls = self._match.parse_actions(actions, None)
        state = self.engine.step(
            {agent: np.tile(row, (8, 1)) for agent, row in zip(self.engine.agents, controls, strict=True)}, {}
        )
        obs, info = self.answer(state, controls)
        (timeout,) = self._match._terminal_conditions
        timeout.steps += 1
        return obs, [1.0, 1.0] if self.opponents else 1.0, state.goal_scored or timeout.steps >= timeout.max_steps, info

    def answer(self, new, controls):
        players = [
            SimpleNamespace(
                team_num=np.float32(car.team_num),
                ball_touched=car.ball_touches > 0,
                is_demoed=car.is_demoed,
                boost_amount=car.boost_amount / 100,
                car_data=body(car.physics),
                inverted_car_data=body(car.inverted_physics),
            )
            for car in new.cars.values()
        ]
        state = SimpleNamespace(
            players=players, ball=body(new.ball), inverted_ball=body(new.inverted_ball), boost_pads=np.ones(34)
        )
        obs = [
            self._match._obs_builder.build_obs(player, state, row)
            for player, row in zip(players, controls, strict=False)
        ]
        return obs if self.opponents else obs[0], {"state": state, "result": int(new.goal_scored)}

    def close(self):
        pass


def wrapped():
    """As rlgym-ppo's `RLGymV2GymWrapper` holds its env."""
    from scrimmage.rocket_league.rlgym.stock import kickoffs

    return SimpleNamespace(rlgym_env=kickoffs(seconds=1), action_space=None, reset=None, step=None)
