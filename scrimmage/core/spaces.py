"""A game's observation and action spaces, as plain data that can be stored with a policy."""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from scrimmage.core.columns import Column, Layout
from scrimmage.core.state import Array, State

if TYPE_CHECKING:  # an exported bot has this file, and no pydantic
    from scrimmage.core.mirrors import Mirror

Rows = TypeVar("Rows", bound=Any)


@dataclass(frozen=True)
class Part:
    """One leaf of an observation, found by following `path` through its dicts and tuples."""

    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    categories: tuple[tuple[int, int], ...] = ()  # (first value, count) of each entry that is one-hot encoded
    # For a part of uint8: its upper bound. A policy that was trained on such values as floats fits it too.
    uint8_high: int = field(default=0, compare=False)

    @cached_property
    def size(self) -> int:
        return sum(count for _, count in self.categories) or math.prod(self.shape)

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    def pick(self, observation: Any, dtype: str = "float32") -> Array:
        for key in self.path:
            observation = observation[key]
        is_ready = isinstance(observation, np.ndarray) and observation.dtype == dtype
        return np.asarray(observation, dtype=dtype if is_ready else np.float32)

    def takes(self, shape: tuple[int, ...]) -> bool:
        """Whether values of this shape are the part's. They may come flat, but not with their axes in another order."""
        given = [length for length in shape if length != 1]
        wanted = [length for length in self.shape if length != 1]
        either_is_flat = len(given) <= 1 or len(wanted) <= 1
        return given == wanted or (either_is_flat and math.prod(given) == math.prod(wanted))

    def encode(self, values: Array) -> Array:
        """[rows, entries] -> [rows, size]"""
        if not self.categories:
            return values
        blocks = [values[:, [i]] == np.arange(first, first + count) for i, (first, count) in enumerate(self.categories)]
        if not all(block.any(axis=1).all() for block in blocks):
            raise ValueError(f"{values.tolist()} is outside the discrete range (first, count) {self.categories}")
        return np.concatenate(blocks, axis=1, dtype=np.float32)


@dataclass(frozen=True)
class ObsSpace:
    """The layout of an observation once it is flattened to one row."""

    parts: tuple[Part, ...]

    @classmethod
    def vector(cls, size: int) -> "ObsSpace":
        return cls((Part((), (size,)),))

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @cached_property
    def dtype(self) -> str:
        """The type of a flattened row: uint8 if every part is uint8, or else float32."""
        return "uint8" if all(part.uint8_high for part in self.parts) else "float32"

    @cached_property
    def is_array(self) -> bool:
        return len(self.parts) == 1 and not self.parts[0].path and not self.parts[0].categories

    @property
    def is_vector(self) -> bool:
        return self.is_array and len(self.parts[0].shape) == 1

    def with_part(self, name: str, size: int) -> "ObsSpace":
        """This layout, with a vector after it."""
        return ObsSpace((*self.parts, Part((name,), (size,))))

    def flatten(self, observation: Any, dtype: str = "float32") -> Array:
        """One observation -> [size], in float32 or in the space's `dtype`. Raises ValueError if it does not fit."""
        pieces = []
        for part in self.parts:
            label = f"part {part.name!r}" if part.path else "it"
            try:
                values = part.pick(observation, dtype)
            except (LookupError, TypeError, ValueError) as error:
                raise ValueError(f"{label} is missing or is not numbers ({error!r})") from None
            if not part.takes(values.shape):
                raise ValueError(f"{label} has shape {values.shape}, and the space says {part.shape}")
            if values.dtype != dtype:
                values = _as_bytes(values, label)
            pieces.append(part.encode(values.reshape(1, -1))[0])
        return np.concatenate(pieces)

    def view(self, rows: Rows) -> dict[str, Rows]:
        """The parts of flattened rows (an array or a tensor), by name, each in its own shape."""
        views, start = {}, 0
        for part in self.parts:
            shape = (part.size,) if part.categories else part.shape
            views[part.name] = rows[..., start : start + part.size].reshape(*rows.shape[:-1], *shape)
            start += part.size
        return views

    def __str__(self) -> str:
        names = f" ({', '.join(part.name for part in self.parts)})" if self.parts[0].path else ""
        return f"{self.size} observations{names}"


def _as_bytes(values: Array, label: str) -> Array:
    is_byte = (values >= 0) & (values <= 255) & (values == np.round(values))
    if not is_byte.all():
        raise ValueError(f"{label} has the value {values[~is_byte][0]:g}, and the space says uint8")
    return values.astype(np.uint8)


@dataclass(frozen=True)
class ActionSpace:
    """Inside Scrimmage an action is a row of `width` numbers: indices from 0, or unclipped floats."""

    kind: Literal["discrete", "multi_discrete", "multi_binary", "continuous"]
    shape: tuple[int, ...]  # as the game takes it
    choices: tuple[int, ...] = ()  # per entry, for the two discrete kinds
    low: tuple[float, ...] = ()  # per entry: the lower bound, or the first choice
    high: tuple[float, ...] = ()
    native_dtype: str = field(default="", compare=False)  # what the game's own space asks for, if it says

    @classmethod
    def discrete(cls, count: int, first: int = 0) -> "ActionSpace":
        return cls("discrete", (), (count,), (first,))

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> type[np.number[Any]]:
        return np.float32 if self.kind == "continuous" else np.int32

    @property
    def is_bounded(self) -> bool:
        return all(abs(bound) < 1e30 for bound in (*self.low, *self.high))

    @property
    def starting_point(self) -> Array:
        """The initial mean of continuous actions, [width]: 0, or at least 1 inside an entry's only bound."""
        low = np.array(self.low)
        high = np.array(self.high)
        has_range = high - low < 1e30
        point: Array = np.where(has_range, 0, np.clip(0, low + 1, high - 1))
        return point

    def to_game(self, actions: Array) -> Array:
        """[..., width] -> a new array [..., *shape] of values that the game accepts."""
        values: Array
        if self.kind == "continuous":
            values = np.clip(actions, self.low, self.high).astype(self.native_dtype or np.float32)
        elif self.kind == "multi_binary":
            values = actions.astype(self.native_dtype or np.int8)
        else:
            values = (actions + np.array(self.low, dtype=np.int64)).astype(self.native_dtype or np.int64, copy=False)
        return np.reshape(values, (*actions.shape[:-1], *self.shape))

    def allows_an_action(self, masks: Array) -> Array:
        """[rows, sum(choices)] -> [rows]: whether each mask leaves a legal value for every choice."""
        firsts = np.cumsum([0, *self.choices[:-1]])
        allows: Array = np.logical_or.reduceat(masks, firsts, axis=1).all(axis=1)
        return allows

    def __str__(self) -> str:
        size = "x".join(map(str, self.choices)) or self.width
        bounds = f" from {list(self.low)} to {list(self.high)}" if self.high else ""
        return f"{size} {self.kind.replace('_', '-')} actions{bounds}"


@dataclass(frozen=True)
class RoleSpec:
    """The spaces and columns that all seats of a role share."""

    obs: ObsSpace
    action: ActionSpace
    masked: bool = False
    extra_columns: Layout = field(default_factory=dict, hash=False)  # the game's own
    mirror: "Mirror | None" = field(default=None, compare=False)

    @property
    def columns(self) -> Layout:
        """What the game gives for each seat. A mask is true where an action is legal, and may have no entries."""
        return {
            "obs": Column((self.obs.size,), self.obs.dtype),
            "mask": Column((self.mask_width,), "bool", default=True),
            **self.extra_columns,
        }

    @property
    def mask_width(self) -> int:
        return sum(self.action.choices) if self.masked else 0

    def fits(self, other: "RoleSpec") -> bool:
        """Whether one policy can play both."""
        return self.obs == other.obs and self.action == other.action

    def to_json(self) -> State:
        """What a saved policy needs to play this role."""
        obs = asdict(self.obs)
        for part in obs["parts"]:
            if not part["uint8_high"]:
                del part["uint8_high"]
        return {"obs": obs, "action": asdict(self.action), "masked": self.masked}

    @classmethod
    def from_json(cls, data: State) -> "RoleSpec":
        parts = tuple(Part(**_with_tuples(part)) for part in data["obs"]["parts"])
        return cls(ObsSpace(parts), ActionSpace(**_with_tuples(data["action"])), data["masked"])

    def __str__(self) -> str:
        return f"{self.obs} and {self.action}"


def _with_tuples(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _with_tuples(value) for key, value in data.items()}
    return tuple(map(_with_tuples, data)) if isinstance(data, list | tuple) else data


@dataclass(frozen=True)
class GameSpec:
    """A game's roles, seats and teams. It is known before any game is played."""

    roles: dict[str, RoleSpec]
    max_seats: int  # in one game, over all roles
    teams: int
    knows_winner: bool = False  # if not, the team with the higher return wins
    has_lone_teams: bool = False  # some episodes have one team only, which then shows at their reset
    # Players with views of their own, by their actors' names. Their rows and actions go under those names too.
    guests: dict[str, RoleSpec] = field(default_factory=dict)
    saves_state: bool = False  # its batch has `state_dict` and `load_state_dict`, so a resume replays no episode
    vector_games: int = 0  # the `num_envs` of a user's vector env; 0 for any other game

    @property
    def views(self) -> dict[str, RoleSpec]:
        """The roles and the guests: every key that a tick's rows can be grouped under."""
        return self.roles | self.guests
