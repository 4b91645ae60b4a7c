import pickle
import tracemalloc

import cma
import numpy as np
import pytest
import torch

from scrimmage.core.spaces import ActionSpace, ObsSpace, RoleSpec
from scrimmage.learners.es import rankers
from scrimmage.learners.es.actor import Genotype, PopulationActor
from scrimmage.learners.es.config import USUAL, ESConfig
from scrimmage.learners.es.learner import STRATEGIES
from scrimmage.learners.es.noise import Layer
from scrimmage.learners.es.pacing import Pacing
from scrimmage.learners.es.perturbers import perturber_for
from scrimmage.learners.es.rounds import Round
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.network import Network

FOUR = [Layer(2, 1)]
SETTINGS = {
    "openai": {"sigma": 0.1, "lr": 0.05, "sigma_decay": 0.99, "lr_decay": 0.997},
    "low_rank": {"sigma": 0.1, "lr": 0.05, "sigma_decay": 0.99, "lr_decay": 0.997},
    "pgpe": {"sigma": 0.1, "lr": 0.02, "lr_decay": 0.995},
    "ars": {"sigma": 0.02, "lr": 0.05, "sigma_decay": 0.99, "lr_decay": 0.998},
    "cem": {},
    "cma": {"population": 12},
}


def strategy_of(layers=FOUR, **keys):
    config = ESConfig(**{"noise_table": 1_000_000, "weight_decay": 0, "population": 40} | keys)
    return STRATEGIES[config.strategy](config, layers)


def candidates(state, noise):
    return state["mean"] + np.array([noise.deviation(each) for each in range(noise.population)])


def sphere(x):
    return ((x - 1) ** 2).sum(-1)


def rosenbrock(x):
    return (100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2).sum(-1)


@pytest.mark.parametrize("function", [sphere, rosenbrock])
@pytest.mark.parametrize(
    "keys",
    [
        *({"strategy": name} | SETTINGS[name] for name in USUAL),
        {"strategy": "cma", "diagonal": True, "population": 12},
    ],
    ids=lambda keys: keys["strategy"],
)
@pytest.mark.slow
def test_every_strategy_finds_the_minimum(keys, function):
    strategy, state = strategy_of(**keys), {"mean": np.zeros(4)}
    pacing = Pacing(strategy.config)
    for generation in range(1500):
        noise = strategy.ask(state, pacing.value("sigma", 0), strategy.config.population, generation)
        fitness = -function(candidates(state, noise))
        state = strategy.tell(state, noise, pacing.ranker()(fitness), pacing.value("lr", 0))
        pacing.advance(fitness.max())
        if np.abs(state["mean"] - 1).max() < 0.1:
            return
    pytest.fail(f"it ended at {state['mean']}")


@pytest.mark.parametrize(
    "keys", [{}, {"antithetic": False}, {"strategy": "low_rank"}, {"strategy": "low_rank", "rank": 3}]
)
def test_the_estimate_is_the_gradient_of_a_quadratic(keys):
    strategy = strategy_of([Layer(3, 2)], optimizer="sgd", momentum=0, **keys)
    state, curvature, sigma = {"mean": np.linspace(-1, 1, 9)}, np.arange(1, 10), 0.01
    noise = strategy.ask(state, sigma, 6000, 0)
    fitness = -(curvature * candidates(state, noise) ** 2).sum(1)
    step = strategy.tell(state, noise, (fitness - fitness.mean()) / sigma, 1)["mean"] - state["mean"]
    gradient = -2 * curvature * state["mean"]
    assert np.linalg.norm(step - gradient) < 0.12 * np.linalg.norm(gradient)  # so plain SGD steps uphill, too


@pytest.mark.parametrize("name", ["pgpe", "ars"])
def test_normalised_steps_point_along_the_gradient(name):
    strategy, state = strategy_of([Layer(3, 2)], strategy=name), {"mean": np.linspace(-1, 2, 9)}
    noise = strategy.ask(state, 0.01, 2000, 0)
    step = strategy.tell(state, noise, -sphere(candidates(state, noise)), 0.1)["mean"] - state["mean"]
    gradient = 1 - state["mean"]
    assert step @ gradient / np.linalg.norm(step) / np.linalg.norm(gradient) > 0.98


def test_adam_and_its_l2_are_torchs():
    strategy, state = strategy_of(weight_decay=0.3), {"mean": np.arange(4.0)}
    parameter = torch.arange(4.0, dtype=torch.float64)
    adam = torch.optim.Adam([parameter], lr=0.1, weight_decay=0.3)
    for seed in range(5):
        noise, utilities = strategy.ask(state, 1, 8, seed), np.random.default_rng(seed).normal(size=8)
        parameter.grad = -torch.tensor(utilities @ (candidates(state, noise) - state["mean"]) / 8)
        adam.step()
        state = strategy.tell(state, noise, utilities, 0.1)
    assert state["mean"] == pytest.approx(parameter.numpy(), abs=1e-5)


def test_clipup_has_a_top_speed_and_spreads_shrink_near_a_peak():
    strategy, state = strategy_of(strategy="pgpe"), {"mean": np.ones(4)}
    noise = strategy.ask(state, 0.1, 400, 0)
    assert (strategy.tell(state, noise, rankers.centered(-sphere(candidates(state, noise))), 0.1)["spread"] < 1).all()
    for _ in range(9):
        before, state = state["mean"], strategy.tell(state, noise, candidates(state, noise)[:, 0], 0.1)
    assert np.linalg.norm(state["mean"] - before) == pytest.approx(0.2)


def test_cem_takes_the_mean_and_spread_of_its_elite():
    strategy, state = strategy_of(strategy="cem"), {"mean": np.arange(4.0)}
    noise = strategy.ask(state, 1, 20, 0)
    tried = candidates(state, noise)
    after, elite = strategy.tell(state, noise, np.arange(20.0), 1), tried[-4:]
    assert np.r_[after["mean"], after["variance"]] == pytest.approx(np.r_[elite.mean(0), elite.var(0)], abs=1e-5)


@pytest.mark.parametrize("diagonal", [False, True])
def test_rebuilding_cma_for_each_call_changes_nothing(diagonal):
    strategy, state = strategy_of([Layer(5, 5)], strategy="cma", diagonal=diagonal), {"mean": np.zeros(30)}
    options = {"popsize": 8, "CMA_diagonal": diagonal, "CMA_mirrors": 0, "seed": np.nan, "verbose": -9}
    unbroken = cma.CMAEvolutionStrategy(
        np.zeros(30), 0.5, options | {"randn": lambda *shape: rng.standard_normal(shape)}
    )
    for seed in range(25):
        rng = np.random.default_rng(seed)
        tried = unbroken.ask()
        unbroken.tell(tried, rosenbrock(np.array(tried)).tolist())
        noise = strategy.ask(state, 0.5, 8, seed)
        state = strategy.tell(state, noise, -rosenbrock(candidates(state, noise)), 1)
    assert state["mean"] == pytest.approx(unbroken.mean, abs=1e-6)


@pytest.mark.parametrize("name", ["openai", "low_rank", "pgpe", "ars"])
def test_equal_fitness_moves_nothing(name):
    strategy, state = strategy_of(strategy=name), {"mean": np.arange(4.0)}
    utilities = rankers.semi_centered(np.full(10, 7.0))
    assert strategy.tell(state, strategy.ask(state, 1, 10, 0), utilities, 1)["mean"].tolist() == [0, 1, 2, 3]


def test_an_elite_of_one_keeps_its_sign():
    strategy, state = strategy_of(optimizer="sgd", momentum=0), {"mean": np.zeros(4)}
    noise = strategy.ask(state, 1, 6, 0)
    after = strategy.tell(state, noise, rankers.elite(np.array([0, 1, 2, 9, 3, 4.0]), 0.1), 1)
    assert after["mean"] == pytest.approx(-0.5 * noise.deviation(2), abs=1e-6)


@pytest.mark.parametrize("keys", [*({"strategy": name} for name in USUAL), {"strategy": "low_rank", "rank": 2}])
@pytest.mark.parametrize("is_large", [False, True])
def test_one_pass_equals_a_network_for_each_candidate(keys, is_large, monkeypatch):
    for limit in ("perturbers._MOST_KEPT", "perturbers._CPU_CHUNK", "noise._CHUNK") if is_large else ():
        monkeypatch.setattr(f"scrimmage.learners.es.{limit}", 100)
    role = RoleSpec(ObsSpace.vector(5), ActionSpace.discrete(3))
    network = Network(role, PolicyConfig(hidden=[7, 6], layer_norm=True))
    actor, genotype = PopulationActor(network), Genotype(network)
    mean = genotype.read()
    actor.perturb_with(strategy_of(genotype.layers, **keys).ask({"mean": mean}, 0.3, 6, 0), 0)
    obs, variants = np.random.default_rng(0).normal(size=(8, 5)).astype("f4"), np.array([0, 1, 5, -1, 2, 2, 4, 3])
    with torch.inference_mode():
        for batch in (variants[::-1], variants, variants[:5], np.roll(variants, 1), variants):
            together = actor.policy(
                {"obs": torch.tensor(obs[: len(batch)]), "variant": torch.tensor(batch.copy())}, {}
            )[0].numpy()
    for row, variant in enumerate(variants):
        genotype.write(mean + (actor.noise.deviation(variant) if variant >= 0 else 0))
        assert together[row] == pytest.approx(network.actor(torch.from_numpy(obs[row])).detach().numpy(), abs=1e-4)
    assert np.abs(together[0] - network.actor(torch.from_numpy(obs[0])).detach().numpy()).max() > 0.01


@pytest.mark.parametrize("keys", [{"strategy": "pgpe"}, {"strategy": "low_rank"}, {"strategy": "low_rank", "rank": 3}])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_layer_may_take_several_vectors_of_each_row(keys, dtype):
    noise = strategy_of([Layer(3, 4)], **keys).ask({}, 0.3, 6, 0)
    perturber = perturber_for(noise, torch.device("cpu"))
    perturber.load(noise)
    inputs = torch.randn(4, 2, 5, 4, generator=torch.Generator().manual_seed(0))
    outputs = torch.zeros(4, 2, 5, 3, dtype=dtype)
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        perturber.perturbation(torch.tensor([5, 2, -1, 6], dtype=torch.int32))(0, inputs, outputs)
    for row, candidate in enumerate((5, 2)):
        weight, bias = np.split(noise.deviation(candidate), [12])
        expected = inputs[row].numpy() @ weight.reshape(3, 4).T + bias
        assert outputs[row].float().numpy() == pytest.approx(expected, abs=1e-5 if dtype == torch.float32 else 0.03)
    assert not outputs[2:].any()


@pytest.mark.parametrize(
    ("keys", "released"),
    [
        ({"strategy": "openai"}, [0.11057, -0.39532, 0.43185, 0.30002, 0.16737]),
        ({"strategy": "low_rank"}, [0.23909, -0.37098, 0.08098, 0.03891, -0.10377]),
        ({"strategy": "low_rank", "rank": 2, "antithetic": False}, [0.84293, 0.46427, 0.13202, -0.58466, -0.50043]),
    ],
)
def test_a_seed_gives_the_noise_that_a_saved_generation_was_played_with(keys, released):
    """The numbers are from the release of format 3. A change here needs a migration."""
    layers = [Layer(2, 1, has_bias=False), Layer(1, 2)]
    noise = strategy_of(layers, noise_table=1000, **keys).ask({}, 0.5, 6, 7)
    for each in (noise, pickle.loads(pickle.dumps(noise))):
        assert each.deviation(3) == pytest.approx(released, abs=1e-5)


@pytest.mark.parametrize("name", ["openai", "low_rank"])
def test_the_noise_reaches_a_worker_without_its_numbers(name):
    noise = strategy_of([Layer(30, 30)], strategy=name, noise_table=10_000).ask({}, 0.5, 20, 7)
    assert len(pickle.dumps(noise)) < 1000


def test_a_round_averages_each_variants_episodes():
    round_ = Round(1, 0, 1, 3, 2, 3, 0, 0.1, 0)
    assert np.isnan(round_.fitness()).all() and np.isnan(round_.behaviors()).all()
    round_.results += [(0, 1, [1, 2]), (-1, 7, [0, 0]), (0, 2, [3, 8]), (2, 5, [np.inf, 1]), (1, None, None)]
    np.testing.assert_equal(round_.fitness(), [1.5, np.nan, 5, 7])
    np.testing.assert_equal(round_.behaviors(), [[2, 5], [np.nan] * 2, [np.nan] * 2, [0, 0]])


@pytest.mark.parametrize("name", ["openai", "low_rank", "pgpe", "ars", "cem"])
def test_memory_does_not_grow_as_population_times_parameters(name):
    strategy = strategy_of([Layer(300, 300)], strategy=name)
    state, population = {"mean": np.zeros(strategy.size)}, 600
    tracemalloc.start()
    strategy.tell(state, strategy.ask(state, 1, population, 0), np.arange(population) / 1.0, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * population * strategy.size / 10
