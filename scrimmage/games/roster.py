"""Sorts a game's agents into roles."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import RoleSpec
from scrimmage.games.adapters.base import Agent, Frame
from scrimmage.games.extra_columns import read_columns
from scrimmage.games.native_spaces import MASK_KEY, read_action_space, read_obs_space

DEFAULT_ROLE = "default"


class Roster:
    """An agent's role is the first whose patterns match its name, or else that of the agents with equal spaces."""

    def __init__(self, seats: Mapping[Agent, RoleSpec], patterns: Mapping[str, Sequence[str]]) -> None:
        self._patterns = patterns
        self.roles: dict[str, RoleSpec] = {}
        self._role_of: dict[Agent, str] = {}
        groups: dict[object, list[Agent]] = {}
        for agent, seat in seats.items():
            groups.setdefault(self._named_role(agent) or (seat.obs, seat.action), []).append(agent)
        for key, agents in groups.items():
            name = key if isinstance(key, str) else DEFAULT_ROLE if len(groups) == 1 else self._new_name(agents)
            first = seats[agents[0]]
            self.roles[name] = replace(first, masked=any(seats[agent].masked for agent in agents))
            for agent in agents:
                self._admit(agent, seats[agent], name)
        for name in patterns.keys() - self.roles.keys():
            raise UserError(
                f"roles.{name}.agents matches none of the game's agents: {', '.join(map(str, seats))}. "
                'Use these names, or patterns such as "blue-*".'
            )

    def knows(self, agent: Agent) -> bool:
        return agent in self._role_of

    def role_of(self, agent: Agent) -> str:
        return self._role_of[agent]

    def add(self, agent: Agent, seat: RoleSpec) -> None:
        """Take in an agent that the first episode did not have."""
        fitting = [name for name, role in self.roles.items() if role.fits(seat)]
        fitting.sort(key=lambda name: name in self._patterns)
        self._admit(agent, seat, self._named_role(agent) or next(iter(fitting or self.roles)))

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
        name = family(agents[0])
        is_usable = name and name not in self.roles and name not in self._patterns
        return name if is_usable and all(family(agent) == name for agent in agents) else str(agents[0])


def family(agent: Agent) -> str:
    """The name without its number: "blue" for "blue-0"."""
    return re.sub(r"[-_ ]?\d+$", "", str(agent))


def read_seat(agent: Agent, spaces: tuple[Any, Any], frame: Frame) -> RoleSpec:
    """One agent's spaces. An agent that is absent from the frame is judged by one that is there."""
    example = frame.obs[agent] if agent in frame.obs else next(iter(frame.obs.values()), None)
    try:
        obs, action = read_obs_space(spaces[0], example), read_action_space(spaces[1])
    except UserError as error:
        raise UserError(f"Seat {agent!r}: {error}") from None
    has_mask = bool(frame.masks) or (isinstance(example, Mapping) and MASK_KEY in example)
    return RoleSpec(obs, action, has_mask and action.kind == "discrete", read_columns(agent, frame))
