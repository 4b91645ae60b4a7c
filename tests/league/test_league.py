"""The league inside real runs."""

import shutil
from collections import Counter

import numpy as np
import pytest

import scrimmage
from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.store import CheckpointStore, find_checkpoint
from scrimmage.jobs.inspect import inspect
from scrimmage.league.league import League
from tests.support import TOYS, metrics, needs_rlgym_learn, resume, train

DUEL = {"game.winner": f"{TOYS}:duel_winner", "league.snapshot_every_steps": 200}
GRADES = ("weak", "middling", "strong", "perfect")


@pytest.mark.parametrize("side", [0, 1])
def test_scripts_of_graded_strength_are_rated_in_order_from_either_side(run, monkeypatch, side):
    real = League.players_for

    def always_on_one_side(*arguments):
        players = sorted(real(*arguments)["default"], key=lambda player: player.learns == side)
        return {"default": tuple(players)}

    monkeypatch.setattr(League, "players_for", always_on_one_side)
    opponents = {"random": 1} | {name: {"player": f"{TOYS}:{name}", "weight": 1} for name in GRADES}
    frozen = {"learner.lr": 0, "learner.steps_per_iteration": 2000, "coordinator.games_per_worker": 32}
    settings = DUEL | frozen | {"league.self_play": 0, "league.past": 0, "league.opponents": opponents}
    last = train(run, "Duel", settings | {"total_steps": 8000}, length=2, reward_sign=-1)["metrics"]
    ratings = [last[f"league/rating_of/{name}"] for name in GRADES]
    assert ratings == sorted(ratings) and ratings[-1] > 10 and abs(last["league/rating"]) < 3


def test_a_learning_bot_climbs_and_only_its_own_seats_count(run, episodes):
    settings = DUEL | {"league.opponents": {"random": 0.3}, "total_steps": 6000, "learner.lr": 0.003}
    report = train(run, "Duel", settings)
    ratings = [line["league/rating"] for line in metrics(run) if "league/rating" in line]
    assert ratings[-1] > ratings[0] + 5 and report["metrics"]["league/rating_std"] < 5

    counted = sum(seat.decisions for result, _ in episodes for seat in result.seats if seat.player.learns)
    assert 0 <= report["steps"] - counted < 4 * 2 * 9  # the rest are in the open episodes
    sides = Counter(tuple(seat.player.learns for seat in result.seats) for result, _ in episodes)
    assert sides[True, True] / len(episodes) == pytest.approx(0.8 / 1.3, abs=0.07)
    assert sides[True, False] == pytest.approx(sides[False, True], rel=0.35)


def test_few_snapshots_play_at_once_and_an_evicted_one_finishes_its_episode(run, episodes):
    pool = {
        "league.max_snapshots": 2,
        "league.past": 5,
        "league.episodes_per_pick": 1,
        "league.opponents": {"random": 1e-9},
    }
    train(run, "Duel", DUEL | pool | {"total_steps": 5000, "coordinator.games_per_worker": 16}, length=40)
    assert max(len(at_work - {"default"}) for _, at_work in episodes) == 2
    assert not any(result.aborted for result, _ in episodes)
    newest = find_checkpoint(run)
    state = newest.read("league")
    evicted = {name for _, name in state["playing"]} - {member["name"] for member in state["pool"]["members"]}
    assert evicted and evicted < set(newest.manifest.snapshots)


def test_snapshots_are_stored_once_and_kept_while_any_checkpoint_needs_them(run):
    pruning = {"checkpoint": {"every_steps": 300, "keep_last": 2, "keep_history": False}, "league.max_snapshots": 3}
    early = train(run, "Duel", DUEL | pruning | {"total_steps": 1000})
    copy = shutil.copytree(early["path"], run / "checkpoints" / "best")
    resume(run, {"total_steps": 2500})
    store = CheckpointStore(run)
    needs = [Checkpoint.open(path).manifest.snapshots for path in [copy, *store.paths()]]
    assert store.snapshots.names() == set().union(*needs) and len(store.snapshots.names()) < sum(map(len, needs))


def test_a_damaged_snapshot_costs_one_opponent_and_the_league_can_be_dropped(run, caplog):
    before = train(run, "Duel", DUEL | {"league.past": 9, "total_steps": 1100})
    for path in (run / "snapshots").iterdir():
        path.write_bytes(path.read_bytes()[:-1] + b"!")
    assert len(inspect(run)["damaged_snapshots"]) == before["metrics"]["league/snapshots"]
    assert resume(run, {"total_steps": 1700})["parent"] == before["name"]
    assert "goes on without it" in caplog.text and inspect(run)["damaged_snapshots"] == []
    resume(run, {"league": None, "total_steps": 2200})
    assert "league/rating" not in metrics(run)[-1]


def test_another_run_of_another_shape_is_copied_and_outlives_its_folder(run, tmp_path):
    train(tmp_path / "veteran", settings={"policy.hidden": [8, 8], "coordinator.games_per_worker": 12})
    opponents = {"veteran": {"player": str(tmp_path / "veteran"), "weight": 1}}
    train(run, "Duel", DUEL | {"league.opponents": opponents, "learner.lr": 0, "total_steps": 500})
    shutil.rmtree(tmp_path / "veteran")
    assert resume(run, {"total_steps": 1500})["metrics"]["league/rating"] < -10


def test_uneven_teams_all_draws_and_an_empty_pool_are_ordinary(run):
    settings = {"game.winner": f"{TOYS}:nobody_wins", "league.opponents": {"random": 1}, "total_steps": 800}
    last = train(run, "Duel", settings, sizes=[[1, 1], [2, 1], [1, 2]])["metrics"]
    assert (last["league/rating/1v1"], last["league/rating/1v2"], last["league/snapshots"]) == (0, 0, 0)
    assert last["league/win_rate/random"] == 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"game.kwargs": {"agents": ["alone"]}}, "opposing teams"),
        ({"league.opponents": {"ball_chaser": 1}}, "needs Rocket League's DefaultObs"),
        ({"league.opponents": {"old": {"player": "no/such/run"}}}, "There is no player"),
        ({"league.opponents": {"old": {"player": "WIDE"}}}, "takes 5 observations"),
        ({"league.opponents": {"odd": f"{TOYS}:duel_winner"}}, r"must take \(obs, mask, rng\)"),
        ({"evaluation.opponents": {"old": "WIDE"}}, "takes 5 observations"),
    ],
)
def test_an_impossible_league_is_refused_at_the_start(run, tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    if "WIDE" in str(settings):
        train(tmp_path / "WIDE", settings={"total_steps": 1}, choices=5)
    with pytest.raises(scrimmage.UserError, match=message):
        train(run, settings={"league": {}} | settings)
    assert not run.exists()


def test_evaluation_repeats_its_games_changes_nothing_and_can_pick_the_best(run, tmp_path):
    plain = {
        "game.winner": f"{TOYS}:duel_winner",
        "policy.normalize_observations": True,
        "learner.lr": [[800, 0], [800, 0.01]],
    }
    evaluation = {"every_steps": 300, "opponents": {"strong": f"{TOYS}:strong"}, "sample": True, "episodes": 32}
    keep = {"keep_best": 1, "best_metric": "eval/strong/win_rate", "keep_last": 1, "keep_history": False}
    report = train(run, "Duel", plain | {"evaluation": evaluation, "checkpoint": keep, "total_steps": 3100})
    unevaluated = train(tmp_path / "plain", "Duel", plain | {"total_steps": 3100})
    assert (report["weights_sha256"], report["steps"]) == (unevaluated["weights_sha256"], unevaluated["steps"])
    scores = {line["iteration"]: line["eval/strong/win_rate"] for line in metrics(run) if "eval/strong/wins" in line}
    assert len(scores) == 10 and scores[2] == scores[3] < 0.3 < 0.6 < max(scores.values())
    assert report["checkpoints"][0]["iteration"] == max(scores, key=scores.get)


@pytest.mark.slow
@needs_rlgym_learn
def test_it_runs_and_resumes_under_rlgym_learn(run):
    hosted = {
        "coordinator": {"kind": "rlgym_learn", "workers": 2, "games_per_worker": 4},
        "evaluation": {"every_steps": 2000},
    }
    train(run, "Duel", DUEL | hosted | {"league.opponents": {"random": 0.3}, "total_steps": 1000})
    last = resume(run, {"total_steps": 5000})["metrics"]
    assert last["league/rating"] > 5 and last["league/snapshots"] > 20
    assert [line["eval/return"] for line in metrics(run) if "eval/return" in line][1] > 7
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]
