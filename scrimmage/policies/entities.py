"""Where an observation holds its entities: the cars, say, of which there may be more or fewer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.spaces import ObsSpace, Part
from scrimmage.core.state import Array
from scrimmage.policies.config import EntityGroup
from scrimmage.policies.statistics import Moments, RunningMoments

WHOLE_OBSERVATION = "obs"


class Group(NamedTuple):
    """Entities of one kind, as numbers of columns of the flattened observation."""

    columns: Array  # [slots, entity size]
    present: Array  # [slots, n]: a slot is padding if all of these are 0


class EntityLayout:
    """An observation's groups of entities, and its `own` columns, which are all the rest."""

    def __init__(self, space: ObsSpace, groups: list[EntityGroup]) -> None:
        self._space = space
        self._named = groups
        self.groups = [_find(space, group) for group in groups]
        in_entities = np.concatenate([group.columns.ravel() for group in self.groups])
        if len(set(in_entities.tolist())) < len(in_entities):
            raise UserError("policy.attention.entities names some observations twice. Keep its groups apart.")
        in_masks = np.concatenate([group.present.ravel() for group in self.groups])
        self.own = np.setdiff1d(np.arange(space.size), np.concatenate([in_entities, in_masks]))

    def share_between_slots(self, moments: Moments, so_far: RunningMoments) -> Moments:
        """A group's slots share their moments, or the order would matter. An empty group keeps those that it has."""
        rows, mean, variance = (array.copy() for array in moments)
        for group in self.groups:
            pooled = moments.pooled(group.columns)
            mean[group.columns] = np.where(pooled.rows > 0, pooled.mean, so_far.mean[group.columns])
            variance[group.columns] = np.where(pooled.rows > 0, pooled.variance, so_far.variance[group.columns])
        return Moments(rows, mean, variance)

    def counterparts(self, space: ObsSpace) -> Array | None:
        """For each column of another space, one of ours of the same meaning. None if more than the slots differ."""
        try:
            other = EntityLayout(space, self._named)
        except UserError:
            return None
        if other._without_slots() != self._without_slots():
            return None
        counterparts = np.zeros(space.size, np.intp)
        counterparts[other.own] = self.own
        for ours, theirs in zip(self.groups, other.groups, strict=True):
            counterparts[theirs.present] = ours.present[0]
            counterparts[theirs.columns] = ours.columns[0]
        return counterparts

    def space_of(self, shapes: list[tuple[int, ...]]) -> ObsSpace:
        """The space that one observation with parts of these shapes has, if they differ from ours in slots alone."""
        parts = [
            part if part.takes(shape) else replace(part, shape=shape)
            for part, shape in zip(self._space.parts, shapes, strict=True)
        ]
        space = ObsSpace(tuple(parts))
        return self._space if self.counterparts(space) is None else space

    def _without_slots(self) -> object:
        parts = [(part.path, len(part.shape)) for part in self._space.parts]
        # A count says where one group ends, which is true only of a vector of this very length.
        counted = [_part_named(self._space, group.part)[0].size for group in self._named if group.count]
        return parts, counted, len(self.own), [group.columns.shape[1] for group in self.groups]


def _find(space: ObsSpace, group: EntityGroup) -> Group:
    part, columns = _part_named(space, group.part)
    if group.size is None:
        if len(part.shape) != 2 or part.categories:
            raise UserError(
                f"policy.attention.entities names {group.part}, whose shape is {part.shape}, not (slots, size). "
                "For entities inside a vector, write { start = ..., size = ... }."
            )
        columns = columns.reshape(part.shape)
    else:
        room = len(columns) - group.start
        slots = group.count or room // group.size
        fits = slots * group.size <= room if group.count else slots * group.size == room
        if not (fits and slots > 0):
            raise UserError(
                f"policy.attention.entities has entities of size {group.size} from {group.start} on, which do not "
                f"fit the {len(columns)} entries of {group.part}. Correct start, size or count."
            )
        columns = columns[group.start :][: slots * group.size].reshape(slots, group.size)
    return Group(columns, _flags_of_presence(space, group.present, columns))


def _flags_of_presence(space: ObsSpace, present: str | int | None, columns: Array) -> Array:
    slots, size = columns.shape
    if present is None:
        return columns
    if isinstance(present, int):
        if not 0 <= present < size:
            raise UserError(f"policy.attention.entities has present = {present}. Use an entry from 0 to {size - 1}.")
        return columns[:, [present]]
    _, flags = _part_named(space, present)
    if len(flags) != slots:
        raise UserError(
            f"policy.attention.entities has present = {present!r}, which has {len(flags)} entries. "
            f"Name a part with one for each of the {slots} slots."
        )
    return flags[:, None]


def _part_named(space: ObsSpace, name: str) -> tuple[Part, Array]:
    """The part, and its columns."""
    start = 0
    for part in space.parts:
        if (part.name or WHOLE_OBSERVATION) == name:
            return part, np.arange(start, start + part.size)
        start += part.size
    names = [part.name or WHOLE_OBSERVATION for part in space.parts]
    raise UserError(
        f"policy.attention.entities names {name!r}, which the observation lacks. {suggestion(name, names)} "
        "If a warm start has handed that key down, set policy.attention = false."
    )
