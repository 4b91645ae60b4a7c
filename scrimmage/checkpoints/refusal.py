"""The message for a run that is not trusted. It shows all the code that --trust would allow."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrimmage.checkpoints.named import code_in_config
from scrimmage.checkpoints.snapshots import SnapshotStore
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.usercode.references import file_of

if TYPE_CHECKING:
    from scrimmage.checkpoints.format import Checkpoint

_KEYS_THAT_NAME_CODE = ("module", "function", "inputs")  # of a saved network, view or teacher


def code_in_state(state: Any, path: str) -> dict[str, str]:
    """The references to code in a saved state, and the files whose text it holds, by their place in it."""
    names = {}
    for place, table in _tables_in(state, path):
        for key in _KEYS_THAT_NAME_CODE:
            if isinstance(table.get(key), str) and ":" in table[key]:
                names[f"{place}.{key}"] = table[key]
        if _is_kept_text(table):
            names[place] = str(table["entry"])
    return names


def refusal(names: Mapping[str, str], run_dir: Path, checkpoint: "Checkpoint | None", *, is_edited: bool) -> UserError:
    """The error for untrusted `names`. With `is_edited`, the checkpoint is trusted and config.toml is not."""
    lines = []
    if is_edited:
        file = run_dir / "config.toml"
        lines.append(f"{file} has been edited to name this code, which can do anything that you can:")
    else:
        states = list(_saved_states(run_dir, checkpoint))
        names = _with_all_names(names, checkpoint, states)
        lines += _hidden_texts(states, names.values())
        is_signed = checkpoint is not None and checkpoint.manifest.signature is not None
        whose = "was not saved by you on this machine" if is_signed else "has no signature that says who made it"
        lines.append(f"The run {run_dir} {whose}. It names this code, which can do anything that you can:")
    lines += [f"  {key} = {reference}" for key, reference in names.items()]
    to_read = ["Read that and what it imports"]
    if not is_edited and (run_dir / "code").is_dir():
        to_read.append("the copies in the run's code/ folder")
    if lines[0].startswith("---"):
        to_read.append("the text above")
    lines.append(f"{', and '.join(to_read)}. If you trust it, add --trust (in Python, trust=True). Once is enough.")
    return UserError("\n".join(map(_printable, lines)))


def _with_all_names(names: Mapping[str, str], checkpoint: "Checkpoint | None", states: list[Any]) -> dict[str, str]:
    """`names`, and all other code of the run, since --trust covers that too. Each reference is listed once."""
    if checkpoint is None:
        return dict(names)
    in_config = code_in_config(checkpoint.config)
    more = [*names.items(), *in_config.items()]
    for state in states:
        for key, reference in code_in_state(state, "saved").items():
            file, _, name = reference.rpartition(":")
            more.append((key, f"{checkpoint.locator(file)}:{name}" if file_of(reference) else reference))
    listed = {key: reference for key, reference in in_config.items() if reference in names.values()}
    for key, reference in more:
        if (key in names or ":" in reference) and reference not in listed.values():
            listed[f"{key} ({len(listed) + 1})" if key in listed else key] = reference
    return listed


def _hidden_texts(states: list[Any], references: Iterable[str]) -> list[str]:
    """Lines that show each copy of a user's file, in a saved network or view, that differs from the file."""
    named_files = [file for file in map(file_of, references) if file is not None]
    texts: dict[tuple[str, str], None] = {}
    for _, table in _tables_in(states, ""):
        if _is_kept_text(table):
            entry = str(table["entry"])
            roots = [file.parents[entry.count("/")] for file in named_files if file.as_posix().endswith(f"/{entry}")]
            for name, text in table["files"].items():
                if not any(_has_text(root / name, str(text)) for root in roots):
                    texts[name, str(text)] = None
    lines = []
    for name, text in texts:
        lines.append(f"--- The run holds this text of {name}, and would run it in place of the file:")
        lines += [f"| {line}" for line in re.split(r"\r\n|\r|\n", text.rstrip())]
    return lines


def _is_kept_text(table: State) -> bool:
    return "entry" in table and isinstance(table.get("files"), dict)


def _has_text(file: Path, text: str) -> bool:
    with suppress(OSError, ValueError):
        return file.is_file() and file.read_bytes() == text.encode(errors="surrogateescape")
    return False


def _saved_states(run_dir: Path, checkpoint: "Checkpoint | None") -> Iterator[Any]:
    """The parts of all the run's checkpoints, and its snapshots."""
    if checkpoint is None:
        return
    for file in sorted({*checkpoint.path.glob("*.json"), *run_dir.glob("checkpoints/*/*.json")}):
        with suppress(OSError, ValueError):  # such a part cannot be loaded either
            yield json.loads(file.read_bytes())
    snapshots = SnapshotStore(run_dir)
    yield from map(snapshots.read, sorted(snapshots.names()))


def _tables_in(node: Any, path: str) -> Iterator[tuple[str, State]]:
    if isinstance(node, dict):
        yield path, node
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _tables_in(child, f"{path}.{key}")


def _printable(line: str) -> str:
    """Escape control characters, so that a stranger's text cannot hide a part of itself."""
    return "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in line)
