"""No option is ignored: one that cannot take effect is refused, before any work."""

import pytest

from tests.support import TOYS, command

GAME = "game.rocket_league"
MATCH = ["eval", "ball_chaser", "--vs", "random", "--matches", 1]
BRIEF = ["--set", "coordinator.workers=0", f"{GAME}.match_seconds=0.1", f"{GAME}.max_overtime_seconds=0.1"]
WATCH = ["watch", "ball_chaser", "--episodes", 1, "--max-ticks", 1]
RENDER = ["watch", "random", "--episodes", 1, "--render", "--set", f"game.factory={TOYS}:Shown"]
STOCK = "game.factory=scrimmage.rocket_league.rlgym.stock:kickoffs"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*MATCH, *BRIEF, f"{GAME}.match_seconds=0", f"{GAME}.max_seconds=1"], "match_seconds above 0"),
        ([*MATCH, "--episodes", 100, *BRIEF], "--episodes is for the game's own episodes"),
        ([*MATCH, "--max-ticks", 5, *BRIEF], "--max-ticks is for the game's own episodes"),
        ([*MATCH, *BRIEF, f"{GAME}.statistics.match_shots=none"], "statistics of its own"),
        ([*MATCH, "--teams", "2v2", *BRIEF, f"{GAME}.teams=1v1"], "--teams is 2v2"),
        ([*MATCH, "--vs", "rookie", *BRIEF], "--matches is for two players"),
        ([*MATCH, *BRIEF, "seed=3"], "--set seed would change nothing"),
        ([*WATCH, "--set", "evaluation.episodes=3"], "--set evaluation.episodes would change nothing"),
        ([*WATCH, "--speed", 1], "--speed is for --render"),
        ([*WATCH, "--vs", "random", "--vs", "rookie"], "Give --vs once"),
        ([*WATCH, "--vs", ""], "--vs: should not be empty"),
        ([*WATCH, "--vs", "rookie", "--render", "--set", STOCK], "another view than this game"),
        ([*RENDER, "--out", "replay.html"], "--out is for the replay page"),
        ([*WATCH, "--matches", 1], "--episodes is for the game's own episodes"),
        ([*WATCH, "--teams", "2v2"], "--teams is for --matches"),
        ([*WATCH, "--port", 8000], "--port is for --follow"),
        ([*WATCH, "--follow", "--out", "replay.html"], "--follow writes none"),
        ([*WATCH, "--follow"], "--follow needs a run folder"),
        (["watch", "random", "--matches", 101], "over the limit of 100"),
        (["scout", "rookie", "--vs", "random", "--matches", 501], "over the limit of 500"),
        (["scout", "rookie", "--vs", "random", "--vs", "veteran"], "Give --vs once"),
        (["scout", "rookie", "--vs", "random", "--out", "scout.json"], "ends in .html"),
        (["compare", "run", "--steps", "5M"], "needs a change"),
        (["compare", "run", "--steps", "many", "--set", "seed=2"], "such as 500k"),
        (["compare", "run", "--steps", "5M", "--set", "seed=2", "--name", "../up"], "letters, digits"),
        (["compare", "run", "--steps", "5M", "--set", "seed=2"], "no run folder"),
        ([*RENDER, "--speed", 2], "--speed is for Rocket League"),
        (["export", "rookie", "--rlbot", "--out", "bot", "--mask"], "--mask is for an ONNX file"),
        (["export", "rookie", "--rlbot", "--out", "bot", "--set", "policy.hidden=[8]"], "would change nothing"),
        (["import", "PPO_POLICY.pt", "--out", "run", "--head", "discrete", "--bins", 3], "--bins is for --head multi"),
        (["train", "cartpole", "--run-dir", "", "--set", "total_steps=1"], "--run-dir: should not be empty"),
        (["replays", ".", "--out", "states.npy", "--every", "9" * 400], "should be a number above 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_an_option_that_cannot_take_effect_is_refused(tmp_path, monkeypatch, capfd, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert command(*arguments) == 2
    assert message in capfd.readouterr().err and not list(tmp_path.iterdir())
