"""Damaged files, other processes and extreme inputs cost no checkpoint, and get a quick answer."""

import json
import re
import shutil
import subprocess
import sys
import tracemalloc

import pytest

import scrimmage
from tests.support import (
    DUEL,
    TOYS,
    answer,
    command,
    finish,
    inspect,
    launch,
    logged_iterations,
    metrics,
    posix_only,
    resume,
    toy,
    train,
    wait_for,
    write_config,
)
from tests.terminals import Pty


def names(run):
    return {path.name for path in (run / "checkpoints").iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"), [("exit", "exit code 7"), ("hang", "hung"), pytest.param("segfault", "-11", marks=posix_only)]
)
def test_a_game_that_dies_or_hangs_in_an_evaluation_is_contained(run, tmp_path, caplog, fault, cause):
    evaluation = {"every_steps": 400, "episodes": 4, "opponents": {"twos": f"{TOYS}:always_two"}}
    settings = DUEL | {"evaluation": evaluation, "coordinator.workers": 1, "coordinator.timeout": 2, "total_steps": 600}
    train(run, "FaultyAgainst", settings, fault=fault, marker=str(tmp_path / "once"))
    assert cause in caplog.text
    assert inspect(run)["steps"] >= 600 and any("eval/twos/win_rate" in line for line in metrics(run))
    assert not any(line["episodes_aborted"] for line in metrics(run))  # training's games never noticed


@pytest.mark.parametrize(
    ("value", "always", "mean"), [("inf", True, None), ("nan", True, None), ("-inf", False, 1)], ids=str
)
def test_a_metric_that_is_not_finite_is_null_with_one_warning(run, capfd, caplog, value, always, mean):
    settings = {"total_steps": 600, "evaluation": {"every_steps": 250, "episodes": 8}}
    train(run, "Boundless", settings, value=value, always=always)
    assert caplog.text.count("game/ratio") == 1
    assert {line["game/ratio"] for line in metrics(run)} == {mean}
    assert answer(capfd, "eval", run, "--episodes", 20)["game"]["ratio"] == mean
    assert answer(capfd, "inspect", run)["steps"] >= 600


@pytest.mark.parametrize(
    "damage",
    [lambda text: b"\0" * len(text), lambda text: text[:9], lambda text: b"", lambda text: b"g" + text[1:]],
    ids=["zeros", "cut", "empty", "one_letter"],
)
def test_a_damaged_run_id_is_repaired_from_the_manifests(run, damage):
    before = train(run, settings={"total_steps": 20})
    run_id = (run / "run_id").read_bytes()
    (run / "run_id").write_bytes(damage(run_id))
    assert inspect(run)["name"] == before["name"]
    assert resume(run, {"total_steps": 40})["parent"] == before["name"]
    assert (run / "run_id").read_bytes() == run_id


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"), settings={"total_steps": 450})


@pytest.fixture(scope="module")
def often_saved(tmp_path_factory):
    run = tmp_path_factory.mktemp("often_saved") / "run"
    train(run, settings={"checkpoint": {"every_steps": 30, "keep_last": 50, "keep_history": False}, "total_steps": 340})
    return run


@pytest.mark.parametrize("last_words", ["[learner]\n", "gamma = 0.5\n", "[checkpoint]\n", "keep_last = 5", ""])
def test_a_config_that_is_cut_short_deletes_nothing_and_changes_nothing(run, often_saved, unbroken, last_words):
    shutil.copytree(often_saved, run)
    before = names(run)
    text = (run / "config.toml").read_text()
    (run / "config.toml").write_text(text[: text.index(last_words) + len(last_words)])
    assert resume(run, {"total_steps": 450})["weights_sha256"] == unbroken["weights_sha256"]
    assert len(before) > 10 and before < names(run)


@pytest.mark.slow
def test_readers_get_a_whole_checkpoint_from_a_run_that_is_pruning(run, tmp_path, capfd):
    churning = {"checkpoint": {"every_steps": 1, "keep_last": 1, "keep_history": False}, "total_steps": "1B"}
    values = toy("Duel", DUEL | churning | {"league.snapshot_every_steps": 100, "league.max_snapshots": 2})
    trainer = launch("train", write_config(tmp_path / "bot.toml", values), "--run-dir", run, stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: logged_iterations(run) >= 2)
        seen = set()
        for _ in range(12):
            report = answer(capfd, "inspect", run)
            seen.add(report["name"])
            assert not report["damaged_snapshots"] and not any(each["problem"] for each in report["checkpoints"])
            assert command("report", run) == 0
            assert command("eval", run, "--episodes", 1) == 0
            assert "amaged" not in capfd.readouterr().err
            assert scrimmage.load_policy(run).act([1, 0, 0]) in range(3)
    finally:
        trainer.terminate()
        finish(trainer)
    assert len(seen) > 5


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(("workers", "keys"), [(1, ""), (0, "p")])
def test_closing_the_terminal_saves_with_status_0(run, tmp_path, workers, keys):
    values = toy(settings={"total_steps": "1B", "coordinator.workers": workers, "checkpoint.every_steps": 0})
    terminal = Pty("train", write_config(tmp_path / "bot.toml", values), "--run-dir", run)
    wait_for(lambda: "steps/s" in terminal.screen())
    terminal.press(*keys)
    wait_for(lambda: not keys or "paused |" in terminal.screen())
    terminal.close()
    assert terminal.process.returncode == 0 and inspect(run)["steps"] >= metrics(run)[-1]["steps"]


@posix_only
@pytest.mark.slow
def test_a_small_terminal_shows_the_reward_shares_and_closing_it_saves(run, tmp_path):
    rewards = dict.fromkeys(["goal", "touch", "speed_toward_ball", "face_ball", "air_time", "boost_kept"], 1)
    league = {"league.opponents": {"random": 1, "ball_chaser": 1}, "total_steps": "1B"}
    values = toy(settings=league | {"game": {"rocket_league": {"max_seconds": 1, "rewards": rewards}}})
    terminal = Pty("train", write_config(tmp_path / "bot.toml", values), "--run-dir", run)

    def frames():
        return re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", terminal.screen()).split("╭")

    try:
        wait_for(lambda: all(map(terminal.screen().count, ("touch", "rating"))))
        for columns, lines in [(80, 24), (60, 20)]:
            terminal.resize(columns, lines)
            wait_for(lambda shown=len(frames()): len(frames()) > shown + 2)  # noqa: B008
            frame = frames()[-2]
            assert frame.index("╮") == columns - 2 and frame.count("\n") <= lines and "[q]uit" in frame
            assert re.search(r"boost.kept\s+\d+%", frame.replace("│", ""))
    finally:
        terminal.close()
    assert terminal.process.returncode == 0 and inspect(run)["steps"] >= metrics(run)[-1]["steps"]


@pytest.mark.slow
@pytest.mark.parametrize("going_back", [False, True])
def test_a_long_metrics_file_costs_a_resume_no_ram(tmp_path, going_back):
    peaks = []
    for lines in (0, 10_000):
        run = tmp_path / str(lines)
        train(run, settings={"total_steps": 400})
        text = (run / "metrics.jsonl").read_text()
        padding = json.dumps({"iteration": 99 if going_back else 0, "steps": 0, "x": "." * 2000}) + "\n"
        (run / "metrics.jsonl").write_text(text + padding * lines if going_back else padding * lines + text)
        tracemalloc.start()
        resume(run, {"total_steps": 500})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1_000_000  # the file has 20 MB


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (["eval", "random", "--episodes", 10**9], "1,000,000"),
        (["watch", "random", "--episodes", 10**6], "1,000"),
        (["train", "cartpole", "--set", f"evaluation.episodes={10**9}"], "or equal to 1000000"),
        (["train", "cartpole", "--set", "policy.hidden=[65000,65000,65000,65000]"], " GB"),
        (["train", "cartpole", "--set", "learner.steps_per_iteration=1e12"], " GB"),
    ],
    ids=str,
)
def test_input_past_a_limit_is_refused_with_the_limit(tmp_path, monkeypatch, capfd, arguments, limit):
    monkeypatch.chdir(tmp_path)
    assert command(*arguments) == 2 and limit in capfd.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
@pytest.mark.slow
@pytest.mark.parametrize("policy", [{"policy.hidden": [12000, 12000]}, {"policy.module": "huge.py:Net"}], ids=str)
def test_a_network_too_large_for_the_ram_that_is_allowed_is_refused(run, tmp_path, policy):
    import resource

    (tmp_path / "huge.py").write_text("import torch\ndef Net(space, outputs):\n    return torch.nn.Linear(3, 10**10)\n")
    config = write_config(tmp_path / "bot.toml", toy(settings=policy))
    limit = 4 * 10**9
    trainer = launch(
        "train", config, "--run-dir", run, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    )
    output = " ".join(finish(trainer).split())
    assert trainer.returncode == 2 and "4.0 GB" in output and "Traceback" not in output


@pytest.mark.slow
def test_a_long_replay_says_how_far_it_is(run, tmp_path, caplog):
    train(run, "Slow", {"total_steps": 200, "coordinator.games_per_worker": 1}, marker=str(tmp_path / "slow"))
    (tmp_path / "slow").touch()
    resume(run, {"total_steps": 204})
    assert re.search(r"Replaying the open episodes: tick \d+ of 10\d", caplog.text) and "1 continued" in caplog.text
