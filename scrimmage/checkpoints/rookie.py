"""Where to find `rookie`, the trained bot that comes with Scrimmage. It is a checkpoint with only the policy."""

from pathlib import Path

from scrimmage.games.built_in import TRAINED_PLAYERS

ROOKIE = "rookie"
BUILT_IN_ROOKIE = "@rookie"  # as a saved config spells it, which means the same in any working directory
NOT_A_RUN = "rookie is the bot that comes with Scrimmage, and no run. To train on from it: scrimmage init --game rookie"
FOLDER = TRAINED_PLAYERS / ROOKIE


def means_rookie(name: str | Path, located: Path | None = None) -> bool:
    """A run or a checkpoint of the user's own by that name comes first. `located` is where that would be."""
    if str(name) == BUILT_IN_ROOKIE:
        return True
    if str(name).lower() != ROOKIE:
        return False
    own = located or Path(name)
    return not (own / "checkpoints").is_dir() and not (own / "manifest.json").is_file()
