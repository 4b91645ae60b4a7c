"""Turns a folder of .replay files into one file of states, for the start `replay`."""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from shutil import copyfileobj
from typing import IO

import numpy as np

from scrimmage.checkpoints import durable
from scrimmage.core.errors import UserError
from scrimmage.core.packages import import_extra
from scrimmage.core.state import State
from scrimmage.rocket_league.parts.starts.replay_states import STATE, teams_name
from scrimmage.rocket_league.tools.replay_files import UnusableReplayError, states_in

log = logging.getLogger(__name__)

Progress = Callable[[list[Path]], Iterable[Path]]


def convert_replays(folder: Path, out: Path, every_seconds: float, progress: Progress = iter) -> State:
    """A replay that cannot be used is named and skipped. Returns how many were kept, and their states by team size."""
    import_extra("subtr_actor", "replays")
    replays = _replays_in(folder)
    _check_target(out)
    counts: Counter[int] = Counter()
    skipped = {}
    with ExitStack() as stack:
        # Each team size has a file of its own until the end, so that any number of replays fits in memory.
        by_teams: dict[int, IO[bytes]] = {}
        for replay in progress(replays):
            try:
                states = states_in(replay, every_seconds)
            except UnusableReplayError as error:
                log.warning("Skipped %s: %s.", replay, error)
                skipped[str(replay)] = str(error)
                continue
            for teams in np.unique(states["teams"]).tolist():
                if teams not in by_teams:
                    by_teams[teams] = stack.enter_context(tempfile.TemporaryFile(dir=out.parent))
                of_this_size = states[states["teams"] == teams]
                by_teams[teams].write(of_this_size.tobytes())
                counts[teams] += len(of_this_size)
        if not counts:
            raise UserError(f"None of the {len(replays)} replays in {folder} can be used, so {out} was not written.")
        _write([by_teams[teams] for teams in sorted(by_teams)], counts.total(), out)
    return {
        "out": str(out),
        "replays": len(replays) - len(skipped),
        "states": {teams_name(teams): counts[teams] for teams in sorted(counts)},
        "skipped": skipped,
    }


def _replays_in(folder: Path) -> list[Path]:
    if not folder.exists():
        raise UserError(f"There is no folder {folder}. Rocket League keeps replays in TAGame/Demos, under My Games.")
    files = [folder] if folder.is_file() else sorted(folder.rglob("*"))
    replays = [file for file in files if file.suffix.lower() == ".replay" and file.is_file()]
    if not replays:
        raise UserError(f"{folder} has no .replay files, in itself or in its folders.")
    return replays


def _check_target(out: Path) -> None:
    """Refuse to overwrite anything but an earlier file of states."""
    if out.is_dir():
        raise UserError(f"--out {out} is a folder. Name a file, such as {out / 'states.npy'}.")
    if out.exists():
        try:
            holds_states = np.lib.format.open_memmap(out, mode="r").dtype == STATE
        except ValueError:
            holds_states = False
        if not holds_states:
            raise UserError(f"{out} exists, and is no file of replay states. Choose another name, or delete it.")
    out.parent.mkdir(parents=True, exist_ok=True)


def _write(pieces: list[IO[bytes]], count: int, out: Path) -> None:
    """Write one .npy file, which replaces the old one only when it is complete."""
    unfinished = out.with_name(f".{out.name}.{os.getpid()}")
    header = {"descr": np.lib.format.dtype_to_descr(STATE), "fortran_order": False, "shape": (count,)}
    try:
        with unfinished.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for piece in pieces:
                piece.seek(0)
                copyfileobj(piece, file)
        durable.replace(unfinished, out)
    finally:
        unfinished.unlink(missing_ok=True)
