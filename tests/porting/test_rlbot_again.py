"""Exporting into a folder that holds an earlier export."""

import errno
import json
from itertools import count
from pathlib import Path

import pytest
from rlbot.config import load_player_config

from scrimmage.rocket_league.tools import rlbot_writing
from tests.porting.rlbot_server import settings_of
from tests.rocket_league.support import skip_trials
from tests.support import command


@pytest.fixture
def folder(tmp_path, monkeypatch):
    skip_trials(monkeypatch)
    assert export("rookie", tmp_path / "bot") == 0
    return tmp_path / "bot"


def export(player, folder):
    return command("export", player, "--rlbot", "--out", folder)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fail_at(monkeypatch, owner, name, number):
    """That call, and no other, finds the disk full."""
    real, calls = getattr(owner, name), count()

    def failing(*arguments, **options):
        if next(calls) == number:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)


def test_a_full_disk_leaves_the_earlier_export_whole_and_no_new_one(folder, monkeypatch, capfd):
    before = contents(folder.parent)
    monkeypatch.setattr("scrimmage.rocket_league.tools.rlbot_folder.to_onnx", lambda network, with_mask: b"large")
    write = Path.write_bytes

    def with_no_room_for_the_policy(path, data):
        if data == b"large":
            write(path, data[:2])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", with_no_room_for_the_policy)
    assert export("veteran", folder) == export("veteran", folder.parent / "new" / "bot") == 1
    assert contents(folder.parent) == before and "No space left" in capfd.readouterr().err


@pytest.mark.windows
@pytest.mark.parametrize("number", range(4))
def test_a_rename_that_fails_undoes_those_before_it(tmp_path, monkeypatch, number):
    for name in ("first", "last", "stale"):
        (tmp_path / name).write_text("old")
    before = contents(tmp_path)
    fail_at(monkeypatch, rlbot_writing, "replace", number)
    with pytest.raises(OSError, match="No space"):
        rlbot_writing.write_all(tmp_path, dict.fromkeys(["first", "a/b/added", "last"], b"new"), [tmp_path / "stale"])
    assert contents(tmp_path) == before


def test_what_the_user_has_added_or_edited_stays(folder):
    added = ["venv/pyvenv.cfg", "bot-env/installed.txt", "program/bot", "code/table.npy", "code/mine.py"]
    own = [*added, "logo.png", "bot.spec", "bob.toml", "run_bot.sh", "loadout.toml"]
    for name in own:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine")
    config = (folder / "bot.toml").read_text().replace("A user of Scrimmage", "Zoe").replace("sh run_bot.sh", "mine")
    (folder / "bot.toml").write_text(config)
    assert export("veteran", folder) == 0
    assert {(folder / name).read_text() for name in own} == {"mine"}
    config = (folder / "bot.toml").read_text()
    assert '"Zoe"' in config and '"mine"' in config and "4,100,325,376 steps" in config


def test_an_unedited_script_is_replaced_and_the_users_files_are_added_to(folder):
    script = (folder / "bot.py").read_bytes()
    (folder / "bot.py").write_bytes(script.replace(b"\n", b"\r\n"))
    (folder / "bot.toml").write_text('# mine\n[settings]\nname = "Zoë"\nagent_id = "me/zoe"\n', encoding="utf-8")
    (folder / "loadout.toml").write_text((folder / "loadout.toml").read_text().replace("23", "403"))
    (folder / "requirements.txt").write_text("onnxruntime==1.20\nscipy")
    assert export("rookie", folder) == 0
    assert (folder / "bot.py").read_bytes() == script
    player = load_player_config(folder / "bot.toml", 0).variety
    assert (player.name, player.agent_id, player.loadout.car_id) == ("Zoë", "me/zoe", 403)
    assert "# mine" in (folder / "bot.toml").read_text(encoding="utf-8")
    packages = [line.split("=")[0] for line in (folder / "requirements.txt").read_text().split()]
    assert packages == ["onnxruntime", "scipy", "array-api-compat>", "rlgym[rl-sim]", "rocketsim>", "rlbot>"]


def test_a_folder_from_before_the_start_scripts_gets_them_and_an_id_of_its_own(folder):
    now = settings_of(folder)
    (folder / "settings.json").write_text(json.dumps({"agent_id": "scrimmage/bot", "script": "another"}))
    (folder / "requirements.txt").write_text("rlbot>=2.0.0b52,<3\n")
    old = 'agent_id = "scrimmage/bot"\nrun_command = "python bot.py"\nrun_command_linux = "python3 bot.py"\n'
    (folder / "bot.toml").write_text(f"[settings]\n{old}")
    assert export("rookie", folder) == 0
    assert settings_of(folder) == now and "b52" not in (folder / "requirements.txt").read_text()


def test_a_bot_toml_that_cannot_be_read_is_refused(folder, capfd):
    (folder / "bot.toml").write_text('[settings]\nrun_command = "C:\\Users"')
    before = contents(folder)
    assert export("veteran", folder) == 2
    assert contents(folder) == before and "cannot be read" in " ".join(capfd.readouterr().err.split())


def test_an_edited_script_with_an_old_import_is_refused_and_nothing_is_lost(folder, capfd):
    script = (folder / "bot.py").read_text()
    stale = folder / "code" / "scrimmage" / "stale.py"
    stale.touch()
    (folder / "bot.py").write_text(script.replace("rocket_league.runtime", "games.rocket_league"))
    assert export("rookie", folder) == 2
    assert "scrimmage.rocket_league.runtime.rlbot_pilot" in capfd.readouterr().err and stale.exists()

    (folder / "bot.py").write_text(script + "# mine\n")
    assert export("rookie", folder) == 0
    assert (folder / "bot.py").read_text().endswith("# mine\n") and not stale.exists()
