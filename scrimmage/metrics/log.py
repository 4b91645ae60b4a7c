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
        self.position: list[str] = []  # the last line, after any before it that the file still lacks

    def append(self, metrics: Metrics) -> None:
        is_first_failure = not self._unwritten
        line = json.dumps(metrics) + "\n"
        self.position = [line] if is_first_failure else [*self.position, line]
        self._unwritten += line.encode()
        try:
            self.flush()
        except OSError as error:
            if is_first_failure:
                log.warning("%s cannot be written (%s). Its lines are kept until it can.", self.path, error)

    def flush(self) -> None:
        with self.path.open("ab", buffering=0) as file:
            while self._unwritten:
                self._unwritten = self._unwritten[file.write(self._unwritten) :]

    def go_on_from(self, position: list[str], kept: bytes) -> None:
        """Make up the lines that a checkpoint has and the file's `kept` part lacks."""
        last = kept[kept.rfind(b"\n", 0, -1) + 1 :]
        logged = json.loads(last)["iteration"] if last else 0
        missing = [line for line in position if json.loads(line)["iteration"] > logged]
        follows = (
            json.loads(missing[0])["iteration"] == logged + 1
            if missing
            else last.strip() == "".join(position[-1:]).strip().encode()
        )
        if not follows:
            log.warning(
                "%s does not lead up to this checkpoint. Lines that were set aside may belong back in it.", self.path
            )
        self.position, self._unwritten = position, "".join(missing).encode()
        self.flush()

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
