"""The built-in game's vector env on a card."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

from scrimmage.devices import cuda
from scrimmage.devices.graphs import Graph
from scrimmage.games.built_in import provided
from scrimmage.rocket_league import make_vec
from tests.rocket_league.test_vector import MATCHES, actions_at, recipe_of

GAMES = 5
SHORT = MATCHES | {"match_seconds": 0.2, "no_touch_seconds": 0.2, "max_overtime_seconds": 0.1}


def on_the_card(tick, env):
    return torch.tensor(actions_at(tick, env), device=cuda.DEVICE)


def test_a_step_and_a_save_make_no_transfer_and_a_renewal_one_upload(stand_in):
    env = make_vec(GAMES, cuda.DEVICE, **SHORT)
    env.reset(seed=0)
    actions = on_the_card(0, env)
    env.step(actions)
    stand_in.counts.clear()
    has_stopped = [env.step(actions)[3] for _ in range(4)]
    env.follow({"steps": 1000})
    env.state_dict()
    assert (stand_in.counts["uploads"], stand_in.counts["downloads"], stand_in.counts["waits"]) == (0, 0, 0)
    env.renew()
    assert (stand_in.counts["uploads"], stand_in.counts["downloads"], stand_in.counts["waits"]) == (1, 0, 0)
    assert torch.stack(has_stopped).any()


def test_a_graph_gives_the_plain_bits_through_schedules_renewals_and_a_stage(card):
    first = SHORT | {"rewards": {"speed": [[0, 1], [4, 3]]}, "starts": {"random": 1, "attack": [[0, 0], [4, 2]]}}
    first |= {"match_seconds": 0.1, "max_overtime_seconds": 0.5}
    recipe = recipe_of(first, first | {"tick_skip": 4, "match_seconds": 0, "no_touch_seconds": 0.1})
    plain, graphed = (provided("vector")(recipe, GAMES, cuda.DEVICE) for _ in range(2))
    for env in (plain, graphed):
        env.reset(seed=np.arange(GAMES))
    actions = on_the_card(0, plain)
    answer = [leaf.clone() for leaf in tree_leaves(plain.step(actions))]
    graphed.step(actions)

    def step():
        for kept, leaf in zip(answer, tree_leaves(graphed.step(actions)), strict=True):
            kept.copy_(leaf)

    graphs = {}
    for tick in range(28):
        for env in (plain, graphed):
            env.follow(recipe.stages.values(tick, int(tick > 4)))
            if tick == 3:
                env.renew()
        actions.copy_(on_the_card(tick, plain))
        graphs.setdefault(graphed.graph_key, Graph(step, "a step", plain.device))()
        for ours, expected in zip(answer, tree_leaves(plain.step(actions)), strict=True):
            np.testing.assert_array_equal(ours.cpu().numpy(), expected.cpu().numpy())
    assert [(graph.is_captured, graph.why_not_captured) for graph in graphs.values()] == [(True, "")] * 3


def test_it_begins_as_on_the_cpu_and_a_save_moves_between_the_two(card):
    source, target = make_vec(GAMES, cuda.DEVICE, **SHORT), make_vec(GAMES, **SHORT)
    assert source.reset(seed=3)[0].cpu().numpy() == pytest.approx(target.reset(seed=3)[0].numpy(), abs=1e-4)
    for tick in range(5):
        source.step(actions_at(tick, source))
        assert target.load_state_dict(source.state_dict()).all()
        ours, theirs = (env.step(actions_at(tick, env)) for env in (source, target))
        assert np.median(np.abs(ours[0].cpu().numpy() - theirs[0].cpu().numpy()).max(axis=(1, 2))) < 0.01
        source, target = target, source


@pytest.mark.parametrize("simulator", ["warp", "rocketsim"])
def test_an_action_outside_the_space_aborts_its_episode(card, simulator):
    env = make_vec(2, cuda.DEVICE, simulator=simulator)
    env.reset(seed=0)
    obs, _, _, truncated, info = env.step(torch.tensor([[0, 0], [0, 90]], device=cuda.DEVICE))
    assert obs.device == env.device and info["aborted"].tolist() == truncated.tolist() == [False, True]
    assert "an action that the action space does not have" in env.explain_abort(1)
