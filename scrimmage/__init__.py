"""Scrimmage: an agent controller for RLGym-style multi-agent games. docs/api.md lists the public names."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scrimmage.config.run import RunConfig
    from scrimmage.core.errors import ScrimmageError, UserError
    from scrimmage.jobs.load import load_policy
    from scrimmage.jobs.rlgym_learn_script.controller import RLGymLearnController, rlgym_learn_config, serde_types
    from scrimmage.jobs.train import resume, train
    from scrimmage.learners.ppo import PPO
    from scrimmage.learners.terms import Term

__all__ = [
    "PPO",
    "RLGymLearnController",
    "RunConfig",
    "ScrimmageError",
    "Term",
    "UserError",
    "load_policy",
    "resume",
    "rlgym_learn_config",
    "serde_types",
    "train",
]

if find_spec("rlgym_learn") is None:  # as on macOS, where `from scrimmage import *` must work too
    __all__ = [name for name in __all__ if name not in ("RLGymLearnController", "rlgym_learn_config", "serde_types")]

# Names load on first use, so that game processes and `--help` never pay for torch.
_MODULES = {
    "PPO": "learners.ppo",
    "RLGymLearnController": "jobs.rlgym_learn_script.controller",
    "RunConfig": "config.run",
    "ScrimmageError": "core.errors",
    "Term": "learners.terms",
    "UserError": "core.errors",
    "load_policy": "jobs.load",
    "resume": "jobs.train",
    "rlgym_learn_config": "jobs.rlgym_learn_script.controller",
    "serde_types": "jobs.rlgym_learn_script.controller",
    "train": "jobs.train",
}


def __getattr__(name: str) -> Any:
    if name == "rocket_league":
        return import_module("scrimmage.rocket_league")
    if name not in _MODULES:
        raise AttributeError(f"module 'scrimmage' has no attribute {name!r}")
    return getattr(import_module(f"scrimmage.{_MODULES[name]}"), name)
