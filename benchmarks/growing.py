"""A grown bot against its teacher, head to head: `python -m benchmarks.growing TEACHER`, a Rocket League run."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import evaluate, scrimmage

WAYS = {
    "widened, before any update": ("total_steps=1", "policy.hidden=[384,384,384,384]"),
    "distilled into 2 x 128, after 200k steps": ("total_steps=200k", "policy.hidden=[128,128]"),
}

if __name__ == "__main__":
    teacher = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        for number, (way, settings) in enumerate(WAYS.items()):
            run = Path(scratch, str(number))
            scrimmage(
                "train", teacher / "config.toml", "--run-dir", run, "--set", f"warm_start.bot={teacher}", *settings
            )
            record = evaluate(run, "--vs", teacher, "--sample", "--episodes", 400)
            figures = (
                f"{record['wins']}-{record['draws']}-{record['losses']}, touch rate {record['game']['touch_rate']:.0%}"
            )
            print(f"{way}: win rate {record['win_rate']:.1%} ({figures})", flush=True)
