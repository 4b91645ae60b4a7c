"""Action masks, in the places and the forms that games give them."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace
from scrimmage.core.state import Array

MASK_KEY = "action_mask"
MASK_KEYS = (MASK_KEY, "action_masks")
MaskRule = Literal["auto", "on", "additive", "off"]
NO_LEGAL_ACTION_FIX = (
    "Allow at least one action, or end the seat's episode. "
    'If 0 means legal in this game, as in a mask that is added to the logits, set game.masks = "additive".'
)

_DEEPEST = 4
_TABLES = frozenset({dict, defaultdict, OrderedDict})


def may_hold_a_mask(info: Mapping[Any, Any]) -> bool:
    """A fast test, run at every tick, by which most games skip `find_mask`."""
    return MASK_KEY in info or MASK_KEYS[1] in info or not _TABLES.isdisjoint(map(type, info.values()))


def find_mask(node: Any, skipped: Container[Any] = (), depth: int = 0) -> Any:
    """The value under one of MASK_KEYS in an observation or an info, also in a nested dict, or else None.

    The entries under `skipped` keys are not searched.
    """
    if isinstance(node, tuple):
        node = dict(enumerate(node))
    elif not isinstance(node, dict | Mapping):
        return None
    for key in MASK_KEYS:
        if key in node:
            return node[key]
    if depth < _DEEPEST:
        for key, child in node.items():
            # A short tuple may be the parts of an observation. A long one is data.
            is_table = isinstance(child, dict) or (isinstance(child, tuple) and len(child) < 16)
            if is_table and key not in skipped and (mask := find_mask(child, skipped, depth + 1)) is not None:
                return mask
    return None


def find_mask_method(env: Any) -> Callable[..., Any] | None:
    """The `action_masks` of the env, or of one that it wraps. It may also be a property or a plain attribute."""
    while env is not None:
        is_property = isinstance(getattr(type(env), "action_masks", None), property)
        if is_property or _own_attribute(env, "action_masks") is not None:
            is_method = not is_property and callable(env.action_masks)
            return env.action_masks if is_method else lambda owner=env: owner.action_masks
        env = _own_attribute(env, "env", "aec_env")
    return None


def _own_attribute(env: Any, *names: str) -> Any:
    """The first of these attributes that the env itself has, or None. `getattr` would also search wrapped envs."""
    for name in names:
        if not isinstance(getattr(type(env), name, None), property):
            with suppress(AttributeError):
                return object.__getattribute__(env, name)
    return None


def unexpected_mask(who: str, space: ActionSpace) -> UserError:
    """The error for a mask that is given for a role without masks. It could not be obeyed."""
    if space.choices:
        problem = 'it had none at the first reset. Set game.masks = "on" to obey it'
    else:
        problem = f"masks are for discrete and multi-discrete actions, and it has {space}. Remove it"
    return UserError(f'{who} has an action mask, but {problem}, or set game.masks = "off" to ignore it.')


def as_row(mask: Any, space: ActionSpace) -> Array:
    """One seat's mask as numbers, [sum(choices)]. Raises ValueError, with what is wrong, if it does not fit.

    For several choices, it may be one array, or a mask for each choice.
    """
    if space.kind == "multi_discrete" and isinstance(mask, list | tuple) and mask and np.ndim(mask[0]) > 0:
        lengths = tuple(np.size(part) for part in mask)
        if lengths != space.choices:
            raise ValueError(f"has parts of the lengths {lengths}")
        mask = np.concatenate([np.ravel(part) for part in mask])
    row = np.asarray(mask)
    if row.dtype.kind not in "biuf":
        raise ValueError(f"is {mask!r}")
    is_a_table_of_choices = row.ndim > 1 and set(space.choices) == {row.shape[-1]}
    if row.size != sum(space.choices) or not (row.ndim == 1 or is_a_table_of_choices):
        raise ValueError(f"has shape {row.shape}")
    return row.reshape(-1)


def legal_actions(masks: Any, *, is_additive: bool = False) -> Any:
    """Masks as numbers, [..., actions], in an array or a tensor -> true where an action is legal.

    Most masks are 1 for legal and 0 for not. One that is added to the logits is 0 for legal and far below for not.
    A row of zeros could be either, so `is_additive` says which.
    """
    legal = masks > 0
    has_positive = legal.any(-1)
    if isinstance(masks, np.ndarray) and has_positive.all():  # reading a tensor would wait for the GPU
        return legal
    has_negative = (masks < 0).any(-1)
    zero_is_legal = ~has_positive & (has_negative | is_additive)
    return legal | ((masks == 0) & zero_is_legal[..., None])
