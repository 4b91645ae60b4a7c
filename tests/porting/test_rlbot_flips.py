"""A flip that is one action comes off although packets are skipped and inputs come late."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from rlbot import flat
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator

from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.runtime import rlbot_pilot
from scrimmage.rocket_league.runtime.jumps import JumpButton
from tests.porting import rlbot_match

DRIVE, FLIP_FORWARD = 4, 22  # of `compact`
RELEASE = 14  # the tick in which the second action lets go


@pytest.mark.parametrize(
    ("ticks_a_packet", "late", "delay"),
    [
        (1, (), 1),
        (1, (RELEASE,), 1),
        (1, (RELEASE,), 0),
        (1, range(RELEASE, 18), 1),
        (1, (15,), 0),
        (2, (), 1),
        (4, (), 1),
    ],
)
def test_the_car_flips_forward(tmp_path, monkeypatch, ticks_a_packet, late, delay):
    view = View(PartSpec("default", {}), PartSpec("compact", {}), 1, 1)
    (tmp_path / "settings.json").write_text(json.dumps({"view": view.to_json()}))
    actions = iter([DRIVE, FLIP_FORWARD])
    policy = SimpleNamespace(reset=lambda: None, act=lambda seen: np.array([[next(actions, DRIVE)]]))
    monkeypatch.setattr(rlbot_pilot, "_OnnxPolicy", lambda *_: policy)
    pilot = rlbot_pilot.Pilot(tmp_path, 70, rlbot_match.FIELD)

    engine = RocketSimEngine(rlbot_delay=bool(delay))
    state = engine.create_base_state()
    FixedTeamSizeMutator(1, 1).apply(state, {})
    KickoffMutator().apply(state, {})
    state = engine.set_state(state, {})
    given = played = dict.fromkeys(state.cars, np.zeros(8))
    for tick in range(32):
        before = given
        if tick % ticks_a_packet == 0:
            sent = pilot.controls(rlbot_match.packet(state, played, tick, flat.MatchPhase.Active))
            if tick not in late:  # or else the next one overtakes it
                given = given | {"blue-0": np.array(list(sent.values()), float)}
        played = before if delay else given
        state = engine.step({agent: row[None] for agent, row in given.items()}, {})
    car = state.cars["blue-0"]
    assert car.has_flipped and car.flip_torque[1] > 0.9 and not given["blue-0"][5]


def sent_for(planned, shown):
    button = JumpButton()
    sent = ""
    for frame, (jump, is_down) in enumerate(zip(planned, shown, strict=True)):
        row = np.array([0, 0, 0, 0, 0, int(jump), 0, 0], float)
        button.plan([row])
        sent += str(int(button.controls(row, frame, is_shown_down=is_down == "1")[5]))
    return sent


def test_jump_stays_released_until_a_packet_shows_it_but_not_for_ever():
    assert sent_for("11101111", shown="00111101") == "11100011"
    assert sent_for("10" + "1" * 40, shown="1" * 42) == "1" + "0" * 30 + "1" * 11
