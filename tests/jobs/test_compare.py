"""`compare`: two branches of a run, and the verdict of their matches."""

import pytest

from scrimmage.cli import match_tables
from scrimmage.config.run import CoordinatorConfig
from scrimmage.jobs import compare
from scrimmage.rocket_league.tools import matches
from tests.support import answer, command, files_in, inspect, metrics, resume, train

GAME = "game.rocket_league"
CHANGE = f"{GAME}.rewards.speed=1"
SETTINGS = {
    "game": {"rocket_league": {"max_seconds": 1, "simulator": "rocketsim"}},
    "league": {"snapshot_every_steps": 200},
    "total_steps": 400,
}


@pytest.fixture(autouse=True)
def short_matches(monkeypatch):
    monkeypatch.setitem(matches._MATCH, "match_seconds", 0.1)
    monkeypatch.setitem(matches._MATCH, "max_overtime_seconds", 0.1)


@pytest.fixture
def no_workers(monkeypatch):
    """The matches play in this process."""
    monkeypatch.setattr(CoordinatorConfig, "worker_count", 0)


def branches(run):
    return run.with_name(f"{run.name}-changed"), run.with_name(f"{run.name}-changed-control")


def test_each_branch_trains_as_a_resume_would_and_the_run_is_untouched(run, capfd):
    steps = train(run, settings=SETTINGS | {"coordinator.workers": 0})["steps"]
    before = files_in(run)
    result = answer(
        capfd, "compare", run, "--steps", 400, "--matches", 1, "--set", CHANGE, "--both", "learner.lr=0.002"
    )
    changed, control = branches(run)
    assert files_in(run) == before and (result["changed"], result["verdict"]) == (str(changed), "unclear")
    assert "game/reward/speed" in metrics(changed)[-1] and metrics(changed)[-1]["actor_lr"] == 0.002
    resumed = resume(run, {"total_steps": steps + 400, "learner.lr": 0.002})["weights_sha256"]
    assert inspect(control)["weights_sha256"] == resumed != inspect(changed)["weights_sha256"]


@pytest.mark.slow
def test_a_comparison_can_be_corrected_stopped_and_lengthened_but_not_mixed_up(run, capfd, monkeypatch, no_workers):
    train(run, settings=SETTINGS)
    run_it = ["compare", run, "--matches", 1, "--steps"]
    misspelt = [f"{GAME}.rewards.mine.function=math:missing", f"{GAME}.rewards.mine.weight=1"]
    assert command(*run_it, 400, "--set", *misspelt) == 2 and branches(run)[0].exists()
    assert command(*run_it, 400, "--set", "learner.lr=0.01") == 2 and "changes nothing" in capfd.readouterr().err

    with monkeypatch.context() as patch:
        run_on = compare.train.run
        patch.setattr(compare.train, "run", lambda *given, **_: run_on(*given, callbacks=[lambda each: each.stop()]))
        assert command(*run_it, 600, "--set", CHANGE) == 1 and "same command goes on" in capfd.readouterr().err
    assert command(*run_it, 600, "--set", CHANGE) == command(*run_it, "1k", "--set", CHANGE) == 0
    assert "Not enough to tell" in capfd.readouterr().out
    assert all(1400 <= inspect(folder)["steps"] < 1500 for folder in branches(run))

    resume(branches(run)[0], {"total_steps": 2400})
    assert command(*run_it, "1k", "--set", CHANGE) == 2 and "Give --steps 200" in capfd.readouterr().err
    steps = answer(capfd, *run_it, "2k", "--set", CHANGE)["steps"]
    assert steps == pytest.approx({"changed": 2400, "control": 2400}, abs=8)

    kept = files_in(branches(run)[0])
    assert command(*run_it, "2k", "--set", f"{GAME}.rewards.speed=2") == 2 and "--name" in capfd.readouterr().err
    (run.parent / f"{run.name}-mine").mkdir()
    assert command(*run_it, 400, "--set", CHANGE, "--name", "mine") == 2 and "no branch" in capfd.readouterr().err
    assert files_in(branches(run)[0]) == kept


def test_a_run_in_mid_course_keeps_its_total_and_so_its_schedules(run, no_workers):
    train(run, settings=SETTINGS)
    compare.train.run(None, run, {"total_steps": 9000}, callbacks=[lambda each: each.stop()])
    steps = inspect(run)["steps"]
    assert command("compare", run, "--matches", 1, "--steps", 300, "--set", CHANGE) == 0
    for folder in branches(run):
        assert "total_steps = 9000" in (folder / "config.toml").read_text().replace("_000", "000")
        assert steps + 300 <= inspect(folder)["steps"] < steps + 600


@pytest.mark.parametrize(
    ("interval", "words"), [([0.51, 0.6], "helps"), ([0.4, 0.49], "hurts"), ([0.49, 0.6], "Not enough")]
)
def test_the_verdict_follows_the_interval(interval, words):
    assert words in match_tables._VERDICTS[compare.verdict(interval)][0]


def test_an_env_is_not_compared_with_the_built_in_game(run, capfd):
    train(run, settings={"game": {"factory": "scrimmage.rocket_league.rlgym.stock:kickoffs"}, "total_steps": 200})
    assert command("compare", run, "--steps", 200, "--set", CHANGE) == 2
    assert "would replace" in capfd.readouterr().err and not branches(run)[0].exists()


def test_another_game_is_refused_before_it_trains(run, capfd):
    train(run, settings={"total_steps": 200})
    assert command("compare", run, "--steps", 200, "--set", "learner.lr=0.1") == 2
    assert "For another game" in capfd.readouterr().err and not branches(run)[0].exists()
