"""Builds the bot in the working directory into program/, a folder for RLBot that needs no Python."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit

_OUT = Path("program")


def build() -> None:
    with TemporaryDirectory() as scratch:
        options = ["--noconfirm", "--log-level=WARN", "--workpath", scratch, "--distpath", str(_OUT)]
        if subprocess.run([sys.executable, "-m", "PyInstaller", *options, "bot.spec"]).returncode:
            sys.exit("PyInstaller could not build the bot; its message is above.")
    _write_its_config()
    sys.stderr.write(f"Built {_OUT.resolve()}. Add its bot.toml in RLBot.\n")


def _write_its_config() -> None:
    config: Any = tomlkit.parse(Path("bot.toml").read_text("utf-8-sig"))
    settings = config["settings"]
    # RLBot lists both, and the program stays as it is when the folder is exported again.
    settings["name"] += " (program)"
    settings["agent_id"] += "-program"
    for key in ("root_dir", "run_command", "run_command_linux"):
        settings.pop(key, None)
    if (_OUT / "bot.exe").is_file():
        settings["run_command"] = r".\bot.exe"
    if (_OUT / "bot").is_file():
        settings["run_command_linux"] = "chmod +x bot; exec ./bot"  # an archive may lose the right to run it
    for key in ("logo_file", "loadout_file"):
        if Path(settings.get(key, "")).is_file():
            settings[key] = Path(shutil.copy(settings[key], _OUT)).name
    (_OUT / "bot.toml").write_bytes(tomlkit.dumps(config).encode())


if __name__ == "__main__":
    build()
