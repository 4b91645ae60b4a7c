import shutil

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import scrimmage
from scrimmage.core.spaces import ActionSpace, ObsSpace, RoleSpec
from scrimmage.jobs.inspect import inspect
from scrimmage.policies.config import Genome, PolicyConfig
from scrimmage.policies.genes import GeneNetwork
from scrimmage.policies.heads import make_head
from scrimmage.policies.network import Network
from scrimmage.policies.policy import Policy
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.observations.default import columns_with_more_padding, default_obs
from scrimmage.training import widening
from tests.learners.test_ppo import BOX, DISCRETE
from tests.policies.test_heads import draws
from tests.support import TOYS, metrics, resume, toy, train

widths = st.lists(st.integers(1, 5), min_size=1, max_size=3)


def network_with(role, config, genome, seed=0):
    return GeneNetwork(role, config, genome, seed) if genome else Network(role, config, seed)


genomes = st.sampled_from([None, Genome(2, 3, "concat")])


@given(
    widths,
    st.integers(0, 3),
    st.integers(0, 2),
    st.booleans(),
    genomes,
    genomes | st.just(Genome(3, 2, "film")),
    st.randoms(),
)
def test_widening_changes_nothing(hidden, wider, deeper, shared_trunk, old_genome, new_genome, random):
    old = network_with(
        RoleSpec(ObsSpace.vector(3), DISCRETE),
        PolicyConfig(hidden=hidden, shared_trunk=shared_trunk, normalize_observations=True),
        old_genome,
    )
    for parameter in old.parameters():
        parameter.data.normal_(generator=torch.Generator().manual_seed(random.randrange(99)))
    obs = np.random.default_rng(0).normal(2, 3, (20, 5)).astype("f4")
    columns = np.array(random.sample(range(5), 3))
    old.observe({"obs": torch.from_numpy(obs[:, columns])}, torch.arange(20))
    old.gene = 1
    grown = [width + wider for width in hidden + hidden[-1:] * deeper]
    new = network_with(
        RoleSpec(ObsSpace.vector(5), DISCRETE), old.config.model_copy(update={"hidden": grown}), new_genome, seed=1
    )
    assert widening.obstacle(old, new, columns) is None and widening.widen(old, new, columns)
    np.testing.assert_allclose(Policy(new).probabilities(obs), Policy(old).probabilities(obs[:, columns]), atol=1e-4)
    np.testing.assert_allclose(Policy(new).value(obs), Policy(old).value(obs[:, columns]), atol=1e-3, rtol=1e-4)


shapes = st.builds(
    lambda hidden, actor, critic, is_shared: PolicyConfig(
        hidden=hidden, shared_trunk=is_shared, actor_hidden=actor if is_shared else None, critic_hidden=critic
    ),
    *(st.lists(st.sampled_from([3, 4]), min_size=least, max_size=2) for least in (1, 0, 0)),
    st.sampled_from([True, True, False]),
)


@settings(max_examples=150)
@given(shapes, shapes)
@example(  # the trunk takes in the actor's layer, which the old critic never read
    PolicyConfig(hidden=[3], shared_trunk=True, actor_hidden=[3]), PolicyConfig(hidden=[3, 3], shared_trunk=True)
)
def test_what_is_kept_of_layers_after_a_trunk_is_kept_exactly(was, now):
    old, new = (Network(RoleSpec(ObsSpace.vector(3), DISCRETE), config, seed) for seed, config in enumerate((was, now)))
    for parameter in old.parameters():
        parameter.data.normal_(generator=torch.Generator().manual_seed(parameter.numel()))
    obs = np.random.default_rng(0).normal(size=(20, 3)).astype("f4")
    if widening.obstacle(old, new, np.arange(3)):
        assert was.actor_layers != now.actor_layers
        return
    if widening.widen(old, new, np.arange(3)):
        np.testing.assert_allclose(Policy(new).value(obs), Policy(old).value(obs), atol=1e-3, rtol=1e-4)
    np.testing.assert_allclose(Policy(new).probabilities(obs), Policy(old).probabilities(obs), atol=1e-4)


def test_a_policy_key_that_widening_does_not_know_must_stay():
    class Later(PolicyConfig):
        residual: bool = False

    role = RoleSpec(ObsSpace.vector(3), DISCRETE)
    old, same, new = (Network(role, Later(hidden=[4], residual=each), 0) for each in (False, False, True))
    assert widening.obstacle(old, same, np.arange(3)) is None
    assert widening.obstacle(old, new, np.arange(3)) == "policy.residual differs"


def test_default_obs_finds_its_columns_in_a_wider_one():
    state = ArenaState(1, 2)
    state.cars[:] = np.random.default_rng(0).normal(size=state.cars.shape)
    assert (default_obs(state, 3)[..., columns_with_more_padding(132, 172)] == default_obs(state, 2)).all()


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    run = tmp_path_factory.mktemp("teacher")
    train(run, settings={"policy.activation": "tanh", "policy.normalize_observations": True})
    return run


def grow(run, teacher, settings, **kwargs):
    return scrimmage.train(toy(settings={"policy": {}, "warm_start.bot": str(teacher)} | settings, **kwargs), run)


def test_a_widened_bot_starts_as_its_teacher_and_its_new_units_learn(run, teacher):
    grow(run, teacher, {"policy.hidden": [40], "total_steps": 100})
    for method in ("probabilities", "value"):
        np.testing.assert_allclose(
            *(getattr(scrimmage.load_policy(each), method)(np.eye(3)) for each in (run, teacher)), atol=1e-5
        )
    with pytest.raises(scrimmage.UserError, match="new --run-dir"):
        resume(run, {"warm_start.bot": str(run)})
    resume(run, {"total_steps": 600})
    assert scrimmage.load_policy(run)._network.actor[-1].weight[:, 16:].abs().min() > 0


def reversed_obs(obs):
    return obs[:, ::-1]


def test_distillation_teaches_without_rewards_fades_and_resumes_without_the_teacher(run, teacher, tmp_path):
    settings = {"policy.activation": "relu", "game.shared.scale": 0, "warm_start.inputs": f"{__file__}:reversed_obs"}
    settings |= {"warm_start.kl_weight": [[1500, 10], [1501, 0]], "learner.lr": [[1500, 0.03], [1501, 0]]}
    grow(run, shutil.copytree(teacher, tmp_path / "copy"), settings | {"total_steps": 500})
    shutil.rmtree(tmp_path / "copy")
    report = resume(run, {"total_steps": 2000})
    divergence = [line["teacher_kl"] for line in metrics(run) if "teacher_kl" in line]
    assert len(divergence) == 7 and divergence[-1] < divergence[0] / 10
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [2, 1, 0]
    assert find_weights(grow(tmp_path / "unbroken", teacher, settings)) == report["weights_sha256"]


def find_weights(run):
    return inspect(run)["weights_sha256"]


@pytest.mark.parametrize(
    ("space", "continuous"),
    [
        (DISCRETE, "beta"),
        (ActionSpace("multi_discrete", (2,), (3, 2), (0, 0)), "beta"),
        (ActionSpace("multi_binary", (3,)), "beta"),
        (BOX, "gaussian"),
        (BOX, "beta"),
        (BOX, "squashed_gaussian"),
    ],
)
def test_each_heads_divergence_is_what_sampling_finds(space, continuous):
    head, mask = make_head(space, PolicyConfig(continuous=continuous)), torch.zeros(40_000, 0, dtype=torch.bool)
    target, own = (torch.linspace(*ends, head.outputs).expand(40_000, -1) for ends in ((0.6, -0.5), (-0.7, 0.2)))
    actions, log_prob = head.sample(target, mask, draws(head, len(target)))
    sampled = (log_prob - head.evaluate(own, mask, actions)[0]).mean().item()
    assert head.divergence(target, own, mask)[0].item() == pytest.approx(sampled, rel=0.05)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"policy.hidden": [4], "warm_start.method": "widen"}, "no room"),
        ({"policy.hidden": [4], "learner": {"kind": "es"}}, "no room"),
        ({"game.kwargs.choices": 4}, "with these actions"),
        ({"warm_start.inputs": [0, 0, 1]}, "a different column"),
        ({"warm_start.inputs": f"{TOYS}:broken_factory"}, "warm_start.inputs failed"),
        ({"warm_start.bot": "nowhere"}, "does not exist"),
    ],
)
def test_a_warm_start_that_cannot_work_is_refused(run, teacher, settings, cause):
    with pytest.raises(scrimmage.UserError, match=cause):
        grow(run, teacher, settings)
    assert not run.exists()
