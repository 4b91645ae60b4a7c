"""The RLBot folder starts by its own command, with no venv active, and describes itself to RLBot and the botpack."""

import io
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from PIL import Image

from scrimmage.rocket_league.physics.rocketsim_library import meshes_folder
from scrimmage.rocket_league.runtime.rlbot_start import unmet
from tests.porting import rlbot_server
from tests.rocket_league.support import skip_trials
from tests.support import command

AWKWARD = "Zoë's $bot & 100% (v2)"


def export(player, folder):
    assert command("export", player, "--rlbot", "--out", folder) == 0
    return folder


@pytest.mark.windows
@pytest.mark.slow
def test_veteran_starts_through_the_shell_and_answers_every_packet(tmp_path):
    folder = export("veteran", tmp_path / "first").rename(tmp_path / AWKWARD)
    # As in the folder's own environment, the collision meshes are at a path that is not ASCII.
    shutil.copytree(meshes_folder().parents[2], folder / "code" / "rlgym", ignore=shutil.ignore_patterns("*.pyc"))
    with rlbot_server.started(folder) as bot:
        result = rlbot_server.match(bot.ask, seconds=4)
    assert len(bot.waits) == result["packets"] > 480 and result["touches"]
    assert not (folder / "bot-env").exists()


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="making a venv takes a minute under Wine")
def test_on_another_pc_two_cars_that_start_at_once_install_the_packages_once(tmp_path, monkeypatch):
    skip_trials(monkeypatch)
    folder = export("rookie", tmp_path / AWKWARD)
    with zipfile.ZipFile(tmp_path / "needed-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("needed.py", "WORD = 'started'")
        wheel.writestr("needed-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: needed\nVersion: 1\n")
        wheel.writestr("needed-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("needed-1.dist-info/RECORD", "")
    (folder / "requirements.txt").write_text("needed==1\n")
    (folder / "bot.py").write_text("import needed; print(needed.WORD)")
    (folder / "python.txt").write_text("/the/senders/python\n")
    (folder / "bot-env" / "bin").mkdir(parents=True)
    (folder / "bot-env" / "bin" / "python").symlink_to("/the/senders/python")
    (folder / "bot-env" / "installed.txt").write_text("needed==1\n")
    environment = rlbot_server.without_a_venv() | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    environment["PATH"] = f"{sys.base_prefix}/bin:{environment['PATH']}"

    shell = rlbot_server.settings_of(folder)["run_command_linux"]
    options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    cars = [subprocess.Popen(shell, shell=True, **options) for _ in range(2)]
    said = "".join(car.communicate()[0] for car in cars)
    assert (said.count("started"), said.count("Installing")) == (2, 1), said


@pytest.mark.skipif(os.name == "nt", reason="Windows finds py.exe without PATH")
def test_with_no_python_it_says_which_it_needs(tmp_path, monkeypatch):
    skip_trials(monkeypatch)
    folder = export("rookie", tmp_path / "bot")
    (folder / "python.txt").unlink()
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    done = subprocess.run(["/bin/sh", folder / "run_bot.sh"], env={"PATH": tmp_path}, capture_output=True, text=True)
    assert done.returncode == 1 and "needs Python 3.11 or 3.12" in done.stderr


def test_the_export_names_the_packages_that_this_python_lacks(tmp_path, monkeypatch, capfd):
    skip_trials(monkeypatch)
    export("rookie", tmp_path)
    assert "lacks" not in capfd.readouterr().err
    (tmp_path / "requirements.txt").write_text("not-installed>=1\n")
    export("rookie", tmp_path)
    assert "lacks not-installed>=1." in " ".join(capfd.readouterr().err.split())


def test_a_requirement_is_unmet_by_name_by_version_and_by_extra():
    met = ["numpy  # a comment", "rlgym[rl-sim]", "absent; python_version < '3'", "# absent", ""]
    lacking = ["absent", "numpy<1", "rlgym[rl-rlviser]", "-r more.txt"]
    assert unmet("\n".join(met + lacking).encode()) == lacking


def test_it_has_what_the_botpack_asks_for(tmp_path, monkeypatch):
    skip_trials(monkeypatch)
    folder = export("rookie", tmp_path / AWKWARD)
    config = tomllib.loads((folder / "bot.toml").read_text("utf-8"))
    assert config["settings"]["name"] == AWKWARD and config["details"]["tags"] == ["1v1"]
    assert all(config["details"][key] for key in ("description", "fun_fact", "source_link", "developer", "language"))
    logo = Image.open(io.BytesIO((folder / config["settings"]["logo_file"]).read_bytes()))
    assert logo.size == (256, 256) and len(logo.convert("RGB").getcolors()) == 2
    (build,) = tomllib.loads((folder / "bob.toml").read_text())["config"]
    assert build["bot_configs"] == ["bot.toml"] and build["builder_config"]["builder_type"] == "pyinstaller"
    compile((folder / build["builder_config"]["entry_file"]).read_bytes(), "bot.spec", "exec")


def test_different_bots_have_different_ids(tmp_path, monkeypatch):
    skip_trials(monkeypatch)

    def id_of(player, folder):
        return rlbot_server.settings_of(export(player, tmp_path / folder / "my_bot"))["agent_id"]

    first = id_of("rookie", "v1")
    assert id_of("rookie", "v1") == first != id_of("rookie", "v2")
    assert id_of("veteran", "v1") != first  # which a copy of the folder may still have
