"""Reads a checkpoint of rlgym-ppo or of rlgym-learn-algos 0.2 or 0.4, or a lone state dict."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State
from scrimmage.porting.mlps import Adam, Mlp, Weights, checked, mlp_of, with_adam
from scrimmage.porting.peer_bot import ObsStatistics, PeerBot, means_and_stds, read_json, reading_counters

log = logging.getLogger(__name__)

POLICY_FILES = ("PPO_POLICY.pt", "ppo_learner/actor.pt", "ppo_learner/actor_critic.pt")
COUNTER_FILES = ("BOOK_KEEPING_VARS.json", "ppo_agent.json")  # each is the last file that its trainer saves

_OBS_CLIP = 5
# What torch.compile, DataParallel, activation checkpointing, FSDP and Lightning's Fabric add to a weight's name.
_WRAPPERS = ("_orig_mod", "module", "_checkpoint_wrapped_module", "_fsdp_wrapped_module", "_forward_module")


def read_lone_file(file: Path) -> PeerBot:
    weights = _tensors(file)
    bot = PeerBot(file, _mlp(weights, file, "actor."))
    if any(name.startswith("critic.") for name in weights):
        bot.critic = _mlp(weights, file, "critic.")
    counters = file.with_name("BOOK_KEEPING_VARS.json")
    if not counters.is_file():
        log.warning(
            "A lone file has no step count, optimiser or statistics. "
            "If rlgym-ppo standardised the bot's observations, put its BOOK_KEEPING_VARS.json beside it."
        )
    elif statistics := read_json(counters).get("obs_running_stats"):  # the weights mean nothing without them
        with reading_counters(file.parent):
            bot.obs_statistics = _obs_statistics(statistics, bot.inputs)
    return bot


def read_checkpoint(folder: Path) -> PeerBot:
    """Read one checkpoint's folder. Each network has a file of weights and a file for its optimiser."""
    if (folder / "PPO_POLICY.pt").is_file():  # rlgym-ppo
        if not (folder / "BOOK_KEEPING_VARS.json").is_file():
            raise UserError(
                f"{folder} has no BOOK_KEEPING_VARS.json, which holds the bot's observation statistics. Put it back. "
                f"If the bot trained with standardize_obs=False, you can import {folder / 'PPO_POLICY.pt'} instead."
            )
        counters = read_json(folder / "BOOK_KEEPING_VARS.json")
        return_statistics = counters.get("reward_running_stats")
        obs_statistics = counters.get("obs_running_stats")
        actor = folder / "PPO_POLICY.pt", folder / "PPO_POLICY_OPTIMIZER.pt"
        critic = folder / "PPO_VALUE_NET.pt", folder / "PPO_VALUE_NET_OPTIMIZER.pt"
    else:
        counters = read_json(folder / "ppo_agent.json")
        processor = read_json(folder / "experience_buffer" / "trajectory_processor.json")
        return_statistics = processor.get("return_running_stats")
        obs_statistics = None
        learner = folder / "ppo_learner"
        actor = learner / "actor.pt", learner / "actor_optimizer.pt"
        critic = learner / "critic.pt", learner / "critic_optimizer.pt"
        if (learner / "actor_critic.pt").is_file():  # both networks share their files
            actor = critic = learner / "actor_critic.pt", learner / "optimizers.pt"
    with reading_counters(folder):
        bot = PeerBot(folder, _read_network(*actor, "actor.", optimizer_index=0))
        if critic[0].is_file():
            bot.critic = _read_network(*critic, "critic.", optimizer_index=1)
        bot.steps = int(counters.get("cumulative_timesteps", 0))
        bot.settings = dict(counters.get("wandb_config") or {})
        if return_statistics:
            bot.return_std = means_and_stds(return_statistics)[1].item(0)
        if obs_statistics:
            bot.obs_statistics = _obs_statistics(obs_statistics, bot.inputs)
    return bot


def _read_network(weights_file: Path, optimizer_file: Path, prefix: str, optimizer_index: int) -> Mlp:
    """A network with its optimiser. `prefix` and `optimizer_index` pick it out of files that hold actor and critic."""
    optimizer = _load(optimizer_file) if optimizer_file.is_file() else None
    if isinstance(optimizer, list):
        optimizer = optimizer[optimizer_index] if len(optimizer) == 2 else None
    return _with_adam(_mlp(_tensors(weights_file), weights_file, prefix), optimizer, optimizer_file)


def _mlp(weights: Weights, file: Path, prefix: str) -> Mlp:
    """The network whose names begin with `prefix`. If none do, the file holds one network, and that is taken."""
    own = {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)} or weights
    heads = [f"{head}.{name}" for head in ("mean_head", "std_head.0") for name in ("weight", "bias")]
    if not set(heads) <= own.keys():
        return mlp_of(own, file)
    trunk = mlp_of({name: array for name, array in own.items() if name not in heads}, file, has_an_output=False)
    return checked(Mlp(_join_heads([*trunk.arrays, *(own[name] for name in heads)]), has_two_heads=True), file)


def _join_heads(arrays: list[Array]) -> list[Array]:
    """Make one layer of the last two, whose outputs are the means and then the spreads."""
    weight = np.concatenate(arrays[-4::2])
    bias = np.concatenate(arrays[-3::2])
    return [*arrays[:-4], weight, bias]


def _with_adam(mlp: Mlp, state: Any, file: Path) -> Mlp:
    """Add the state_dict of torch's Adam to `mlp`."""

    def read() -> Adam:
        entries = [state["state"][number] for group in state["param_groups"] for number in group["params"]]
        moments = [[entry[name].float().numpy() for entry in entries] for name in ("exp_avg", "exp_avg_sq")]
        first, second = map(_join_heads, moments) if mlp.has_two_heads else moments
        return Adam(float(entries[0]["step"]), first, second, float(state["param_groups"][0]["lr"]))

    return with_adam(mlp, read, file)


def _obs_statistics(statistics: State, inputs: int) -> ObsStatistics:
    """The statistics as rlgym-ppo applies them: the first feature's, to all features."""
    mean, std = means_and_stds(statistics)
    return ObsStatistics(np.full(inputs, mean[0]), np.full(inputs, std[0]), _OBS_CLIP)


def _tensors(file: Path) -> Weights:
    """A saved state_dict, as float32 arrays, by the names that they have in the network itself."""
    weights = _load(file)
    if not isinstance(weights, dict) or not all(isinstance(each, torch.Tensor) for each in weights.values()):
        raise UserError(f"{file} is not a network's state_dict. Give the policy's file, or the checkpoint's folder.")
    arrays = {_unwrapped(str(name)): each.detach().float().numpy() for name, each in weights.items()}
    if len(arrays) < len(weights):
        raise UserError(f"{file} holds the same layers more than once. Save one network's state_dict.")
    arrays.pop("n_averaged", None)  # the counter of torch's AveragedModel
    return arrays


def _unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def _load(file: Path) -> Any:
    try:
        return torch.load(file, map_location="cpu", weights_only=True)  # which builds tensors, and runs nothing
    except PermissionError:
        raise
    except Exception:
        raise UserError(f"{file} is damaged, or holds more than tensors and numbers, so it was not loaded.") from None
