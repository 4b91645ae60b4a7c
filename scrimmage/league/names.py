"""Short names for runs and players, which tell them apart."""

from collections.abc import Sequence
from pathlib import Path

from scrimmage.checkpoints.store import is_checkpoint


def display_names(players: Sequence[str | Path]) -> list[str]:
    """A run is named by its folder, with enough parent folders to be unique; a checkpoint by its run and steps."""
    parts = [_parts(player) for player in players]
    for depth in range(1, max(map(len, parts)) + 1):
        names = ["/".join(own[-depth:]) for own in parts]
        if len(set(names)) == len(set(parts)):
            break
    if len(set(names)) == len(names):
        return names
    return [f"{name} #{number}" for number, name in enumerate(names, 1)]


def _parts(player: str | Path) -> tuple[str, ...]:
    if not Path(player).exists():  # a ready player or a script
        return Path(player).parts
    path = Path(player).resolve()
    steps = path.name.partition("-")[0]
    if is_checkpoint(path) and steps.isdecimal() and path.parent.name in ("checkpoints", "set_aside"):
        run = path.parents[1]
        return (*run.parent.parts[1:], f"{run.name} at {int(steps):,}")
    return path.parts[1:]
