"""Puts a network's weights into one that is as large or larger, without changing what it computes."""

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.state import Array
from scrimmage.policies.network import Network


def obstacle(old: Network, new: Network) -> str | None:
    """Why the new actor cannot do exactly what the old one does, if it cannot."""
    was, now = old.config, new.config
    for key in ("activation", "layer_norm", "continuous", "std_range", "module", "kwargs"):
        if getattr(was, key) != getattr(now, key):
            return f"policy.{key} differs"
    if old.obs_moments.count and (was.obs_clip, was.obs_min_std) != (now.obs_clip, now.obs_min_std):
        return "policy.obs_clip or obs_min_std differs"
    if now.normalize_observations and not old.obs_moments.count and old.version:
        return "it has never seen normalised observations"
    if _actor_shapes(old) == _actor_shapes(new):
        return None
    if was.module or (old.genome and old.genome.conditioning == "film"):
        return "only a plain MLP can change its shape"
    return _layers_obstacle(was.hidden, now.hidden, new)


@torch.no_grad()
def widen(old: Network, new: Network, columns: Array) -> bool:
    """`columns` has the new place of each old observation. Returns whether the critic came along too."""
    moments = new.obs_moments.state_dict() | {"count": old.obs_moments.state_dict()["count"]}
    for name in ("mean", "variance"):
        moments[name][columns] = getattr(old.obs_moments, name)
    state, weights = new.snapshot() | {"obs_moments": moments}, old.snapshot()["weights"]
    was, now = [each.hidden if each.critic_hidden is None else each.critic_hidden for each in (old.config, new.config)]
    same_units = (old.config.critic_bins, old.config.critic_range) == (new.config.critic_bins, new.config.critic_range)
    keeps_critic = old.has_critic and same_units

    if _actor_shapes(old) == _actor_shapes(new) and np.array_equal(columns, np.arange(new.role.obs.size)):
        shapes = [{name: each.shape for name, each in side.items()} for side in (weights, state["weights"])]
        keeps_critic &= shapes[0] == shapes[1]
        copied = weights if keeps_critic else Network.without_critic({"weights": weights})["weights"]
        new.restore(state | {"weights": state["weights"] | copied, "gene": old.gene})
        is_plain = not (keeps_critic or old.config.module or old.genome)
    else:
        new.restore(state)
        _graft(old, new, "actor", columns)
        if old.log_std is not None and new.log_std is not None:
            new.log_std.copy_(old.log_std)
        is_plain, keeps_critic = True, False

    can_share = old.config.shared_trunk or not new.config.shared_trunk
    if is_plain and old.has_critic and same_units and can_share and not _layers_obstacle(was, now, new):
        _graft(old, new, "critic", columns)
        keeps_critic = True
    if keeps_critic:
        new.return_moments.load_state_dict(old.return_moments.state_dict())
    return keeps_critic


def _actor_shapes(network: Network) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in network.state_dict().items() if not name.startswith("critic.")}


def _layers_obstacle(was: list[int], now: list[int], new: Network) -> str | None:
    if was == now:
        return None
    if new.config.layer_norm:
        return "a layer norm would mix new units into the old ones"
    if len(now) > len(was) and not (was and new.config.activation == "relu"):
        return "layers can be added only after a ReLU"
    needed = was + was[-1:] * (len(now) - len(was))
    if len(now) < len(was) or any(width < least for width, least in zip(now, needed, strict=True)):
        return f"the layers {now} have no room for {was}"
    return None


def _graft(old: Network, new: Network, part: str, columns: Array) -> None:
    """Old units read only what they read before. New units keep their random inputs, and nothing reads them yet."""
    chains = [
        [module for root in (each.trunk, getattr(each, part)) if root is not None for module in root.modules()]
        for each in (old, new)
    ]
    was, now = ([(each.weight, each.bias) for each in chain if isinstance(each, nn.Linear)] for chain in chains)
    sources: list[tuple[Tensor, Tensor]] = list(was)
    if old.genes is not None:  # its deployed gene becomes part of the bias
        weight, of_gene = was[0][0].tensor_split([old.role.obs.size], dim=1)
        sources[0] = weight, was[0][1] + of_gene @ old.genes[old.gene]
    width = was[-1][0].shape[1]
    sources[-1:-1] = [(torch.eye(width), torch.zeros(width))] * (len(now) - len(was))
    for number, ((weight, bias), (target, target_bias)) in enumerate(zip(sources, now, strict=True)):
        inputs = torch.from_numpy(columns) if number == 0 else torch.arange(weight.shape[1])
        target[: len(weight)] = 0
        target[: len(weight)].index_add_(1, inputs, weight)
        target_bias[: len(bias)] = bias
    norms = ([each for each in chain if isinstance(each, nn.LayerNorm)] for chain in chains)
    for source, norm in zip(*norms, strict=True):
        norm.load_state_dict(source.state_dict())
