"""The file in which a run keeps its results on the ladder."""

import json
import logging
from pathlib import Path

from scrimmage.core.state import State

log = logging.getLogger(__name__)

LADDER_FILE = "ladder.json"
_KEYS = {"opponent", "player", "teams", "steps", "matches", "wins", "losses", "goal_share", "intervals"}


def read_ladder(run: Path) -> list[State]:
    """Its rungs, from the easiest to the hardest."""
    try:
        rungs: list[State] = json.loads((run / LADDER_FILE).read_bytes())
        if all(rung.keys() >= _KEYS for rung in rungs):
            return sorted(rungs, key=lambda rung: rung["goal_share"], reverse=True)
    except FileNotFoundError:
        return []
    except (ValueError, TypeError, AttributeError):
        pass
    log.warning("%s is damaged, so its results are left out. `scrimmage ladder` writes it anew.", run / LADDER_FILE)
    return []
