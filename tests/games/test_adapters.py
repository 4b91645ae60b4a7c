import json
from pathlib import Path

import numpy as np
import pytest

import scrimmage
from scrimmage.core.spaces import ActionSpace, RoleSpec
from scrimmage.games.native_spaces import read_obs_space
from tests.games.gym_games import ACTIONS, Nested
from tests.support import command, metrics, train

GYM_GAMES = Path(__file__).with_name("gym_games.py")


def test_a_nested_observation_is_flattened_and_can_be_viewed_again():
    space = read_obs_space(Nested.observation_space, Nested.show(1))
    row = space.flatten(Nested.show(1) | {"grid": [[1, 2], [3, 4]]})
    assert row.tolist() == [1, 2, 3, 4, 1, 0, 0, 1]
    parts = {name: part.tolist() for name, part in space.view(row[None]).items()}
    assert parts == {"grid": [[[1, 2], [3, 4]]], "pair.0": [[1, 0]], "pair.1": [[0, 1]]}
    role = RoleSpec(space, ActionSpace.discrete(2))
    assert RoleSpec.from_json(json.loads(json.dumps(role.to_json()))) == role
    with pytest.raises(ValueError, match="outside the discrete range"):
        space.flatten(Nested.show(2))


@pytest.mark.parametrize(("action", "continuous"), [*((name, "gaussian") for name in ACTIONS), ("box", "beta")])
@pytest.mark.slow
def test_every_action_space_learns_from_a_nested_observation(run, action, continuous):
    settings = {"game.factory": f"{GYM_GAMES}:Nested", "policy.continuous": continuous, "total_steps": 3000}
    train(run, settings=settings | {"learner.epochs": 4}, action=action)
    policy, answer = scrimmage.load_policy(run), ACTIONS[action][1]
    np.testing.assert_allclose(policy.act([Nested.show(0), Nested.show(1)]), [answer(0), answer(1)], atol=0.5)
    assert policy.act(Nested.show(1)) in ACTIONS[action][0]


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("kind", ["a2c", "es"])
@pytest.mark.slow
def test_the_other_learners_learn_every_action_space(run, kind, action):
    learner = {
        "a2c": {"kind": "a2c", "lr": [[0, 0.01], [5000, 0]], "steps_per_iteration": 50},
        "es": {"kind": "es", "strategy": "pgpe", "sigma": 0.2, "lr": 0.03, "population": 50, "episodes": 2},
    }[kind]
    settings = {"game.factory": f"{GYM_GAMES}:Nested", "total_steps": 5000, "coordinator.games_per_worker": 50}
    train(
        run, settings=settings | {"learner": learner | ({"noise_table": 9999} if kind == "es" else {})}, action=action
    )
    answers = [ACTIONS[action][1](side) for side in (0, 1)]
    np.testing.assert_allclose(scrimmage.load_policy(run).act([Nested.show(0), Nested.show(1)]), answers, atol=0.5)


@pytest.mark.slow
def test_a_turn_based_game_with_masks_learns_to_beat_random_play(run, capfd):
    settings = {"game.factory": f"{GYM_GAMES}:noughts_and_crosses", "total_steps": 12_000, "policy.hidden": [64]}
    learner = {"steps_per_iteration": 1000, "batch_size": 250, "epochs": 4, "lr": 0.01, "entropy_coef": 0.05}
    train(run, settings=settings | {"learner": learner | {"gamma": 0.95}})
    assert all(line["episode_return"] == 0 for line in metrics(run))  # an illegal move would cost one side alone
    capfd.readouterr()
    assert command("eval", run, "--vs", "random", "--json") == 0
    assert json.loads(capfd.readouterr().out)["win_rate"] > 0.75


def test_a_parallel_game_gets_a_role_for_each_set_of_spaces(run):
    settings = {"game.factory": "mpe2.simple_tag_v4:parallel_env", "roles.agent.policy.hidden": [5], "total_steps": 900}
    train(run, settings=settings)
    assert scrimmage.load_policy(run, "adversary").probabilities(np.zeros(16)).shape == (5,)
    assert scrimmage.load_policy(run, "agent").probabilities(np.zeros(14)).shape == (5,)
    assert {line.get("agent/episode_length") for line in metrics(run)} == {25, None}
    with pytest.raises(scrimmage.UserError, match="several roles"):
        scrimmage.load_policy(run)


def test_ragged_teams_and_seats_learn_in_every_role(run):
    train(run, "Ragged", {"total_steps": 6000, "coordinator.games_per_worker": 12})
    assert scrimmage.load_policy(run, "coach").act(np.eye(5)[:3]).tolist() == [0, 1, 2]
    assert scrimmage.load_policy(run, "blue-0").act(np.eye(3)).tolist() == [0, 1, 2]


def test_the_config_can_name_roles(run):
    settings = {"roles.home.agents": ["blue-*"], "roles.away.agents": ["orange-0"], "roles.away.learner.lr": 0}
    last = train(run, settings=settings | {"total_steps": 5000, "coordinator.games_per_worker": 8})["metrics"]
    assert last["home/episode_return"] > 6 and last["away/episode_return"] < 4


def test_masks_come_from_shared_info(run):
    train(run, "Masked", {"total_steps": 400}, choices=8)
    assert not any(line["episodes_aborted"] for line in metrics(run))
    assert metrics(run)[0]["entropy"] == pytest.approx(np.log(2), abs=0.02)


def test_shared_values_reach_the_env_and_its_numbers_come_back(run):
    train(run, settings={"game.shared": {"scale": [[0, 1], [1000, 1], [1000, 0]]}})
    lines = metrics(run)
    assert lines[0]["episode_return"] > 1 and lines[-1]["episode_return"] == 0
    assert lines[-3]["steps"] <= lines[-1]["game/steps_seen"] <= lines[-2]["steps"]


def test_an_episode_that_ends_with_the_iteration_is_reset(run):
    train(run, "Strict", {"learner.steps_per_iteration": 40, "total_steps": 200}, length=5)
    lines = [(line["steps"], line["episodes"], line["episodes_aborted"]) for line in metrics(run)]
    assert lines == [(steps, 4, 0) for steps in range(40, 201, 40)]


def test_an_agent_that_leaves_without_a_flag_never_stalls_the_run(run, tmp_path):
    assert train(run, "Leavers", {"total_steps": 300}, stays_listed=False)["metrics"]["episodes"] > 10
    with pytest.raises(scrimmage.UserError, match=r"\['orange-0'\] were never done"):
        train(tmp_path / "other", "Leavers", stays_listed=True)
