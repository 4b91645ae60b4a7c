"""Every env of these families trains for an iteration, with each action inside its space and legal under its mask."""

import pkgutil
import re
from importlib import import_module

import gymnasium
import pytest

from tests.support import ROOT, metrics, train

pytestmark = pytest.mark.slow
ENVS = (ROOT / "tests" / "games" / "public_envs.py").as_posix()
GYMNASIUM = [
    name for name, spec in gymnasium.registry.items() if re.search("classic_control|toy_text", str(spec.entry_point))
]


def envs_in(package):
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return [f"{package}.{module.name}" for module in modules if re.search(r"_v\d+$", module.name)]


def trains_an_iteration(run, factory, **kwargs):
    settings = {
        "game.factory": f"{ENVS}:{factory}",
        "coordinator.games_per_worker": 2,
        "coordinator.max_failures": 1,
        "learner.steps_per_iteration": 100,
        "total_steps": 400,
    }
    train(run, settings=settings, **kwargs)
    assert metrics(run) and not any(line["episodes_aborted"] for line in metrics(run))


@pytest.mark.parametrize("name", GYMNASIUM)
def test_gymnasium(run, name):
    trains_an_iteration(run, "from_gymnasium", name=name)


@pytest.mark.parametrize("module", envs_in("pettingzoo.classic"))
def test_classic(run, module):
    trains_an_iteration(run, "from_pettingzoo", module=module, api="env")


@pytest.mark.parametrize("api", ["env", "parallel_env"])
@pytest.mark.parametrize("module", envs_in("pettingzoo.sisl"))
def test_sisl(run, module, api):
    trains_an_iteration(run, "from_pettingzoo", module=module, api=api)


@pytest.mark.parametrize(("api", "continuous"), [("env", False), ("parallel_env", True)])
@pytest.mark.parametrize("module", envs_in("mpe2"))
def test_mpe(run, module, api, continuous):
    trains_an_iteration(run, "from_pettingzoo", module=module, api=api, continuous_actions=continuous)
