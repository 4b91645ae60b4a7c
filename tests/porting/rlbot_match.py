"""A match in RLGym's engine, played tick by tick by loaded bots, as RLBot's packets would tell of it."""

import random

import numpy as np
from rlbot import flat
from rlgym.rocket_league.common_values import BOOST_LOCATIONS
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator

from scrimmage.rocket_league import load_bot

PAD_ORDER = np.random.default_rng(0).permutation(34)  # RLBot's is not RLGym's
FIELD = flat.FieldInfo(
    [flat.BoostPad(flat.Vector3(*BOOST_LOCATIONS[pad]), BOOST_LOCATIONS[pad][2] > 71) for pad in PAD_ORDER]
)


def physics(body):
    forward, right, up = body.rotation_mtx.astype(float).T
    angles = (
        np.arctan2(forward[2], np.hypot(*forward[:2])),
        np.arctan2(forward[1], forward[0]),
        np.arctan2(-right[2], up[2]),
    )
    place, velocity, spin = (
        flat.Vector3(*each.tolist()) for each in (body.position, body.linear_velocity, body.angular_velocity)
    )
    return flat.Physics(place, flat.Rotator(*angles), velocity, spin)


def air_state(car):
    if car.is_jumping:
        return flat.AirState.Jumping
    if car.on_ground:
        return flat.AirState.OnGround
    return flat.AirState.Dodging if car.is_flipping else flat.AirState.InAir


def player(index, car, controls):
    throttle, steer, pitch, yaw, roll, *buttons = controls.tolist()
    return flat.PlayerInfo(
        physics=physics(car.physics),
        team=car.team_num,
        player_id=70 + index,
        boost=car.boost_amount,
        air_state=air_state(car),
        demolished_timeout=car.demo_respawn_timer or -1,
        dodge_timeout=1.25 - car.air_time_since_jump if car.has_jumped and car.can_flip else -1,
        is_supersonic=car.is_supersonic,
        has_jumped=car.has_jumped,
        has_double_jumped=car.has_double_jumped,
        has_dodged=car.has_flipped,
        dodge_elapsed=car.flip_time,
        last_input=flat.ControllerState(throttle, steer, pitch, yaw, roll, *map(bool, buttons)),
    )


def packet(state, played, frame, phase):
    """`played` has the controls of the tick that led to the state."""
    players = [player(index, car, played[agent]) for index, (agent, car) in enumerate(state.cars.items())]
    pads = []
    for pad in PAD_ORDER:
        left = float(state.boost_pad_timers[pad])
        pads.append(flat.BoostPadState(left == 0, left and (10 if BOOST_LOCATIONS[pad][2] > 71 else 4) - left))
    match = flat.MatchInfo(frame_num=frame, match_phase=phase, is_unlimited_time=True)
    return flat.GamePacket(players, pads, [flat.BallInfo(physics(state.ball))], match)


def play(run, index, team_size, seconds, longest_point):
    """The car at `index` is the run's, and ball-chasers drive the rest. There is no countdown before the first kickoff.

    Returns the packets, what that car did at each, and what it saw at each decision.
    """
    random.seed(0)
    engine = RocketSimEngine()
    nothing = np.zeros(8)
    packets = [
        flat.GamePacket([flat.PlayerInfo()] * (index + 1)),
    ]
    sent = [nothing]
    seen = []
    bots = [load_bot(run if car == index else "ball_chaser") for car in range(2 * team_size)]
    while len(packets) < seconds * 120:
        state = engine.create_base_state()
        FixedTeamSizeMutator(team_size, team_size).apply(state, {})
        KickoffMutator().apply(state, {})
        state = engine.set_state(state, {})
        players = dict(zip(state.cars, bots, strict=True))
        own = list(players)[index]
        for bot in bots:
            bot.reset()
        plans = {agent: [] for agent in players}
        given = played = dict.fromkeys(players, nothing)
        while not state.goal_scored and state.tick_count < longest_point * 120:
            packets.append(packet(state, played, len(packets), flat.MatchPhase.Active))
            for agent, bot in players.items():
                if not plans[agent]:
                    plans[agent] = list(bot.act(state, agent))
                    seen += [bot.seen["obs"][0]] if agent == own else []
            played = given
            given = {agent: plan.pop(0) for agent, plan in plans.items()}
            sent.append(given[own])
            state = engine.step({agent: row[None] for agent, row in given.items()}, {})
        for phase in (flat.MatchPhase.GoalScored, flat.MatchPhase.Replay, flat.MatchPhase.Countdown):
            packets.append(packet(state, played, len(packets), phase))
            sent.append(nothing)
    return packets, np.array(sent), np.array(seen)
