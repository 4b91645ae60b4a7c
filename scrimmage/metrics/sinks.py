"""wandb and TensorBoard. Each works on a thread of its own, so that no failure or delay of theirs reaches training."""

import logging
import textwrap
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from scrimmage.core.errors import import_extra
from scrimmage.core.state import State
from scrimmage.metrics.config import TensorBoardConfig, WandbConfig
from scrimmage.metrics.log import Metrics

log = logging.getLogger(__name__)

_MOST_WAITING = 100_000
_CLOSING_SECONDS = 30.0
_STEPS_RESERVED = 100


class RunFacts(NamedTuple):
    folder: Path
    run_id: str
    config: State
    config_toml: str
    logged_steps: int  # of the last line that still counts


class Sink(ABC):
    name: str

    def __init__(self, run: RunFacts) -> None:
        if find_spec(self.name) is None:
            import_extra(self.name, self.name)
        self._run, self._has_warned = run, False
        self._lines: SimpleQueue[Metrics | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=self.name, daemon=True)

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _write(self, numbers: dict[str, float]) -> None: ...

    @abstractmethod
    def _close(self) -> None: ...

    def __call__(self, line: Metrics) -> None:
        if self._thread.ident is None:
            self._thread.start()
        if self._lines.qsize() >= _MOST_WAITING:
            self._warn("it cannot keep up")
        elif self._thread.is_alive():
            self._lines.put(line)

    def close(self) -> None:
        if self._thread.is_alive():
            self._lines.put(None)
            self._thread.join(_CLOSING_SECONDS)
            if self._thread.is_alive():
                log.warning("%s did not finish in %.0f s. metrics.jsonl has every line.", self.name, _CLOSING_SECONDS)

    def _work(self) -> None:
        try:
            self._open()
            while (line := self._lines.get()) is not None:
                try:
                    self._write({name: value for name, value in line.items() if value is not None})
                except Exception as error:
                    self._warn(repr(error))
            self._close()
        except Exception as error:
            self._warn(repr(error))

    def _warn(self, cause: str) -> None:
        if not self._has_warned:
            log.warning("%s failed: %s. Training goes on, and metrics.jsonl has every line.", self.name, cause)
        self._has_warned = True


class Wandb(Sink):
    """wandb drops a point whose own step goes back. So that one only ever rises, and charts use ours."""

    name = "wandb"

    def __init__(self, config: WandbConfig, run: RunFacts) -> None:
        super().__init__(run)
        self._config, self._counter = config, run.folder / "wandb" / "next_step"

    def _open(self) -> None:
        wandb, run = import_extra("wandb", "wandb"), self._run
        self._wandb = wandb.init(
            **self._config.model_dump() | {"name": self._config.name or run.folder.resolve().name},
            id=run.run_id,
            resume="allow",
            reinit="create_new",
            dir=run.folder,
            settings=wandb.Settings(silent=True, console="off", login_timeout=1, symlink=False),
        )
        self._wandb.config.update(run.config, allow_val_change=True)
        self._wandb.define_metric("*", step_metric="steps")
        if self._wandb.url:
            log.info("wandb: %s", self._wandb.url)
        self._step = self._reserved = self._wandb.step or 0
        with suppress(OSError, ValueError):
            self._step = self._reserved = max(self._step, int(self._counter.read_text()))

    def _write(self, numbers: dict[str, float]) -> None:
        if self._step >= self._reserved:
            self._reserved += _STEPS_RESERVED
            self._counter.write_text(str(self._reserved))
        self._wandb.log(numbers, step=self._step, commit=True)
        self._step += 1

    def _close(self) -> None:
        self._wandb.finish()


class TensorBoard(Sink):
    name = "tensorboard"

    def __init__(self, config: TensorBoardConfig, run: RunFacts) -> None:
        super().__init__(run)
        self._config = config

    def _open(self) -> None:
        run, module = self._run, import_extra("torch.utils.tensorboard", "tensorboard")
        first = run.logged_steps + 1  # TensorBoard hides what earlier files have from there on
        self._writer = module.SummaryWriter(
            run.folder / "tensorboard", purge_step=first, flush_secs=self._config.flush_seconds
        )
        self._writer.add_text("config", textwrap.indent(run.config_toml, "    "), first)

    def _write(self, numbers: dict[str, float]) -> None:
        for name, value in numbers.items():
            self._writer.add_scalar(name, value, numbers["steps"])

    def _close(self) -> None:
        self._writer.close()
