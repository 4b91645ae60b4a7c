"""The samplers against scipy's distributions, and at the ends of their draws' range."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from scrimmage.core.spaces import ActionSpace, ObsSpace, RoleSpec
from scrimmage.policies import heads, sampling
from scrimmage.policies.actors import ActorRows, NetworkActor, RandomActor, ScriptActor, TensorActor, act_together
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.network import Network
from tests.policies.test_heads import BOX, BUTTONS, CENTRE, CHOICES, EDGES, RADIUS, UNBOUNDED, draws, no_mask

ROWS = 50_000
LEAST_P = 0.001


def samples_of(head, outputs, mask=()):
    masks = torch.tensor(mask, dtype=torch.bool).expand(ROWS, -1)
    actions, _ = head.sample(torch.tensor(outputs).expand(ROWS, -1), masks, draws(head, ROWS))
    return actions


def assert_independent_with(actions, first, second):
    """The two columns' joint frequencies are the products of these probabilities."""
    expected = np.outer(first, second).ravel()
    counts = np.bincount(np.asarray(actions) @ [len(second), 1], minlength=len(expected))
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], ROWS * expected[expected > 0]).pvalue > LEAST_P


def test_choices_follow_their_masked_softmax():
    actions = samples_of(heads.MultiCategorical((3, 4)), [0.0, 1, -2, 9, 0.5, -1, 3], [1, 1, 1, 0, 1, 1, 0])
    assert_independent_with(actions, special.softmax([0, 1, -2]), special.softmax([-np.inf, 0.5, -1, -np.inf]))


def test_buttons_follow_their_logits():
    actions = samples_of(heads.Bernoulli(2), [-2.0, 0.7])
    assert_independent_with(actions, special.expit([2, -2]), special.expit([-0.7, 0.7]))


def test_the_normal_is_the_inverse_of_the_cdf_into_its_tails():
    uniform = np.array([0, 1, 100, 2**20, 2**23, 2**24 - 101, 2**24 - 1]) / 2**24
    normal = sampling.normal(torch.tensor(uniform, dtype=torch.float32))
    assert normal.numpy() == pytest.approx(stats.norm.ppf(uniform + 2**-25), abs=1e-5)


@pytest.mark.parametrize(("kind", "unsquash"), [(heads.Gaussian, np.asarray), (heads.SquashedGaussian, np.arctanh)])
def test_gaussians_follow_the_normal(kind, unsquash):
    values = unsquash(((samples_of(kind(BOX), [0.3, -0.5, -1, -0.4]) - CENTRE) / RADIUS).numpy())
    for own, mean, log_std in zip(values.T, (0.3, -0.5), (-1, -0.4), strict=True):
        assert stats.kstest(own, stats.norm(mean, np.exp(log_std)).cdf).pvalue > LEAST_P
    assert stats.pearsonr(*values.T).pvalue > LEAST_P


@pytest.mark.parametrize("outputs", [[-30.0, 0, -30, 2], [-30.0, 40, 15, -1], [3000.0, 5, 900, 5]])
def test_betas_follow_the_beta(outputs):
    fractions = (((samples_of(heads.Beta(BOX), outputs) - CENTRE) / RADIUS + 1) / 2).numpy()
    for own, alpha, beta in zip(fractions.T, *np.logaddexp(0, outputs).reshape(2, 2) + 1, strict=True):
        assert stats.kstest(own, stats.beta(alpha, beta).cdf).pvalue > LEAST_P
    assert stats.pearsonr(*fractions.T).pvalue > LEAST_P


def test_the_gamma_is_right_where_most_tries_are_rejected():
    uniform = torch.from_numpy(np.random.default_rng(0).random((4 * ROWS, sampling.GAMMA_DRAWS), np.float32))
    values = sampling.gamma(torch.ones(4 * ROWS, 1), uniform)
    assert stats.kstest(values[:, 0].numpy(), stats.expon.cdf).pvalue > LEAST_P


@given(st.integers(0, 2**32), st.sampled_from([0, 1, 30, 1000]))
def test_a_draw_at_an_edge_gives_a_legal_choice(seed, scale):
    rng = np.random.default_rng(seed)
    logits = torch.from_numpy(scale * rng.standard_normal((100, 90), np.float32))
    mask = torch.from_numpy((rng.random((100, 90)) < 0.3) | np.eye(90, dtype=bool)[rng.integers(90, size=100)])
    actions, log_prob = heads.Categorical(90).sample(logits, mask, torch.tensor(EDGES).repeat(20)[:, None])
    assert mask.gather(1, actions).all() and log_prob.isfinite().all()


@pytest.mark.parametrize("kind", [heads.Gaussian, heads.SquashedGaussian, heads.Beta])
def test_a_draw_at_an_edge_gives_a_finite_action(kind):
    head, rng = kind(BOX), np.random.default_rng(0)
    outputs = torch.tensor(rng.choice([-20, 0, 3], (5000, head.outputs)), dtype=torch.float32)
    edges = torch.tensor(rng.choice(EDGES, (5000, head.draws)), dtype=torch.float32)
    edges[: len(EDGES)] = torch.tensor(EDGES)[:, None]
    actions, log_prob = head.sample(outputs, no_mask(5000), edges)
    assert actions.isfinite().all() and log_prob.isfinite().all()
    assert kind is heads.Gaussian or ((actions - CENTRE).abs() <= RADIUS).all()


def test_outputs_that_are_not_finite_still_give_an_action_in_range():
    actions, log_prob = heads.Categorical(3).sample(torch.full((5, 3), torch.nan), no_mask(5), torch.rand(5, 1))
    assert set(actions.flatten().tolist()) <= {0, 1, 2} and log_prob.isnan().all()


def random_play(space, mask=()):
    inputs = {"mask": np.tile(np.array(mask, bool), (ROWS, 1))}
    return RandomActor(space).act(inputs, {}, np.random.default_rng(0)).action


def test_random_play_is_uniform_over_the_legal_actions():
    assert_independent_with(random_play(CHOICES), [1 / 3] * 3, [1 / 4] * 4)
    assert_independent_with(random_play(CHOICES, [0, 1, 1, 1, 0, 1, 1]), [0, 1 / 2, 1 / 2], [1 / 3, 0, 1 / 3, 1 / 3])
    assert_independent_with(random_play(BUTTONS), [1 / 2] * 2, [1 / 2] * 2)
    expected = [stats.uniform(0, 10), stats.uniform(-3, 4), stats.norm(11), stats.norm(0)]
    for own, distribution in zip([*random_play(BOX).T, *random_play(UNBOUNDED).T], expected, strict=True):
        assert stats.kstest(own, distribution.cdf).pvalue > LEAST_P


def test_random_play_stays_in_range_at_the_edges():
    for count in (1, 2, 3, 90, 1000, 12_345):
        action, _, _ = RandomActor(ActionSpace.discrete(count)).decide(
            {"mask": no_mask(5)}, {}, torch.tensor([EDGES]).T
        )
        assert (action.min(), action.max()) == (0, count - 1)


def test_actors_that_act_together_each_get_their_own_rows_and_state():
    role, rng = RoleSpec(ObsSpace.vector(3), CHOICES, masked=True), np.random.default_rng(0)
    networks = [Network(role, PolicyConfig(hidden=[8], recurrent="gru", recurrent_size=4 + n), n) for n in range(3)]
    script = ScriptActor(lambda obs, mask, rng: np.ones((len(obs), 2)), role, "ones")
    players = [NetworkActor(networks[0]), script, NetworkActor(networks[1], deterministic=True), RandomActor(CHOICES)]
    players += [NetworkActor(networks[2]), NetworkActor(networks[0], deterministic=True)]
    assert [isinstance(player, TensorActor) for player in players] == [player is not script for player in players]
    shares = []
    for rows, player in enumerate(players, 2):
        mask = (rng.random((rows, 7)) < 0.5) | np.array([0, 1, 0, 0, 1, 0, 0], bool)
        state = {name: rng.random((rows, *column.shape), np.float32) for name, column in player.state_columns.items()}
        shares.append(ActorRows(player, {"obs": rng.random((rows, 3), np.float32), "mask": mask}, state))
    (together,) = act_together([shares], rng)
    for (player, inputs, state), decisions in zip(shares, together, strict=True):
        alone = player.act(inputs, state, rng)
        np.testing.assert_equal(decisions.state, alone.state)
        assert np.take_along_axis(inputs["mask"], decisions.action + np.array([0, 3]), axis=1).all()
        if getattr(player, "draws", 0) == 0:
            np.testing.assert_equal(decisions.action, alone.action)
        elif isinstance(player, NetworkActor):
            tensors, own_state = ({name: torch.tensor(each[name]) for name in each} for each in (inputs, state))
            policy, _ = player.policy(tensors, own_state)
            expected, _ = player.network.head.evaluate(policy, tensors["mask"], torch.tensor(decisions.action))
            assert decisions.log_prob == pytest.approx(expected.detach().numpy(), abs=1e-5)
