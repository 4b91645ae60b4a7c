"""Reads the checkpoints of rlgym-ppo, and of rlgym-learn-algos 0.2 and 0.4."""

import json
import logging
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State

log = logging.getLogger(__name__)

_POLICY_FILES = ("PPO_POLICY.pt", "ppo_learner/actor.pt", "ppo_learner/actor_critic.pt")
_COUNTER_FILES = ("BOOK_KEEPING_VARS.json", "ppo_agent.json", "trajectory_processor.json")
_FOLDERS_DOWN = 3


class Mlp(NamedTuple):
    """Weight, bias, weight, bias, ... with a ReLU between the layers; and Adam's state, with its moments flat."""

    arrays: list[Array]
    has_two_heads: bool = False  # the means' and the spreads', which are joined into the last layer
    adam: State | None = None
    lr: float | None = None

    @property
    def widths(self) -> list[int]:
        return [self.arrays[0].shape[1], *(len(bias) for bias in self.arrays[1::2])]


@dataclass
class PeerBot:
    source: Path
    actor: Mlp
    critic: Mlp | None = None
    steps: int = 0
    return_std: float | None = None
    obs_mean_and_std: tuple[float, float] | None = None  # rlgym-ppo applies the first feature's to all


def read_peer(path: Path) -> PeerBot:
    """`path` is a run folder, one checkpoint, or a lone policy file."""
    if path.is_file():
        weights = _tensors(path)
        log.warning(
            "A lone file has no step count, optimiser or statistics. "
            "If the bot standardised its observations, give its folder."
        )
        return PeerBot(path, _mlp(weights, path, "actor."), _critic_inside(weights, path))
    path = path.parent if path.name == "ppo_learner" else path
    patterns = [("*/" * depth + name, name.count("/")) for depth in range(_FOLDERS_DOWN + 1) for name in _POLICY_FILES]
    folders = {file.parents[up] for pattern, up in patterns for file in path.glob(pattern)}
    if not folders:
        problem = f"holds none of {', '.join(_POLICY_FILES)}" if path.exists() else "does not exist"
        raise UserError(
            f"{path} {problem}. Give a run folder, a checkpoint or a policy file of rlgym-ppo or rlgym-learn-algos."
        )
    if len(runs := sorted({str(folder.parent) for folder in folders})) > 1:
        raise UserError(f"{path} holds several runs. Give one of: {', '.join(runs)}.")
    # A kill during a save leaves a folder that lacks files, and perhaps the statistics that its bot needs.
    fullest = max(map(_files_read, folders))
    for folder in [each for each in folders if _files_read(each) < fullest]:
        log.warning("%s is incomplete, and is passed over.", folder)
        folders.remove(folder)
    *older, oldest = sorted(folders, key=_age, reverse=True)
    for folder in older:
        try:
            return _checkpoint(folder)
        except UserError as error:
            log.warning("%s Passing over it for the one before.", error)
    return _checkpoint(oldest)


def _files_read(folder: Path) -> int:
    return sum(file.suffix == ".pt" or file.name in _COUNTER_FILES for file in folder.rglob("*"))


def _age(folder: Path) -> tuple[int, float]:
    """Checkpoints are named by their step count, or by the time."""
    return int(folder.name) if folder.name.isdecimal() else -1, folder.stat().st_mtime


def _checkpoint(folder: Path) -> PeerBot:
    if (folder / "PPO_POLICY.pt").is_file():
        counters = _json(folder / "BOOK_KEEPING_VARS.json")
        returns, observations = counters.get("reward_running_stats"), counters.get("obs_running_stats")
        names = [(folder / f"PPO_{part}.pt", folder / f"PPO_{part}_OPTIMIZER.pt") for part in ("POLICY", "VALUE_NET")]
    else:
        counters, observations = _json(folder / "ppo_agent.json"), None
        returns = _json(folder / "experience_buffer" / "trajectory_processor.json").get("return_running_stats")
        learner = folder / "ppo_learner"
        names = [(learner / f"{part}.pt", learner / f"{part}_optimizer.pt") for part in ("actor", "critic")]
        if (learner / "actor_critic.pt").is_file():
            names = [(learner / "actor_critic.pt", learner / "optimizers.pt")] * 2

    def part(index: int, prefix: str) -> Mlp:
        weights, optimizer = names[index]
        states = _load(optimizer) if optimizer.is_file() else None
        state = (states[index] if len(states) == 2 else None) if isinstance(states, list) else states
        return _with_adam(_mlp(_tensors(weights), weights, prefix), state, optimizer)

    try:
        return PeerBot(
            folder,
            part(0, "actor."),
            part(1, "critic.") if names[1][0].is_file() else None,
            int(counters.get("cumulative_timesteps", 0)),
            _first_mean_and_std(returns)[1] if returns else None,
            _first_mean_and_std(observations) if observations else None,
        )
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(f"The counters or statistics in {folder} cannot be read ({error!r}).") from None


def _first_mean_and_std(statistics: State) -> tuple[float, float]:
    """Their `var` is the sum of squared deviations."""
    mean, squares = (
        float(np.ravel(value)[0]) for value in (statistics["mean"], statistics["m2" if "m2" in statistics else "var"])
    )
    if not math.isfinite(mean + squares):
        raise ValueError("they are not finite")
    return mean, (math.sqrt(squares / (statistics["count"] - 1)) if statistics["count"] >= 2 else 0) or 1.0


def _critic_inside(weights: dict[str, Array], file: Path) -> Mlp | None:
    return _mlp(weights, file, "critic.") if any(name.startswith("critic.") for name in weights) else None


def _mlp(weights: dict[str, Array], file: Path, prefix: str) -> Mlp:
    own = {name.removeprefix(prefix): each for name, each in weights.items() if name.startswith(prefix)} or weights
    has_two_heads = "mean_head.weight" in own
    body = "trunk" if has_two_heads else "model"
    count = sum(re.fullmatch(rf"{body}\.\d+\.weight", name) is not None for name in own)
    layers = [f"{body}.{2 * number}" for number in range(count)] + ["mean_head", "std_head.0"] * has_two_heads
    names = [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]
    if not count or own.keys() != set(names) or [own[name].ndim for name in names] != [2, 1] * len(layers):
        raise UserError(
            f"{file} is not one of the trainer's own MLPs: it has {', '.join(list(own)[:6])}, ... "
            "Only linear layers with ReLU between them can be imported."
        )
    if not all(np.isfinite(each).all() for each in own.values()):
        raise UserError(f"{file} has weights that are not finite.")
    return Mlp(_heads_joined([own[name] for name in names], has_two_heads), has_two_heads)


def _heads_joined(arrays: list[Array], has_two_heads: bool) -> list[Array]:
    return [*arrays[:-4], *map(np.concatenate, (arrays[-4::2], arrays[-3::2]))] if has_two_heads else arrays


def _with_adam(mlp: Mlp, state: Any, file: Path) -> Mlp:
    try:
        entries = [state["state"][number] for group in state["param_groups"] for number in group["params"]]
        adam = {"step": np.array(float(entries[0]["step"]), np.float32)}
        for name in ("exp_avg", "exp_avg_sq"):
            moments = _heads_joined([entry[name].float().numpy() for entry in entries], mlp.has_two_heads)
            if [each.shape for each in moments] != [each.shape for each in mlp.arrays]:
                raise ValueError
            adam[name] = np.concatenate([each.ravel() for each in moments])
        return mlp._replace(adam=adam, lr=float(state["param_groups"][0]["lr"]))
    except (LookupError, TypeError, ValueError):
        log.warning("%s is missing, or is not Adam's state for this network. That optimiser starts anew.", file)
        return mlp


def _tensors(file: Path) -> dict[str, Array]:
    weights = _load(file)
    if not isinstance(weights, dict) or not all(isinstance(each, torch.Tensor) for each in weights.values()):
        raise UserError(f"{file} is not a network's state_dict. Give the policy's file, or the checkpoint's folder.")
    return {str(name): each.detach().float().numpy() for name, each in weights.items()}


def _load(file: Path) -> Any:
    try:
        return torch.load(file, map_location="cpu", weights_only=True)  # which builds tensors, and runs nothing
    except PermissionError:
        raise
    except Exception:
        raise UserError(f"{file} is damaged, or holds more than tensors and numbers, so it was not loaded.") from None


def _json(file: Path) -> State:
    if not file.is_file():
        log.warning(
            "%s is missing, and so are its counters and statistics. A bot that needs them will play badly.", file
        )
        return {}
    try:
        return dict(json.loads(file.read_bytes()))
    except (TypeError, ValueError) as error:
        raise UserError(f"{file} is damaged: {error}.") from None
