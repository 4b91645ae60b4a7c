"""Which episodes an evaluation plays, how they count, and whose numbers it reports."""

import re

import pytest
from scipy.stats import binomtest

from scrimmage.cli import tables
from scrimmage.cli.output import print_result
from scrimmage.league.standings import wilson_interval
from tests.pages import data_in
from tests.support import answer, command, metrics, train

GAME = "game.rocket_league"
QUICK = ["coordinator.workers=0", f"{GAME}.simulator=rocketsim"]
A_MOMENT = [f"{GAME}.match_seconds=0.1", f"{GAME}.max_overtime_seconds=0.1"]
NO_KICKOFFS = [f"{GAME}.starts.jittered_kickoff.weight=0", f"{GAME}.starts.attack=1"]  # a kickoff stops the clock
RACE = """
import random
import numpy as np
from tests.toy_games import Guess

class Race(Guess):
    '''It begins in one of a few ways, and the agent whose actions add up to more wins.'''

    def __init__(self, starts=3, length=2):
        super().__init__(length=length)
        self.starts = starts

    def reset(self):
        self.ticks, self.sums = 0, dict.fromkeys(self.agents, 0)
        self.seen = dict.fromkeys(self.agents, np.full(3, random.randrange(self.starts), float))
        return self.seen

    def step(self, actions):
        self.ticks += 1
        for agent, action in actions.items():
            self.sums[agent] += int(action[0])
        self.shared_info["metrics"] = {"edition": EDITION}
        over = dict.fromkeys(self.agents, self.ticks >= self.length)
        return self.seen, dict.fromkeys(self.agents, 0.0), over, dict.fromkeys(self.agents, False)

def winner(env):
    blue, orange = env.sums.values()
    return None if blue == orange else int(orange > blue)

EDITION = 1
slow, middling, fast = (lambda obs, mask, rng, pace=pace: np.full(len(obs), pace) for pace in range(3))
"""


@pytest.fixture
def race(tmp_path):
    (tmp_path / "race.py").write_text(RACE)
    return (tmp_path / "race.py").as_posix()


def racing(race, *settings):
    return ["--set", f"game.factory={race}:Race", f"game.winner={race}:winner", "coordinator.workers=0", *settings]


def train_racer(run, race, settings=None, **kwargs):
    game = {"factory": f"{race}:Race", "winner": f"{race}:winner", "kwargs": kwargs}
    train(run, settings={"game": game, "total_steps": 200} | (settings or {}))


def wilson(wins, games):
    return pytest.approx(list(binomtest(wins, games).proportion_ci(method="wilson")), abs=1e-6)


def episodes_in(page):
    return data_in(page)["episodes"]


# Episodes that repeat.


def test_only_different_episodes_make_an_interval_narrower(race, capfd):
    players = [f"{race}:fast", "--vs", f"{race}:slow"]
    few = answer(capfd, "eval", *players, *racing(race))
    assert few["intervals"]["win_rate"] == wilson(6, 6)  # three starts, from two sides
    assert (few["episodes"], few["wins"], few["different_episodes"]) == (100, 100, 6)
    many = answer(capfd, "eval", *players, *racing(race, "game.kwargs.starts=1000000"))
    assert many["intervals"]["win_rate"] == wilson(100, 100)
    assert command("eval", *players, *racing(race)) == 0
    assert "Only 6 of the 100 episodes differ" in capfd.readouterr().out


def test_episodes_differ_by_the_actions_alone(race, capfd):
    one_start = racing(race, "game.kwargs.starts=1", "game.kwargs.length=30")
    assert answer(capfd, "eval", "random", "--episodes", 8, *one_start)["different_episodes"] == 8


def test_a_round_robin_counts_only_different_episodes(race, capfd):
    slow, middling, fast = (f"{race}:{name}" for name in ("slow", "middling", "fast"))
    table = answer(capfd, "eval", slow, "--vs", middling, "--vs", fast, *racing(race, "game.kwargs.starts=1"))["table"]
    assert table[fast][slow]["intervals"]["win_rate"] == wilson(2, 2)
    assert table[slow][middling]["intervals"]["win_rate"] == wilson(0, 2)


def test_kickoffs_differ_between_players_that_never_sample(capfd, episodes):
    settings = ["--set", *QUICK, f"{GAME}.max_seconds=1", f"{GAME}.statistics.speed=true"]
    result = answer(capfd, "eval", "ball_chaser", "--vs", "ball_chaser", "--episodes", 12, *settings)
    assert len({episode.stats["speed"] for episode, _ in episodes}) == 6  # each seed from both sides
    assert result["different_episodes"] == 6


def test_full_matches_that_repeat_count_once(capfd):
    exact = f"{GAME}.starts.jittered_kickoff.kwargs={{distance=0.0,yaw=0.0}}"
    short = ["--set", *QUICK, exact, *A_MOMENT]
    result = answer(capfd, "eval", "ball_chaser", "--vs", "ball_chaser", "--matches", 24, *short)
    low, high = result["intervals"]["win_rate"]
    assert high - low > 0.45 and result["different_matches"] <= 12  # 24 different ones would give 0.37


def test_a_replay_shows_no_episode_twice(tmp_path):
    page = tmp_path / "replay.html"
    mirror_match = ["watch", "ball_chaser", "--vs", "ball_chaser", "--out", page, "--episodes", 6, "--set"]
    assert command(*mirror_match, f"{GAME}.max_seconds=0.2") == 0
    assert len({str(each["columns"]) for each in episodes_in(page)}) == len(episodes_in(page)) == 6

    five_kickoffs = ["game.factory=scrimmage.rocket_league.rlgym.stock:kickoffs", "game.kwargs.seconds=0.2"]
    assert command(*mirror_match, *five_kickoffs) == 0
    assert len({str(each["columns"]) for each in episodes_in(page)}) == len(episodes_in(page)) <= 5


# Episodes that are long.


@pytest.mark.slow
def test_a_long_match_is_played_out(race, capfd):
    """A five-minute rout in Rocket League, with 30 actions a second, is as long."""
    players = [f"{race}:fast", "--vs", f"{race}:slow", "--episodes", 1]
    result = answer(capfd, "eval", *players, *racing(race, "game.kwargs.length=10010"))
    assert (result["wins"], result["draws"], result["mean_length"]) == (1, 0, 10_010)


def test_an_episode_that_is_cut_off_is_counted_and_named(run, race, capfd, caplog, tmp_path):
    fast, slow = f"{race}:fast", f"{race}:slow"
    cut = ["--episodes", 4, "--max-ticks", 1, *racing(race)]
    result = answer(capfd, "eval", fast, "--vs", slow, *cut)
    assert "counts as a draw" in caplog.text and result["draws"] == result["cut_episodes"] == 4
    assert answer(capfd, "eval", fast, slow, *cut)["table"][slow][fast]["cut_episodes"] == 4
    just_enough = answer(capfd, "eval", fast, "--vs", slow, "--max-ticks", 2, *racing(race))
    assert (just_enough["wins"], just_enough["cut_episodes"]) == (100, 0)

    evaluation = {"every_steps": 200, "episodes": 2, "max_ticks": 1, "opponents": {"slow": slow}}
    train_racer(run, race, {"evaluation": evaluation})
    assert (metrics(run)[-1]["eval/slow/cut_episodes"], metrics(run)[-1]["eval/slow/different_episodes"]) == (2, 2)

    caplog.clear()
    assert command("watch", "ball_chaser", "--vs", "random", "--max-ticks", 2, "--out", tmp_path / "replay.html") == 0
    assert "counts as a draw" in caplog.text


@pytest.mark.slow
def test_an_episode_that_a_vector_game_aborts_is_played_again(tmp_path, capfd, caplog):
    (tmp_path / "shaky.py").write_text(
        "import numpy as np\n"
        "from scrimmage.rocket_league import make_vec\n"
        "def spin(start, rng):\n"
        "    start.angular_velocity[:] = 3e38 * (rng.random() < 0.3)\n"
        "def build():\n"
        "    return make_vec(4, max_seconds=0.2, starts={'spin': {'function': __file__ + ':spin'}})\n"
    )
    result = answer(capfd, "eval", "random", "--episodes", 6, "--set", f"game.factory={tmp_path / 'shaky.py'}:build")
    assert (result["episodes"], result["mean_length"]) == (6, 3) and "Aborted an episode" in caplog.text


# Whose numbers, and whose view.


def test_each_player_has_its_own_statistics(run, tmp_path, capfd):
    (tmp_path / "idle.py").write_text("def idle(obs, mask, rng):\n    return [8] * len(obs)")
    players = [f"{tmp_path / 'idle.py'}:idle", "--vs", "ball_chaser", "--episodes", 2]
    settings = ["--set", *QUICK, f"{GAME}.max_seconds=4"]
    result = answer(capfd, "eval", *players, *settings)
    assert result["game"]["touch_rate"] == 0 and result["opponents_game"]["touch_rate"] == 1
    assert result["mean_return"] <= 0 < result["opponents_mean_return"]
    print_result(result, tables.evaluation, as_json=False)
    assert re.search(r"touch rate +0 +1\b", capfd.readouterr().out)

    game = {"rocket_league": {"simulator": "rocketsim", "max_seconds": 3}}
    evaluation = {"every_steps": 200, "episodes": 2, "sample": True, "opponents": {"chaser": "ball_chaser"}}
    train(run, settings={"game": game, "total_steps": 200, "evaluation": evaluation})
    assert metrics(run)[-1]["eval/chaser/game/touch_rate"] == 0  # at the first update, it cannot reach the ball


@pytest.mark.parametrize(
    "how",
    [
        ["--episodes", 12, "--set", *QUICK, f"{GAME}.max_seconds=0.6", f"{GAME}.starts.random=100"],
        ["--matches", 1, "--set", *QUICK, *A_MOMENT, *NO_KICKOFFS],
    ],
    ids=["episodes", "matches"],
)
def test_the_values_that_a_bot_already_has_change_no_bit(capfd, how, plain_bot):
    match = ["eval", plain_bot, "--vs", "rookie", *how]
    same = [f"{GAME}.tick_skip=12", f"{GAME}.mirror=false", f"{GAME}.observation=foresight", "learner.lr=0.01"]
    assert answer(capfd, *match, *same) == answer(capfd, *match)


@pytest.fixture(scope="module")
def plain_bot(tmp_path_factory):
    """It has rookie's spaces, but not its mirror."""
    game = {"simulator": "rocketsim", "observation": "foresight", "actions": "compact", "tick_skip": 12}
    game |= {"mask_actions": True, "statistics": {"speed": True}}
    run = tmp_path_factory.mktemp("plain") / "run"
    train(run, settings={"game": {"rocket_league": game}, "total_steps": 200})
    return run


@pytest.mark.slow
def test_an_edited_env_plays_as_the_bot_was_trained_unless_the_edit_is_asked_for(run, race, tmp_path, capfd):
    train_racer(run, race)
    before = answer(capfd, "eval", run, "--episodes", 2)
    edited = RACE.replace("EDITION = 1", "EDITION = 2") + "def new(obs, mask, rng):\n    return [0] * len(obs)\n"
    (tmp_path / "race.py").write_text(edited)
    assert answer(capfd, "eval", run, "--episodes", 2) == before
    assert answer(capfd, "eval", run, "--episodes", 2, "--set", f"game.factory={race}:Race") == before
    in_a_worker = answer(capfd, "eval", run, "--vs", f"{race}:new", "--episodes", 2, "--set", "coordinator.workers=1")
    assert in_a_worker["game"]["edition"] == 1
    assert answer(capfd, "eval", run, "--episodes", 2, "--current-code")["game"]["edition"] == 2


@pytest.mark.parametrize("games", range(1, 12))
def test_an_interval_holds_a_perfect_score(games):
    assert (wilson_interval(0, games)[0], wilson_interval(games, games)[1]) == (0, 1)
