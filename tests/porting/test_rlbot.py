"""The RLBot folder plays as the bot was trained."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from rlbot.config import load_player_config

from scrimmage.rocket_league.runtime.rlbot_pilot import Pilot
from tests.porting import rlbot_match
from tests.rocket_league.support import TOOLS, skip_onnx
from tests.support import ROOT, command, train

EYES = """
from helper import SCALE
from scrimmage.rocket_league import default_obs

def see(state):
    earlier = state.car_memory("earlier", 92)
    change = default_obs(state) - earlier
    earlier += change / 2
    return SCALE * change + state.ball_prediction(0.5).position[:, None, 2:] / 10_000
"""
GAMES = {
    "stock": {"factory": "scrimmage.rocket_league.rlgym.stock:kickoffs"},
    "plain": {"rocket_league": {"mask_actions": True, "tick_skip": 4, "action_delay": 0}},
    "mirrored": {"rocket_league": {"observation": "car_frame", "mirror": True, "action_delay": 7, "teams": ["2v2"]}},
    "own": {"rocket_league": {"observation": "eyes.py:see", "actions": "multi_discrete"}},
}


def export(run, folder, game, **settings):
    untrained = {"total_steps": 200, "learner.lr": 1e-6, "policy.hidden": [32]}
    train(run, settings={"game": game} | untrained | settings)
    assert command("export", run, "--rlbot", "--out", folder) == 0


def run_script(name, *arguments):
    done = subprocess.run(
        [sys.executable, ROOT / "tests" / "porting" / name, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=140,
    )
    assert done.returncode == 0 and "Traceback" not in done.stdout + done.stderr, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("game", "team_size", "index", "seconds"),
    [
        ("plain", 2, 3, 4),
        pytest.param("stock", 2, 0, 4, marks=pytest.mark.slow),
        pytest.param("own", 1, 0, 4, marks=pytest.mark.slow),
        pytest.param("mirrored", 1, 1, 10, marks=[pytest.mark.slow, pytest.mark.windows]),
        pytest.param("stock", 1, 1, 60, marks=pytest.mark.slow),
    ],
)
def test_through_a_match_it_sees_and_does_what_the_loaded_bot_does(
    run, tmp_path, monkeypatch, game, team_size, index, seconds
):
    (project := tmp_path / "mine").mkdir()
    (project / "eyes.py").write_text(EYES)
    (project / "helper.py").write_text("SCALE = 2\n")
    folder = tmp_path / "my 'bot'"
    with monkeypatch.context() as patch:
        patch.chdir(project)
        export(run, folder, GAMES[game], **({"policy.recurrent": "gru"} if game == "mirrored" else {}))
    packets, sent, seen = rlbot_match.play(run, index, team_size, seconds, longest_point=seconds / 2)
    project.rename(tmp_path / "gone")

    file = tmp_path / "match.json"
    given = {"packets": [packet.pack().hex() for packet in packets], "field": rlbot_match.FIELD.pack().hex()}
    file.write_text(json.dumps(given | {"index": index, "team": index // team_size}))
    run_script("drive_rlbot.py", folder, file)
    record = json.loads(file.read_text())
    np.testing.assert_allclose(record["seen"], seen, atol=1e-4)
    np.testing.assert_array_equal(record["sent"], sent)
    assert len(np.unique(sent, axis=0)) > 3


def drive(folder, packets):
    pilot = Pilot(folder, 70, rlbot_match.FIELD)
    return np.array([list(pilot.controls(packet).values()) or [0] * 8 for packet in packets], float)


@pytest.mark.slow
def test_veterans_export_makes_its_choices(tmp_path):
    assert command("export", "veteran", "--rlbot", "--out", tmp_path) == 0
    packets, sent, _ = rlbot_match.play("veteran", 0, 1, seconds=5, longest_point=5)
    np.testing.assert_array_equal(drive(tmp_path, packets), sent)
    assert len(np.unique(sent, axis=0)) > 10


@pytest.mark.slow
def test_rookie_drives_as_it_was_trained_except_that_a_flip_waits_for_its_release_to_show(tmp_path):
    assert command("export", "rookie", "--rlbot", "--out", tmp_path) == 0
    packets, sent, _ = rlbot_match.play("rookie", 0, 1, seconds=10, longest_point=10)
    driven = drive(tmp_path, packets)
    jumps = "".join(str(int(jump)) for jump in sent[:, 5])
    presses = [found.start() for found in re.finditer("(?<=10)1", jumps)]
    first = next(press for press in presses if not packets[press].players[0].has_dodged)
    assert driven[first - 2 : first + 2, 5].tolist() == [1, 0, 0, 1]
    is_apart_from_flips = ~np.isin(np.arange(len(sent)), np.add.outer(presses, [0, 1, 2]))
    np.testing.assert_array_equal(driven[is_apart_from_flips], sent[is_apart_from_flips])


@pytest.mark.slow
def test_it_names_its_car_and_the_packages_of_its_parts(run, tmp_path, monkeypatch):
    skip_onnx(monkeypatch)
    builder = f"{TOOLS}.obs_builders.relative_default_obs:RelativeDefaultObs"
    export(run, tmp_path / "bot", {"rocket_league": {"observation": builder, "hitboxes": "dominus"}})
    assert [load_player_config(tmp_path / "bot" / "bot.toml", team).variety.loadout.car_id for team in (0, 1)] == [
        403
    ] * 2
    assert "rlgym_tools==" in (tmp_path / "bot" / "requirements.txt").read_text()
