"""Sorts a game's agents into roles."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from scrimmage.core.columns import Column, check_name
from scrimmage.core.errors import UserError
from scrimmage.core.spaces import RoleSpec
from scrimmage.games.adapters.base import Agent, Frame
from scrimmage.games.masks import MaskRule, find_mask
from scrimmage.games.native_spaces import declares_a_mask, read_action_space, read_obs_space

DEFAULT_ROLE = "default"


class RoleMap:
    """Says which role each agent plays. `seats` has each agent's spaces, and `patterns` each role's name patterns.

    An agent's role is the first whose patterns match its name, or else that of the agents with equal spaces.
    """

    def __init__(self, seats: Mapping[Agent, RoleSpec], patterns: Mapping[str, Sequence[str]]) -> None:
        self._patterns = patterns
        self.roles: dict[str, RoleSpec] = {}
        self._role_of: dict[Agent, str] = {}

        groups: dict[object, list[Agent]] = {}  # by the role's name, or by the spaces where no pattern matches
        for agent, seat in seats.items():
            group = self._named_role(agent) or (seat.obs, seat.action)
            groups.setdefault(group, []).append(agent)

        for key, agents in groups.items():
            if isinstance(key, str):
                name = key
            elif len(groups) == 1:
                name = DEFAULT_ROLE
            else:
                name = self._new_name(agents)
            masked = any(seats[agent].masked for agent in agents)
            self.roles[name] = replace(seats[agents[0]], masked=masked)
            for agent in agents:
                self._admit(agent, seats[agent], name)

        unmatched = [name for name in patterns if name not in self.roles]
        if unmatched:
            raise UserError(
                f"roles.{unmatched[0]}.agents matches none of the game's agents: {', '.join(map(str, seats))}. "
                'Use these names, or patterns such as "blue-*".'
            )

    def knows(self, agent: Agent) -> bool:
        """Whether the agent has been given a role."""
        return agent in self._role_of

    def role_of(self, agent: Agent) -> str:
        """The name of a known agent's role."""
        return self._role_of[agent]

    def add(self, agent: Agent, seat: RoleSpec) -> None:
        """Add an agent that the first episode did not have."""
        self._admit(agent, seat, self._named_role(agent) or self._fitting_role(seat))

    def _fitting_role(self, seat: RoleSpec) -> str:
        """A role with this seat's spaces, if possible one that the user has not reserved with patterns."""
        fitting = [name for name, role in self.roles.items() if role.fits(seat)]
        for name in fitting:
            if name not in self._patterns:
                return name
        if fitting:
            return fitting[0]
        return next(iter(self.roles))  # `_admit` then says how the spaces differ

    def _admit(self, agent: Agent, seat: RoleSpec, name: str) -> None:
        if not self.roles[name].fits(seat):
            raise UserError(
                f"Seat {agent!r} has {seat}, but its role {name!r} has {self.roles[name]}. "
                "Give them equal spaces (pad the observations), or give the seat a role of its own from the start."
            )
        self._role_of[agent] = name

    def _named_role(self, agent: Agent) -> str | None:
        for name, patterns in self._patterns.items():
            if any(fnmatchcase(str(agent), pattern) for pattern in patterns):
                return name
        return None

    def _new_name(self, agents: list[Agent]) -> str:
        """A name for the role of these agents: their common family if that is free, or else the first one's name."""
        name = family(agents[0])
        is_common = all(family(agent) == name for agent in agents)
        is_free = name not in self.roles and name not in self._patterns
        if name and is_common and is_free:
            return name
        return str(agents[0])


def family(agent: Agent) -> str:
    """The name without its number: "blue" for "blue-0"."""
    return re.sub(r"[-_ ]?\d+$", "", str(agent))


def read_seat(agent: Agent, spaces: tuple[Any, Any], frame: Frame, mask_rule: MaskRule) -> RoleSpec:
    """One agent's spaces and columns. If it is absent from the frame, another agent serves as the example."""
    present = agent if agent in frame.obs else next(iter(frame.obs), None)
    example = frame.obs.get(present)
    obs_space, action_space = spaces
    try:
        obs = read_obs_space(obs_space, example)
        action = read_action_space(action_space)
    except UserError as error:
        raise UserError(f"Seat {agent!r}: {error}") from None
    shows_a_mask = bool(frame.masks) or find_mask(example) is not None or declares_a_mask(obs_space)
    masked = bool(action.choices) and (shows_a_mask if mask_rule == "auto" else mask_rule != "off")
    columns = {name: Column(value.shape) for name, value in frame.columns_of(present).items()}
    for name in columns:
        check_name(name)
    return RoleSpec(obs, action, masked, columns)
