"""Feeds made-up packets to a bot.py from before views, through rlgym-rlbot's loop. Give it a folder and a team.

Prints the controls that it sent at each tick, and what RLGym's own DefaultObs makes of that tick. No socket is opened.
"""

import json
import runpy
import sys

import numpy as np
from rlbot import flat
from rlbot.interface import MsgHandlingResult
from rlgym.rocket_league.common_values import BOOST_LOCATIONS
from rlgym.rocket_league.obs_builders import DefaultObs

COUNTDOWN, TICKS = 440, 130
CONTROLS = ("throttle", "steer", "pitch", "yaw", "roll", "jump", "boost", "handbrake")
rng = np.random.default_rng(0)


def physics():
    place, velocity, spin = (flat.Vector3(*(rng.uniform(0.1, 1, 3) * scale).tolist()) for scale in (2000, -1000, 3))
    return flat.Physics(place, flat.Rotator(*rng.uniform(-1, 1, 3).tolist()), velocity, spin)


def packet(frame, phase):
    players = [
        flat.PlayerInfo(
            physics=physics(),
            team=team,
            player_id=70 + team,
            boost=float(rng.choice([0, 60])),
            air_state=flat.AirState.InAir,
            demolished_timeout=-1,
            dodge_timeout=-1,
        )
        for team in (0, 1)
    ]
    pads = [flat.BoostPadState(False, rng.uniform(0, 4)) for _ in BOOST_LOCATIONS]
    return flat.GamePacket(
        players, pads, [flat.BallInfo(physics())], flat.MatchInfo(frame_num=frame, match_phase=phase)
    )


def main(folder, team):
    sys.modules["torch"] = None
    bot, sent, seen = runpy.run_path(f"{folder}/bot.py")["Bot"](), [], []
    assert sys.modules["scrimmage"].__file__.startswith(folder)
    packets = [packet(0, flat.MatchPhase.Countdown), packet(COUNTDOWN, flat.MatchPhase.Countdown)]
    packets += [packet(COUNTDOWN + tick, flat.MatchPhase.Active) for tick in range(1, TICKS)]

    def deliver(blocking):
        if not packets:
            return MsgHandlingResult.TERMINATED
        bot._handle_packet(packets.pop(0))
        return MsgHandlingResult.NO_INCOMING_MSGS

    def take(message):
        if isinstance(message, flat.PlayerInput):
            sent.append([float(getattr(message.controller_state, name)) for name in CONTROLS])
            seen.append(DefaultObs(1).build_obs([70 + team], bot.latest_game_state, {})[70 + team].tolist())

    decisions, decide = [], bot.get_action

    def get_action(obs, state, packet):
        decisions.append(state.tick_count)
        return decide(obs, state, packet)

    bot.get_action = get_action
    bot._game_interface.handle_incoming_messages, bot._game_interface.send_msg = deliver, take
    bot._handle_match_config(flat.MatchConfiguration())
    bot._handle_field_info(flat.FieldInfo([flat.BoostPad(flat.Vector3(*place)) for place in BOOST_LOCATIONS]))
    bot._handle_controllable_team_info(flat.ControllableTeamInfo(team, [flat.ControllableInfo(team, 70 + team)]))
    bot._run()
    record = {"sent": sent[1:], "obs": seen[1:], "first_decision": decisions[1] - COUNTDOWN}
    print(json.dumps(record))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
