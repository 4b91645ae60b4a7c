"""Explains a GPU that has failed, or whose memory is full."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scrimmage.config.run import RunConfig
from scrimmage.core.commands import as_typed
from scrimmage.core.errors import MachineError, UserError
from scrimmage.core.ram import is_out_of_gpu_memory
from scrimmage.learners.config import GPU_SLICE_SIZE, GradientConfig
from scrimmage.learners.es.config import ESConfig
from scrimmage.training.ram_needs import slice_rows

_GPU_HAS_FAILED = re.compile(r"CUDA (driver )?error|cuDNN error|CU(BLAS|DNN|SOLVER)_STATUS_")


def gpu_errors_behind(error: BaseException | None) -> list[RuntimeError]:
    """The GPU's errors among this one and those that it was raised while handling, from the first to the last."""
    found = []
    while error is not None:
        if isinstance(error, RuntimeError) and _GPU_HAS_FAILED.search(str(error)) and not is_out_of_gpu_memory(error):
            found.append(error)
        error = error.__context__
    return found[::-1]


@contextmanager
def explaining_a_failed_gpu(run_dir: Path) -> Iterator[None]:
    """Report the GPU's first error. All later calls fail too, so the last error may name any cause."""
    try:
        yield
    except Exception as error:
        if not (errors := gpu_errors_behind(error)):
            raise
        first = errors[0]
        what = next(line for line in str(first).splitlines() if _GPU_HAS_FAILED.search(line))
        has_begun = (run_dir / "config.toml").exists()
        next_step = f"continue with: scrimmage resume {as_typed(str(run_dir))}" if has_begun else "start it again."
        raise MachineError(
            f"The GPU failed{_place_of(first)}: {what.strip()}\n"
            f"The run's checkpoints are intact. In a new process, {next_step}\n"
            "If it fails again, check the driver and any overclocking. CUDA_LAUNCH_BLOCKING=1 gives the exact line."
        ) from first


def _place_of(error: BaseException) -> str:
    """The innermost line outside torch. CUDA may report an error some calls after its cause."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if "torch" not in Path(frame.filename).parts:
            return f" at or before {Path(frame.filename).name}, line {frame.lineno}"
    return ""


@contextmanager
def explaining_a_full_gpu(config: RunConfig) -> Iterator[None]:
    """Turn running out of GPU memory into a UserError, with the keys to lower."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_gpu_memory(error):
            raise
        details = ". ".join(str(error).partition("\n")[0].split(". ")[:3]).rstrip(". ")  # the rest is on torch's cache
        raise UserError(
            f"The GPU's memory is full ({details}). Close any other program that uses it. {_how_to_need_less(config)}"
        ) from None


def _how_to_need_less(config: RunConfig) -> str:
    tables = {"learner": config.learner}
    tables |= {f"roles.{name}.learner": config.learner_of(name) for name, role in config.roles.items() if role.learner}
    slices = []
    keys = []
    for name, learner in tables.items():
        if isinstance(learner, GradientConfig):
            slices.append(f"{name}.slice_size={max(slice_rows(learner, GPU_SLICE_SIZE) // 4, 1)}")
        if isinstance(learner, ESConfig):
            keys.append(f"{name}.population")
        else:
            keys.append(f"{name}.steps_per_iteration")
        if getattr(learner, "buffer_size", None):
            keys.append(f"{name}.buffer_size")
    keys.append("coordinator.games" if config.game.built_in else "coordinator.games (or a vector env's num_envs)")
    first = f"Go on with --set {' '.join(slices)}, which changes only speed and rounding. " if slices else ""
    return (
        f"{first}To need less, lower {', '.join(dict.fromkeys(keys))} or, in a new run, policy.hidden. Steps that "
        "have been saved are learned from all at once, so make that one update with --set device=cpu."
    )
