"""A user's project folder, with a game, a network, a script and a helper that they all import."""

import shutil
from pathlib import Path

from tests.support import TOYS, toy, write_config

GAME = """\
import helpers
from toys import Duel


class Game(Duel):
    def step(self, actions):
        obs, rewards, *flags = super().step(actions)
        self.shared_info["metrics"] = {"edition": helpers.EDITION}
        return obs, rewards, *flags
"""
NETWORK = """\
import torch

import helpers


class Net(torch.nn.Module):
    def __init__(self, space, outputs):
        super().__init__()
        self.layer = torch.nn.Linear(space.size, outputs)

    def forward(self, obs):
        return self.layer(obs * helpers.EDITION)
"""
SCRIPT = """\
def play(obs, mask, rng):
    import helpers

    return (obs.argmax(axis=1) + helpers.EDITION - 1) % 3
"""
OWN_NETWORK = {"policy.module": "net.py:Net"}
LEAGUE = {"league.snapshot_every_steps": 150, "league.past": 2, "league.opponents": {"mine": "script.py:play"}}


def make_project(folder, settings=None, edition=1):
    """Returns the config's path. With edition 1 the script is always right, and with 2 always wrong."""
    folder.mkdir(parents=True)
    shutil.copy(TOYS, folder / "toys.py")
    files = {"game.py": GAME, "net.py": NETWORK, "script.py": SCRIPT, "helpers.py": f"EDITION = {edition}\n"}
    for name, text in files.items():
        (folder / name).write_text(text)
    values = toy(settings={"game.factory": "game.py:Game", "total_steps": 500} | (settings or {}))
    return write_config(folder / "bot.toml", values)


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))
