"""A symmetric policy plays alike in the mirror, however lopsided its rewards are."""

import numpy as np
import onnxruntime
import pytest

import scrimmage
from tests.support import ES, command, puzzle, resume, train

OBS = np.random.default_rng(0).uniform(-1, 2, (20, 4)).astype(np.float32)
IMAGES = OBS[:, [0, 1, 3, 2]] * np.float32([-1, 1, 1, 1])


def symmetric(actions, reflection):
    mirror = {"observation": {"negate": [0], "swap": [[2, 3]]}, "action": reflection}
    policy = {"policy.symmetric": True, "policy.normalize_observations": True, "total_steps": 600}
    return puzzle("Noise", actions=actions) | {"game.mirror": mirror} | policy


@pytest.mark.parametrize(
    ("actions", "reflection", "mirrored", "more"),
    [
        ("discrete", {"swap": [[0, 2]]}, lambda p: p[:, ::-1], {}),
        ("discrete", {"swap": [[0, 2]]}, lambda p: p[:, ::-1], {"learner.kind": "epo", "policy.critic_bins": 5}),
        ("multi_discrete", {"swap": [[0, 2], [3, 5], [4, 6]]}, lambda p: p[:, [2, 1, 0, 5, 6, 3, 4]], {}),
        ("multi_binary", {"negate": [0], "swap": [[1, 2]]}, lambda p: np.c_[1 - p[:, 0], p[:, 2], p[:, 1]], {}),
    ],
    ids=["discrete", "epo", "multi_discrete", "multi_binary"],
)
def test_mirrored_observations_give_mirrored_probabilities(run, actions, reflection, mirrored, more):
    train(run, settings=symmetric(actions, reflection) | more)
    policy = scrimmage.load_policy(run)
    probabilities = policy.probabilities(OBS)
    np.testing.assert_allclose(policy.probabilities(IMAGES), mirrored(probabilities), atol=1e-6)
    np.testing.assert_allclose(policy.value(IMAGES), policy.value(OBS), atol=1e-5)
    assert np.abs(probabilities - mirrored(probabilities)).max() > 0.01


@pytest.mark.parametrize("head", ["gaussian", "beta", "squashed_gaussian"])
def test_continuous_actions_are_mirrored(run, head):
    train(run, settings=symmetric("continuous", {"negate": [0], "swap": [[1, 2]]}) | {"policy.continuous": head})
    policy = scrimmage.load_policy(run)
    actions = policy.act(OBS)
    np.testing.assert_allclose(policy.act(IMAGES), actions[:, [0, 2, 1]] * [-1, 1, 1], atol=1e-5)
    assert np.abs(actions[:, 0]).max() > 0.01


@pytest.mark.slow
def test_with_memory_a_mirrored_episode_gets_mirrored_answers_also_from_onnx(run, tmp_path):
    memory = {"policy.recurrent": "lstm", "policy.recurrent_size": 5}
    train(run, settings=symmetric("discrete", {"swap": [[0, 2]]}) | memory)
    assert command("export", run, "--out", tmp_path / "bot.onnx") == 0
    session = onnxruntime.InferenceSession(tmp_path / "bot.onnx")
    player = scrimmage.load_policy(run).player()
    state = np.zeros((4, 20), np.float32)
    for obs, images in zip(np.split(OBS, 5), np.split(IMAGES, 5), strict=True):
        _, for_the_images, state = session.run(None, {"obs": images, "state": state})
        np.testing.assert_allclose(for_the_images, player.probabilities(obs)[:, ::-1], atol=1e-5)
        player.act(obs)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"game.mirror": None}, "Declare it in [game.mirror]"),
        ({"game.mirror.observation.negate": [4]}, "Use 0 to 3"),
        ({"game.mirror.observation.negate": [2]}, "negate both or neither"),
        ({"game.mirror.action.swap": [[0, 1], [1, 2]]}, "at most one partner"),
        ({"game.mirror.action.negate": [0]}, "a choice has no sign"),
        ({"game.mirror.action.swap": [[0, 3]]}, "mixes the choices"),
        ({"game.mirror.observation": {}}, "changes nothing"),
        (ES, "policy.symmetric does not work"),
    ],
    ids=str,
)
def test_a_mirror_that_cannot_be_is_refused(run, settings, words):
    with pytest.raises((scrimmage.UserError, ValueError)) as refusal:
        train(run, settings=symmetric("multi_discrete", {}) | settings)
    assert words in str(refusal.value)


def test_the_mirror_is_part_of_the_policy(run, tmp_path):
    settings = symmetric("discrete", {"swap": [[0, 2]]}) | {"total_steps": 1}
    train(run, settings=settings)
    other = {"game.mirror.action.swap": [[1, 2]]}
    with pytest.raises(scrimmage.UserError, match="mirror has changed"):
        resume(run, other)
    with pytest.raises(scrimmage.UserError, match="mirror differs"):
        train(tmp_path / "new", settings=settings | other | {"warm_start": {"bot": str(run), "method": "widen"}})
