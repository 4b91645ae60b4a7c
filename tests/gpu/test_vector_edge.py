"""A user's vector env and the screen, beside a learner on a card."""

import numpy as np
import pytest
import torch

from scrimmage.controller.vector.game import VectorGame
from scrimmage.controller.vector.screen import Screen
from scrimmage.devices import cuda
from scrimmage.devices.graphs import Graph
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe

CPU = torch.device("cpu")
FAULTS = [[6, 1, "obs", "nan"], [7, 2, "reward", 1e12], [8, 3, "mask", 0]]
DUEL = {"team_size": 2, "empty_seats": True, "critic_obs": True, "plant": FAULTS}


class Player:
    """Plays the first legal action, and sums all that it is shown."""

    def __init__(self, device, env_device, **kwargs):
        kwargs |= {"device": str(env_device)} if env_device else {}
        recipe = GameRecipe(game=GameConfig(factory="tests.vector_games:Duel", kwargs=DUEL | kwargs), role_patterns={})
        self.game = VectorGame.open(recipe, recipe.probe(), 8, device)
        self.screen = Screen(self.game.spec, 8, 1e4, device)
        self.mask = self.screen.check(self.game.reset(np.arange(8)))[0].columns["mask"].clone()
        self.sums = torch.zeros(8, 4, device=device)

    def step(self):
        step, is_faulty = self.screen.check(self.game.step(self.mask.int().argmax(dim=-1, keepdim=True).int()))
        self.mask.copy_(step.columns["mask"])
        for columns in (step.columns, step.final or step.columns):
            self.sums += columns["obs"].sum(dim=-1) + columns["critic_obs"][..., 0] + step.reward + is_faulty[:, None]

    def result(self, step=None):
        for _ in range(12):
            (step or self.step)()
        self.game.renew()
        return self.sums.cpu(), self.screen.review(0)


def assert_same(found, expected):
    assert torch.allclose(found[0], expected[0]) and found[1] == expected[1] and found[1].keys() == {1, 2, 3}


@pytest.mark.parametrize("same_step", [False, True])
def test_a_step_and_its_screen_are_one_graph(card, same_step):
    device = torch.device(cuda.DEVICE)
    player = Player(device, device, same_step=same_step)
    graph = Graph(player.step, "a step", device)
    assert_same(player.result(graph), Player(CPU, None, same_step=same_step).result())
    assert player.game.is_capturable and graph.is_captured, graph.why_not_captured


@pytest.mark.parametrize(("learner", "env"), [("card", None), ("card", "cpu"), ("cpu", "card")])
def test_an_env_may_be_on_another_device_than_the_learner(card, learner, env):
    devices = {"card": torch.device(cuda.DEVICE), "cpu": CPU, None: None}
    player = Player(devices[learner], devices[env], same_step=True)
    assert_same(player.result(), Player(CPU, None, same_step=True).result())
    assert not player.game.is_capturable


@pytest.mark.parametrize(("env", "transfers"), [(None, 1), ("cpu", 1), ("card", 0)])
def test_a_step_makes_one_transfer_each_way_or_none(stand_in, env, transfers):
    device = torch.device(cuda.DEVICE)
    player = Player(device, device if env == "card" else env, same_step=True)
    stand_in.wait()
    before = stand_in.counts.copy()
    player.step()
    counts = stand_in.counts - before
    assert (counts["uploads"], counts["downloads"], counts["waits"]) == (transfers,) * 3

    before = stand_in.counts.copy()
    player.screen.review(0)
    assert (stand_in.counts - before)["downloads"] == 1
