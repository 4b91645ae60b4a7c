"""metrics.jsonl: one JSON object per iteration."""

import json
import logging
import math
import mmap
from collections.abc import Mapping
from pathlib import Path

from scrimmage.core.notices import warn_once

log = logging.getLogger(__name__)

Metrics = dict[str, float | None]


def as_json_numbers(metrics: Mapping[str, float | None]) -> Metrics:
    """The metrics as plain ints and floats. NaN and infinity, which JSON lacks, become None."""
    return {name: _as_json_number(value) for name, value in metrics.items()}


def _as_json_number(value: float | None) -> float | None:
    if isinstance(value, int):
        return value
    if value is None or not math.isfinite(value):
        return None
    return float(value)


def warn_of_non_finite(name: str) -> None:
    """Warn once that a metric of the user's was NaN or infinite, which JSON cannot hold."""
    warn_once(log, f"The metric {name} is not always finite. Such values are left out, and null stands for none left.")


class MetricsLog:
    """Appends to metrics.jsonl. Lines that cannot be written are kept, and written with the next line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unwritten = b""
        # What a checkpoint stores of this log: the last line, after any before it that the file still lacks.
        self.position: list[str] = []

    def append(self, metrics: Metrics) -> None:
        """Add an iteration's line. If the disk refuses it, warn once and go on."""
        was_up_to_date = not self._unwritten
        line = json.dumps(metrics) + "\n"
        # Always a new list, since a checkpoint that is being written may hold the old one.
        self.position = [line] if was_up_to_date else [*self.position, line]
        self._unwritten += line.encode()
        self._try_to_flush(may_warn=was_up_to_date)

    def _try_to_flush(self, *, may_warn: bool) -> None:
        try:
            self.flush()
        except OSError as error:
            if may_warn:
                log.warning("%s cannot be written (%s). Its lines are kept until it can.", self.path, error)

    def flush(self) -> None:
        """Write the lines that are waiting. Raises OSError if the disk still refuses them."""
        with self.path.open("ab", buffering=0) as file:
            while self._unwritten:
                written = file.write(self._unwritten)
                self._unwritten = self._unwritten[written:]

    def go_on_from(self, position: list[str], last_line: bytes) -> None:
        """Resume from a checkpoint's `position`, writing those of its lines that come after the file's `last_line`."""
        last_iteration = _iteration_of(last_line) if last_line else 0
        missing = [line for line in position if _iteration_of(line) > last_iteration]
        if missing:
            leads_up = _iteration_of(missing[0]) == last_iteration + 1
        else:
            expected = position[-1] if position else ""
            leads_up = last_line.strip() == expected.strip().encode()
        if not leads_up:
            log.warning(
                "%s does not lead up to this checkpoint. Lines that were set aside may belong back in it.", self.path
            )
        self.position = position
        self._unwritten = "".join(missing).encode()
        self._try_to_flush(may_warn=bool(missing))

    def end_of(self, iteration: int) -> tuple[int, bytes]:
        """The length of the file's part up to `iteration`, and that part's last line. Only what follows is read."""
        if not (self.path.exists() and self.path.stat().st_size):  # an empty file cannot be mapped
            return 0, b""
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as text:
            end = len(text)
            while end > 0:
                start = text.rfind(b"\n", 0, end - 1) + 1
                if _is_whole_and_no_later(text[start:end], iteration):
                    return end, text[start:end]
                end = start
        return 0, b""


def _iteration_of(line: str | bytes) -> int:
    iteration: int = json.loads(line)["iteration"]
    return iteration


def _is_whole_and_no_later(line: bytes, iteration: int) -> bool:
    try:
        return line.endswith(b"\n") and _iteration_of(line) <= iteration
    except (ValueError, LookupError, TypeError):
        return False
