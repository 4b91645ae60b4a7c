import numpy as np
import pytest

import scrimmage
from tests.support import train


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run = tmp_path_factory.mktemp("bot")
    train(run, settings={"policy.normalize_observations": True})
    return run


def test_one_observation_or_a_batch(folder):
    policy, obs = scrimmage.load_policy(folder), np.eye(3)
    assert policy.act(obs[2]) == 2 and np.ndim(policy.act(obs[2])) == 0
    assert policy.act(obs.tolist()).shape == policy.value(obs).shape == (3,)
    np.testing.assert_allclose(policy.probabilities(obs[1]), policy.probabilities(obs)[1], atol=1e-6)
    np.testing.assert_allclose(policy.probabilities(obs).sum(1), 1, atol=1e-6)


def test_a_mask_overrules_the_best_action(folder):
    policy, obs = scrimmage.load_policy(folder), np.eye(3)
    assert (policy.act(obs, mask=1 - obs) != [0, 1, 2]).all()
    assert policy.probabilities(obs[0], mask=[0, 0, 1]).tolist() == [0, 0, 1]
    assert set(policy.act(obs.repeat(50, 0), mask=[1, 1, 0], deterministic=False)) == {0, 1}


@pytest.mark.parametrize(
    ("obs", "mask", "message"),
    [
        (np.zeros(6), None, r"shape \(3,\)"),
        (np.zeros(3), [1, 1], r"mask that has shape \(2,\)"),
        (np.zeros(3), [0] * 3, "no action"),
        ([0, np.nan, 0], None, r"non-finite value at \[1\]"),
    ],
)
def test_bad_arguments(folder, obs, mask, message):
    with pytest.raises(scrimmage.UserError, match=message):
        scrimmage.load_policy(folder).act(obs, mask)


def test_bad_paths_and_roles(folder, tmp_path):
    with pytest.raises(scrimmage.UserError, match="holds no checkpoint"):
        scrimmage.load_policy(tmp_path)
    with pytest.raises(scrimmage.UserError, match="no role 'goalie'"):
        scrimmage.load_policy(folder, role="goalie")
