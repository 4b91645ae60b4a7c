import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import scrimmage
from tests.games.gym_games import Nested
from tests.support import ES, ROOT, command, train

NESTED = {
    "game.factory": f"{ROOT}/tests/games/gym_games.py:Nested",
    "total_steps": 600,
    "policy.normalize_observations": True,
}
OWN = {"kind": "custom", "factory": f"{ROOT}/examples/own_learner.py:VanillaPolicyGradient", "steps_per_iteration": 200}


@pytest.mark.parametrize(
    ("action", "settings", "gene"),
    [
        ("offset", {"learner.kind": "epo", "learner.conditioning": "film"}, 3),
        ("multi_discrete", {"learner.kind": "epo", "policy.shared_trunk": True}, None),
        ("multi_binary", ES, None),
        ("box", {"learner.kind": "a2c", "policy.layer_norm": True}, None),
        ("box", {"policy.continuous": "beta", "learner": OWN}, None),
        ("box", {"policy.continuous": "tanh_gaussian"}, None),
        ("box", {"policy.continuous": "squashed_gaussian"}, None),
    ],
)
@pytest.mark.slow
def test_onnxruntime_reproduces_every_head_and_learner(run, tmp_path, action, settings, gene):
    (tmp_path / "out").mkdir()
    settings = NESTED | settings | ({"learner": {"kind": "a2c"}} if settings.get("learner.kind") == "a2c" else {})
    train(run, settings=settings, action=action)
    assert command("export", run, "--out", tmp_path / "out" / "bot.onnx", *(["--gene", gene] if gene else [])) == 0
    (file,) = (tmp_path / "out").iterdir()
    assert str(ROOT).encode() not in file.read_bytes()
    policy, rng = scrimmage.load_policy(run, gene=gene), np.random.default_rng(0)
    observations = [Nested.show(row % 2) | {"grid": rng.normal(size=(2, 2)) * 1e-3} for row in range(7)]
    session = onnxruntime.InferenceSession(file)
    for count in (1, 7):
        action, *probabilities = session.run(None, {"obs": policy._rows(observations[:count])[0]})
        np.testing.assert_allclose(action, policy.act(observations[:count]), atol=1e-4)
        for each in probabilities:
            np.testing.assert_allclose(each, policy.probabilities(observations[:count]), atol=1e-5)


@pytest.mark.windows
def test_an_exported_policy_whose_best_action_is_masked_plays_a_legal_one(run, tmp_path):
    train(run, "Masked")
    assert command("export", run, "--out", tmp_path / "bot.onnx") == 0
    session, obs = onnxruntime.InferenceSession(tmp_path / "bot.onnx"), np.eye(3, dtype="f4")
    assert session.run(None, {"obs": obs, "mask": np.ones((3, 3), bool)})[0].tolist() == [0, 1, 2]
    action, probabilities = session.run(None, {"obs": obs, "mask": np.roll(obs, 1, axis=1) > 0})
    assert action.tolist() == [1, 2, 0] and not probabilities.diagonal().any()
    assert command("export", run, "--rlbot", "--out", tmp_path / "folder") == 2 and not (tmp_path / "folder").exists()


def drive(folder, team):
    """In a process of its own, in which torch cannot be imported."""
    script = ROOT / "tests" / "porting" / "drive_rlbot.py"
    done = subprocess.run([sys.executable, script, folder, str(team)], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("game", ["arrays", "own observation", "rlgym", "memory"])
def test_the_rlbot_bot_sends_the_policys_actions_at_the_trained_ticks(run, tmp_path, game):
    from rlgym.rocket_league.action_parsers import LookupTableAction

    assert command("init", tmp_path / "mine", "--game", "rlgym" if game == "rlgym" else "arrays") == 0
    settings = {"total_steps": 300, "learner.steps_per_iteration": 300, "coordinator.workers": 0, "policy.hidden": [32]}
    settings |= {"learner.lr": 1e-6}
    skip, delay = (8, 1) if game == "rlgym" else (4, game == "arrays")
    if game != "rlgym":
        settings["game.rocket_league"] = {"tick_skip": skip, "action_delay": bool(delay), "mask_actions": True}
    if game == "memory":
        settings |= {"policy.recurrent": "gru"}
    if game == "own observation":
        (tmp_path / "mine" / "helper.py").write_text("SCALE = 2\n")
        (tmp_path / "faraway.py").touch()
        source = f"import sys\nsys.path.append({str(tmp_path / 'mine' / '..')!r})\n"
        source += "if 'rlbot' not in sys.modules: import faraway\n"
        source += "from helper import SCALE\nfrom scrimmage.rocket_league import default_obs\n"
        (tmp_path / "mine" / "eyes.py").write_text(source + "def see(state):\n    return SCALE * default_obs(state)\n")
        settings["game.rocket_league"]["observation"] = "eyes.py:see"
    scrimmage.train(tmp_path / "mine" / "bot.toml", run, settings)
    assert command("export", run, "--rlbot", "--out", tmp_path / "my 'bot'") == 0
    assert not list((tmp_path / "my 'bot'").rglob("faraway.py"))
    (tmp_path / "mine").rename(tmp_path / "gone")

    record, policy = drive(tmp_path / "my 'bot'", team=int(game == "arrays")), scrimmage.load_policy(run)
    table, ticks = (
        LookupTableAction.make_lookup_table(),
        range(record["first_decision"], len(record["sent"]) - skip - 1, skip),
    )
    chosen = set()
    assert (record["remembers_in_play"], record["remembers_after_a_goal"]) == (game == "memory", False)
    policy = policy.player()
    policy.act(record["kickoff_obs"])
    for tick in ticks:
        obs = np.array(record["obs"][tick]) * (2 if game == "own observation" else 1)
        legal = (table[:, 6] == 0) | (obs[67] > 0) | (obs[70] > 0)  # in mid-air with a flip, only boost can be masked
        chosen.add(action := int(policy.act(obs, None if game == "rlgym" else legal)))
        assert record["sent"][tick + delay : tick + delay + skip] == [table[action].tolist()] * skip
    assert record["first_decision"] == skip - delay and len(ticks) > 10 and len(chosen) > 3
