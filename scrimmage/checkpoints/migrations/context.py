"""What a migration is given."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from scrimmage.core.state import State

Shapes = Mapping[str, tuple[int, ...]]  # of parameters, by name and in their network's order


class Context(NamedTuple):
    """What a migration may need beside its own part."""

    config: State  # as the run had it when it saved
    read: Callable[[str], State]  # another part, in the format in which it was saved
    trainable: Mapping[str, Shapes]  # by role, if the reader has built the networks to train them


Migration = Callable[[State, Context], None]
