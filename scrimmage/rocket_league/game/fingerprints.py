"""Numbers that tell whether a part or a player is still the one that a saved episode was played with."""

import hashlib
import json
from typing import Any

from scrimmage.core.state import State
from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.rocket_league.players.view import View
from scrimmage.usercode.references import text_of


def fingerprint(*values: Any) -> int:
    """A hash of JSON values. It fits an int64, and is never 0."""
    same_numbers = json.loads(json.dumps(values, default=str), parse_int=float)  # 1 may reach a worker as 1.0
    digest = hashlib.sha256(json.dumps(same_numbers, sort_keys=True).encode()).digest()
    return int.from_bytes(digest[:7]) + 1


def of_part(spec: PartSpec, *settings: Any) -> int:
    """The fingerprint of one of the game's own parts, which must have been loaded."""
    return fingerprint(_meaning(spec, text_of(spec.function)), *settings)


def of_saved_view(view: View, *settings: Any) -> int:
    """The fingerprint of a guest's or a teacher's view, which carries its code."""
    parts = [_meaning(spec, view.code.get(spec.function)) for spec in view.parts.values()]
    others = {
        name: value
        for name, value in vars(view).items()
        if name not in ("code", "masks", "scripted_kickoff") and not isinstance(value, PartSpec)
    }
    return fingerprint(parts, others, *settings)


def _meaning(spec: PartSpec, code: State | None) -> list[Any]:
    """What identifies a part. A file counts by its text and not by its path, since runs move."""
    if code is None:
        return [spec.function, spec.kwargs]
    return [spec.function.rpartition(":")[2], spec.kwargs, sorted(code["files"].values())]
