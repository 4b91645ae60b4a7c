"""The kinds of part that a game is made of, and the ready parts of each kind, by the names that configs use."""

from collections.abc import Callable
from typing import Any, NamedTuple

from scrimmage.rocket_league.arrays import AnyArray
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts import actions, endings
from scrimmage.rocket_league.parts.observations import car_frame, foresight, gigalearn
from scrimmage.rocket_league.parts.observations import default as observations
from scrimmage.rocket_league.parts.rewards import basic as rewards
from scrimmage.rocket_league.parts.rewards import mechanics, potentials
from scrimmage.rocket_league.parts.starts import basic as starts
from scrimmage.rocket_league.parts.starts import drills, replay_states
from scrimmage.rocket_league.physics.geometry import length
from scrimmage.rocket_league.players import necto

Ready = dict[str, Callable[..., Any]]


class Kind(NamedTuple):
    """What a part must be, as an array function and as one of RLGym's."""

    noun: str
    ready: Ready
    arguments: tuple[str, ...] = ("state",)
    rlgym_method: str | None = None  # the method that identifies an RLGym part of this kind
    env_attribute: str = ""  # where an RLGym env keeps that part


def _by_name(*functions: Callable[..., Any]) -> Ready:
    return {function.__name__: function for function in functions}


def boost(state: ArenaState) -> AnyArray:
    return state.boost * state.is_alive


def ball_height(state: ArenaState) -> AnyArray:
    return state.ball_position[:, 2]


def ball_speed(state: ArenaState) -> AnyArray:
    return length(state.ball_velocity)


def distance_to_ball(state: ArenaState) -> AnyArray:
    return length(state.ball_position[:, None] - state.position) * state.is_alive


REWARDS = _by_name(
    *(rewards.goal, rewards.scored, rewards.assist, rewards.shot, rewards.save, rewards.demolition, rewards.bump),
    *(rewards.touch, rewards.touch_strength, rewards.touch_speedup, rewards.touch_toward_goal, rewards.aerial_touch),
    *(rewards.speed_toward_ball, rewards.face_ball, rewards.near_ball, rewards.kickoff, rewards.alignment),
    *(rewards.ball_speed_toward_goal, rewards.ball_near_goal, rewards.speed, rewards.forward_speed, rewards.air_time),
    *(rewards.boost_kept, rewards.boost_picked_up, rewards.boost_change, rewards.pad_pickup),
    *(potentials.ball_potential, potentials.car_potential, potentials.goal_view),
    *(mechanics.flip_reset, mechanics.wavedash, mechanics.aerial_distance),
)
STATISTICS = REWARDS | _by_name(boost, ball_height, ball_speed, distance_to_ball)
ENDINGS = _by_name(endings.ball_on_ground, endings.car_on_ground, endings.touch)
STARTS = _by_name(
    *(starts.kickoff, starts.jittered_kickoff, starts.random, replay_states.replay),
    *(drills.attack, drills.defence, drills.aerial, drills.wall),
)
OBSERVATIONS: Ready = {"default": observations.default_obs, "advanced": observations.advanced_obs}
OBSERVATIONS |= _by_name(car_frame.car_frame, car_frame.entities, car_frame.critic, foresight.foresight)
OBSERVATIONS |= _by_name(gigalearn.gigalearn_default, gigalearn.gigalearn_advanced)
OBSERVATIONS |= {"necto": necto.necto_obs, "nexto": necto.nexto_obs}
ACTIONS = _by_name(actions.lookup, actions.compact, actions.table, actions.continuous, actions.multi_discrete)

REWARD = Kind("reward", REWARDS, rlgym_method="get_rewards", env_attribute="reward_fn")
STATISTIC = Kind("statistic", STATISTICS)
TERMINATION = Kind("ending", ENDINGS, rlgym_method="is_done", env_attribute="termination_cond")
TRUNCATION = TERMINATION._replace(env_attribute="truncation_cond")
START = Kind("start", STARTS, ("start", "rng"), "apply", "state_mutator")
OBSERVATION = Kind("observation", OBSERVATIONS, rlgym_method="build_obs", env_attribute="obs_builder")
COLUMN = Kind("column", OBSERVATIONS)
ACTION = Kind("kind of actions", ACTIONS, (), "parse_actions", "action_parser")
PROVIDER = Kind("provider of shared_info", {}, (), "create", "shared_info_provider")

RLGYM_KINDS = (REWARD, TERMINATION, START, OBSERVATION, ACTION, PROVIDER)
ENV_PARTS = [kind.env_attribute for kind in (*RLGYM_KINDS, TRUNCATION)]  # the attributes that hold an env's parts
