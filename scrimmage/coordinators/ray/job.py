"""What a collector is told once, when it starts."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.buffers.recording import Recording
from scrimmage.config.run import RunConfig
from scrimmage.controller.collector import Safeguards
from scrimmage.controller.remote import RemoteCollectors
from scrimmage.core.spaces import GameSpec
from scrimmage.games import built_in
from scrimmage.games.factory import GameRecipe
from scrimmage.usercode.references import pack


class Job(NamedTuple):
    """The game, what to record of it, and the user's own code."""

    recipe_json: str
    spec: GameSpec
    recordings: dict[str, Recording]
    safeguards: Safeguards
    files: dict[str, bytes]  # by their path on the collector
    stand_ins: dict[str, str]  # what each reference to one of those files is called there
    games: int = 1
    seed: int = 0


def describe_job(config: RunConfig, recipe: GameRecipe, spec: GameSpec, collectors: RemoteCollectors) -> Job:
    """All but each collector's own `games` and `seed`."""
    tables = [config.model_dump(mode="json", include={"game", "policy", "league", "warm_start", "stages"})]
    for key in built_in.provided("config").only_for_check:
        (tables[0]["game"][built_in.NAME] or {}).pop(key, None)
    tables += [config.policy_of(role).model_dump() for role in config.roles]
    tables += [network["config"] for network in collectors.league_snapshots() if "code" not in network]
    files: dict[str, bytes] = {}
    stand_ins: dict[str, str] = {}
    for reference in set(_references_in(tables)):
        relative, own_files = pack(reference)
        folder = f"{zlib.crc32(reference.removesuffix(relative).encode()):08x}"  # two folders may use one name
        stand_ins[reference] = f"{folder}/{relative}"
        files |= {f"{folder}/{name}": data for name, data in own_files.items()}
    safeguards = Safeguards(max_failures=config.coordinator.max_failures, outlier_factor=config.game.outlier_factor)
    return Job(recipe.model_dump_json(), spec, collectors.recordings(), safeguards, files, stand_ins)


def _references_in(node: Any) -> Iterator[str]:
    """Each value that names a function in a file, as /path/file.py:name."""
    if isinstance(node, dict):
        yield from _references_in(list(node.values()))
    elif isinstance(node, list):
        for child in node:
            yield from _references_in(child)
    elif isinstance(node, str) and re.fullmatch(r".+\.py:\w+", node) and Path(node.rpartition(":")[0]).is_absolute():
        yield node
