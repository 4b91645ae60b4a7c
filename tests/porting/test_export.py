import json

import numpy as np
import onnxruntime
import pytest

import scrimmage
from scrimmage.core.spaces import RoleSpec
from tests.games.gym_games import Nested
from tests.support import ES, ROOT, command, train

NESTED = {
    "game.factory": f"{ROOT}/tests/games/gym_games.py:Nested",
    "total_steps": 600,
    "policy.normalize_observations": True,
}
OWN = {"kind": "custom", "factory": f"{ROOT}/examples/own_learner.py:VanillaPolicyGradient", "steps_per_iteration": 200}
COUNTS_ITS_ROWS = """
import torch

class Net(torch.nn.Module):
    def __init__(self, space, outputs):
        super().__init__()
        self.layer = torch.nn.Linear(space.size, outputs)

    def forward(self, obs):
        return self.layer(obs.view(len(obs), 2, -1).flatten(1))
"""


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
    space = RoleSpec.from_json(json.loads(session.get_modelmeta().custom_metadata_map["spaces"])).obs
    rows = np.stack([space.flatten(obs) for obs in observations])
    for count in (1, 7):
        action, *probabilities = session.run(None, {"obs": rows[:count]})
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


def test_a_mirrored_bots_file_says_so(tmp_path):
    assert command("export", "rookie", "--out", tmp_path / "bot.onnx") == 0
    notes = onnxruntime.InferenceSession(tmp_path / "bot.onnx").get_modelmeta().custom_metadata_map
    assert notes["mirror"] == "true" and "negate the steer" in notes["mirror_rule"]
    assert json.loads(notes["rocket_league"])["observation"]["function"] == "foresight"


@pytest.mark.slow
def test_a_module_that_fixes_the_number_of_rows_is_refused_but_can_drive_one_car(run, tmp_path, capfd):
    (tmp_path / "net.py").write_text(COUNTS_ITS_ROWS)
    game = {"rocket_league": {"simulator": "rocketsim"}}
    train(run, settings={"game": game, "total_steps": 200, "policy.module": f"{tmp_path}/net.py:Net"})
    assert command("export", run, "--out", tmp_path / "bot.onnx") == 2 and not (tmp_path / "bot.onnx").exists()
    assert "x.shape[0]" in capfd.readouterr().err
    assert command("export", run, "--rlbot", "--out", tmp_path / "bot") == 0
    session = onnxruntime.InferenceSession(tmp_path / "bot" / "policy.onnx")
    obs = np.ones((1, 92), np.float32)
    np.testing.assert_allclose(session.run(None, {"obs": obs})[1], scrimmage.load_policy(run).probabilities(obs), 1e-4)
