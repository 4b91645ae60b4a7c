import json
import random
import shutil
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

import scrimmage
from scrimmage.config.layers import Layer, combine
from scrimmage.jobs.inspect import inspect
from scrimmage.rocket_league.parts.starts.replay_states import STATE
from scrimmage.training.stage_metrics import StageMetrics
from tests.projects import edit
from tests.rocket_league.support import OWN
from tests.support import (
    DUEL,
    ES,
    ROOT,
    answer,
    command,
    finish,
    launch,
    logged_iterations,
    metrics,
    resume,
    toy,
    train,
    wait_for,
)

GAME = "game.rocket_league"
EPO = {"learner.kind": "epo", "learner.population": 4}
STAGED = """
seed = 1
total_steps = 3000
device = "cpu"
policy.hidden = [8]
coordinator = { workers = 0, games_per_worker = 4 }
learner = { steps_per_iteration = 200, batch_size = 100, lr = 0.01 }

[game.rocket_league]
max_seconds = 2
observation = "parts.py:with_count"
rewards.count = { function = "parts.py:count_actions", weight = 0.01 }
starts.human = { function = "replay", file = "states.npy", kwargs.drop_cars = true }

[stages.doubles]
metric = "game/reward/count"
above = 4
for_iterations = 2
set.learner.lr = 0.005
set.game.rocket_league = { teams = ["2v2"], tick_skip = 12, rewards.count = false, rewards.speed = 1, starts.wall = 1 }

[stages.short]
at_steps = 2000
set."game.rocket_league.endings.late" = "parts.py:is_late"
set."game.rocket_league.mutators.gravity" = 0.5
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    shutil.copy(OWN, folder / "parts.py")
    states = np.zeros(20, STATE)
    states["teams"] = 22
    states["ball"][:, 0] = np.random.default_rng(0).uniform(200, 1500, (20, 3))
    states["cars"][:, :4, 0] = [(-900, -900, 17), (-2000, -900, 17), (900, 2500, 300), (2500, 900, 17)]
    np.save(folder / "states.npy", states)
    (folder / "bot.toml").write_text(STAGED)
    return folder


def test_stages_are_entered_in_order_and_change_the_game_at_each_reset(project, run, episodes, capfd):
    scrimmage.train(project / "bot.toml", run)
    lines = metrics(run)
    stages = [line["stage"] for line in lines]
    held = [index for index, line in enumerate(lines) if line.get("game/reward/count", 0) > 4]
    assert stages == sorted(stages) and stages.index(1) == held[1] + 1
    assert lines[stages.index(2) - 1]["steps"] >= 2000 > lines[stages.index(2) - 2]["steps"]
    assert {(line["stage"], line["actor_lr"]) for line in lines} == {(0, 0.01), (1, 0.005), (2, 0.005)}
    # No episode is of two stages: its cars, its length and its rewards are all of one.
    kinds = {
        (len(result.seats), result.seats[0].decisions, *(name for name in result.stats if name.startswith("reward/")))
        for result, _ in episodes
    }
    assert kinds == {(2, 30, "reward/count"), (4, 20, "reward/speed"), (4, 4, "reward/speed")}

    assert answer(capfd, "eval", run, "--episodes", 2)["mean_length"] == 4
    assert answer(capfd, "eval", run, "--episodes", 2, "--set", f"{GAME}.tick_skip=4")["mean_length"] == 10
    assert command("report", run) == 0
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "the stage doubles, as game/reward/count is above 4" in page and "learner.lr = 0.005" in page


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.slow
def test_stops_around_a_change_of_stage_and_a_move_change_no_bit(project, tmp_path, caplog, overlap):
    settings = {"learner.overlap": overlap}
    unbroken = inspect(scrimmage.train(project / "bot.toml", tmp_path / "unbroken", settings))
    for steps in (300, 530, 730, 900, 1100, 2100, 2300):
        scrimmage.train(project / "bot.toml", project / "run", settings | {"total_steps": steps})
    moved = project.rename(tmp_path / "moved")
    assert resume(moved / "run", {"total_steps": 3000})["weights_sha256"] == unbroken["weights_sha256"]
    assert [line["stage"] for line in metrics(moved / "run")] == [
        line["stage"] for line in metrics(tmp_path / "unbroken")
    ]
    assert "aborted. Their" not in caplog.text and "The run is in the stage short" in caplog.text


@pytest.mark.slow
def test_a_run_with_memory_stages_and_replay_starts_survives_kills(project, run, tmp_path):
    settings = {
        "coordinator.workers": 2,
        "coordinator.games_per_worker": 2,
        "policy.recurrent": "gru",
        "total_steps": 4000,
    }
    as_flags = [f"{key}={value}" for key, value in settings.items()]
    rng = random.Random(0)
    for _ in range(3):
        trainer = launch(
            "train", project / "bot.toml", "--run-dir", run, "--set", "checkpoint.every_steps=70", *as_flags
        )
        target = logged_iterations(run) + rng.randint(3, 4)
        wait_for(lambda target=target: logged_iterations(run) >= target)
        trainer.kill()
        finish(trainer)
    unbroken = inspect(scrimmage.train(project / "bot.toml", tmp_path / "unbroken", settings))
    assert resume(run)["weights_sha256"] == unbroken["weights_sha256"] and metrics(run)[-1]["stage"] == 2


def test_a_resume_can_add_and_drop_stages_and_says_what_a_stage_overrules(run, caplog):
    train(run, settings={"total_steps": 400})
    resume(run, {"total_steps": 1000, "stages.slow": {"at_steps": 500, "set": {"learner.lr": 0.001}}})
    edit(run / "config.toml", "\nlr = 0.01", "\nlr = 0.02")
    resume(run, {"total_steps": 1200})
    assert "learner.lr has no effect, as the stage slow has set it" in caplog.text
    resume(run, {"total_steps": 1400, "stages.slow": None})
    assert [line["actor_lr"] for line in metrics(run)] == [0.01] * 3 + [0.001] * 3 + [0.02]


def test_a_reward_added_on_a_resume_is_told_that_a_stage_has_set_its_weight(run):
    reward = "game.rocket_league.rewards.demolition"
    stage = {"at_steps": 100, "set": {reward: 3}}
    train(run, settings={"game": {"rocket_league": {}}, "total_steps": 400, "stages.rough": stage})
    with pytest.raises(scrimmage.UserError, match=f"{reward}.weight would have no effect, because the stage rough"):
        resume(run, {"total_steps": 420, reward: 1})


def test_a_stage_makes_an_env_anew_and_changes_the_league_and_es(run, tmp_path, episodes):
    env = {"factory": f"{OWN}:build_env", "kwargs": {"size": 1}}
    changes = {"game.kwargs.repeats": 24, "league": {"self_play": 0, "past": 0, "opponents.random": 1}}
    league = {"self_play": 1, "past": 0, "opponents": {"random": 1e-9}}
    train(
        run,
        settings={"game": env, "league": league, "stages.late": {"at_steps": 400, "set": changes}, "total_steps": 1000},
    )
    kinds = {(result.seats[0].decisions, all(seat.player.learns for seat in result.seats)) for result, _ in episodes}
    assert {(45, True), (15, False)} <= kinds and (45, False) not in kinds

    train(tmp_path / "es", settings=ES | {"stages.fine": {"at_steps": 1, "set": {"learner.sigma": 0.1}}})
    assert [line["sigma"] for line in metrics(tmp_path / "es")][:3] == pytest.approx([0.3, 0.3, 0.1])


def test_a_stage_can_wait_for_an_evaluation(run):
    stage = {"metric": "eval/return", "above": -1e9, "after_steps": 500}
    train(run, settings={"evaluation": {"every_steps": 400, "episodes": 2}, "stages.next": stage, "total_steps": 1200})
    assert [line["stage"] for line in metrics(run)] == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[stages]]\nat_steps = 5", r"\[stages.NAME\]"),
        ("[stages.a]\nset.learner.lr = 1", "does not say when"),
        ("[stages.a]\nmetric = 'kl'", "one of above and below"),
        ("[stages.a]\nat_steps = 5\nset.learner.lrr = 1", "stages.a.set leads to this: learner.lrr .* 'lr'"),
        ("[stages.a]\nat_steps = 5\nset.learner.gamma = 2", "should be from 0 to 1"),
        ("[stages.a]\nat_steps = 5\nset.learner.lr.x = 2", "lr is a value"),
        ("[stages.a]\nat_steps = 5\nset.policy.hidden = [8]", "changes policy.hidden, which a running trainer cannot"),
        ("[stages.a]\nat_steps = 5\nset.learner.optimizer = 'muon'", "changes learner.optimizer"),
        ("[stages.a]\nat_steps = 5\nset.league.past = 0.5", "changes league"),
        ("[stages.a]\nat_steps = 5\nset.learner.magnet_coef = 0.5", "kept from the start"),
        (f"[stages.a]\nat_steps = 5\nset.{GAME}.observation = 'advanced'", f"changes {GAME}.observation"),
        (f"[stages.a]\nat_steps = 5\nset.{GAME}.rewards.tuch = 1", "Did you mean 'touch'"),
        (f"[stages.a]\nat_steps = 5\nset.{GAME}.rewards.tuch = false", "takes away rewards.tuch.* 'touch'"),
        ("[stages.a]\nat_steps = 5\nlearner.lr = 1", "write its changes under set"),
        pytest.param("".join(f"[stages.s{n}]\nat_steps = 5\n" for n in range(65)), "a run can have 64", id="65"),
    ],
)
def test_a_stage_that_cannot_work_is_refused(text, message):
    with pytest.raises(scrimmage.UserError, match=message):
        combine([Layer(tomllib.loads(f"[{GAME}]\n{text}"), ROOT, "")])


@pytest.mark.parametrize(
    ("metric", "hint"),
    [
        ("game/touchrate", "game/touch_rate"),
        ("entropie", "entropy"),
        ("episode_retrun", "episode_return"),
        ("league/rating", "no such league"),
        ("eval/return", ""),
        ("game/reward/speed", ""),
    ],
)
def test_a_metric_that_does_not_exist_is_refused_before_anything_is_written(run, metric, hint):
    stage = {"metric": metric, "above": 0, "set": {f"{GAME}.rewards.speed": 1}}
    with pytest.raises(
        scrimmage.UserError, match=f"stages.a.metric is '{metric}', which this run does not log.*{hint}"
    ):
        train(run, settings={"game": {"rocket_league": {}}, "stages.a": stage})
    assert not (run / "config.toml").exists()


@pytest.mark.parametrize("name", ["nobody", "idle", "past"])
def test_a_stage_cannot_wait_for_an_opponent_that_the_league_never_plays(name):
    never = {"league.past": 0, "league.opponents.idle": {"player": "random", "weight": 0}}
    with pytest.raises(scrimmage.UserError, match="does not log before that stage"):
        wait_for_metric(f"league/win_rate/{name}", [], RIVALS | never)


@pytest.mark.parametrize("metric", ["game/microseconds/physics", "game/top_speed", "eval/cut_episodes"])
def test_a_stage_can_wait_for_a_timing_and_for_what_an_rlgym_part_logs(metric):
    game = {"rocket_league": {"rewards": {"own": {"function": f"{OWN}:AtTheEnd"}}}}
    wait_for_metric(metric, [LINES[0] | {metric: 1}] * 3, {"game": game, "evaluation": {}})
    with pytest.raises(scrimmage.UserError, match="does not log before that stage"):
        wait_for_metric("game/reward/other", [], {"game": game})


def test_a_mistyped_metric_stops_the_run_soon_and_nothing_is_lost(run):
    with pytest.raises(scrimmage.UserError, match=r"'value_los', which .* not logged in 3 .* mean 'value_loss'"):
        train(run, settings={"stages.a": {"metric": "value_los", "above": 0}})
    assert inspect(run)["steps"] >= 600
    resume(run, {"stages.a.metric": "value_loss", "total_steps": 1000})
    assert metrics(run)[-1]["stage"] == 1


def wait_for_metric(metric, lines, settings=None):
    config = combine([Layer(toy(settings=settings), ROOT, "")], {"stages.a": {"metric": metric, "above": 0}})
    check = StageMetrics(config, SimpleNamespace(roles=["default"]), entered=0, logged={})
    for line in lines:
        check(line)


LINES = [{"steps": 1, "episodes": 1, "kl": 0, "game/touch_rate": 1, "league/win_rate/rookie_a": 1}] * 3
RIVALS = {"league.opponents": {"rookie_a": "rookie", "rookie_b": "rookie"}}


@pytest.mark.parametrize(
    ("metric", "settings", "hint"),
    [
        ("game/touchrate", {}, "mean 'game/touch_rate'"),
        ("touch_rate", EPO, "mean 'game/touch_rate'"),
        ("league/winrate/rookie_a", RIVALS, "mean 'league/win_rate/rookie_a'"),
        ("banana", {}, "Choose from: episodes, game/touch_rate, kl"),
    ],
)
def test_a_metric_that_is_clearly_a_mistake_is_refused_after_three_iterations(metric, settings, hint):
    wait_for_metric(metric, [*LINES[:2], LINES[0] | {"episodes": 0}], settings)
    with pytest.raises(scrimmage.UserError, match=f"has not logged in 3 iterations.*{hint}"):
        wait_for_metric(metric, LINES, settings)


@pytest.mark.parametrize(
    ("metric", "settings"),
    [
        ("game/aerials", {}),
        ("game/touch_rate2", {}),
        ("league/win_rate/rookie_b", RIVALS),
        ("mine", {"callbacks": ["mine:log"]}),
    ],
)
def test_a_metric_that_may_come_later_is_awaited_with_one_warning(metric, settings, caplog):
    wait_for_metric(metric, LINES * 2, settings)
    assert caplog.text.count(f"{metric!r}, which the run has not logged") == 1


@pytest.mark.parametrize(
    ("metric", "settings"),
    [("unscored", ES), ("genes_replaced", EPO), ("league/win_rate/past", DUEL | {"league.snapshot_every_steps": 800})],
)
def test_a_stage_can_wait_for_any_metric_that_the_run_logs(run, metric, settings):
    staged = {"stages.a": {"metric": metric, "above": -1}, "coordinator.games_per_worker": 12}
    train(run, "Duel" if "/" in metric else "Guess", settings | staged)
    lines = metrics(run)
    assert lines[-1]["stage"] == 1
    for name in {name for line in lines for name in line}:
        wait_for_metric(name, lines, settings)


@pytest.mark.parametrize("metric", ["score", "eval/score"])
def test_a_stage_can_wait_for_what_a_callback_logs_late(run, metric):
    def log_late(iteration):
        if iteration.metrics["iteration"] == 5:
            iteration.log(metric, 1)

    config = toy(settings={"stages.a": {"metric": metric, "above": 0}, "total_steps": 1200})
    scrimmage.train(config, run, callbacks=[log_late])
    assert [line["stage"] for line in metrics(run)] == [0] * 5 + [1]


def test_code_in_a_strangers_stage_needs_trust_however_it_is_spelled(run, tmp_path, monkeypatch):
    train(run, settings={"game": {"rocket_league": {}}, "total_steps": 200})
    monkeypatch.setenv("SCRIMMAGE_HOME", str(tmp_path / "another home"))
    text = (run / "config.toml").read_text().replace("[stages]\n", "")
    (run / "origin").unlink()
    for spelling in (f'set."{GAME}.endings.x"', f"set.{GAME}.endings.x", f"set.{GAME}.rewards.x.function"):
        (run / "config.toml").write_text(
            f"{text}\n[stages.a]\nat_steps = 1\n{spelling} = {json.dumps(OWN + ':height')}\n"
        )
        with pytest.raises(scrimmage.UserError, match="--trust"):
            resume(run)
