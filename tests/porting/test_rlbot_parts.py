"""An exported bot with the user's own parts: their files, what they read, and the cars that they need."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from rlbot import flat

import scrimmage
from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.rocket_league.players.comparing import spaces_of
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.runtime import rlbot_pilot
from scrimmage.rocket_league.tools.rlbot_code import users_code
from scrimmage.rocket_league.tools.rlbot_inputs import refuse_unknown_inputs
from scrimmage.usercode.references import text_of
from tests.porting import rlbot_match
from tests.rocket_league.support import skip_onnx
from tests.support import command, train

FULL_THROTTLE = SimpleNamespace(reset=lambda: None, act=lambda seen: np.array([[16]]))
DEFAULT_OBS = "rlgym.rocket_league.obs_builders:DefaultObs"
SEE = "import numpy as np\ndef see(state): return np.full((*state.boost.shape, 1), VALUE)\n"
ROWS = "def rows(): return [[VALUE / 10] + [0] * 7] * 17\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def view_with(observation, actions="lookup", team_size=1, **kwargs):
    code = {reference: text for reference in (observation, actions) if (text := text_of(reference))}
    parts = PartSpec(observation, kwargs), PartSpec(actions, {})
    view = View(*parts, team_size, team_size, usual_team_size=team_size, code=code)
    return replace(view, spaces=spaces_of(view).to_json())


def export(run, folder, **game):
    game = {"rocket_league": {"simulator": "rocketsim", **game}}
    train(run, settings={"game": game, "total_steps": 200, "policy.hidden": [8]})
    return command("export", run, "--rlbot", "--out", folder)


def pilot_of(folder, monkeypatch):
    monkeypatch.setattr(rlbot_pilot, "_OnnxPolicy", lambda *_: FULL_THROTTLE)
    return rlbot_pilot.Pilot(folder, 0, rlbot_match.FIELD)


def packet_with(teams, frame):
    players = [
        flat.PlayerInfo(flat.Physics(flat.Vector3(500 * number, 0, 17)), team=team, player_id=number)
        for number, team in enumerate(teams)
    ]
    match = flat.MatchInfo(frame_num=frame, match_phase=flat.MatchPhase.Active)
    return flat.GamePacket(players, [], [flat.BallInfo()], match)


def test_each_part_gets_its_own_constants_and_a_file_may_have_a_dot_in_its_name(run, tmp_path, monkeypatch, capfd):
    skip_onnx(monkeypatch)
    write(tmp_path / "eyes", {"obs.v2.py": f"from constants import VALUE\n{SEE}", "constants.py": "VALUE = 3"})
    write(tmp_path / "hands", {"table.py": f"from constants import VALUE\n{ROWS}", "constants.py": "VALUE = 5"})
    parts = {"observation": f"{tmp_path}/eyes/obs.v2.py:see", "actions": f"{tmp_path}/hands/table.py:rows"}
    assert export(run, tmp_path / "bot", **parts) == 0 and "cannot start" not in capfd.readouterr().err
    pilot = pilot_of(tmp_path / "bot", monkeypatch)
    assert pilot.controls(packet_with([0, 1], 0))["throttle"] == 0.5 and pilot.bot.seen["obs"].item() == 3

    assert command("export", "rookie", "--rlbot", "--out", tmp_path / "bot") == 0
    assert not list((tmp_path / "bot").rglob("constants.py"))


@pytest.mark.parametrize(
    ("entry", "module", "other"),
    [
        ("part.py", "mine.py", "part.py"),
        ("my-obs.py", "mine/__init__.py", "rows.py"),
        ("random.py", "mine.py", "rlbot.py"),
    ],
)
def test_files_whose_names_clash_are_kept_apart(tmp_path, entry, module, other):
    write(tmp_path / "eyes", {entry: f"import random\nfrom mine import VALUE\n{SEE}", module: "VALUE = 3"})
    write(tmp_path / "hands", {other: f"from mine import VALUE\n{ROWS}", "mine.py": "VALUE = 5"})
    view = view_with(f"{tmp_path.as_posix()}/eyes/{entry}:see", f"{tmp_path.as_posix()}/hands/{other}:rows")
    moved, files = users_code(view)
    assert not {"random.py", "rlbot.py"} & files.keys()
    write(tmp_path / "code", {name: data.decode() for name, data in files.items()})
    (tmp_path / "settings.json").write_text(json.dumps({"view": moved.to_json()}))
    loaded = rlbot_pilot.bot_in(tmp_path, FULL_THROTTLE).prepare(1)[1].loaded_view
    assert loaded.columns(np.ones(1, bool))["obs"][0, 0] == 3 and loaded.actions.rows[0, 0] == 0.5


def test_the_export_names_a_data_file_that_the_folder_lacks(run, tmp_path, monkeypatch, capfd):
    skip_onnx(monkeypatch)
    reading = "import pathlib\nVALUE = int(pathlib.Path(__file__).with_name('value.txt').read_text())\n"
    write(tmp_path / "mine", {"eyes.py": reading + SEE, "value.txt": "3"})
    assert export(run, tmp_path / "bot", observation=f"{tmp_path}/mine/eyes.py:see") == 0
    said = "".join(capfd.readouterr().err.split())
    assert "cannotstart" in said and "value.txt" in said


@pytest.mark.parametrize("trained", [1, 2])
def test_an_observation_with_no_padding_drives_on_while_cars_come_and_go(tmp_path, monkeypatch, trained):
    view = view_with(DEFAULT_OBS, team_size=trained, zero_padding=None)
    (tmp_path / "settings.json").write_text(json.dumps({"view": view.to_json()}))
    pilot = pilot_of(tmp_path, monkeypatch)
    lineups = [[0], [0, 1], [0, 0, 1], [0, 0, 1, 1], [0, 1, 1, 1], [1, 1], [1]]
    for number, teams in enumerate(np.repeat(np.array(lineups, object), 2)):
        assert pilot.controls(packet_with(teams, 8 * number))["throttle"] == 1
    last_opponent = pilot.bot.seen["obs"][0, -20:]
    assert last_opponent[16] == 3  # it shows as demolished


def test_a_padded_observation_shows_a_missing_car_as_it_did_in_training(tmp_path, monkeypatch):
    view = view_with(DEFAULT_OBS, team_size=2, zero_padding=2)
    (tmp_path / "settings.json").write_text(json.dumps({"view": view.to_json()}))
    pilot = pilot_of(tmp_path, monkeypatch)
    pilot.controls(packet_with([0, 1], 0))
    assert not pilot.bot.seen["obs"][0, -20:].any()


def array_part(values):
    return f"import numpy as np\ndef see(state): return np.reshape({values}, (*state.boost.shape, -1))"


BUMPED = """
import numpy as np
class see:
    def reset(self, *_): pass
    def build_obs(self, agents, state, _):
        return {agent: np.array([state.cars[agent].had_car_contact], float) for agent in agents}
"""
MASKED = """
import numpy as np
def see(state): return {"obs": state.position, "action_mask": np.arange(90) >= state.bumps[..., None]}
"""


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (array_part("state.controls[:, ::-1]"), "other cars' controls"),
        (array_part("state.previous.controls[:, ::-1, 5] * (state.boost > 50)"), "other cars' controls"),
        (array_part("state.bumps + state.demolitions"), "bumps and demolitions"),
        (array_part("state.small_pads"), "pickups of pads"),
        (BUMPED, "bumps"),
        (MASKED, "bumps"),
    ],
)
def test_an_observation_of_what_the_bot_is_not_told_is_refused(tmp_path, text, named):
    write(tmp_path, {"eyes.py": text})
    with pytest.raises(scrimmage.UserError, match=f"reads {named}, which"):
        refuse_unknown_inputs(view_with(f"{tmp_path.as_posix()}/eyes.py:see"))


@pytest.mark.parametrize("values", ["state.controls", "state.touches", "np.random.default_rng().normal(state.boost)"])
def test_its_own_controls_touches_and_noise_are_not_refused(tmp_path, values):
    write(tmp_path, {"eyes.py": array_part(values)})
    refuse_unknown_inputs(view_with(f"{tmp_path.as_posix()}/eyes.py:see"))


def test_the_export_refuses_the_critics_observation(run, tmp_path, capfd):
    assert export(run, tmp_path / "bot", observation="critic") == 2 and not (tmp_path / "bot").exists()
    assert "other cars' controls" in " ".join(capfd.readouterr().err.split())
