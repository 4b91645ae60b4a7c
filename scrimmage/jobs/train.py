"""Training as a whole job."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrimmage.checkpoints.lock import locked
from scrimmage.config.layers import Layer, read_layer
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.metrics.summary import PlainLines, logging_to
from scrimmage.training.callbacks import load_callbacks
from scrimmage.training.controls import Controls, signals_stop
from scrimmage.training.memory import check_memory
from scrimmage.training.starting import plan_start

if TYPE_CHECKING:
    from scrimmage.training.session import Session

_COORDINATORS = {"local": "local", "rlgym_learn": "rlgym_learn.hosted", "ray": "ray.coordinator"}

View = Callable[["Session"], AbstractContextManager[object]]


def train(
    config: str | Path | Mapping[str, Any] | RunConfig,
    run_dir: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    callbacks: Sequence[Any] = (),
) -> Path:
    """Train from a config file, a preset's name, a dict or a RunConfig, and return the run folder.

    A folder that holds checkpoints is resumed. `overrides` maps dotted keys to values, as `--set` does.
    """
    return run(read_layer(config), run_dir, overrides, callbacks=callbacks)


def resume(
    run_dir: str | Path,
    checkpoint: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    callbacks: Sequence[Any] = (),
) -> Path:
    """Go on from a run's newest good checkpoint, or from an older one, and return the run folder."""
    return run(None, run_dir, overrides, checkpoint, callbacks=callbacks)


def run(
    given: Layer | None,
    run_dir: str | Path | None,
    overrides: Mapping[str, Any] | None,
    origin: str | Path | None = None,
    view: View | None = None,
    callbacks: Sequence[Any] = (),
) -> Path:
    folder = Path(run_dir) if run_dir is not None else Path("runs", given.name if given else "default")
    if given is None and not folder.is_dir():
        raise UserError(f"There is no run folder {folder}. Check the path, or start a run with train.")
    controls = Controls()
    with logging_to(), signals_stop(controls), locked(folder):
        start = plan_start(folder, given, overrides, origin)
        config = start.config
        spec = config.recipe.probe()
        check_memory(config, spec)

        # This loads torch, which takes seconds; bad input has been refused by now.
        from scrimmage.training.build import build_session

        coordinate = import_module(f"scrimmage.coordinators.{_COORDINATORS[config.coordinator.kind]}").coordinate
        session = build_session(start, spec, config.games, controls, can_replay=config.coordinator.kind != "ray")
        session.callbacks += load_callbacks(callbacks)
        with (view or _plain_lines)(session):
            coordinate(session, config)
    return folder


def _plain_lines(session: "Session") -> AbstractContextManager[None]:
    session.listeners.append(PlainLines())
    return nullcontext()
