import json

import pytest

from tests.support import TOYS, command, train

HANDS = """
import numpy as np
from tests.toy_games import Guess

class Hands(Guess):
    def step(self, actions):
        self.hands = [int(action[0]) for action in actions.values()]
        return super().step(actions)

def winner(env):
    return (None, 0, 1)[(env.hands[0] - env.hands[1]) % 3]

rock, paper, scissors = (lambda obs, mask, rng, hand=hand: np.full(len(obs), hand) for hand in range(3))
"""


@pytest.fixture
def report(capfd):
    def evaluate(*arguments):
        capfd.readouterr()
        assert command("eval", "--json", *arguments) == 0
        return json.loads(capfd.readouterr().out)

    return evaluate


@pytest.mark.slow
def test_a_round_robin_ranks_graded_players(report):
    players = [f"{TOYS}:{name}" for name in ("middling", "perfect", "weak", "strong")]
    game = [f"game.factory={TOYS}:Duel", f"game.winner={TOYS}:duel_winner", "coordinator.workers=0"]
    result = report(*players, "--set", *game)
    assert [name.rpartition(":")[2] for name in result["ranking"]] == ["perfect", "strong", "middling", "weak"]
    one, other = result["table"][players[0]][players[2]], result["table"][players[2]][players[0]]
    assert one["wins"] == other["losses"] and one["wins"] + one["draws"] + one["losses"] == 100
    assert 0.5 < one["intervals"]["win_rate"][0] < one["win_rate"] < one["intervals"]["win_rate"][1]
    assert result["cycles"] == []


@pytest.mark.slow
def test_a_cycle_is_flagged(tmp_path, capfd, report):
    (file := tmp_path / "[bold]hands.py").write_text(HANDS)
    players = [f"{file}:{hand}" for hand in ("rock", "paper", "scissors")]
    arguments = [*players, "--episodes", 10, "--set", f"game.factory={file}:Hands", f"game.winner={file}:winner"]
    assert report(*arguments)["cycles"] == [[players[0], players[2], players[1]]]
    command("eval", *arguments, "coordinator.workers=0")
    shown = capfd.readouterr().out
    assert "Cycle: 1 beats 3 beats 2 beats 1." in shown and "[bold]" in "".join(shown.split())


def test_a_runs_history_improves(run, report):
    settings = {"game.winner": f"{TOYS}:duel_winner", "checkpoint.every_steps": 400, "total_steps": 2000}
    train(run, "Duel", settings | {"learner.lr": 0.005})
    result = report(run, "--history", 3, "--sample")
    assert len(result["ranking"]) == 3 and result["ranking"] == sorted(result["ranking"], reverse=True)


@pytest.mark.parametrize("masked", ["true", "false"])
def test_the_ball_chaser_scores_on_random_play_from_both_sides(report, masked):
    game = [
        f"game.rocket_league.{setting}"
        for setting in ("max_seconds=30", f"mask_actions={masked}", "simulator=rocketsim")
    ]
    result = report("ball_chaser", "--vs", "random", "--episodes", 20, "--set", *game, "coordinator.workers=0")
    assert result["wins"] > 12 and result["losses"] <= 1 and result["game"]["touch_rate"] == 1
