"""The presets that make a real bot, and what `init` makes of them."""

import re
from pathlib import Path

import pytest

import scrimmage
from scrimmage.config.layers import combine, presets, read_layer
from scrimmage.jobs.inspect import inspect
from tests.support import command, metrics, resume

SMALL = {
    "coordinator.workers": 0,
    "coordinator.games_per_worker": 4,
    "game.rocket_league.max_seconds": 2,
    "policy.hidden": [16, 16],
    "learner.steps_per_iteration": [[200, 100], [1000, 200]],
    "league.snapshot_every_steps": 250,
    "league.past": 0.5,
    "total_steps": 1200,
}


def in_miniature(preset, folder):
    """The preset, with each million steps of its schedules and stages made 50."""
    text = presets()[preset].read_text("utf-8")
    text = re.sub(r'"([\d.]+)([kM])"', lambda count: str(round(float(count[1]) * {"k": 0.05, "M": 50}[count[2]])), text)
    (folder / "small.toml").write_text(text, "utf-8")
    return folder / "small.toml"


@pytest.mark.parametrize("preset", [pytest.param("rocket_1v1_match", marks=pytest.mark.slow), "rocket_2v2_match"])
def test_stops_all_through_its_schedules_and_stages_change_no_bit(preset, run, tmp_path):
    config = in_miniature(preset, tmp_path)
    unbroken = scrimmage.train(config, tmp_path / "unbroken", SMALL)
    scrimmage.train(config, run, SMALL | {"total_steps": 65})
    for stop in (199, 215, 555, 1200):
        resumed = resume(run, {"total_steps": stop})
    assert resumed["weights_sha256"] == inspect(unbroken)["weights_sha256"]
    assert metrics(run)[-1].get("stage") == {"rocket_1v1_match": None, "rocket_2v2_match": 1}[preset]


@pytest.mark.parametrize(
    ("flags", "preset"),
    [([], "rocket_1v1_match"), (["--game", "2v2"], "rocket_2v2_match"), (["--game", "rookie"], "rocket_1v1_onward")],
)
def test_init_writes_the_preset_and_offers_a_reward_of_ones_own(tmp_path, flags, preset):
    path = tmp_path / "bot.toml"
    assert command("init", tmp_path, *flags) == 0
    assert combine([read_layer(path)]) == combine([read_layer(preset)])
    path.write_text(path.read_text("utf-8").replace("# high_touch", "high_touch"), "utf-8")
    assert combine([read_layer(path)]).game.rocket_league.rewards["high_touch"].function.endswith("/game.py:high_touch")


def test_a_second_bot_is_sent_into_its_own_folder_where_its_own_reward_works(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert command("init", "second") == 0
    said = " ".join(capfd.readouterr().out.split())
    assert "for --game 1v1" in said and "go into second, and then scrimmage check bot.toml" in said

    monkeypatch.chdir("second")
    path = Path("bot.toml")
    path.write_text(path.read_text("utf-8").replace("# high_touch", "high_touch"), "utf-8")
    scrimmage.train(path, overrides=SMALL | {"total_steps": 300})
    assert any("game/reward/high_touch" in line for line in metrics(tmp_path / "second" / "runs" / "bot"))
