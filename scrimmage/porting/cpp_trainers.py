"""Reads a bot or a checkpoint of GigaLearn, or of its forerunner RLGymPPO_CPP."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.porting.libtorch import read_archive
from scrimmage.porting.mlps import Adam, Mlp, Weights, mlp_of, with_adam
from scrimmage.porting.peer_bot import ObsStatistics, PeerBot, means_and_stds, read_json, reading_counters

log = logging.getLogger(__name__)


class _Trainer(NamedTuple):
    name: str
    policy_file: str
    critic_file: str


GIGALEARN = _Trainer("GigaLearn", "POLICY.lt", "CRITIC.lt")
RLGYM_PPO_CPP = _Trainer("RLGymPPO_CPP", "PPO_POLICY.lt", "PPO_CRITIC.lt")
POLICY_FILES = (GIGALEARN.policy_file, RLGYM_PPO_CPP.policy_file)
COUNTER_FILE = "RUNNING_STATS.json"  # the first that a save writes

_TRUNK_FILE = "SHARED_HEAD.lt"
# GigaLearn's defaults of maxObsMeanRange and minObsSTD, which it does not save. It does not clip observations.
_LARGEST_OBS_MEAN = 3
_LEAST_OBS_STD = 0.1
_NO_CLIP = 1e30


def read_lone_file(file: Path) -> PeerBot:
    """Read the bot that this file belongs to, with the shared head and the other files beside it."""
    for trainer in (GIGALEARN, RLGYM_PPO_CPP):
        if file.name in (trainer.policy_file, _TRUNK_FILE) and file.with_name(trainer.policy_file).is_file():
            return _read(file.with_name(trainer.policy_file), trainer)
    if file.name == _TRUNK_FILE or file.stem.endswith("_OPTIM"):
        raise UserError(f"{file} is no policy. Give a folder that has {' or '.join(POLICY_FILES)}.")
    return _read(file, GIGALEARN)


def read_checkpoint(folder: Path) -> PeerBot:
    for trainer in (GIGALEARN, RLGYM_PPO_CPP):
        if (folder / trainer.policy_file).is_file():
            return _read(folder / trainer.policy_file, trainer)
    raise UserError(f"{folder} has no {' or '.join(POLICY_FILES)}. Its save may have been cut short.")


def _read(policy_file: Path, trainer: _Trainer) -> PeerBot:
    folder = policy_file.parent
    is_a_checkpoint = (folder / COUNTER_FILE).is_file()  # and not only a bot, which has no optimisers
    bot = PeerBot(folder, _network(policy_file, with_optimizer=is_a_checkpoint), trainer=trainer.name)
    if policy_file.name != trainer.policy_file:
        bot.source = policy_file
    if (folder / _TRUNK_FILE).is_file():
        bot.trunk = _network(folder / _TRUNK_FILE, with_optimizer=is_a_checkpoint, is_trunk=True)
        _check_trunk(bot.trunk, bot.actor, policy_file)
    elif _has_lost_its_trunk(folder):
        raise UserError(f"{folder} has no {_TRUNK_FILE}, though its run has one. Put it back, or give another folder.")
    if (critic_file := folder / trainer.critic_file).is_file():
        bot.critic = _network(critic_file, with_optimizer=is_a_checkpoint)
        if (bot.critic.widths[0], bot.critic.widths[-1]) != (bot.actor.widths[0], 1):
            raise UserError(f"{critic_file} is no critic for {policy_file.name}. Take both from one checkpoint.")
    if is_a_checkpoint:
        _add_counters(bot, folder)
    elif any(b"obs_stat" in file.read_bytes() for file in _in_the_same_run(folder, COUNTER_FILE)):
        raise UserError(f"{folder} has no {COUNTER_FILE}, which holds the bot's observation statistics. Put it back.")
    else:
        log.warning("There is no %s, so no step count. If the bot had standardizeObs, add that file.", COUNTER_FILE)
    return bot


def _has_lost_its_trunk(folder: Path) -> bool:
    """Whether the run has a shared head. GigaLearn saves that last, so a kill can leave a checkpoint without it."""
    return bool(_in_the_same_run(folder, _TRUNK_FILE)) or _optimizer_file(folder / _TRUNK_FILE).is_file()


def _in_the_same_run(folder: Path, name: str) -> list[Path]:
    """The files of this name in the checkpoints beside this one."""
    return list(folder.parent.glob(f"[0-9]*/{name}")) if folder.name.isdecimal() else []


def _check_trunk(trunk: Mlp, actor: Mlp, policy_file: Path) -> None:
    if trunk.widths[-1] != actor.widths[0]:
        raise UserError(
            f"{policy_file} takes {actor.widths[0]} inputs, but the {_TRUNK_FILE} beside it gives {trunk.widths[-1]}. "
            "Take both from one checkpoint."
        )
    if trunk.has_norms != actor.has_norms:
        raise UserError(f"Only one of {policy_file} and {_TRUNK_FILE} has layer norms, which cannot be imported.")


def _network(file: Path, *, with_optimizer: bool, is_trunk: bool = False) -> Mlp:
    modules = read_archive(file)
    mlp = mlp_of(_weights_in(modules), file, has_an_output=not is_trunk)
    # An activation is a module with no weights. A trunk ends in one, and the others in their last linear layer.
    activations = len(mlp.matrices) - (not is_trunk)
    if sum(not _weights_in(module) for module in modules.values() if isinstance(module, dict)) != activations:
        raise UserError(f"{file} has a layout that cannot be imported: each hidden layer needs just one activation.")
    if not with_optimizer:
        return mlp
    optimizer_file = _optimizer_file(file)
    is_there = optimizer_file.is_file() and optimizer_file.stat().st_size  # to empty it is a usual way to reset it
    try:
        state = read_archive(optimizer_file) if is_there else {}
    except UserError as error:
        raise UserError(f"{error} Or take it out of the folder, and that optimiser starts anew.") from None
    return with_adam(mlp, lambda: _adam(state), optimizer_file)


def _optimizer_file(file: Path) -> Path:
    return file.with_stem(f"{file.stem}_OPTIM")


def _weights_in(module: State, prefix: str = "") -> Weights:
    """The module's arrays, by their names in a state_dict."""
    weights: Weights = {}
    for name, value in module.items():
        if isinstance(value, dict):
            weights |= _weights_in(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray):
            weights[f"{prefix}{name}"] = value
    return weights


def _adam(archive: State) -> Adam:
    """Read Adam's state. libtorch keeps each parameter's under its address, and a group lists those in order."""
    group = archive["param_groups"]["param_groups/0"]
    entries = [archive["state"][group[f"params/{number}"]] for number in range(int(group["params/size"]))]
    first, second = ([entry[name] for entry in entries] for name in ("exp_avg", "exp_avg_sq"))
    # The rates were float32 in the trainer's config, and would read as 0.00014999999.
    lr, weight_decay = (float(f"{group['options'][name]:.6g}") for name in ("lr", "weight_decay"))
    return Adam(float(entries[0]["step"]), first, second, lr, weight_decay)


def _add_counters(bot: PeerBot, folder: Path) -> None:
    counters = read_json(folder / COUNTER_FILE)
    with reading_counters(folder):
        bot.steps = int(counters.get("total_timesteps") or counters.get("cumulative_timesteps") or 0)
        if returns := counters.get("return_stat") or counters.get("reward_running_stats"):
            bot.return_std = means_and_stds(returns)[1].item(0)
        if observations := counters.get("obs_stat"):
            mean, std = means_and_stds(observations)
            if len(mean) != bot.inputs:
                raise ValueError(f"they are for {len(mean)} inputs, and the bot has {bot.inputs}")
            mean = mean.clip(-_LARGEST_OBS_MEAN, _LARGEST_OBS_MEAN)
            bot.obs_statistics = ObsStatistics(mean, std.clip(min=_LEAST_OBS_STD), _NO_CLIP)
