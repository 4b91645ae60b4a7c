"""The base class of the env adapters, and `Frame`: the result of one reset or step, in the same form for every API."""

import inspect
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.games.masks import find_mask

Agent = Hashable
NOTHING: Mapping[Any, Any] = {}
COLUMNS_KEY = "rollout_columns"  # in an env's info, beside its action mask


class Frame(NamedTuple):
    """The result of a reset or a step, by agent. An agent that has an observation and is not done must act."""

    obs: Mapping[Agent, Any]
    rewards: Mapping[Agent, Any] = NOTHING
    terminated: Mapping[Agent, Any] = NOTHING
    truncated: Mapping[Agent, Any] = NOTHING
    masks: Mapping[Agent, Any] = NOTHING
    columns: Mapping[Agent, Any] = NOTHING  # extra rollout columns: for each agent, values by name


class Adapter(ABC):
    """Wraps one env of any API in a common interface. Observations, actions and rewards are dicts by agent."""

    takes_action_arrays = False  # RLGym wants a discrete action as an array of shape (1,)
    gives_state = False  # whether to pass the env's `state()` on as the column `critic_obs`

    def __init__(self, env: Any) -> None:
        self.env = env
        self._infos: Iterable[Any] = ()  # of the last step
        self._mask_method = find_mask_method(env)
        self._masks_are_by_agent = self._mask_method is not None and _needs_an_argument(self._mask_method)

    @abstractmethod
    def reset(self, seed: int) -> Frame:
        """Begin an episode, and return its first frame."""

    @abstractmethod
    def step(self, actions: dict[Agent, Any]) -> Frame:
        """Play an action for each agent that must act, and return the next frame."""

    def spaces(self, agent: Agent) -> tuple[Any, Any]:
        """The env's own observation space and action space."""
        if hasattr(self.env, "observation_space"):
            return self.env.observation_space(agent), self.env.action_space(agent)
        return self.env.observation_spaces[agent], self.env.action_spaces[agent]

    def possible_agents(self) -> list[Agent] | None:
        """Every agent that can ever appear, or None if the env does not list them."""
        return None

    def present_agents(self, frame: Frame) -> list[Agent]:
        """The agents of the episode that this frame begins."""
        return list(frame.obs)

    def share(self, values: dict[str, float]) -> None:  # noqa: B027
        """Pass on the shared values, if the env has a place for them."""

    def stats(self) -> dict[str, float]:
        """Numbers about the episode that has just ended: those under "metrics" in the last step's infos."""
        return {name: value for info in self._infos for name, value in metrics_in(info).items()}

    def never_ask_for_masks(self) -> None:
        """Never call the env's `action_masks`."""
        self._mask_method = None

    def close(self) -> None:
        """Close the env, if it has a `close` method."""
        if hasattr(self.env, "close"):
            self.env.close()

    def _masks_in(self, info: Mapping[Any, Any], agents: Collection[Agent]) -> Mapping[Agent, Any]:
        """The masks in an info about all agents: under each agent's name, or together under a mask's key."""
        if find_mask(info) is None:
            return NOTHING
        own = {agent: mask for agent in agents if (mask := find_mask(info.get(agent))) is not None}
        if own:
            return own
        return _by_agent(find_mask(info, skipped={*agents, *(self.possible_agents() or ())}), agents)

    def _ask_for_masks(self, agents: Collection[Agent]) -> Mapping[Agent, Any]:
        """The masks from the env's `action_masks()` or `action_masks(agent)`, if it has that."""
        if self._mask_method is None or not agents:
            return NOTHING
        try:
            if self._masks_are_by_agent:
                return {agent: self._mask_method(agent) for agent in agents}
            return _by_agent(self._mask_method(), agents)
        except Exception as error:
            error.add_note(
                'Scrimmage asks action_masks for masks. If it is not meant for that, set game.masks = "off".'
            )
            raise


def reset_with_seed(env: Any, seed: int) -> Any:
    """Call the reset of a Gymnasium or PettingZoo env."""
    try:
        return env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword argument" not in str(error) or "reset()" not in str(error):
            raise
        raise UserError(f"The env's {error}. Write it as `def reset(self, seed=None, options=None)`.") from None


def wrong_result(method: str, result: Any, expected: str) -> UserError:
    """The error for a wrong return value of an env's `reset` or `step`."""
    given = f"{len(result)} values" if isinstance(result, tuple) else reprlib.repr(result)
    return UserError(f"The env's {method} returned {given}. Return `{expected}`.")


def wrong_info(info: Any, whose: str) -> UserError:
    """The error for an info that is not a dict."""
    return UserError(f"The env gave {reprlib.repr(info)} as {whose}. Return a dict, which may be empty: {{}}.")


def _by_agent(masks: Any, agents: Collection[Agent]) -> Mapping[Agent, Any]:
    """Masks by agent. A single mask applies to every agent."""
    if masks is None:
        return NOTHING
    return masks if isinstance(masks, Mapping) else dict.fromkeys(agents, masks)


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


def _needs_an_argument(method: Callable[..., Any]) -> bool:
    try:
        inspect.signature(method).bind()
    except TypeError:
        return True
    return False


def metrics_in(info: Any) -> dict[str, float]:
    """The numbers under "metrics" in an info, or in RLGym's `shared_info`."""
    metrics = info.get("metrics") if isinstance(info, Mapping) else None
    if not isinstance(metrics, dict):
        return {}
    return {str(name): float(value) for name, value in metrics.items() if isinstance(value, Real | np.bool_)}
