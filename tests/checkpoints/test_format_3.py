"""Runs of Rocket League from format 2, which named other modules and had only RocketSim.

`arrays` has ball_chaser as its teacher and as a script. Its observation is in kept code that imports the old modules.
`stock` plays the env of the preset rocket_stock.
"""

import json
import shutil
import tomllib
from importlib.util import find_spec

import pytest

import scrimmage
from scrimmage.checkpoints import home
from scrimmage.checkpoints.migrations import FORMAT
from scrimmage.checkpoints.migrations.from_2 import MOVED
from scrimmage.checkpoints.snapshots import snapshot_name
from scrimmage.checkpoints.store import CheckpointStore, find_checkpoint
from scrimmage.checkpoints.trust import trusting
from scrimmage.config.layers import Layer, combine
from scrimmage.jobs.inspect import inspect
from scrimmage.league.players import read_teacher
from scrimmage.policies.snapshots import rebuild
from scrimmage.training.run_folder import RunFolder
from scrimmage.training.starting import plan_start
from tests.stored.editing import rewrite
from tests.stored.make import newest
from tests.support import ROOT, answer, command, resume

STORED = ROOT / "tests" / "stored" / "rocket_league_2"
GAME = {"game": {"rocket_league": {"max_seconds": 1}}}


def copy_as_own(case, run):
    """As if this machine had saved it."""
    shutil.copytree(STORED / case, run)
    signature = home.sign(find_checkpoint(run).content_hash)
    rewrite(newest(run), "manifest", lambda manifest: manifest.update(signature=signature))


def simulator_in_file(run):
    return tomllib.loads((run / "config.toml").read_text())["game"]["rocket_league"]["simulator"]


def planned_simulator(run, given=None, overrides=None):
    return plan_start(run, given and Layer(given, run, "given"), overrides).config.game.rocket_league.simulator


@pytest.mark.parametrize("go_on", [scrimmage.resume, lambda run, **keys: scrimmage.train(GAME, run, **keys)])
def test_it_trains_on_in_rocketsim_with_its_teacher_its_opponent_and_its_code(run, caplog, go_on):
    copy_as_own("arrays", run)
    for steps in (200, 300):
        go_on(run, overrides={"total_steps": steps})
        assert find_checkpoint(run).manifest.config["game"]["rocket_league"]["simulator"] == "rocketsim"
        assert simulator_in_file(run) == "rocketsim"
    report = inspect(run)
    assert report["format"] == FORMAT and report["metrics"]["teacher_kl"] > 0
    changed = {line.partition(":")[0] for record in report["changes"] for line in record["changes"]}
    assert changed == {"total_steps", "the code in ../eyes.py"}  # whose imports are new
    assert "simulator" not in caplog.text and caplog.text.count("1 continued, 0 aborted") == 2
    assert "scrimmage.games" not in (run / "config.toml").read_text()


def test_a_stock_env_goes_on_with_no_trust_and_no_change(run):
    shutil.copytree(STORED / "stock", run)
    report = resume(run, {"total_steps": 100})
    assert report["code"] == {"game.factory": "scrimmage.rocket_league.rlgym.stock:kickoffs"}
    assert [record["changes"] for record in report["changes"]] == [["total_steps: 50 -> 100"]]


def test_they_play_each_other_through_their_own_views(tmp_path, capfd):
    for case in ("arrays", "stock"):
        copy_as_own(case, tmp_path / case)
    result = answer(capfd, "eval", tmp_path / "stock", "--vs", tmp_path / "arrays", "--episodes", 2)
    assert result["episodes"] == 2 and result["mean_length"] == 15


def test_only_a_new_run_or_the_users_word_changes_the_simulator(run, tmp_path):
    copy_as_own("arrays", run)
    assert planned_simulator(run, overrides={"game.rocket_league.simulator": "warp"}) == "warp"
    assert planned_simulator(tmp_path / "new", GAME | {"warm_start": {"bot": str(run)}}) == "warp"
    config = (run / "config.toml").rename(tmp_path / "config.toml")
    assert planned_simulator(run) == "rocketsim"

    config.rename(run / "config.toml")
    shutil.rmtree(run / "checkpoints")
    (run / "run_id").unlink()
    overrides = {"game.rocket_league.observation": "default"}  # its code needed the checkpoint
    assert planned_simulator(run, overrides=overrides) == "rocketsim"


def test_a_new_run_states_its_simulator_even_in_a_file_that_was_there(run):
    run.mkdir()
    (run / "config.toml").write_text("[game.rocket_league]  # mine\n")
    RunFolder(run).begin(None, combine([Layer({"game": {"rocket_league": {}}}, run, "new")]))
    assert simulator_in_file(run) == planned_simulator(run) == "warp"
    assert "# mine" in (run / "config.toml").read_text()


def test_a_line_that_is_lost_from_the_file_does_not_change_the_simulator(run):
    copy_as_own("arrays", run)
    old_text = (run / "config.toml").read_text()
    resume(run, {"total_steps": 150})
    (run / "config.toml").write_text(old_text)
    assert planned_simulator(run) == "rocketsim"
    assert plan_start(run, None).config.league.opponents["script"].player.startswith("scrimmage.rocket_league.")


def test_a_shared_snapshot_of_a_yardstick_opens(run):
    copy_as_own("stock", run)
    networks = read_teacher("ball_chaser").networks
    networks["default"]["config"]["module"] = "scrimmage.policies.yardsticks:Chaser"
    name = snapshot_name(networks, 0)
    CheckpointStore(run).snapshots.add_missing({name: networks})
    rewrite(newest(run), "manifest", lambda manifest: manifest.update(snapshots=[name], format=3))
    with trusting(True):
        snapshots = CheckpointStore(run).read_snapshots(find_checkpoint(run))
    assert rebuild(snapshots[name]["default"]).role.obs.size == 172


def test_every_new_path_is_a_module_and_the_changelog_lists_it():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    for module in MOVED.values():
        assert find_spec(module) and module.removeprefix("scrimmage.rocket_league.") in changelog


def test_an_old_path_in_the_users_own_config_points_to_the_changelog(run, capfd):
    old = json.loads((newest(STORED / "stock") / "manifest.json").read_bytes())["config"]["game"]["factory"]
    assert command("train", "rocket_stock", "--run-dir", run, "--set", f"game.factory={old}") == 2
    assert "CHANGELOG.md" in capfd.readouterr().err
