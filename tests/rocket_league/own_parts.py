"""Parts as a user would write them, on arrays and for RLGym."""

import random

import numpy as np
from rlgym.api import RLGym
from rlgym.rocket_league import action_parsers, done_conditions, obs_builders, reward_functions, state_mutators
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym_tools.rocket_league.action_parsers.delayed_action import DelayedAction
from rlgym_tools.rocket_league.reward_functions.distribute_rewards_wrapper import DistributeRewardsWrapper
from rlgym_tools.rocket_league.reward_functions.velocity_player_to_ball_reward import VelocityPlayerToBallReward
from rlgym_tools.rocket_league.state_mutators.random_physics_mutator import RandomPhysicsMutator

from scrimmage.rocket_league import default_obs

# Starts.


def set_fields(start, rng, **values):
    for name, value in values.items():
        getattr(start, name)[...] = value


def under_the_ball(start, rng):
    """A car with no flip that rises into the ball with its wheels first."""
    start.ball_position[:] = 0, 0, 1000
    start.position[0] = *rng.uniform(-15, 15, 2), 860
    start.velocity[0] = 0, 0, rng.uniform(200, 400)
    start.angles[0] = 0, rng.uniform(-3, 3), np.pi
    start.has_flip[0] = False
    start.boost[0] = 100


def about_to_land(start, rng):
    """So that a flip is likely to be a wavedash."""
    start.position[:, 2] = rng.uniform(40, 90, len(start.team))
    start.velocity[:, 2] = -200


def about_to_hit(start, rng):
    """Blue's first car and orange's last drive at the ball from either side."""
    start.position[[0, -1], :2] = (0, -rng.uniform(200, 300)), (0, rng.uniform(200, 300))
    start.angles[[0, -1], 1] = np.pi / 2, -np.pi / 2
    start.velocity[[0, -1], 1] = 900, -900


def collision(start, rng):
    """Blue's first car at full speed, with an orange car between it and the ball."""
    start.position[0] = 0, -3000, 17
    start.angles[0] = 0, np.pi / 2, 0
    start.velocity[0] = 0, rng.uniform(1800, 2300), 0
    start.position[-1] = 0, -2400, 17
    start.boost[0] = 100


# On arrays.


def count_actions(state, step=1):
    count = state.car_memory("count")
    count += step
    return count.copy()


def with_count(state):
    seen = state.arena_memory("seen", initial=100)
    seen += 1
    counts = np.broadcast_to(seen[:, None, None], (*state.present.shape, 1))
    return np.concatenate([default_obs(state), counts / 100], axis=2)


def tell(state):
    state.arena_memory("news", 2, shared=True)[:] = state.ticks[:, None]
    return 0 * state.boost


def listen(state):
    return state.arena_memory("news", 2, shared=True)


def height(state):
    return state.ball_position[:, 2:] + 0 * state.boost


def bonus(state):
    return state.shared["bonus"][:, None] + 0 * state.boost


def is_late(state, ticks=40):
    return state.ticks >= ticks


def slot_number(state):
    return state.ticks[:, None] / 8 * np.arange(len(state.team))


def yaw(state):
    return np.arctan2(state.forward[..., 1:2], state.forward[..., :1])


def two_frames(state):
    earlier = state.car_memory("earlier", 93)
    now = np.concatenate([default_obs(state), np.abs(yaw(state) - np.pi / 4) * (state.side > 0)[:, None]], axis=2)
    both = np.concatenate([now, earlier], axis=2)
    earlier[:] = now
    return both


def misspells_a_name(state):
    return state.flip_reset


def since_last_time(state):
    """What an action of its own length spans."""
    spans = [state.action_seconds[:, None] + 0 * state.boost, state.previous.position[..., 1], state.touches]
    return np.concatenate([default_obs(state), np.stack(spans, axis=2)], axis=2)


def forgets_the_car_axis(state):
    return state.ball_position[:, 2] * state.touches


def slightly_wrong_touch(state):
    return (state.touches > 0) * (state.ball_position[:, 2:] < 120)


def three_rows():
    return [[1, 0, 0, 0, 0, 0, 0, 0], [1, 0.5, 0, 0, 0, 0, 1, 0], [-1, 0, 0, 0, 0, 1, 0, 0]]


class Helper:
    pass


# For RLGym.


class Noise:
    """It remembers, and draws from both global generators."""

    def reset(self, agents, initial_state, shared_info):
        self.count = 0

    def get_rewards(self, agents, state, is_terminated, is_truncated, shared_info):
        self.count += 1
        return {agent: self.count + random.random() + np.random.random() for agent in agents}


class AtTheEnd:
    def reset(self, agents, initial_state, shared_info):
        pass

    def get_rewards(self, agents, state, is_terminated, is_truncated, shared_info):
        return {agent: is_terminated[agent] + 2 * is_truncated[agent] + shared_info.get("bonus", 0) for agent in agents}


class ReturnsAList(AtTheEnd):
    def get_rewards(self, agents, *_):
        return [0.0 for _ in agents]


class MaskedObs(obs_builders.DefaultObs):
    def build_obs(self, agents, state, shared_info):
        obs = super().build_obs(agents, state, shared_info)
        return {agent: {"seen": obs[agent], "action_mask": np.arange(90) < 24} for agent in agents}


class LowGravity:
    def apply(self, state, shared_info):
        state.config.gravity = 0.5
        state.ball.position = np.array([0.0, 0, 1000])


noise = Noise()


def shared_out():
    return DistributeRewardsWrapper(VelocityPlayerToBallReward(), selflessness=0.3, team_coef=1, opp_coef=0.6)


def delayed(ticks):
    return DelayedAction(action_parsers.RepeatAction(action_parsers.LookupTableAction(), 4), ticks)


def build_env(size=2, touch=0.1, repeats=8):
    return RLGym(
        state_mutators.MutatorSequence(state_mutators.FixedTeamSizeMutator(size, size), RandomPhysicsMutator()),
        obs_builders.DefaultObs(zero_padding=size),
        action_parsers.RepeatAction(action_parsers.LookupTableAction(), repeats),
        reward_functions.CombinedReward((reward_functions.GoalReward(), 10), (reward_functions.TouchReward(), touch)),
        RocketSimEngine(),
        done_conditions.GoalCondition(),
        done_conditions.NoTouchTimeoutCondition(3),
    )


# Starts that are wrong for some seeds.


def sometimes(start, rng, share=0.5, **values):
    if rng.random() < share:
        set_fields(start, rng, **values)


class SometimesLosesTheBall:
    def __init__(self, height):
        self.height = height

    def apply(self, state, shared_info):
        if random.random() < 0.5:
            state.ball.position = np.array([0, 0, self.height])


class SetsEachCar:
    def __init__(self, **attributes):
        self.attributes = attributes

    def apply(self, state, shared_info):
        for car in state.cars.values():
            for name, value in self.attributes.items():
                setattr(car, name, value)


def insists_on_finite_numbers(state):
    assert all(np.isfinite(each).all() for each in (state.world, state.cars, state.controls, state.previous.cars))
    return state.boost


def about_to_score(start, rng):
    side = rng.choice([-1, 1])
    start.ball_position[:] = 0, 4900 * side, 300
    start.ball_velocity[1] = 1500 * side


def ball_aside(start, rng):
    """Off the centre spot, so a match's clock runs at once."""
    start.ball_position[1] = 500
