"""Scrimmage in a user's own rlgym-learn script. The script's objects become an ordinary run."""

import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rlgym_learn import BaseConfigModel, LearningCoordinatorConfigModel, ProcessConfigModel, learning_coordinator
from rlgym_learn.api import AgentController
from rlgym_learn.env_processing import EnvProcessInterface

from scrimmage.config.layers import combine, read_layer
from scrimmage.config.run import RunConfig
from scrimmage.coordinators.rlgym_learn.batch_env import byte_serdes
from scrimmage.coordinators.rlgym_learn.coordinator import coordinate
from scrimmage.core.errors import UserError
from scrimmage.games.config import SOURCES
from scrimmage.jobs.rlgym_learn_script.keys import obeying_keys
from scrimmage.jobs.train import run
from scrimmage.training.session import HostSession
from scrimmage.usercode.sources import is_installed

BuildEnv = Callable[[], Any]


def rlgym_learn_config(
    build_env: BuildEnv,
    config: str | Path | Mapping[str, Any] | RunConfig | None = None,
    run_dir: str | Path = "runs/default",
    processes: int | None = None,
) -> Any:
    """A whole `LearningCoordinatorConfigModel`. By default it has as many processes as suit this machine."""
    if not isinstance(config, RunConfig):
        config = combine([read_layer(config or {})])
    return LearningCoordinatorConfigModel(
        base_config=BaseConfigModel(serde_types=serde_types(build_env)),
        process_config=ProcessConfigModel(n_proc=max(config.workers, 1) if processes is None else processes),
        agent_controller_config=config,
        agent_controller_save_folder=str(run_dir),
    )


def serde_types(build_env: BuildEnv) -> Any:
    """A `SerdeTypesModel` for `RLGymLearnController`. It suits every env, since whole ticks travel as bytes."""
    return byte_serdes()


class RLGymLearnController(AgentController[RunConfig, Any, Any, Any, Any, Any, Any, Any]):  # type: ignore[type-arg]
    """Scrimmage as the agent controller of rlgym-learn's `LearningCoordinator`.

    Its config is a `RunConfig`, and its run folder is `agent_controller_save_folder`. It puts the loop of any run in
    place of the coordinator's, so rlgym-learn's callbacks for single steps are never called.
    """

    def __init__(self) -> None:
        # A coordinator starts its processes, with one env each, before it first calls its controller.
        learning_coordinator.EnvProcessInterface = _process_interface  # type: ignore[attr-defined, assignment]
        self._session: HostSession | None = None
        self._error: BaseException | None = None

    @property
    def config_model(self) -> type[RunConfig]:
        """The model with which rlgym-learn validates `agent_controller_config`."""
        return RunConfig

    def attach(self, coordinator: Any, build_env: BuildEnv) -> None:
        """Make `coordinator.start()` train on the envs of `build_env`."""
        self._build_env = build_env
        coordinator._run = self._run

    def load(self, config: Any) -> None:
        """Take the coordinator's config."""
        self._config: RunConfig = config.agent_controller_config or RunConfig()
        if not isinstance(self._config, RunConfig):
            raise UserError(f"agent_controller_config is a {type(self._config).__name__}. Give a scrimmage.RunConfig.")
        if any(game.kwargs != self._config.game.kwargs for game in self._config.recipe.stages.games):
            raise UserError("A stage changes game.kwargs, but a script's build_env takes none. Use game.shared.")
        if config.process_config.n_proc < 1:
            raise UserError(f"The number of processes is {config.process_config.n_proc}. Give at least 1.")
        self._base = config.base_config
        self._processes = config.process_config
        self._run_dir = config.save_folder

    def save_checkpoint(self) -> None:
        """Save after the current tick."""
        if self._session is not None:
            self._session.controls.save = True

    def cleanup(self) -> None:
        """Raise the run's error, which `LearningCoordinator.start` would have swallowed at any earlier time."""
        error = self._error
        self._error = None
        if error is not None:
            raise error

    def _ignore(self, *arguments: Any, **keywords: Any) -> Any:
        """What rlgym-learn reports about single envs is in the ticks."""

    get_env_actions = process_timestep_data = set_space_types = handle_env_closes = _ignore

    def _run(self) -> None:
        reference = _reference_to(self._build_env)
        try:
            run(
                read_layer(self._config),
                self._run_dir,
                self._overrides(reference),
                coordinate=self._coordinate,
                build_env=None if reference else self._build_env,
            )
        except BaseException as error:
            self._error = error
        self._session = None

    def _overrides(self, reference: str | None) -> dict[str, Any]:
        """The config keys that the script has given in rlgym-learn's words."""
        overrides: dict[str, Any] = {
            "coordinator.kind": "rlgym_learn",
            "coordinator.workers": self._processes.n_proc,
            "coordinator.acting": None,
        }
        if "random_seed" in self._base.model_fields_set and "seed" not in self._config.model_fields_set:
            overrides["seed"] = self._base.random_seed
        if reference:
            return overrides | {"game.factory": reference, "game.kwargs": {}}
        # The config's own factory is not played now, but it tells `scrimmage eval` the game.
        return overrides | {f"game.{key}": None for key in SOURCES} | {"game.factory": self._config.game.factory}

    def _coordinate(self, session: HostSession, config: RunConfig) -> None:
        self._session = session
        if "timestep_limit" in self._base.model_fields_set:
            limit = self._base.timestep_limit
            session.total_steps = min(limit, config.total_steps or limit)
        render_delay = (self._processes.render_delay or 0.0) if self._processes.render else None
        with obeying_keys(session.controls) as more_processes:
            coordinate(session, config, render_delay, more_processes)


class _NoProcessesYet:
    """The process interface of a coordinator with our controller, which starts and ends the processes itself."""

    def init_processes(self, **settings: Any) -> dict[int, Any]:
        return {}

    def cleanup(self) -> None:
        pass


def _process_interface(build_env: BuildEnv, *settings: Any) -> Any:
    """Called by `LearningCoordinator.__init__`. With any other controller, it gets rlgym-learn's own interface."""
    coordinator = inspect.stack(context=0)[1].frame.f_locals["self"]  # it hands itself to nobody
    agent_controller = coordinator.agent_controller
    if not isinstance(agent_controller, RLGymLearnController):
        return EnvProcessInterface(build_env, *settings)
    agent_controller.attach(coordinator, build_env)
    return _NoProcessesYet()


def _reference_to(build_env: BuildEnv) -> str | None:
    """What `game.factory` would call this function or class. None if it has no such name, as a `partial` has not."""
    module = sys.modules.get(getattr(build_env, "__module__", ""))
    name = getattr(build_env, "__name__", "")
    file = getattr(module, "__file__", None) or ""
    if module is None or not file.endswith(".py") or getattr(module, name, None) is not build_env:
        return None
    if module.__name__ != "__main__" and is_installed(module.__name__.partition(".")[0]):
        return f"{module.__name__}:{name}"
    path = Path(file).resolve()
    if module.__package__ and not path.with_name("__init__.py").is_file():
        return None  # loaded by its path, the file would lose its package
    return f"{path.as_posix()}:{name}"
