"""A warm start and a teacher, across memory, attention, symmetry and a central critic."""

import numpy as np
import pytest

import scrimmage
from tests.learners.puzzles import Marked
from tests.policies.test_attention import THINGS
from tests.policies.test_memory import BLANK, GRU, LSTM, OWN_MODULE, TO_RECALL
from tests.support import answer, metrics, puzzle, resume, train

LUCK = puzzle("Luck")
CENTRAL = {"policy.central_critic": True}
WIDER = {"policy.hidden": [24, 24]}
NEW_THINGS = {
    "game.kwargs.choices": 3,
    "game.factory": "tests.porting.test_growing_parts:WithThings",
    "warm_start.inputs": "first",
    "policy.attention.entities": {"start": 3, "size": 2},
}


def WithThings(choices):
    """Guess, with two entities after its own observations."""
    from tests.toy_games import Guess

    env = Guess(choices=choices)
    deal = env.deal
    env.observation_space = lambda agent: ("real", choices + 4)
    env.deal = lambda: {agent: np.r_[obs, np.random.rand(4)] for agent, obs in deal().items()}
    return env


def answers_along_an_episode(run, episode, critic_obs):
    player = scrimmage.load_policy(run).player()
    answers = []
    for obs in episode:
        answers += [*player.probabilities(obs), player.value(obs, critic_obs)]
        player.act(obs)
    return answers


@pytest.mark.parametrize(
    ("was", "added", "size"),
    [
        ({}, GRU, 3),
        ({"policy.normalize_observations": True, "policy.shared_trunk": True}, LSTM | WIDER, 3),
        (LSTM, WIDER, 3),
        (OWN_MODULE, {}, 3),
        ({}, NEW_THINGS, 3),
        (GRU, NEW_THINGS | WIDER, 3),
        (LUCK, CENTRAL, 2),
        (LUCK | CENTRAL | {"policy.normalize_observations": True}, GRU | WIDER, 2),
    ],
    ids=["gru", "trunk", "wider", "own", "attention", "both", "central", "central and gru"],
)
def test_a_bot_that_gains_a_part_plays_exactly_as_before(tmp_path, caplog, was, added, size):
    old, new = tmp_path / "old", tmp_path / "new"
    train(old, settings=was | {"total_steps": 600})
    train(new, settings=was | added | {"warm_start.bot": str(old), "total_steps": 1})
    assert "begins with the weights" in caplog.text and "critic is new" not in caplog.text
    episode = np.random.default_rng(0).normal(size=(4, size + 4 * ("warm_start.inputs" in added)))
    expected = answers_along_an_episode(old, episode[:, :size], [0.3, 7])
    np.testing.assert_allclose(answers_along_an_episode(new, episode, [0.3, 7]), expected, atol=1e-5)
    assert resume(new, {"total_steps": 400})["iteration"] == 2


def test_a_bot_that_is_given_memory_learns_to_use_it(tmp_path):
    train(tmp_path / "old", "Recall", {"total_steps": 1000})
    train(tmp_path / "new", "Recall", GRU | TO_RECALL | {"warm_start.bot": str(tmp_path / "old")})
    assert (
        metrics(tmp_path / "old")[-1]["episode_return"] < 0.55 < 0.9 < metrics(tmp_path / "new")[-1]["episode_return"]
    )


@pytest.mark.slow
def test_a_teacher_with_memory_teaches_what_it_recalls_and_resumes_to_the_bit(run, tmp_path):
    train(tmp_path / "teacher", "Recall", GRU | TO_RECALL)
    # This weight drowns out the rewards.
    pupil = LSTM | {"warm_start": {"bot": str(tmp_path / "teacher"), "kl_weight": 1e4}, "learner.lr": 0.02}
    pupil |= {"learner.steps_per_iteration": 50, "learner.batch_size": 25}
    unbroken = train(tmp_path / "unbroken", "Recall", pupil | {"total_steps": 1500})
    train(run, "Recall", pupil | {"total_steps": 710})
    assert resume(run, {"total_steps": 1500})["weights_sha256"] == unbroken["weights_sha256"]
    player = scrimmage.load_policy(run).player()
    assert [player.act(obs).tolist() for obs in (np.eye(3), BLANK, BLANK)][-1] == [0, 1, 2]


@pytest.mark.slow
def test_an_mlp_that_reads_entities_in_fixed_places_teaches_attention(tmp_path, caplog, capfd):
    two = puzzle("Marked", slots=2)
    train(tmp_path / "old", settings=two | {"policy.hidden": [32], "total_steps": 5000})
    train(tmp_path / "new", settings=THINGS | two | {"warm_start.bot": str(tmp_path / "old")})
    assert "by distillation, as it reads each entity in a place of its own" in caplog.text
    env = Marked(slots=2)
    batch = [env.reset(seed)[0] for seed in range(50)]
    old, new = (scrimmage.load_policy(tmp_path / name).act(batch) for name in ("old", "new"))
    assert np.mean(old == new) > 0.9 and answer(capfd, "eval", tmp_path / "new")["mean_return"] > 0.9
