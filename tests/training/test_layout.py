"""The defaults that follow the machine, on machines that are made up."""

import re
import shlex

import pytest
import torch

import scrimmage
from scrimmage.config.layers import combine, parse_setting, presets, read_layer
from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, RoleSpec
from scrimmage.policies.network import Network
from scrimmage.training.layout import choose_layout
from scrimmage.training.ram import check_ram
from tests.support import metrics, train

ROLE = RoleSpec(ObsSpace.vector(132), ActionSpace.discrete(90))
SPEC = GameSpec({"default": ROLE}, max_seats=4, teams=2)


@pytest.fixture
def machine(monkeypatch):
    def set_up(cores, gigabytes=64):
        monkeypatch.setattr("scrimmage.config.run.usable_cores", lambda: cores)
        for module in ("config.run", "training.ram"):
            monkeypatch.setattr(f"scrimmage.{module}.ram_limit", lambda: gigabytes * 1e9)

    return set_up


def layout_of(preset, settings=None, device="cpu"):
    config = combine([read_layer(preset)], settings)
    return choose_layout(config, SPEC, [Network(ROLE, config.policy).to(device)])


# These presets have a number of games in all, which the workers divide.
@pytest.mark.parametrize("preset", [name for name in presets() if not name.endswith(("_es", "_gpu", "1v1_match"))])
def test_more_cores_never_mean_smaller_batches(machine, preset):
    config = combine([read_layer(preset)], {"coordinator.workers": None})
    sizes = []
    for cores in (1, 2, 3, 4, 8, 16, 32, 128):
        machine(cores)
        sizes.append((config.workers, config.games_per_worker))
    workers, games = zip(*sizes, strict=True)
    assert list(workers) == sorted(workers) and len(set(games)) == 1


@pytest.mark.parametrize(
    ("cores", "gigabytes", "preset", "expected", "advice"),
    [
        (1, 64, "rocket_2v2", (1, 64, False), ""),
        (8, 32, "rocket_2v2", (7, 64, True), ""),
        (16, 32, "rocket_2v2", (15, 64, True), "only 13 ticks, and GAE looks about 17 ahead"),
        (32, 64, "rocket_2v2", (31, 64, True), "learner.steps_per_iteration = 134912 may"),
        (32, 64, "rocket_1v1", (10, 32, True), "if learner.steps_per_iteration were larger"),
        (32, 4, "rocket_2v2", (12, 64, False), "could keep 31 busy, but the memory is too small"),
        (2, 64, "rocket_stock", (2, 32, False), ""),
    ],
)
def test_the_defaults_follow_the_machine(machine, cores, gigabytes, preset, expected, advice):
    machine(cores, gigabytes)
    layout = layout_of(preset)
    assert layout[:3] == expected
    assert advice in layout.advice and bool(advice) == bool(layout.advice)


def test_the_controller_acts_with_a_gpu_or_with_tiny_iterations_unless_told(machine):
    machine(16)
    assert not layout_of("rocket_2v2", device="meta").workers_act
    assert not layout_of("rocket_2v2", {"learner": {"kind": "a2c"}}).workers_act
    assert layout_of("rocket_2v2", {"coordinator.acting": "workers"}, device="meta").workers_act


@pytest.mark.parametrize(
    "settings",
    [
        {"coordinator.workers": 60, "coordinator.acting": "workers"},
        {"coordinator.workers": 500, "coordinator.games_per_worker": 4096},
        {"learner.steps_per_iteration": "50M", "learner.buffer_size": "150M"},
        {"policy.hidden": [30000, 30000], "policy.critic_hidden": [40000, 40000], "league.max_snapshots": 500},
        {"learner": {"kind": "es", "strategy": "cma", "population": 60000}},
        {"roles.default.learner.steps_per_iteration": "1B"},
        {"roles.default.policy.hidden": [60000, 60000]},
        {"stages.late": {"at_steps": 1000, "set": {"learner.steps_per_iteration": "1B"}}},
        {"policy.recurrent": "lstm", "policy.recurrent_size": 4096, "learner.steps_per_iteration": "1M"},
        {"policy.recurrent": "lstm", "policy.recurrent_size": 8192, "learner.steps_per_iteration": "30k"},
    ],
    ids=str,
)
def test_settings_that_cannot_fit_are_refused_with_ones_that_do(machine, settings):
    machine(8, gigabytes=8)
    with pytest.raises(scrimmage.UserError, match="These fit: --set") as refusal:
        check_ram(combine([read_layer("rocket_2v2")], settings), SPEC)
    advice = shlex.split(re.split("--set ", str(refusal.value))[1])
    refused = combine([read_layer("rocket_2v2")], settings)
    check_ram(combine([read_layer(refused)], dict(map(parse_setting, advice))), SPEC)


@pytest.mark.parametrize("has_it", [False, True])
def test_bf16_runs_on_a_processor_that_has_it(run, monkeypatch, either_kernel, has_it):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_it)  # torch can emulate it
    settings = {"bf16": True, "policy.hidden": [128, 128], "total_steps": 1000, "coordinator.games_per_worker": 8}
    if not has_it:
        with pytest.raises(scrimmage.UserError, match="AVX-512 BF16"):
            train(run, settings=settings)
        return
    in_bf16 = train(run, settings=settings)
    assert in_bf16["weights_sha256"] != train(run / "plain", settings=settings | {"bf16": False})["weights_sha256"]
    assert metrics(run)[-1]["episode_return"] > 2 * metrics(run)[0]["episode_return"]
