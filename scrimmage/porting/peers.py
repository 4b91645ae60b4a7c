"""Finds the checkpoint of another trainer that a path means, and has it read."""

import json
import logging
import re
from contextlib import suppress
from itertools import product
from pathlib import Path

from scrimmage.core.errors import UserError
from scrimmage.porting import cpp_trainers, rlgym_trainers
from scrimmage.porting.peer_bot import PeerBot

log = logging.getLogger(__name__)

_POLICY_FILES = (*rlgym_trainers.POLICY_FILES, *cpp_trainers.POLICY_FILES)
_FOLDERS_DOWN = 5  # how deep below the given folder a checkpoint is looked for: out/build/x64/checkpoints/1000


def read_peer(path: Path) -> PeerBot:
    """Read a bot from a lone policy file, from one checkpoint, or from a run's newest checkpoint that can be read."""
    if path.is_file():
        is_from_cpp = path.suffix.lower() == ".lt"
        return cpp_trainers.read_lone_file(path) if is_from_cpp else rlgym_trainers.read_lone_file(path)
    if path.name == "ppo_learner":
        path = path.parent
    folders = _without_incomplete(_find_checkpoints(path))
    newest_first = sorted(folders, key=_recency, reverse=True)
    for folder in newest_first[:-1]:
        try:
            return _read_checkpoint(folder)
        except UserError as error:
            log.warning("%s Passing over it for the one before.", error)
    return _read_checkpoint(newest_first[-1])


def _read_checkpoint(folder: Path) -> PeerBot:
    return cpp_trainers.read_checkpoint(folder) if _is_from_cpp(folder) else rlgym_trainers.read_checkpoint(folder)


def _is_from_cpp(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (*cpp_trainers.POLICY_FILES, cpp_trainers.COUNTER_FILE))


def _find_checkpoints(path: Path) -> set[Path]:
    """The checkpoint folders at or below `path`. There must be some, and all of one run."""
    # Both trainers add the time to a run's name, so each restart makes a new folder beside the last.
    tops = [path] if path.exists() else [each for each in path.parent.glob("*") if _run_name(each) == str(path)]
    folders = set()
    for top, depth, name in product(tops, range(_FOLDERS_DOWN + 1), (*_POLICY_FILES, cpp_trainers.COUNTER_FILE)):
        subfolders = name.count("/")  # between the checkpoint and its policy file
        for file in top.glob("*/" * depth + name):
            folders.add(file.parents[subfolders])
    # GigaLearn keeps its past opponents among its checkpoints. They are taken only if nothing else is there.
    folders = {folder for folder in folders if folder.parent.name != "policy_versions"} or folders
    if not folders:
        problem = f"holds none of {', '.join(_POLICY_FILES)}" if path.exists() else "does not exist"
        raise UserError(
            f"{path} {problem}. Give a run folder, a checkpoint or a policy file of rlgym-ppo, rlgym-learn-algos, "
            "GigaLearn or RLGymPPO_CPP."
        )
    folders = {folder for folder in folders if _run_of(folder) == _run_name(path)} or folders
    runs = sorted(set(map(_run_of, folders)))
    if len(runs) > 1:
        raise UserError(f"{path} holds several runs. Give one of: {', '.join(runs)}.")
    return folders


def _run_of(folder: Path) -> str:
    """The checkpoint's run. The C++ trainers name one by its steps, so a folder with another name is a run itself."""
    return str(folder) if _is_from_cpp(folder) and not folder.name.isdecimal() else _run_name(folder.parent)


def _run_name(run_folder: Path) -> str:
    """The folder's path, without the timestamp at its end."""
    return re.sub(r"[-_]?\d{10,}$", "", str(run_folder))


def _without_incomplete(folders: set[Path]) -> list[Path]:
    """The folders that have counters, or all if none does. A kill during a save leaves a folder without them."""
    complete = [folder for folder in folders if any((folder / name).is_file() for name in rlgym_trainers.COUNTER_FILES)]
    if not complete:
        return list(folders)
    for folder in sorted(folders.difference(complete)):
        log.warning("%s has no %s, and is passed over.", folder, " or ".join(rlgym_trainers.COUNTER_FILES))
    return complete


def _recency(folder: Path) -> tuple[int, int, str]:
    """A key that sorts checkpoints with more steps later, and then by name. A file's time is lost in a copy."""
    number = int(folder.name) if folder.name.isdecimal() else -1
    for name in rlgym_trainers.COUNTER_FILES:
        with suppress(OSError, LookupError, TypeError, ValueError, OverflowError):
            return int(json.loads((folder / name).read_bytes())["cumulative_timesteps"]), number, str(folder)
    is_named_by_steps = not (folder / "ppo_learner").is_dir()
    return number if is_named_by_steps else -1, number, str(folder)
