"""The part of a checkpoint that says which stages its run had entered."""

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.core.state import State

PART = "stages"


def entered_by(checkpoint: Checkpoint) -> list[State]:
    """The `name`, the `steps` and the `reason` of each stage that the run had entered."""
    entered: list[State] = checkpoint.read(PART)["entered"] if PART in checkpoint.parts else []
    return entered


def stage_number(entered: list[State], names: list[str]) -> int:
    """The number of the last entered stage that is still among `names`, from 1. It is 0 before the first stage."""
    known = [names.index(each["name"]) + 1 for each in entered if each["name"] in names]
    return known[-1] if known else 0
