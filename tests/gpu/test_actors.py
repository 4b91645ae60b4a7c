"""Actors decide on the card as they do on the CPU, and in a graph that outlives their weights and their noise."""

import numpy as np
import pytest
import torch

from scrimmage.buffers.observation_stats import ObservationStats
from scrimmage.core.lineups import Performance, Player, SeatResult
from scrimmage.core.spaces import ActionSpace, ObsSpace, RoleSpec
from scrimmage.devices import cuda
from scrimmage.devices.graphs import Graph
from scrimmage.learners.es.config import USUAL, ESConfig
from scrimmage.learners.es.learner import ES
from scrimmage.learners.teacher import PupilActor, Teacher
from scrimmage.policies.actors import NetworkActor, RandomActor
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.heads import Categorical
from scrimmage.policies.network import Network
from tests.learners.support import setup_for
from tests.policies.test_heads import BOX, BUTTONS, CHOICES, EDGES, UNBOUNDED

pytestmark = pytest.mark.usefixtures("card")
ROWS = 40
CPU = torch.device("cpu")
DISCRETE = ActionSpace.discrete(5)


def role_of(space):
    return RoleSpec(ObsSpace.vector(6), space, masked=bool(space.choices))


def network_of(space, device, **keys):
    return Network(role_of(space), PolicyConfig(hidden=[8, 8], **keys)).to(device)


def pupil(space, device):
    teacher = Teacher(network_of(space, device, recurrent="lstm").cpu(), list(range(6)), 6)
    teacher.network.to(device)
    return PupilActor(network_of(space, device, recurrent="gru"), teacher)


def arguments(actor, space, device, seed=0):
    """Those of `decide`. Variants run from MAIN to one that no population of 6 has."""
    rng = np.random.default_rng(seed)
    mask = rng.random((ROWS, role_of(space).mask_width)) < 0.5
    mask[:, 1::3] = True
    variant = rng.integers(-1, 8, ROWS, np.int32)
    inputs = {"obs": rng.standard_normal((ROWS, 6), np.float32), "mask": mask, "variant": variant}
    state = {name: rng.random((ROWS, *column.shape), np.float32) for name, column in actor.state_columns.items()}
    inputs, state = ({name: torch.from_numpy(each[name]).to(device) for name in each} for each in (inputs, state))
    return inputs, state, torch.from_numpy(rng.random((ROWS, actor.draws), np.float32)).to(device)


def flat(decisions):
    action, log_prob, state = decisions
    return [action, log_prob, *state.values()]


def in_a_graph(actor, given):
    """A graph that has been captured, and the tensors in which it leaves its decisions."""
    results = [tensor.clone() for tensor in flat(actor.decide(*given))]

    def work():
        for result, tensor in zip(results, flat(actor.decide(*given)), strict=True):
            result.copy_(tensor)

    graph = Graph(work, "acting", cuda.DEVICE)
    for _ in range(3):
        graph()
    assert graph.is_captured, graph.why_not_captured
    return graph, results


def assert_close(on_the_card, on_the_cpu):
    torch.testing.assert_close([tensor.cpu() for tensor in on_the_card], on_the_cpu, atol=0.02, rtol=0.02)  # TF32


def sampled(**keys):
    return lambda space, device: NetworkActor(network_of(space, device, **keys))


ACTORS = {
    "discrete": (DISCRETE, sampled()),
    "choices": (CHOICES, sampled(recurrent="gru")),
    "buttons": (BUTTONS, sampled()),
    "gaussian": (BOX, sampled(continuous="gaussian")),
    "squashed": (BOX, sampled(continuous="squashed_gaussian")),
    "beta": (BOX, sampled(continuous="beta")),
    "most_likely": (CHOICES, lambda space, device: NetworkActor(network_of(space, device), deterministic=True)),
    "pupil": (DISCRETE, pupil),
    "random_choices": (CHOICES, lambda space, device: RandomActor(space)),
    "random_numbers": (UNBOUNDED, lambda space, device: RandomActor(space)),
}


@pytest.mark.parametrize("name", ACTORS)
def test_a_graph_of_an_actor_decides_as_the_cpu_does(name):
    space, make = ACTORS[name]
    actor = make(space, cuda.DEVICE)
    given = arguments(actor, space, cuda.DEVICE)
    graph, results = in_a_graph(actor, given)
    inputs, state, draws = arguments(actor, space, cuda.DEVICE, seed=1)
    for old, new in zip((given[0], given[1], {"": given[2]}), (inputs, state, {"": draws}), strict=True):
        for column, tensor in old.items():
            tensor.copy_(new[column])
    graph()
    assert_close(results, flat(make(space, CPU).decide(*arguments(actor, space, CPU, seed=1))))


def test_the_cards_rounding_never_chooses_an_illegal_action():
    """Some draws are at the ends of their range, and the others just where an illegal action's sum lies."""
    generator = torch.Generator().manual_seed(0)
    logits = 3 * torch.randn(20_000, 90, generator=generator)
    mask = torch.rand(logits.shape, generator=generator) < 0.5
    sums = logits.where(mask, -1e30).softmax(1).cumsum(1)
    draws = (1 - sums.gather(1, torch.randint(90, (len(sums), 1), generator=generator))).clamp(0, EDGES[-1])
    draws[:5000, 0] = torch.tensor(EDGES).repeat(1000)
    actions, log_prob = Categorical(90).sample(*(tensor.to(cuda.DEVICE) for tensor in (logits, mask, draws)))
    assert mask.gather(1, actions.cpu()).all() and log_prob.cpu().isfinite().all()


def evolution(device, **keys):
    if keys.get("strategy") == "cma":
        pytest.importorskip("cma")
    config = ESConfig(**{"population": 6, "noise_table": 5000, "sigma": 0.3, "sigma_decay": 0.5} | keys)
    network = network_of(BOX, device, normalize_observations=True)
    learner = ES(config, network, setup_for(network.role))
    return learner, learner.actor(network)


def play_a_generation(learner):
    while request := learner.next_request():
        for variant in request.variants:
            seat = SeatResult("default", 0, Player("default"), np.sin(variant), 1)
            learner.take(Performance(request.trial, variant, [seat], 0.5, {}))
    learner.learn(ObservationStats(10, 10, np.full(6, 5.0), np.full(6, 40.0)), 10)


NOISY = {"strategy": "low_rank", "rank": 2, "action_noise": 0.5, "action_noise_decay": 0.5, "sample_actions": True}


@pytest.mark.parametrize("keys", [*({"strategy": name} for name in USUAL), NOISY, "in_chunks"], ids=str)
def test_one_graph_serves_all_generations(keys, monkeypatch):
    if keys == "in_chunks":
        keys = {"strategy": "pgpe"}
        for limit in ("_MOST_KEPT", "_GPU_CHUNK"):
            monkeypatch.setattr(f"scrimmage.learners.es.perturbers.{limit}", 1000)
    learner, actor = evolution(cuda.DEVICE, **keys)
    twin, twins_actor = evolution(CPU, **keys)
    graph, results = in_a_graph(actor, arguments(actor, BOX, cuda.DEVICE))
    key = actor.graph_key
    for _ in range(2):
        before = results[0].cpu().clone()
        play_a_generation(learner)
        play_a_generation(twin)
        graph()
        assert actor.graph_key == key and not torch.allclose(results[0].cpu(), before, atol=0.05)
        assert_close(results, flat(twins_actor.decide(*arguments(actor, BOX, CPU))))


@pytest.mark.parametrize("change", [{"population": 8}, {"action_noise": 0.1}])
def test_the_key_of_a_populations_graph_changes_with_its_shapes(change):
    learner, actor = evolution(cuda.DEVICE)
    play_a_generation(learner)
    key = actor.graph_key
    learner.reconfigure(learner.config.model_copy(update=change))
    play_a_generation(learner)
    assert actor.graph_key != key


@pytest.mark.parametrize("strategy", USUAL)
def test_a_generations_transfers_do_not_grow_with_its_population(stand_in, strategy):
    counts = []
    for population, episodes in ((6, 1), (60, 3)):
        learner, _ = evolution(cuda.DEVICE, strategy=strategy, population=population, episodes=episodes)
        play_a_generation(learner)
        stand_in.reset()
        play_a_generation(learner)
        counts.append({name: stand_in.counts[name] for name in ("uploads", "downloads", "waits")})
    assert counts[0] == counts[1]
    assert counts[0]["waits"] <= 2
