"""Makes a policy symmetric, by averaging its outputs for an observation and for its mirror image."""

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.errors import UserError
from scrimmage.core.mirrors import Mirror
from scrimmage.core.spaces import ActionSpace, RoleSpec
from scrimmage.core.state import Array
from scrimmage.policies.statistics import Moments


class Symmetry(nn.Module):
    """It has no weights. A row and its mirror image stand next to each other, so that sequences keep their order."""

    obs_order: Tensor
    obs_signs: Tensor
    policy_order: Tensor
    policy_signs: Tensor

    def __init__(self, role: RoleSpec, *, is_beta: bool) -> None:
        super().__init__()
        if role.mirror is None:
            raise UserError(
                "policy.symmetric needs to know the game's mirror. Declare it in [game.mirror], or set "
                "policy.symmetric = false."
            )
        _check_fits(role.mirror, role)
        self._obs_reflection = role.mirror.observation.order_and_signs(role.obs.size)
        reflections = {"obs": self._obs_reflection, "policy": _policy_reflection(role.mirror, role.action, is_beta)}
        for name, (order, signs) in reflections.items():
            self.register_buffer(f"{name}_order", torch.from_numpy(order), persistent=False)
            self.register_buffer(f"{name}_signs", torch.from_numpy(signs), persistent=False)

    def with_mirrored(self, obs: Tensor) -> Tensor:
        """[rows, size] -> [2 * rows, size]"""
        mirrored = obs.index_select(1, self.obs_order) * self.obs_signs
        return torch.stack([obs, mirrored], dim=1).flatten(0, 1)

    def moments_with_mirrored(self, moments: Moments) -> Moments:
        """The moments of some observations together with their mirror images, from those of the observations."""
        order, signs = self._obs_reflection
        mirrored = Moments(moments.rows[order], moments.mean[order] * signs, moments.variance[order])
        both = Moments(*map(np.concatenate, zip(moments, mirrored, strict=True)))
        return both.pooled(np.arange(2 * len(order)).reshape(2, -1))

    def mean_policy(self, policy: Tensor) -> Tensor:
        """[2 * rows, outputs] -> [rows, outputs]. The policy for the mirror image is mirrored back first."""
        own = policy[0::2]
        for_the_mirrored = policy[1::2]
        return (own + for_the_mirrored.index_select(1, self.policy_order) * self.policy_signs) / 2


def _policy_reflection(mirror: Mirror, space: ActionSpace, is_beta: bool) -> tuple[Array, Array]:
    """From the reflection of the actions, that of their distribution's parameters."""
    if space.kind != "continuous":  # logits. A button that the mirror inverts gets the opposite sign.
        return mirror.action.order_and_signs(sum(space.choices) or space.width)
    order, signs = mirror.action.order_and_signs(space.width)
    ones = np.ones_like(signs)
    if is_beta:  # turning the range around exchanges alpha and beta
        shift = np.where(signs < 0, space.width, 0)
        return np.concatenate([order + shift, order + space.width - shift]), np.concatenate([ones, ones])
    return np.concatenate([order, order + space.width]), np.concatenate([signs, ones])  # means, and then spreads


def _check_fits(mirror: Mirror, role: RoleSpec) -> None:
    space = role.action
    sizes = {"observation": role.obs.size, "action": sum(space.choices) or space.width}
    for name, size in sizes.items():
        largest = max(getattr(mirror, name).entries, default=0)
        if largest >= size:
            raise UserError(f"game.mirror.{name} names entry {largest}, but the game has {role}. Use 0 to {size - 1}.")
    if not mirror.observation.entries:
        raise UserError("game.mirror.observation changes nothing, so both sides would look alike. Name its entries.")
    if space.kind == "continuous":
        for entry in mirror.action.negate:
            if (abs(space.low[entry]) < 1e30) != (abs(space.high[entry]) < 1e30):
                raise UserError(f"game.mirror.action negates entry {entry}, which has only one bound. Leave it out.")
    if not space.choices:
        return
    if mirror.action.negate:
        raise UserError("game.mirror.action has negate, but a choice has no sign. Name pairs of choices in swap.")
    order, _ = mirror.action.order_and_signs(sizes["action"])
    owner = np.repeat(np.arange(space.width), space.choices)  # of each choice
    if len(set(zip(owner, owner[order], strict=True))) > space.width:
        raise UserError(
            f"game.mirror.action.swap mixes the choices of the entries of {space}. Number all choices through, entry "
            "after entry. Swap them within an entry, or all of one entry's with all of another's."
        )
