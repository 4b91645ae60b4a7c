"""Training as a whole job."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrimmage.checkpoints.included import refuse_to_resume
from scrimmage.checkpoints.lock import locked
from scrimmage.config.layers import Layer, read_layer
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.metrics.summary import PlainLines, logging_to
from scrimmage.training.controls import Controls, signals_stop
from scrimmage.training.gpu_errors import explaining_a_failed_gpu
from scrimmage.training.job import job
from scrimmage.training.ram import check_ram
from scrimmage.training.starting import plan_start

if TYPE_CHECKING:
    from scrimmage.training.session import Session

# Only the chosen one is imported, because rlgym-learn and Ray are optional.
_COORDINATOR_MODULES = {
    "local": "scrimmage.coordinators.local",
    "rlgym_learn": "scrimmage.coordinators.rlgym_learn.coordinator",
    "ray": "scrimmage.coordinators.ray.coordinator",
}

# Shows a session's progress. Its context is entered before training begins, and left when training ends.
View = Callable[["Session[Any]"], AbstractContextManager[object]]


def train(
    config: str | Path | Mapping[str, Any] | RunConfig,
    run_dir: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    callbacks: Sequence[Any] = (),
    *,
    trust: bool = False,
) -> Path:
    """Train from a config file, a preset's name, a dict or a RunConfig, and return the run folder.

    A folder that holds checkpoints is resumed. `overrides` maps dotted keys to values, as `--set` does.
    `trust` lets runs from elsewhere run the code that they name.
    """
    with job(trust=trust):
        return run(read_layer(config), run_dir, overrides, callbacks=callbacks)


def resume(
    run_dir: str | Path,
    checkpoint: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    callbacks: Sequence[Any] = (),
    *,
    trust: bool = False,
) -> Path:
    """Go on from a run's newest good checkpoint, or from an older one, and return the run folder."""
    with job(trust=trust):
        return run(None, run_dir, overrides, checkpoint, callbacks=callbacks)


def run(
    given: Layer | None,
    run_dir: str | Path | None,
    overrides: Mapping[str, Any] | None,
    origin: str | Path | None = None,
    view: View | None = None,
    callbacks: Sequence[Any] = (),
    *,
    coordinate: Callable[["Session[Any]", RunConfig], None] | None = None,
    build_env: Callable[[], Any] | None = None,
) -> Path:
    """Start or resume a run, train until it ends or is stopped, and return the run folder.

    `given` is the user's config, or None to resume with the stored one. `origin` names an older checkpoint to go on
    from. With no `view`, progress is logged as plain lines. `coordinate` replaces the config's coordinator, and
    `build_env` its game.
    """
    folder = Path("runs", given.name if given else "default") if run_dir is None else Path(run_dir)
    if given is None and not folder.is_dir():
        refuse_to_resume(folder)
        raise UserError(f"There is no run folder {folder}. Check the path, or start a run with train.")
    controls = Controls()
    full_path = folder.absolute()  # a game may change the working directory
    with job(), logging_to(), signals_stop(controls), locked(full_path), explaining_a_failed_gpu(full_path):
        start = plan_start(full_path, given, overrides, origin)
        config = start.config
        config.code_files()  # read all before any is imported, since each may import from another's folder
        recipe = config.recipe.with_factory(build_env) if build_env else config.recipe
        spec = recipe.probe()
        check_ram(config, spec, start.pending_steps)

        # This loads torch, which takes seconds; bad input has been refused by now.
        from scrimmage.training.build import build_session

        coordinate = coordinate or import_module(_COORDINATOR_MODULES[config.coordinator.kind]).coordinate
        session = build_session(start, spec, controls, recipe, callbacks)
        show_progress = view or _plain_lines
        with show_progress(session):
            coordinate(session, config)
    return folder


def _plain_lines(session: "Session[Any]") -> AbstractContextManager[None]:
    """The default view: a log line for each iteration."""
    session.reporter.listeners.append(PlainLines())
    return nullcontext()
