"""Where to find `rookie`, the trained bot that comes with Scrimmage. It is a checkpoint with only the policy."""

from pathlib import Path

ROOKIE = "rookie"
FOLDER = Path(__file__).parents[1] / "bots" / ROOKIE


def means_rookie(name: str | Path, located: Path | None = None) -> bool:
    """A run or a checkpoint of the user's own by that name comes first. `located` is where that would be."""
    if str(name).lower() != ROOKIE:
        return False
    own = located or Path(name)
    return not (own / "checkpoints").is_dir() and not (own / "manifest.json").is_file()
