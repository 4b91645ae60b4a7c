import numpy as np
import pytest

import scrimmage
from tests.games.old_style import SimGym
from tests.support import ROOT, answer, metrics, resume, train

OLD = (ROOT / "tests" / "games" / "old_style.py").as_posix()


@pytest.mark.parametrize(
    ("factory", "kwargs", "length", "goal_rate"),
    [
        ("SimGym", {}, 20, 0),
        ("SimGym", {"opponents": False}, 20, 0),
        ("SimGym", {"scores": True}, 4, 1),
        ("wrapped", {}, 15, 0),
    ],
)
def test_an_old_projects_env_trains_and_resumes_to_the_bit(run, tmp_path, episodes, factory, kwargs, length, goal_rate):
    settings = {"game": {"factory": f"{OLD}:{factory}", "kwargs": kwargs}, "total_steps": 400}
    unbroken = train(tmp_path / "unbroken", settings=settings)
    train(run, settings=settings | {"total_steps": 220})
    assert resume(run, {"total_steps": 400})["weights_sha256"] == unbroken["weights_sha256"]
    assert (metrics(run)[-1]["episode_length"], metrics(run)[-1]["game/goal_rate"]) == (length, goal_rate)
    assert {result.winner for result, _ in episodes} == {0 if goal_rate else -1}


def test_its_bot_brings_its_observation_its_parser_and_its_delay(run, capfd):
    train(run, settings={"game": {"factory": f"{OLD}:SimGym"}, "total_steps": 200})
    bot = scrimmage.rocket_league.load_bot(run, sample=True, seed=0)
    env = SimGym()
    obs, _ = env.reset()
    previous = np.zeros(8)
    for _ in range(5):
        controls = bot.act(env.engine.state, "orange-0")
        np.testing.assert_allclose(bot.seen["obs"][0], obs[1], atol=1e-6)
        assert controls.tolist() == [previous.tolist()] * 6 + [controls[7].tolist()] * 2
        previous = controls[7]
        obs, *_ = env.step(np.array([np.ones(8), previous + np.r_[np.ones(5), np.zeros(3)]]))
    short = [
        "--set",
        "game.rocket_league.match_seconds=1",
        "game.rocket_league.max_overtime_seconds=1",
        "coordinator.workers=0",
    ]
    assert answer(capfd, "eval", run, "--vs", "random", "--matches", 1, *short)["matches"] == 1
