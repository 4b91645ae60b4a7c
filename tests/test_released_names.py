"""What programs, configs and exported bots of earlier releases name must keep working."""

import ast
import pkgutil

import pytest

import scrimmage
from tests.support import ROOT


@pytest.mark.parametrize(
    "name",
    [
        "scrimmage.spaces:RoleSpec",  # in an exported bot.py, as are the next two
        "scrimmage.games.rocket_league.actions:CONTROLS",
        "scrimmage.games.rocket_league.from_rlgym:ArrayObs",
        "scrimmage.rocket_league:ArenaState",
        "scrimmage.rocket_league:Start",
        "scrimmage.rocket_league:default_obs",
        "scrimmage.games.rocket_league.stock:kickoffs",  # in configs
    ],
)
def test_a_released_module_path_resolves(name):
    assert pkgutil.resolve_name(name)


def test_the_coordinators_reach_into_no_part_of_the_controller():
    allowed = {"spec", "games", "steps", "is_replaying", "commands", "answer_order", "set_present"}
    used = set()
    for file in (ROOT / "scrimmage" / "coordinators").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith(("controller", "_controller")):
                used.add(node.attr)
    assert "commands" in used and used <= allowed


def test_the_public_names_of_the_first_release_are_all_there():
    released = "RLGymLearnController RunConfig ScrimmageError UserError load_policy resume rlgym_learn_config serde_types train"
    assert all(callable(getattr(scrimmage, name)) for name in released.split())
