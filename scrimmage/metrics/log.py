"""metrics.jsonl: one JSON object per iteration."""

import json
import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

Metrics = dict[str, float | None]


def as_json_numbers(metrics: Mapping[str, float | None]) -> Metrics:
    """JSON has no NaN, and knows no numpy types."""
    return {
        name: value if isinstance(value, int) else float(value) if value is not None and math.isfinite(value) else None
        for name, value in metrics.items()
    }


class MetricsLog:
    """Lines that the disk refuses wait in memory, and go out with the next that it takes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unwritten = b""

    def append(self, metrics: Metrics) -> None:
        is_first_failure = not self._unwritten
        self._unwritten += json.dumps(metrics).encode() + b"\n"
        try:
            self.flush()
        except OSError as error:
            if is_first_failure:
                log.warning("%s cannot be written (%s). Its lines are kept until it can.", self.path, error)

    def flush(self) -> None:
        with self.path.open("ab", buffering=0) as file:
            while self._unwritten:
                self._unwritten = self._unwritten[file.write(self._unwritten) :]

    def split_after(self, iteration: int) -> tuple[bytes, bytes]:
        """The whole lines up to `iteration`, and the rest of the file."""
        data = self.path.read_bytes() if self.path.exists() else b""
        end = len(data)
        for line in reversed(data.splitlines(keepends=True)):
            with suppress(ValueError, LookupError, TypeError):
                if line.endswith(b"\n") and json.loads(line)["iteration"] <= iteration:
                    break
            end -= len(line)
        return data[:end], data[end:]
