import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

import scrimmage
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.learners.es.config import USUAL
from tests.support import DUEL, ES, ROOT, TOYS, command, files_in, metrics, resume, toy, train, write_config

SEEN = {"behavior": f"{TOYS}:as_it_is", "members": 2}


class Indirect(torch.nn.Linear):
    def __init__(self, obs_space, outputs):
        super().__init__(obs_space.size, outputs)
        self.second = torch.nn.Linear(outputs, outputs)

    def forward(self, obs):
        return super().forward(obs) @ self.second.weight


def trials(episodes, role="default"):
    return [(result, player) for result, _ in episodes if (player := result.lineup.on_trial().get(role))]


@pytest.mark.parametrize("strategy", USUAL)
def test_every_strategy_learns_and_load_policy_is_the_mean(run, strategy):
    settings = ES | {"learner.strategy": strategy, "policy.hidden": [], "total_steps": 6000}
    report = train(run, settings=settings | {"coordinator.games_per_worker": 30})
    policy = scrimmage.load_policy(run)
    assert policy.act(np.eye(3)).tolist() == [0, 1, 2]
    checkpoint = find_checkpoint(run)
    weights = checkpoint.read("policy")["default"]["weights"]
    mean = checkpoint.read("training")["learners"]["default"]["members"][0]["mean"]
    assert np.r_[weights["actor.0.weight"].ravel(), weights["actor.0.bias"]] == pytest.approx(mean, abs=1e-5)
    assert {"fitness_std", "episode_length_std", "sigma", "unperturbed_fitness"} <= report["metrics"].keys()
    with pytest.raises(scrimmage.UserError, match="no critic"):
        policy.value(np.eye(3))


@pytest.mark.parametrize("games", [1, 5, 64])
def test_every_step_of_every_episode_counts_with_any_number_of_games(run, games):
    settings = ES | {"learner.episodes": 3, "coordinator.games_per_worker": games, "total_steps": 1100}
    train(run, "Strict", settings, length=5)
    assert [line["steps"] for line in metrics(run)] == [2 * 5 * (16 * 3 + 2) * each for each in (1, 2)]


def test_the_number_of_games_does_not_change_the_result(tmp_path):
    reports = [
        train(tmp_path / str(n), "Strict", ES | {"coordinator.games_per_worker": n, "total_steps": 756})
        for n in (3, 20)
    ]
    assert reports[0]["iteration"] == 3 and reports[0]["weights_sha256"] == reports[1]["weights_sha256"]


def test_both_signs_get_the_same_seed_side_and_opponent(run, episodes):
    league = {"league.self_play": 1, "league.past": 1, "league.snapshot_every_steps": 100, "league.opponents.random": 1}
    train(run, "Duel", ES | DUEL | league | {"coordinator.games_per_worker": 18})
    settings = defaultdict(list)
    for result, player in trials(episodes):
        if player.variant >= 0:
            others = tuple(None if each == player else each for each in result.lineup.players["default"])
            settings[player.trial, player.variant // 2].append((result.lineup.seed, others))
    pairs = [each for each in settings.values() if len(each) == 2]
    assert len(pairs) > 50 and all(plus == minus for plus, minus in pairs)
    faced = {(others.index(None), other.actor[:12]) for (_, others), _ in pairs for other in others if other}
    assert faced == {(side, name) for side in (0, 1) for name in ("default", "default of r", "default of 0")}
    assert not any(other.learns for (_, others), _ in pairs for other in others if other)


def test_roles_evolve_in_the_same_episodes_each_on_its_own_reward(run, episodes):
    roles = {"roles.blue.agents": ["blue-*"], "policy.hidden": [], "policy.normalize_observations": True}
    train(run, "Contrary", ES | roles | {"total_steps": 8000, "coordinator.games_per_worker": 18})
    signs = Counter(
        tuple(each.variant % 2 for each in result.lineup.on_trial().values())
        for result, player in trials(episodes, "blue")
        if player.variant >= 0
    )
    assert signs.keys() == {(0, 0), (1, 1)} and abs(signs[0, 0] - signs[1, 1]) <= 8
    blue, orange = (scrimmage.load_policy(run, role).act(np.eye(3)) for role in ("blue", "orange"))
    assert blue.tolist() == [0, 1, 2] and (orange != [0, 1, 2]).all()
    moments = find_checkpoint(run).read("policy")["blue"]["obs_moments"]
    assert np.r_[moments["mean"], moments["variance"]] == pytest.approx([1 / 3] * 3 + [2 / 9] * 3, abs=0.04)


def test_ppo_waits_for_the_generation_that_it_plays_against(run):
    ppo = {"kind": "ppo", "steps_per_iteration": 20, "batch_size": 50, "lr": 0.02, "gamma": 0}
    roles = {"roles.blue": {"agents": ["blue-*"], "learner": ppo}, "total_steps": 7000, "policy.hidden": []}
    train(run, "Strict", ES | roles | {"coordinator.games_per_worker": 18})
    blue, orange = ([line[key] for line in metrics(run) if key in line] for key in ("blue/steps", "orange/steps"))
    assert blue == orange and blue[0] == 7 * 18
    assert all(scrimmage.load_policy(run, role).act(np.eye(3)).tolist() == [0, 1, 2] for role in ("blue", "orange"))


def test_statistics_are_applied(run):
    shifted = ES | {"policy.hidden": [], "policy.normalize_observations": True, "total_steps": 8000}
    train(run, "Faint", shifted | {"coordinator.games_per_worker": 18})
    assert scrimmage.load_policy(run).act(5 + np.eye(3) / 100).tolist() == [0, 1, 2]


def test_an_aborted_episode_is_played_again(run, tmp_path, episodes):
    whole = train(tmp_path / "whole", "Strict", ES | {"total_steps": 500})
    episodes.clear()
    broken = train(run, "StrictButFaulty", ES | {"total_steps": 500}, fault="raise", marker=str(tmp_path / "once"))
    (aborted,) = [result.lineup for result, _ in episodes if result.aborted]
    assert [result.lineup.seed for result, _ in episodes if result.lineup.id == aborted.id] == [aborted.seed] * 2
    assert broken["weights_sha256"] == whole["weights_sha256"]


def test_a_candidate_that_always_breaks_the_game_goes_unscored(run):
    train(
        run, "Brittle", ES | {"policy.hidden": [], "learner.lr": 0, "coordinator.max_failures": 99, "total_steps": 600}
    )
    assert all(0 < line["unscored"] < 16 and line["episodes_aborted"] >= 3 * line["unscored"] for line in metrics(run))
    assert metrics(run)


@pytest.mark.parametrize(
    "keys", [{"learner.antithetic": False}, {"learner.strategy": "cem"}, {"learner.strategy": "cma"}]
)
def test_a_generation_of_equals_moves_nothing(run, caplog, keys):
    train(run, "Endless", ES | keys | {"learner.ranker": "semi_centered", "total_steps": 600})
    assert [line["step_norm"] for line in metrics(run)] == [0, 0] and "nothing to learn from" in caplog.text


def test_a_run_recovers_from_a_behaviour_that_was_cut_off(run):
    with pytest.raises(scrimmage.UserError, match="max_ticks"):
        train(run, settings=ES | {"learner.novelty.behavior": ["steps_seen"], "learner.max_ticks": 3})
    assert resume(run, {"learner.max_ticks": 99})["iteration"] > 1


def test_endless_episodes_meet_the_cap(run):
    train(run, "Endless", ES | {"learner.max_ticks": 6, "learner.novelty": SEEN, "total_steps": 500}, length=10**9)
    assert {(line["episode_length_max"], line["fitness"]) for line in metrics(run)} == {(6, 6)}


@pytest.mark.parametrize("change", [{}, {"coordinator.games_per_worker": 3}])
def test_a_stop_in_mid_generation_keeps_every_finished_episode(run, episodes, change):
    train(run, "Strict", ES | {"total_steps": 140})
    assert len(episodes) == 8
    resume(run, change | {"total_steps": 300})
    played = Counter(player.variant for result, player in trials(episodes) if player.trial == 1)
    assert played == {-1: 2} | dict.fromkeys(range(16), 1)


def test_es_tunes_a_ppo_bot_on_wins_and_keeps_its_best(run, tmp_path, capsys):
    train(
        tmp_path / "ppo",
        settings={"policy.normalize_observations": True, "policy.hidden": [], "coordinator.games_per_worker": 12},
    )
    values = toy(
        "Duel", ES | DUEL | {"warm_start.bot": str(tmp_path / "ppo"), "learner.fitness": "win"}, reward_sign=-1
    )
    del values["policy"]
    values["league"] = {"self_play": 0, "past": 0, "opponents": {"random": 1}}
    scrimmage.train(
        values,
        run,
        {
            "learner.lr": [[600, 0], [601, 50]],
            "learner.unperturbed_episodes": 30,
            "learner.weight_decay": 9,
            "coordinator.games_per_worker": 23,
        },
    )
    lines = metrics(run)
    assert lines[-1]["best_fitness"] >= lines[0]["unperturbed_fitness"] > 0.9
    assert min(line["unperturbed_fitness"] for line in lines) < 0.7
    assert scrimmage.load_policy(run, best=True).act(np.eye(3)).tolist() == [0, 1, 2]
    capsys.readouterr()
    assert command("eval", run, "--best", "--vs", "random", "--json") == 0
    assert json.loads(capsys.readouterr().out)["win_rate"] > 0.95


def test_novelty_from_the_games_own_numbers_leads_away(run):
    overrides = {"learner.novelty.kind": "ns", "learner.novelty.members": 1, "learner.population": 20}
    scrimmage.train(ROOT / "examples" / "maze.toml", run, overrides | {"total_steps": 12_000})
    lines = metrics(run)
    assert {line["novelty_weight"] for line in lines} == {1}
    assert max(abs(line["game/x"]) + abs(line["game/y"]) for line in lines) > 8


def test_a_resume_may_change_the_search(run, caplog):
    train(run, settings=ES | {"total_steps": 400})
    assert resume(run, {"learner.sigma": 0.7, "learner.population": 4, "total_steps": 900})["metrics"]["sigma"] == 0.7
    before = scrimmage.load_policy(run).probabilities(np.eye(3))
    resume(
        run,
        {
            "learner.strategy": "cem",
            "learner.novelty": SEEN,
            "learner.lr": 0,
            "learner.novelty.members": 1,
            "total_steps": 1500,
        },
    )
    assert "begins anew" in caplog.text and (scrimmage.load_policy(run).probabilities(np.eye(3)) == before).all()
    files = files_in(run)
    with pytest.raises(scrimmage.UserError, match="warm_start"):
        resume(run, {"learner.kind": "ppo"})
    assert files_in(run) == files


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"learner.population": 7}, "population = 8"),
        ({"learner.noise_table": 50}, "Raise it to"),
        ({"learner.strategy": "cma", "learner.diagonal": False, "policy.hidden": [99, 99]}, "diagonal = true"),
        ({"learner.novelty": {"kind": "ns"}}, "Add behavior"),
        ({"learner.novelty.behavior": "nowhere.py:place"}, "no file"),
        ({"learner.fitness": "win", "learner.sides": "all"}, "opposing team"),
        ({"policy.module": f"{__file__}:Indirect"}, "row by row"),
        ({"learner.gamma": 0.9}, 'is for kind = "ppo"'),
        ({"learner.sigmaa": 0.9}, "Did you mean 'sigma'"),
    ],
)
def test_bad_settings_are_refused_at_the_start(run, tmp_path, capsys, settings, fix):
    assert command("train", write_config(tmp_path / "es.toml", toy(settings=ES | settings)), "--run-dir", run) == 2
    assert fix in capsys.readouterr().err and not Path(run).exists()
