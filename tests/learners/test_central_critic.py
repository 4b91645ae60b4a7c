"""A critic that reads what the actor never sees."""

import numpy as np
import pytest

import scrimmage
from tests.support import answer, metrics, puzzle, resume, train

CENTRAL = {"policy.central_critic": True}
LUCK = puzzle("Luck") | {"learner.gamma": 0, "policy.normalize_observations": True, "coordinator.games_per_worker": 10}


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"policy.shared_trunk": True, "coordinator.workers": 1},
        {"policy.recurrent": "gru", "learner.critic_ema": 0.5},
    ],
    ids=str,
)
def test_it_foresees_what_only_pettingzoos_state_shows(run, capfd, more):
    train(run, settings=LUCK | CENTRAL | more)
    assert metrics(run)[-1]["explained_variance"] > 0.9
    player = scrimmage.load_policy(run).player()
    np.testing.assert_allclose(player.value(np.full((2, 2), 0.5), [[-1, 7], [1, 7]]), [-1, 1], atol=0.3)
    with pytest.raises(scrimmage.UserError, match="critic_obs too: 2 numbers"):
        player.value([0, 0])
    assert player.act([0, 0]) in (0, 1)  # the actor needs none
    assert answer(capfd, "eval", run, "--episodes", 2)["episodes"] == 2


def test_a_plain_critic_cannot(run):
    train(run, settings=LUCK)
    assert metrics(run)[-1]["explained_variance"] < 0.1


def ball_height(state):
    return np.broadcast_to(state.ball_position[:, None, 2:], (*state.present.shape, 1))


def test_it_reads_the_built_in_games_column_and_resumes_to_the_bit(run, tmp_path):
    game = {"teams": ["1v1"], "max_seconds": 1, "columns": {"critic_obs": f"{__name__}:ball_height"}}
    settings = CENTRAL | {"game": {"rocket_league": game}, "policy.normalize_observations": True}
    unbroken = train(tmp_path / "unbroken", settings=settings | {"total_steps": 450})
    train(run, settings=settings | {"total_steps": 250})
    assert resume(run, {"total_steps": 450})["weights_sha256"] == unbroken["weights_sha256"]
    with pytest.raises(scrimmage.UserError, match="reads 1 numbers of critic_obs, not 92"):
        resume(run, {"game.rocket_league.columns.critic_obs": "scrimmage.rocket_league:default_obs"})


@pytest.mark.parametrize("game", [{}, puzzle("Stateless")], ids=["rlgym", "pettingzoo"])
def test_a_game_that_gives_no_critic_obs_is_refused(run, game):
    with pytest.raises(scrimmage.UserError, match=r"needs the column critic_obs.*state\(\)"):
        train(run, settings=game | CENTRAL)
