"""Envs for the tests of rlgym-learn scripts."""

import os
from pathlib import Path

from tests.toy_games import Duel, Guess

CHOICES = 3


def adjustable():
    """A script may change `CHOICES` after importing this."""
    return Guess(choices=CHOICES)


class Counted(Duel):
    """Reports a metric of its own."""

    def step(self, actions):
        result = super().step(actions)
        self.shared_info["metrics"] = {"ticks": self.ticks}
        return result


class Drawn(Guess):
    """Each drawing adds a line to `file`, which tells the env that made it."""

    def __init__(self, file):
        super().__init__()
        self.file = Path(file)

    def render(self):
        with self.file.open("a") as drawings:
            drawings.write(f"{os.getpid()} {id(self)}\n")


def stop_after_drawings(iteration):
    drawings = iteration.run_dir.with_name("drawings")
    if drawings.exists() and len(drawings.read_text().splitlines()) >= 3:
        iteration.stop()
