"""The model, rollout and update contracts, tried by learners and models that the core has never heard of."""

from typing import Literal

import gymnasium
import numpy as np
import pytest
from torch import nn

import scrimmage
from scrimmage.core.columns import Column
from scrimmage.learners import kinds
from scrimmage.learners.config import PPOConfig
from scrimmage.learners.ppo import PPO
from scrimmage.policies.layers import Linear
from scrimmage.policies.network import Network
from scrimmage.policies.recurrent import scan
from tests.games.gym_games import noughts_and_crosses
from tests.learners.support import OWN_TERMS
from tests.support import TOYS, metrics, needs_rlgym_learn, resume, train


class Recurrent(Network):
    def build(self):
        self.state_columns = {"hidden": Column((16,))}
        self.trunk = nn.GRUCell(self.role.obs.size, 16)
        self.actor = Linear(16, self.head.outputs, 0.01)
        self.critic = Linear(16, 1, 1.0)

    def features(self, inputs, state, step_sizes):
        features, hidden = scan(self.step, self.encode(inputs), state["hidden"], step_sizes)
        return features, {"hidden": hidden}

    def step(self, obs, hidden):
        hidden = self.trunk(obs, hidden)
        return hidden, hidden


class RecurrentConfig(PPOConfig):
    kind: Literal["recurrent"] = "recurrent"


class RecurrentPPO(PPO):
    @classmethod
    def make_network(cls, config, role, policy, seed, *, bf16):
        return Recurrent(role, policy, seed)


@pytest.fixture(autouse=True)
def _register(monkeypatch):
    """The one line that each new learner needs."""
    monkeypatch.setitem(kinds.KINDS, "recurrent", (f"{__name__}:RecurrentConfig", f"{__name__}:RecurrentPPO"))


def test_a_games_column_teaches_through_a_new_learners_loss_term_and_resumes_to_the_bit(run, tmp_path):
    settings = {"learner.factory": f"{OWN_TERMS}:Imitator", "learner.buffer_size": 400, "total_steps": 1500}
    unbroken = train(tmp_path / "unbroken", "Hinted", settings)
    train(run, "Hinted", settings | {"total_steps": 700})
    assert resume(run, {"total_steps": 1500})["weights_sha256"] == unbroken["weights_sha256"]
    assert np.diag(scrimmage.load_policy(run).probabilities(np.eye(3))).min() > 0.8
    with pytest.raises(scrimmage.UserError, match="Did you mean 'hint_coef'"):
        resume(run, {"learner.settings.hint_cof": 2})


class Doubled(gymnasium.ObservationWrapper):
    def reset(self, **keys):
        obs, _ = self.env.reset(**keys)
        return obs, {"rollout_columns": {"twice": 2 * obs}}

    def step(self, action):
        obs, *news, _ = self.env.step(action)
        return obs, *news, {"rollout_columns": {"twice": 2 * obs}}


def doubled_cartpole():
    return Doubled(gymnasium.make("CartPole-v1"))


def doubled_board():
    from pettingzoo.utils import BaseWrapper

    class DoubledBoard(BaseWrapper):
        @property
        def infos(self):
            boards = {agent: self.observe(agent)["observation"].ravel() for agent in self.agents}
            return {agent: {"rollout_columns": {"twice": 2 * board}} for agent, board in boards.items()}

    return DoubledBoard(noughts_and_crosses())


def twice_the_observation(state):
    return 2 * scrimmage.rocket_league.default_obs(state)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"coordinator.workers": 1},
        pytest.param({"coordinator.workers": 1, "coordinator.kind": "rlgym_learn"}, marks=needs_rlgym_learn),
        {"game": {"factory": f"{__name__}:doubled_cartpole"}},
        {"game": {"factory": f"{__name__}:doubled_board"}},
        {"game": {"rocket_league": {"teams": ["1v1"], "columns": {"twice": f"{__name__}:twice_the_observation"}}}},
    ],
    ids=["rlgym", "workers", "rlgym_learn", "gymnasium", "pettingzoo", "rocket_league"],
)
def test_a_column_stays_with_its_row_on_every_path(run, settings):
    train(run, "Hinted", settings | {"learner.factory": f"{OWN_TERMS}:ColumnChecker", "total_steps": 450})
    assert [(line["column_error"], line["column_size"] > 0) for line in metrics(run)] == [(0, True)] * 2


def test_a_column_that_no_game_gives_is_named(run):
    with pytest.raises(scrimmage.UserError, match=r"no column 'answer'.*obs, mask"):
        train(run, "Guess", {"learner.factory": f"{OWN_TERMS}:Imitator"})


def test_a_model_with_state_recalls_what_a_feed_forward_one_cannot(run, tmp_path):
    settings = {"learner.gamma": 0.9, "learner.lr": 0.02, "total_steps": 4000, "coordinator.games_per_worker": 10}
    train(run, "Recall", settings | {"learner.kind": "recurrent"})
    train(tmp_path / "plain", "Recall", settings)
    assert metrics(run)[-1]["episode_return"] > 0.9
    assert metrics(tmp_path / "plain")[-1]["episode_return"] < 0.55


@pytest.mark.parametrize("game", ["Recall", "Ragged"])
def test_the_update_sees_the_states_that_acted_and_a_resume_keeps_them(run, tmp_path, game):
    settings = {"learner.kind": "recurrent", "learner.steps_per_iteration": 100, "total_steps": 500}
    unbroken = train(tmp_path / "unbroken", game, settings)
    train(run, game, settings | {"total_steps": 250})
    assert resume(run, {"total_steps": 500})["weights_sha256"] == unbroken["weights_sha256"]

    learned = len(metrics(run))
    resume(run, {"learner.lr": 0, "total_steps": 1400})
    kls = [value for line in metrics(run)[learned + 6 :] for name, value in line.items() if name.endswith("kl")]
    assert kls and max(kls) < 1e-9


@pytest.mark.parametrize(
    ("game", "settings", "warning"),
    [
        ("Guess", {"game.factory": f"{TOYS}:Hinted"}, "The column answer is new"),
        ("Hinted", {"game.factory": f"{TOYS}:Guess"}, "no longer gives the column answer"),
    ],
)
def test_a_column_that_changes_on_a_resume_is_named_once(run, caplog, game, settings, warning):
    train(run, game, {"total_steps": 300})
    resume(run, settings | {"total_steps": 500})
    assert caplog.text.count(warning) == 1
