"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]


def scrimmage(*arguments, timeout=3600):
    """Run a command and return its standard output."""
    return python("scrimmage", *arguments, timeout=timeout)


def python(module, *arguments, timeout, checkout=ROOT):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    search_path = os.pathsep.join([str(checkout), os.environ.get("PYTHONPATH", "")])
    where = {"cwd": checkout, "env": os.environ | {"PYTHONPATH": search_path}}
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout, **where)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


@contextmanager
def watching_memory():
    """Gives a list that grows by the megabytes of all child processes together. Pages that they share count once."""
    megabytes = [0.0]
    is_over = threading.Event()

    def watch():
        while not is_over.wait(2):
            with suppress(psutil.Error):  # one has just ended
                each = [child.memory_full_info() for child in psutil.Process().children(recursive=True)]
                megabytes.append(sum(getattr(memory, "pss", memory.uss) for memory in each) / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield megabytes
    finally:
        is_over.set()


def evaluate(bot, *options):
    return json.loads(scrimmage("eval", bot, "--json", *options))


def metrics_of(run_dir):
    return [json.loads(line) for line in (Path(run_dir) / "metrics.jsonl").read_text().splitlines()]


def run_parts(*parts):
    """Call those that the command line names, or else all, with a pool of two threads and a scratch folder."""
    by_name = {part.__name__: part for part in parts}
    with ThreadPoolExecutor(2) as pool, tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or by_name:
            by_name[name](pool, Path(scratch))
