"""Which keys name code, players and files follows from the models."""

from pathlib import Path

from scrimmage.checkpoints.named import code_in_config, convert_config
from scrimmage.config.layers import combine, flattened

GAME = "game.rocket_league"
HERE = Path.cwd().as_posix()
CODE = f"{HERE}/mine.py:f"
# Each key as it is written, and as `code_in_config` calls it.
NAMING_CODE = {
    **{key: key for key in ("policy.module", "warm_start.inputs", "tune.opponent", "evaluation.opponents.a")},
    **{f"{GAME}.{key}": f"{GAME}.{key}" for key in ("actions", "columns.a", "originals.env", "rewards.a.function")},
    f"{GAME}.observation.function": f"{GAME}.observation",
    f"{GAME}.endings.a": f"{GAME}.endings.a",
    "league.opponents.a": "league.opponents.a",
    "roles.kwargs.policy.module": "roles.kwargs.policy.module",
    "roles.kwargs.learner.novelty.behavior": "roles.kwargs.learner.novelty.behavior",
    f"stages.a.set.{GAME}.statistics.a": f"stages.a.set.{GAME}.statistics.a",
}
PATHS = {"warm_start.bot": f"{HERE}/run", f"{GAME}.starts.replay.file": f"{HERE}/a:b.npy"}
PLAIN = {"wandb.name": CODE, "coordinator.address": "host:6379", "policy.kwargs.a.b": CODE, "stages.a.metric": "a:b"}
OTHERS = {"roles.kwargs.learner.kind": "es", "stages.a.above": 0, "callbacks": [CODE]}


def full_config():
    return combine([], dict.fromkeys(NAMING_CODE, CODE) | PATHS | PLAIN | OTHERS).model_dump(mode="json")


def test_code_is_found_under_every_key_that_names_it_and_nowhere_else():
    assert code_in_config(full_config()) == dict.fromkeys([*NAMING_CODE.values(), "callbacks.0"], CODE)


def test_every_path_is_converted_and_plain_text_is_not():
    converted = convert_config(full_config(), lambda path: path.replace(HERE, "."))
    assert set(code_in_config(converted).values()) == {"./mine.py:f"}
    assert {key for key, value in flattened(converted) if HERE in str(value)} == {"wandb.name", "policy.kwargs.a.b"}


def test_a_key_that_nobody_has_marked_cannot_escape():
    values = {"learner": {"a_later_key": ["/a/mine.py:f"]}, "game": {"gymnasium": "mine:Game-v0"}}
    assert code_in_config(values) == {"learner.a_later_key.0": "/a/mine.py:f", "game.gymnasium": "mine:Game-v0"}
    assert convert_config(values, lambda path: f".{path}")["learner"] == {"a_later_key": ["./a/mine.py:f"]}
