"""What import-linter cannot see: imports for types and by name, and what a process really loads."""

import ast
import json
import subprocess
import sys

from scrimmage.rocket_league.runtime.modules import PACKAGE, files_of_a_bot
from scrimmage.usercode.sources import imported_names
from tests.support import ROOT


def test_below_rocket_league_only_its_table_of_names_and_the_migrations_name_its_modules():
    rooms_below = {path.name for path in PACKAGE.iterdir() if path.is_dir()} - {"cli", "jobs", "rocket_league"}
    files = [file for room in rooms_below for file in (PACKAGE / room).rglob("*.py") if "migrations" not in file.parts]
    naming = [file for file in files if "scrimmage.rocket_league" in file.read_text("utf-8")]
    assert naming == [PACKAGE / "games" / "built_in.py"]


def test_an_exported_bots_modules_import_only_one_another():
    files = set(files_of_a_bot())
    missing = set()
    for file in files - {PACKAGE / "rocket_league" / "__init__.py"}:  # whose `load_bot` is not for an exported bot
        names = {name for _, name in imported_names(file.read_bytes())}
        for name in names | {name.rpartition(".")[0] for name in names}:  # the last part may be a name in a module
            module = ROOT / f"{name.replace('.', '/')}.py"
            if name.startswith("scrimmage.") and module.is_file() and module not in files:
                missing.add(f"{file.name} imports {name}")
    # These are imported only for types, or for a game that asks for a device or for Warp, which a bot never does.
    assert missing == {
        "arrays.py imports scrimmage.devices.transfers",
        "prediction.py imports scrimmage.rocket_league.physics.warp_simulator",
        "spaces.py imports scrimmage.core.mirrors",
    }


def test_the_coordinators_reach_into_no_part_of_the_controller():
    allowed = {"spec", "games", "steps", "is_replaying", "commands", "answer_order", "keep_states"}
    allowed |= {"play", "count_steps"}  # of a vector game
    used = set()
    for file in (ROOT / "scrimmage" / "coordinators").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("controller"):
                used.add(node.attr)
    assert "commands" in used and used <= allowed


def loaded_by(code, *arguments):
    code += "\nimport json, sys\nprint(json.dumps(list(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(json.loads(done.stdout.splitlines()[-1]))


def test_another_game_trains_without_a_simulator_and_without_torchs_compiler(run):
    code = """
import sys, scrimmage
scrimmage.train("cartpole", sys.argv[1], {"total_steps": 200, "coordinator.workers": 0})
"""
    assert loaded_by(code, run) & {"torch", "warp", "RocketSim", "torch._dynamo", "sympy"} == {"torch"}


def test_the_built_in_game_plays_without_torch():
    code = """
from scrimmage.config.layers import combine, read_layer
combine([read_layer("rocket_1v1_league")], {"game.rocket_league.simulator": "rocketsim"}).recipe.probe()
"""
    assert loaded_by(code) & {"torch", "warp", "RocketSim"} == {"RocketSim"}
