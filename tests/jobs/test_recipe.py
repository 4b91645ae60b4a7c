"""The presets that make a real bot, and what `init` makes of them."""

import re
from pathlib import Path

import pytest

import scrimmage
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.config.layers import combine, presets, read_layer
from scrimmage.core.nvidia import Card
from scrimmage.jobs.inspect import inspect
from tests.support import command, metrics, resume

RTX_3060 = Card("RTX 3060", 580, 8.6)
SMALL = {
    "coordinator.workers": 0,
    "coordinator.games": 4,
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


@pytest.mark.slow
def test_stops_all_through_its_schedules_and_stages_change_no_bit(run, tmp_path):
    config = in_miniature("rocket_2v2_match", tmp_path)  # it has no shares, which a new total_steps would move
    unbroken = scrimmage.train(config, tmp_path / "unbroken", SMALL)
    scrimmage.train(config, run, SMALL | {"total_steps": 65})
    for stop in (199, 215, 555, 1200):
        resumed = resume(run, {"total_steps": stop})
    assert resumed["weights_sha256"] == inspect(unbroken)["weights_sha256"]
    assert metrics(run)[-1]["stage"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("rocket_1v1_match", {}),
        ("rocket_1v1_gpu", {}),
        ("rocket_teams", {"policy.hidden": [512] * 4, "learner.critic_warmup": 2, "learner.optimizer": "adamw"}),
    ],
)
def test_a_resume_from_the_middle_of_its_shares_changes_no_bit(preset, settings, run, tmp_path):
    scrimmage.train(in_miniature(preset, tmp_path), run, SMALL | settings | {"checkpoint.every_steps": 550})
    unbroken = inspect(run)["weights_sha256"]
    assert resume(run, checkpoint=CheckpointStore(run).paths()[1])["weights_sha256"] == unbroken


@pytest.mark.parametrize(
    ("found", "flags", "preset"),
    [
        (None, [], "rocket_1v1_match"),
        (RTX_3060, [], "rocket_1v1_gpu"),
        (RTX_3060._replace(driver=550), [], "rocket_1v1_match"),
        (Card("GTX 1080", 580, 6.1), [], "rocket_1v1_match"),
        (RTX_3060, ["--game", "1v1"], "rocket_1v1_match"),
        (None, ["--game", "gpu"], "rocket_1v1_gpu"),
        (None, ["--game", "2v2"], "rocket_2v2_match"),
        (None, ["--game", "teams"], "rocket_teams"),
        (None, ["--game", "rookie"], "rocket_1v1_onward"),
    ],
)
def test_init_writes_the_preset_and_offers_a_reward_of_ones_own(tmp_path, monkeypatch, found, flags, preset):
    monkeypatch.setattr("scrimmage.jobs.init.find_card", lambda: found)
    path = tmp_path / "bot.toml"
    assert command("init", tmp_path, *flags) == 0
    assert combine([read_layer(path)]) == combine([read_layer(preset)])
    path.write_text(path.read_text("utf-8").replace("# high_touch", "high_touch"), "utf-8")
    assert combine([read_layer(path)]).game.rocket_league.rewards["high_touch"].function.endswith("/game.py:high_touch")


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        (Card("GTX 1080", 580, 6.1), "GTX 1080, because the card is too old."),
        (RTX_3060._replace(driver=550), "its driver, 550, is too old. Update it to 580"),
        (Card("RTX 5070", 576, 12.0), "its driver, 576, is too old"),
    ],
)
def test_init_says_why_it_passes_over_a_card(tmp_path, monkeypatch, capfd, card, cause):
    monkeypatch.setattr("scrimmage.jobs.init.find_card", lambda: card)
    assert command("init", tmp_path) == 0
    said = capfd.readouterr().out
    assert cause in said and "for --game 1v1" in said


def test_a_second_bot_is_sent_into_its_own_folder_where_its_own_reward_works(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert command("init", "second", "--game", "1v1") == 0
    said = " ".join(capfd.readouterr().out.split())
    assert "for --game 1v1" in said and "go into second, and then scrimmage check bot.toml" in said

    monkeypatch.chdir("second")
    path = Path("bot.toml")
    path.write_text(path.read_text("utf-8").replace("# high_touch", "high_touch"), "utf-8")
    scrimmage.train(path, overrides=SMALL | {"total_steps": 300})
    assert any("game/reward/high_touch" in line for line in metrics(tmp_path / "second" / "runs" / "bot"))


def test_a_run_with_no_workers_says_that_its_games_per_worker_do_not_count(run, caplog):
    scrimmage.train("rocket_1v1_match", run, SMALL | {"total_steps": 100, "coordinator.games_per_worker": 8})
    assert "Games: 4, in this process. coordinator.games is set, so games_per_worker does not count." in caplog.text
