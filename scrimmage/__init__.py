"""Scrimmage: an agent controller for RLGym-style multi-agent games. docs/api.md lists the public names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scrimmage.config import RunConfig
    from scrimmage.coordinators.rlgym_learn.controller import RLGymLearnController
    from scrimmage.coordinators.rlgym_learn.serdes import rlgym_learn_config, serde_types
    from scrimmage.errors import ScrimmageError, UserError
    from scrimmage.loading import load_policy
    from scrimmage.run import resume, train

__all__ = [
    "RLGymLearnController",
    "RunConfig",
    "ScrimmageError",
    "UserError",
    "load_policy",
    "resume",
    "rlgym_learn_config",
    "serde_types",
    "train",
]

# Names load on first use, so that game processes and `--help` never pay for torch.
_MODULES = {
    "RLGymLearnController": "coordinators.rlgym_learn.controller",
    "RunConfig": "config",
    "ScrimmageError": "errors",
    "UserError": "errors",
    "load_policy": "loading",
    "resume": "run",
    "rlgym_learn_config": "coordinators.rlgym_learn.serdes",
    "serde_types": "coordinators.rlgym_learn.serdes",
    "train": "run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'scrimmage' has no attribute {name!r}")
    return getattr(import_module(f"scrimmage.{_MODULES[name]}"), name)
