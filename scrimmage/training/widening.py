"""Puts a network's weights into one that is as large or larger, without changing what it computes."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.spaces import ActionSpace, RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.policies.genes import GeneNetwork
from scrimmage.policies.network import Network, is_critics
from scrimmage.policies.snapshots import rebuild, without_critic

Layer = TypeVar("Layer", bound=nn.Module)

# Any other key of [policy] must be as the old network has it, so a new key is safe until it is listed here.
_MAY_DIFFER = {
    *("hidden", "actor_hidden", "shared_trunk", "image_body"),  # checked below
    *("normalize_observations", "obs_clip", "obs_min_std"),  # so are these
    *("critic_hidden", "central_critic", "critic_bins", "critic_range", "scaled_values"),  # the critic may be new
    "initial_std",
}
_MAY_BE_ADDED = ("recurrent", "attention", "symmetric")


def obstacle(old: Network, new: Network, columns: Array) -> str | None:
    """Why the new actor cannot do exactly what the old one does, if it cannot. `columns` is as for `widen`."""
    was = old.config
    now = new.config
    may_differ = _MAY_DIFFER | {key for key in _MAY_BE_ADDED if not getattr(was, key)}
    if not was.recurrent:
        may_differ |= {"recurrent_size"}
    for key in type(was).model_fields:
        if key not in may_differ and getattr(was, key) != getattr(now, key):
            return f"policy.{key} differs"
    if (old.images and old.images.layout) != (new.images and new.images.layout):
        return "policy.image_body or the images differ"
    if old.images and not _has_same_inputs(new, columns):
        return "convolutions cannot take other inputs"
    if was.symmetric and old.role.mirror != new.role.mirror:
        return "game.mirror differs"
    if old.obs_moments.count and (was.obs_clip, was.obs_min_std) != (now.obs_clip, now.obs_min_std):
        return "policy.obs_clip or obs_min_std differs"
    if now.normalize_observations and not old.obs_moments.count and old.version:
        return "it has never seen normalised observations"
    if was.attention and not _has_same_inputs(new, columns):
        return "attention cannot take other inputs"
    if new.entities and not was.attention and not np.isin(columns, new.entities.own).all():
        return "it reads each entity in a place of its own, which attention does not"
    if _actor_shapes(old) == _actor_shapes(new):
        return None
    if was.module or (isinstance(old, GeneNetwork) and old.genome.conditioning == "film"):
        return "only a plain MLP can change its shape"
    return _layers_obstacle(was.actor_layers, now.actor_layers, new)


@torch.no_grad()
def widen(old: Network, new: Network, columns: Array) -> bool:
    """Copy the weights. `columns` has each old observation's new place. Returns whether the critic came along."""
    state = new.snapshot() | {"obs_moments": _moved_obs_moments(old, new, columns)}
    same_units = (old.config.critic_bins, old.config.critic_range) == (new.config.critic_bins, new.config.critic_range)
    can_keep_critic = old.has_critic and same_units and old.critic_obs_size in (0, new.critic_obs_size)
    places = _places_of_features(old, new, columns)

    if _has_same_inputs(new, columns) and _actor_shapes(old) == _actor_shapes(new):
        keeps_critic = can_keep_critic and _shapes(old) == _shapes(new)
        given = old.snapshot() if keeps_critic else without_critic(old.snapshot())
        new.restore(state | {"weights": state["weights"] | given["weights"], "gene": given.get("gene")})
        can_graft = not (keeps_critic or old.config.module or isinstance(old, GeneNetwork))
    else:
        new.restore(state)
        _graft_encoders_and_memory(old, new, places)
        _graft(old, new, "actor", places)
        if old.log_std is not None and new.log_std is not None:
            new.log_std.copy_(old.log_std)
        keeps_critic = False
        can_graft = True

    if can_graft and can_keep_critic and _has_room_for_critic(old, new):
        places_of_critic_obs = new.input_space().size + np.arange(old.critic_obs_size)
        _graft(old, new, "critic", np.concatenate([places, places_of_critic_obs]))
        keeps_critic = True
    if keeps_critic:
        new.return_moments.load_state_dict(old.return_moments.state_dict())
        if old.critic_standardizer and new.critic_standardizer:
            new.critic_standardizer.load_moments(old.critic_standardizer.moments.state_dict())
    return keeps_critic


def with_more_actions(snapshot: State, actions: ActionSpace, origins: Array, shares: Array) -> State:
    """A snapshot in which each new action has a share of the probability of the old action in `origins`."""
    *_, weight, bias = rebuild(snapshot).actor.state_dict(prefix="actor.")  # the last layer's names
    weights = snapshot["weights"]
    last_layer = {weight: weights[weight][origins], bias: weights[bias][origins] + np.log(shares, dtype=np.float32)}
    role = replace(RoleSpec.from_json(snapshot["role"]), action=actions)
    return snapshot | {"role": role.to_json(), "weights": weights | last_layer}


def _has_same_inputs(new: Network, columns: Array) -> bool:
    return np.array_equal(columns, np.arange(new.role.obs.size))


def _places_of_features(old: Network, new: Network, columns: Array) -> Array:
    """Where each input of the old hidden layers stands among the new ones'. A gene has no place."""
    if old.images:
        places = np.arange(old.images.space.size)
    elif old.entities and old.config.attention:
        places = np.arange(len(old.entities.own) + old.config.attention.width)
    elif new.entities:
        places = np.searchsorted(new.entities.own, columns)
    else:
        places = columns
    recalled = new.encoded_space().size + np.arange(old.memory.size if old.memory else 0)
    return np.concatenate([places, recalled])


def _graft_encoders_and_memory(old: Network, new: Network, places: Array) -> None:
    if old.attention and new.attention:
        new.attention.load_state_dict(old.attention.state_dict())
    if old.images and new.images:
        new.images.load_state_dict(old.images.state_dict())
    if old.memory and new.memory:
        weights = old.memory.cell.state_dict()
        from_inputs = torch.zeros_like(new.memory.cell.weight_ih)
        from_inputs[:, places[: -old.memory.size]] = weights["weight_ih"]
        new.memory.cell.load_state_dict(weights | {"weight_ih": from_inputs})


def _moved_obs_moments(old: Network, new: Network, columns: Array) -> State:
    """The old statistics in their new places. New observations begin with a mean of 0 and a variance of 1."""
    moments = old.obs_moments.state_dict()
    for name in ("mean", "variance"):
        widened = new.obs_moments.state_dict()[name].copy()
        widened[columns] = moments[name]
        moments[name] = widened
    return moments


def _has_room_for_critic(old: Network, new: Network) -> bool:
    if isinstance(old, GeneNetwork) and old.config.central_critic:
        return False  # its gene stands between the two kinds of input
    if new.config.shared_trunk and not old.config.shared_trunk:
        return False  # the trunk holds the old actor's layers
    trunk_grows = new.config.shared_trunk and len(new.config.hidden) > len(old.config.hidden)
    if trunk_grows and old.config.has_layers_after_a_trunk:
        return False  # the same
    if any(each.config.central_critic and each.config.shared_trunk for each in (old, new)):
        return False  # it has hidden layers both before and after critic_obs
    return _layers_obstacle(old.config.critic_layers, new.config.critic_layers, new) is None


def _shapes(network: Network) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in network.state_dict().items()}


def _actor_shapes(network: Network) -> dict[str, torch.Size]:
    return {name: shape for name, shape in _shapes(network).items() if not is_critics(name)}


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
    """Copy the actor's or the critic's layers. New units keep their random inputs, and no old unit reads them."""
    sources: list[tuple[Tensor, Tensor]] = [(each.weight, each.bias) for each in _layers(old, part, nn.Linear)]
    targets = _layers(new, part, nn.Linear)
    if isinstance(old, GeneNetwork):  # its deployed gene becomes part of the first bias
        first_weight, first_bias = sources[0]
        of_obs, of_gene = first_weight.tensor_split([-old.genome.size], dim=1)
        sources[0] = of_obs, first_bias + of_gene @ old.genes[old.gene]
    last_width = sources[-1][0].shape[1]
    while len(sources) < len(targets):  # an added layer passes its inputs on, as they have been through a ReLU
        sources.insert(-1, (torch.eye(last_width), torch.zeros(last_width)))

    for number, ((weight, bias), target) in enumerate(zip(sources, targets, strict=True)):
        inputs = torch.from_numpy(columns) if number == 0 else torch.arange(weight.shape[1])
        old_units = slice(len(weight))
        target.weight[old_units] = 0
        target.weight[old_units].index_add_(1, inputs, weight)
        target.bias[old_units] = bias
    for source, norm in zip(_layers(old, part, nn.LayerNorm), _layers(new, part, nn.LayerNorm), strict=True):
        norm.load_state_dict(source.state_dict())


def _layers(network: Network, part: str, kind: type[Layer]) -> list[Layer]:
    """The layers of one kind, from the input through the trunk to the actor's or the critic's output."""
    roots = [root for root in (network.trunk, getattr(network, part)) if root is not None]
    return [module for root in roots for module in root.modules() if isinstance(module, kind)]
