import pytest

from scrimmage.config.layers import combine, read_layer
from scrimmage.jobs.bench import bench as job
from scrimmage.jobs.bench.trial import Timing, time_training
from scrimmage.learners.ppo import PPO
from scrimmage.training.controls import Controls
from tests.support import answer, command, files_in, toy, write_config


def test_it_times_real_training_and_leaves_nothing_behind(tmp_path, monkeypatch, capfd):
    """An iteration of this config would take minutes."""
    monkeypatch.chdir(tmp_path)
    settings = {"learner.steps_per_iteration": "5M", "learner.buffer_size": "6M", "tensorboard": {}}
    config = write_config(tmp_path / "bot.toml", toy(settings=settings))
    before = files_in(tmp_path)
    result = answer(capfd, "bench", config, "--seconds", 1)
    first = result["trials"][0]
    assert first["iterations"] > 0 and result["shortened"][0].startswith("learner.steps_per_iteration=")
    assert sum(first["shares"].values()) == pytest.approx(1) and min(first["shares"].values()) > 0
    assert result["best"]["steps_per_second"] >= first["steps_per_second"] > 0
    assert files_in(tmp_path) == before


def test_it_keeps_what_is_clearly_faster_and_prints_settings_that_give_it(monkeypatch, capfd):
    def made_up_timing(config, seconds, controls):
        workers_act = config.coordinator.acting == "workers"
        speed = 1000 * (1.5 if workers_act else 1) * {32: 1, 64: 1.2}.get(config.games_per_worker, 0.5)
        speed *= 1.01 if config.learner.overlap else 1
        return Timing(speed, {"games": 1.0}, 3, workers_act, False, "cpu", False, config.games, {})

    monkeypatch.setattr(job, "time_training", made_up_timing)
    for module in ("config.run", "jobs.bench.changes"):
        monkeypatch.setattr(f"scrimmage.{module}.usable_cores", lambda: 4)
    result = job.bench(read_layer("rocket_1v1"), {}, 60, lambda share: None)
    assert result["gain"] == pytest.approx(1.8)
    assert ["learner.overlap=true"] in [trial["set"] for trial in result["trials"] if not trial["is_kept"]]
    assert command("bench", "rocket_1v1") == 0
    output = capfd.readouterr().out
    assert "--set coordinator.acting=workers coordinator.workers=3 coordinator.games_per_worker=64\n" in output
    assert "cut the trajectories shorter" in output


def test_a_trial_has_the_observation_that_the_stages_need_and_enters_none(monkeypatch):
    seen = []
    monkeypatch.setattr(PPO, "update", lambda learner, rollout, hp: seen.append(rollout) or {})
    stage = {"at_steps": 1, "set": {"game.rocket_league.teams": ["2v2"], "learner.steps_per_iteration": 5000}}
    settings = {"stages.doubles": stage, "learner.steps_per_iteration": 200, "coordinator.workers": 0}
    time_training(combine([read_layer("rocket_1v1")], settings), 0.3, Controls())
    assert {rollout["obs"].shape[1] for rollout in seen} == {132}
    assert max(rollout.steps for rollout in seen) < 5000


def test_a_cluster_is_refused(capfd):
    assert command("bench", "rocket_1v1", "--set", "coordinator.kind=ray") == 2
    assert "one machine" in capfd.readouterr().err


def test_it_times_a_vector_game_with_the_defaults_that_the_run_would_have():
    settings = {"coordinator.acting": "device", "device": "cpu", "total_steps": 1, "policy.hidden": [8]}
    settings |= {"learner.kind": "a2c"}
    timing = time_training(combine([read_layer({"game": {"rocket_league": {}}})], settings), 0.1, Controls())
    assert timing.is_vector and (timing.games, timing.sizes) == (16, {"steps_per_iteration": 160})
    assert timing.steps_per_second > 0


def test_on_a_card_it_leaves_the_workers_and_adds_games_for_as_long_as_that_gains(monkeypatch):
    def made_up_timing(config, seconds, controls):
        is_vector = not config.coordinator.asks_for_host_games
        games = config.coordinator.games or 256
        speed = min(games, 16_384) * (2 if is_vector else 1) * (3 if config.graphs else 1)
        sizes = config.learner.model_dump(mode="json", include={"steps_per_iteration", "batch_size"})
        return Timing(speed, {"games": 1.0}, 3, False, False, "cuda", is_vector, games, sizes)

    monkeypatch.setattr(job, "time_training", made_up_timing)
    monkeypatch.setattr("scrimmage.jobs.bench.changes.has_bf16", lambda device: False)
    result = job.bench(read_layer("rocket_2v2_match"), {"coordinator.workers": 4}, 60, lambda share: None)
    assert result["best"]["set"] == [
        "coordinator.workers=none",
        "coordinator.games=16384",
        "learner.steps_per_iteration=[[2000000,524288],[10000000,1572864]]",
        "learner.batch_size=[[2000000,32768],[10000000,65536]]",
    ]
    assert ["graphs=false"] in [trial["set"] for trial in result["trials"] if not trial["is_kept"]]
