"""What a learner of the user's own is given."""

import numpy as np
import pytest
import torch

import scrimmage
from examples.own_learner import VanillaPolicyGradient
from tests.support import metrics, train


class Watching(VanillaPolicyGradient):
    """Keeps its batches."""

    seen = None

    def learn(self, batch):
        self.seen.append(batch)
        return super().learn(batch) | {"threads": torch.get_num_threads()}


@pytest.fixture
def batches(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # or the config would load this file a second time, by its path
    monkeypatch.setattr(Watching, "seen", [])
    return Watching.seen


def own(**kwargs):
    return {
        "learner": {"kind": "custom", "factory": f"{__name__}:Watching", "steps_per_iteration": 200, "kwargs": kwargs}
    }


class Counting:
    """Shows the tick. An episode terminates after 3 ticks, and the next is cut off after 4."""

    observation_spaces = {"solo": ("real", 1)}  # noqa: RUF012
    action_spaces = {"solo": ("discrete", 2)}  # noqa: RUF012

    def __init__(self):
        self.agents, self.shared_info, self.length = ["solo"], {}, 4

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self):
        self.tick, self.length = 0, 7 - self.length
        return self.show()

    def show(self):
        self.shared_info["rollout_columns"] = {"solo": {"length": self.length}}
        return {"solo": np.array([self.tick])}

    def step(self, actions):
        self.tick += 1
        return self.show(), {"solo": 1.0}, {"solo": self.tick == self.length == 3}, {"solo": self.tick == 4}

    def close(self):
        pass


def test_the_batch_says_what_followed_each_step(run, batches):
    train(run, settings=own() | {"game": {"factory": f"{__name__}:Counting"}, "total_steps": 450})
    assert len(batches) == 2
    for batch in batches:
        tick, length = batch.obs[:, 0], batch.columns["length"]
        assert torch.equal(batch.next_obs, batch.obs + 1)
        assert torch.equal(batch.terminated, (tick == 2) & (length == 3)) and batch.terminated.any()
        assert torch.equal(batch.truncated, tick == 3) and batch.truncated.any()


@pytest.mark.parametrize("threads", [1, 2])
def test_it_learns_on_the_configs_threads(run, batches, threads):
    train(run, settings=own() | {"threads": threads, "total_steps": 200})
    assert metrics(run)[0]["threads"] == threads


def test_after_a_warm_start_its_values_are_in_the_rewards_units(run, tmp_path, batches):
    scale = {"game.shared.scale": 50}
    train(tmp_path / "donor", "Guess", scale | {"learner.gamma": 0, "total_steps": 4000})
    settings = own(gamma=0, lr=0.003) | {"warm_start.bot": str(tmp_path / "donor")}
    train(run, "Guess", scale | settings)
    assert scrimmage.load_policy(run).value(np.eye(3)) == pytest.approx([50] * 3, abs=5)
    assert metrics(run)[0]["loss"] < 50  # the donor's critic was right from the first update on
