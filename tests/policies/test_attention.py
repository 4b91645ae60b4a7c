"""Attention over entities."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import scrimmage
from scrimmage.core.mirrors import Mirror
from scrimmage.core.spaces import ActionSpace, ObsSpace, Part, RoleSpec
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import rebuild, with_slots_of
from tests.learners.puzzles import Marked
from tests.support import ES, answer, command, puzzle, resume, train

THINGS = puzzle("Marked") | {"policy.attention": {"entities": "things", "width": 16, "heads": 2}}


def role_with(slots):
    parts = Part(("me",), (2,)), Part(("things",), (slots, 3)), Part(("there",), (slots,))
    return RoleSpec(ObsSpace(parts), ActionSpace.discrete(4))


def laid_out(me, things, places, slots, filler):
    padded = np.full((slots, 3), filler, np.float32)
    padded[places] = things
    return np.concatenate([me, padded.ravel(), np.isin(np.arange(slots), places)], dtype=np.float32)[None]


@given(st.integers(0, 4), st.integers(4, 9), st.integers(1, 2), st.sampled_from([None, "there", 0]), st.integers(0, 99))
def test_neither_the_order_nor_the_padding_matters(count, slots, layers, present, seed):
    rng = np.random.default_rng(seed)
    # Where it is not the mask, the part `there` is a group of its own.
    groups = [{"part": "things", "present": present}] + [{"part": "there", "size": 1}] * (present != "there")
    config = PolicyConfig(hidden=[8], attention={"entities": groups, "layers": layers}, normalize_observations=True)
    network = Network(role_with(4), config)
    network.observe({"obs": torch.tensor(rng.normal(np.arange(18), 3, (50, 18))).float()}, torch.arange(50))
    me = rng.normal(size=2)
    things = rng.normal(size=(count, 3))
    filler = {None: 0, "there": 1e5, 0: [0, 1e5, -7]}[present]

    first = laid_out(me, things, np.arange(count), 4, 0)
    second = laid_out(me, things, rng.permutation(slots)[:count], slots, filler)
    larger = rebuild(with_slots_of(role_with(slots), network.snapshot()))
    expected, _ = network({"obs": torch.from_numpy(first)}, {})
    torch.testing.assert_close(larger({"obs": torch.from_numpy(second)}, {})[0], expected, atol=1e-5, rtol=1e-4)
    if count:
        first[0, 3] += 5
        assert network({"obs": torch.from_numpy(first)}, {})[0]["value"] != expected["value"]


@pytest.mark.slow
def test_it_picks_the_marked_thing_among_more_than_it_has_seen(run, tmp_path, capfd):
    train(run, settings=THINGS | {"policy.normalize_observations": True, "total_steps": 4000})
    more = ["--set", "game.kwargs.slots=7", "game.kwargs.fewest=7"]
    assert answer(capfd, "eval", run, "--episodes", 100, *more)["mean_return"] > 0.9

    env = Marked(slots=7, fewest=7)
    policy = scrimmage.load_policy(run)
    assert np.mean([policy.act(env.reset(seed)[0]) == env.answer for seed in range(100)]) > 0.9

    grown = puzzle("Marked", slots=7) | {"warm_start.bot": str(run), "policy.hidden": [24], "total_steps": 1}
    train(tmp_path / "grown", settings=grown)
    batch = [env.reset(seed)[0] for seed in range(5)]
    np.testing.assert_allclose(scrimmage.load_policy(tmp_path / "grown").value(batch), policy.value(batch), atol=1e-5)

    assert command("export", tmp_path / "grown", "--out", tmp_path / "bot.onnx") == 0
    flat = np.stack([np.concatenate([obs["me"], obs["things"].ravel()]) for obs in batch])
    _, probabilities = onnxruntime.InferenceSession(tmp_path / "bot.onnx").run(None, {"obs": flat})
    np.testing.assert_allclose(probabilities, policy.probabilities(batch), atol=1e-5)


@pytest.mark.parametrize(
    "more",
    [
        {"policy.recurrent": "gru", "learner.optimizer": "muon", "policy.normalize_observations": True},
        {"learner.kind": "epo", "learner.population": 2, "learner.conditioning": "film"},
        ES,
        {
            "game": {"rocket_league": {"teams": ["1v1", "2v2"], "max_seconds": 1}},
            "policy.attention.entities": [{"start": 72, "size": 20, "count": 1}, {"start": 92, "size": 20}],
        },
    ],
    ids=["memory", "epo", "es", "rocket_league"],
)
def test_it_trains_and_resumes_to_the_bit_with_the_other_parts(run, tmp_path, more):
    unbroken = train(tmp_path / "unbroken", settings=THINGS | more | {"total_steps": 450})
    train(run, settings=THINGS | more | {"total_steps": 250})
    assert resume(run, {"total_steps": 450})["weights_sha256"] == unbroken["weights_sha256"]


@pytest.mark.parametrize(
    ("entities", "words"),
    [
        ("thing", "Did you mean 'things'"),
        ("me", "not (slots, size)"),
        (["things", "things"], "twice"),
        ({"part": "things", "size": 5}, "do not fit the 24 entries"),
        ({"part": "things", "present": "me"}, "one for each of the 4 slots"),
        ({"part": "things", "present": 6}, "from 0 to 5"),
    ],
    ids=str,
)
def test_entities_that_are_not_there_are_refused(run, entities, words):
    with pytest.raises(scrimmage.UserError) as refusal:
        train(run, settings=THINGS | {"policy.attention.entities": entities})
    assert words in str(refusal.value) and not run.exists()


def test_a_vector_whose_groups_are_counted_takes_no_other_length():
    groups = [{"start": 2, "size": 3, "count": 2}, {"start": 8, "size": 3}]
    roles = [RoleSpec(ObsSpace.vector(size), ActionSpace.discrete(2)) for size in (17, 11)]
    snapshot = Network(roles[0], PolicyConfig(hidden=[8], attention={"entities": groups})).snapshot()
    assert with_slots_of(roles[1], snapshot) is snapshot


@pytest.mark.parametrize("symmetric", [False, True])
def test_slots_share_the_statistics_of_the_entities_that_are_there(symmetric):
    rng = np.random.default_rng(0)
    mirror = Mirror(observation={"swap": [[0, 1]], "negate": [2, 5, 8, 11]})
    attention = {"entities": [{"part": "things", "present": "there"}]}
    config = PolicyConfig(hidden=[8], attention=attention, normalize_observations=True, symmetric=symmetric)
    network = Network(replace(role_with(4), mirror=mirror), config)
    me = rng.normal([1, 5], 2, (40, 2))
    things = [rng.normal([3, -4, 9], 2, (count, 3)) for count in rng.integers(5, size=40)]
    obs = [laid_out(*row, rng.permutation(4)[: len(row[1])], 4, 1e5) for row in zip(me, things, strict=True)]
    network.observe({"obs": torch.from_numpy(np.concatenate(obs))}, torch.arange(40))

    things = np.concatenate(things)
    if symmetric:
        me, things = np.concatenate([me, me[:, ::-1]]), np.concatenate([things, things * [-1, 1, 1]])
    moments = network.obs_moments
    assert moments.count == len(me)
    np.testing.assert_allclose(moments.mean[:14], [*me.mean(0), *np.tile(things.mean(0), 4)], atol=1e-5)
    np.testing.assert_allclose(moments.variance[:14], [*me.var(0), *np.tile(things.var(0), 4)], rtol=1e-4)
