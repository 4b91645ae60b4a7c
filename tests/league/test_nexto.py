"""Necto and Nexto play as their authors ship them. Stand-ins take the place of their weights."""

import numpy as np
import pytest
import torch

from scrimmage import UserError
from scrimmage.core.timesteps import RESET, STEP
from scrimmage.league.players import read_player
from scrimmage.rocket_league import load_bot
from scrimmage.rocket_league.parts.actions import lookup_table
from scrimmage.rocket_league.physics.rocketsim_simulator import RocketSimSimulator
from scrimmage.rocket_league.players import yardsticks
from scrimmage.rocket_league.players.saved_views import view_of
from tests.rocket_league.support import Driver, action, scene
from tests.support import answer, command, train

GAME = "game.rocket_league"
REVERSE = action(throttle=-1)
# By the tick at which each ends: throttle, steer, pitch, yaw, roll, jump, boost, handbrake.
SPEED_FLIP = {
    44: [1, 0, 0, 0, 0, 0, 1, 0],
    60: [1, -1, 0, 0, 0, 0, 1, 0],
    68: [1, 0, 0, 0, 0, 1, 1, 0],
    72: [1, 0, 0, 0, 0, 0, 1, 0],
    76: [1, 0, -0.7, 0.8, 0, 1, 1, 0],
    128: [1, 0, 1, 0, 0, 0, 1, 0],
    174: [1, 0, 0.5, 0, 1, 0, 0, 0],  # the script ends at 168, and the network's first action takes 6 ticks more
    184: lookup_table()[REVERSE].tolist(),
}
WITH_SCRIPT = np.repeat(list(SPEED_FLIP.values()), np.diff([0, *SPEED_FLIP]), axis=0).astype(np.float32)
WITHOUT = np.repeat([np.zeros(8), lookup_table()[REVERSE]], [6, 178], axis=0)


@pytest.fixture
def nexto(tmp_path, monkeypatch):
    """It barely prefers to reverse, so a sample would nearly always be another action."""

    def model(inputs):
        return 0.1 * torch.eye(90)[REVERSE].repeat(len(inputs[0]), 1), None

    monkeypatch.setattr(yardsticks, "_load", lambda file: ("nexto", model))
    (file := tmp_path / "nexto-model.pt").touch()
    return str(file)


@pytest.fixture
def played(monkeypatch):
    """The controls that reach the physics in the first arena: a [cars, ticks, 8] for each advance."""
    pieces = []
    advance = RocketSimSimulator.advance

    def noting(self, controls, ticks):
        pieces.append(controls[0, :, : ticks[0]].copy())
        advance(self, controls, ticks)

    monkeypatch.setattr(RocketSimSimulator, "advance", noting)
    return pieces


def at(*places):
    return scene(position=[(x, y, 17) for x, y in places])


@pytest.mark.parametrize(
    ("teams", "start", "takers"),
    [
        ("1v1", {"kickoff": 1}, [0, 1]),
        ("1v1", {"random": 1}, []),
        ("1v1", at((0, -4608), (256, 3840)), [1]),
        ("2v2", at((0, -4608), (-256, -3840), (256, 3840), (0, 4608)), [1, 2]),
        ("2v2", at((-2048, -2560), (2048, -2565), (2048, 2560), (-2048, 2560)), [1, 3]),  # left goes
    ],
)
def test_the_nearest_car_follows_the_script_to_the_tick_in_a_game_and_as_a_loaded_bot(
    nexto, played, teams, start, takers
):
    driver = Driver(simulator="rocketsim", guests={"nexto": view_of(read_player(nexto))}, teams=[teams], starts=start)
    driver.commands.views[0] = 1
    driver.commands.actions["nexto"][:] = REVERSE
    driver.play(RESET)
    played.clear()
    states = []
    for _ in range(23):
        states.append(driver.game.arenas.game_state(0))
        driver.play(STEP)

    bot = load_bot(nexto, sample=True)
    for car, (agent, controls) in enumerate(zip(states[0].cars, np.concatenate(played, axis=1), strict=True)):
        expected = WITH_SCRIPT if car in takers else WITHOUT
        np.testing.assert_array_equal(controls[1:], expected[:-1])  # RLBot's tick of delay
        bot.reset()
        np.testing.assert_array_equal(np.concatenate([bot.act(state, agent) for state in states]), expected)


def has_played_as_shipped(played):
    """At any moment, since the game is first tried out with random actions."""
    return any(WITH_SCRIPT.tobytes() in controls.tobytes() for controls in np.concatenate(played, axis=1))


def test_it_does_not_sample_in_a_match(nexto, played, capfd):
    short = [f"{GAME}.match_seconds=1", f"{GAME}.max_overtime_seconds=1", "coordinator.workers=0"]
    answer(capfd, "eval", "random", "--vs", nexto, "--matches", 1, "--sample", "--set", *short)
    assert has_played_as_shipped(played)


def test_it_does_not_sample_in_a_league(nexto, played, run):
    league = {"self_play": 0, "past": 0, "opponents": {"nexto": nexto}}
    game = {"rocket_league": {"simulator": "rocketsim"}}
    train(run, settings={"game": game, "league": league, "coordinator.games_per_worker": 1, "total_steps": 30})
    assert has_played_as_shipped(played)


def test_torchscript_with_another_hash_is_not_loaded(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(torch.jit, "load", lambda *_, **__: pytest.fail("it was loaded"))
    file = tmp_path / "nexto-model.pt"
    torch.save(torch.nn.Linear(92, 90).state_dict(), file)
    assert command("eval", "ball_chaser", "--vs", file, "--matches", 1) == 2
    assert "is not loaded" in capfd.readouterr().err
    with pytest.raises(UserError, match="SHA-256"):
        load_bot(file)


class StandIn:
    """In place of Necto's or Nexto's model: it always wants the same, and notes how many entities it is shown."""

    def __init__(self, name):
        self.name = name
        self.entity_counts = set()

    def __call__(self, inputs):
        query, entities, _ = inputs
        self.entity_counts.add(entities.shape[1])
        rows = len(query)
        if self.name == "nexto":
            return torch.eye(90)[22].repeat(rows, 1), None
        choices = zip((3, 3, 2, 2, 2), (2, 0, 0, 1, 1), strict=True)
        return [torch.eye(size)[best].repeat(rows, 1, 1) for size, best in choices], None


@pytest.mark.parametrize(
    ("name", "controls"), [("necto", [1, -1, 1, 0, -1, 0, 1, 1]), ("nexto", lookup_table()[22].tolist())]
)
def test_necto_and_nexto_see_only_cars_that_are_there_and_act_seven_ticks_late(nexto, monkeypatch, name, controls):
    model = StandIn(name)
    monkeypatch.setattr(yardsticks, "_load", lambda file: (name, model))
    bot = load_bot(nexto)
    driver = Driver(teams=["2v1"], starts={"random": 1})
    driver.play(RESET)
    model.entity_counts.clear()
    assert bot.act(driver.game.arenas.game_state(0), "orange-0").tolist() == [[0] * 8] * 6 + [controls] * 2
    assert model.entity_counts == {3 + 1 + 34}
    kinds = bot.seen["obs"][0, 32:].reshape(41, 24)[:7, :4]
    assert kinds.tolist() == [[1, 1, 0, 0], [0] * 4, [0] * 4, [0, 0, 1, 0], [0, 0, 1, 0], [0] * 4, [0, 0, 0, 1]]
