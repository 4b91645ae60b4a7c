"""Chooses the adapter for an env. The API is recognised by the env's methods, not by its class."""

import inspect
from typing import Any

from scrimmage.core.errors import UserError
from scrimmage.games.adapters.base import Adapter
from scrimmage.games.adapters.gymnasium import GymnasiumAdapter
from scrimmage.games.adapters.pettingzoo import ParallelAdapter, TurnBasedAdapter
from scrimmage.games.adapters.rlgym import RLGymAdapter


def adapt(env: Any) -> Adapter:
    """Wrap an env in the adapter for its API. This may reset the env."""
    if hasattr(env, "step_async") and hasattr(env, "num_envs"):
        raise UserError(
            f"game.factory returned {type(env).__name__}, which looks like one of Stable-Baselines3's vector envs. "
            "Return one of the envs inside it, or a Gymnasium VectorEnv."
        )
    if hasattr(env, "reset") and hasattr(env, "step"):
        if hasattr(env, "agent_iter"):
            return TurnBasedAdapter(env)
        if hasattr(env, "possible_agents") and not hasattr(env, "shared_info"):
            return ParallelAdapter(env)
        if hasattr(env, "action_space") and not callable(env.action_space):
            return GymnasiumAdapter(env)
        # The class is asked before the env, whose `action_spaces` may be a property that fails until a reset.
        if hasattr(env, "action_space") or hasattr(type(env), "action_spaces") or hasattr(env, "action_spaces"):
            return ParallelAdapter(env) if _resets_like_pettingzoo(env) else RLGymAdapter(env)
    raise UserError(
        f"game.factory returned {type(env).__name__}, which is not an env. "
        "Return an RLGym v2, rlgym_sim, Gymnasium or PettingZoo env, or a Gymnasium VectorEnv."
    )


def _resets_like_pettingzoo(env: Any) -> bool:
    """For an env with no `possible_agents`. PettingZoo's reset takes a seed and returns infos, and RLGym's does not."""
    if hasattr(env, "shared_info"):
        return False
    try:
        inspect.signature(env.reset).bind(seed=0)
    except (TypeError, ValueError):
        return False
    return isinstance(env.reset(seed=0), tuple)
