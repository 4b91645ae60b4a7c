"""Says what is wrong with a frame that could not be written. Looking only then costs a sound game nothing."""

import reprlib
from collections.abc import Mapping
from typing import Any

from scrimmage.core.errors import UserError
from scrimmage.games.adapters.base import Frame


def refuse_if_malformed(frame: Frame) -> None:
    """Raise UserError, with the agent and the fix, unless each part of the frame is of the right kind."""
    parts = {
        "observations": frame.obs,
        "rewards": frame.rewards,
        "terminated flags": frame.terminated,
        "truncated flags": frame.truncated,
    }
    for name, part in parts.items():
        if not isinstance(part, Mapping):
            raise UserError(f"The env gave {reprlib.repr(part)} as its {name}. Return a dict with an entry by agent.")
    for agent, reward in frame.rewards.items():
        if not _converts(reward, float):
            raise UserError(
                f"The reward of seat {agent!r} is {reprlib.repr(reward)}. "
                "Return one number: 0.0 where there is nothing to give, and a weighted sum of several objectives."
            )
    for agent, flag in [*frame.terminated.items(), *frame.truncated.items()]:
        if not _converts(flag, bool):
            raise UserError(f"A done flag of seat {agent!r} is {reprlib.repr(flag)}. Return True or False.")


def _converts(value: Any, kind: type) -> bool:
    try:
        kind(value)
    except (TypeError, ValueError, RuntimeError):  # the last is torch's
        return False
    return True
