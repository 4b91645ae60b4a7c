"""What an export keeps of an earlier one: the user's edits, and the files that it has not written itself."""

import json
import re
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.rocket_league.runtime.rlbot_pilot import Pilot
from scrimmage.rocket_league.tools.rlbot_code import Files
from scrimmage.rocket_league.tools.rlbot_config import CAR_IDS, LOADOUT, LOGO, loadout
from scrimmage.rocket_league.tools.rlbot_folder import text_hash


def with_the_users_edits(files: Files, out: Path) -> Files:
    """The files to write. Whatever is as the earlier export wrote it is replaced, and the rest is left alone."""
    earlier = _written_in(out)
    now = json.loads(files["settings.json"])["written"]
    kept = {name for name in now["editable"] if _is_edited(out / name, earlier["editable"].get(name))}
    if "bot.py" in kept:
        _check_can_play(out / "bot.py")
    if (out / LOGO).exists():
        kept.add(LOGO)
    files = {name: data for name, data in files.items() if name not in kept}
    if (out / "bot.toml").is_file():
        files["bot.toml"] = _updated_config(out / "bot.toml", earlier["config"], now["config"])
    if (out / "requirements.txt").is_file():
        text = (out / "requirements.txt").read_bytes()
        files["requirements.txt"] = _updated_requirements(text, earlier["requirements"], now["requirements"])
    return files


def outdated_code(files: Files, out: Path) -> list[Path]:
    """The modules of the earlier export that this one lacks. They could be imported in place of the new ones."""
    code = (out / "code").resolve()
    earlier = [*code.glob("scrimmage/**/*.py"), *((out / name).resolve() for name in _written_in(out)["code"])]
    current = {(out / name).resolve() for name in files}
    return [file for file in earlier if file not in current and file.is_relative_to(code) and file.is_file()]


def _written_in(out: Path) -> State:
    """What the earlier export has noted of its files."""
    try:
        settings = dict(json.loads((out / "settings.json").read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        settings = {}
    commands = {"run_command": "python bot.py", "run_command_linux": "python3 bot.py"}
    of_an_export_with_no_notes = {
        "editable": {"bot.py": settings.get("script")},
        "config": {"settings": {"agent_id": settings.get("agent_id"), **commands}},
        "requirements": ["rlbot>=2.0.0b52,<3"],
        "code": [],
    }
    written: State = settings.get("written", of_an_export_with_no_notes)
    return written


def _is_edited(file: Path, as_written: str | None) -> bool:
    if not file.is_file():
        return False
    unedited = [as_written]
    if as_written is None and file.name == LOADOUT:  # from an export with no notes
        unedited = [text_hash(loadout(hitbox)) for hitbox in CAR_IDS]
    return text_hash(file.read_bytes()) not in unedited


def _check_can_play(script: Path) -> None:
    if Pilot.__module__.encode() not in script.read_bytes():
        raise UserError(
            f"{script} is edited, and does not import Pilot from {Pilot.__module__}, so it cannot play this bot. "
            "Correct its import. Or rename it, export again, and move your edits to the new one."
        )


def _updated_config(file: Path, earlier: State, now: State) -> bytes:
    text = file.read_bytes()
    try:
        document: Any = tomlkit.parse(text.decode("utf-8-sig"))
        for table, values in now.items():
            found = document.setdefault(table, {})
            for key, value in values.items():
                if key not in found or found[key] == earlier.get(table, {}).get(key):
                    found[key] = value
    except (TOMLKitError, UnicodeDecodeError, TypeError) as error:
        raise UserError(f"{file} cannot be read ({error}). Correct it, or delete it to get a new one.") from None
    return tomlkit.dumps(document).encode()


def _updated_requirements(text: bytes, earlier: list[str], now: list[str]) -> bytes:
    """The user's lines, and a new one for each package that none of them names, even in a comment."""
    is_from_powershell = text.startswith(b"\xff\xfe")
    lines = text.decode("utf-16" if is_from_powershell else "utf-8-sig", "replace").splitlines()
    lines = [line for line in lines if line in now or line not in earlier]
    named = set(map(_package_in, lines))
    lines += [line for line in now if _package_in(line) not in named]
    return "".join(f"{line}\n" for line in lines).encode()


def _package_in(line: str) -> str:
    return re.split(r"[^\w.-]", line.strip().lstrip("# "))[0].lower().replace("_", "-")
