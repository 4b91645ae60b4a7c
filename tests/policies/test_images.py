"""Images stay bytes, and convolutions read them."""

import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from safetensors.numpy import load_file

import scrimmage
from scrimmage.core.spaces import ActionSpace, RoleSpec
from scrimmage.games.native_spaces import read_obs_space
from scrimmage.learners.es.actor import Genotype
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.image_layout import Filters, find_images
from scrimmage.policies.images import Convolution
from scrimmage.policies.network import Network
from tests.learners.puzzles import Picture
from tests.stored.make import HERE, newest
from tests.support import ES, command, metrics, puzzle, resume, train

PICTURES = np.stack([Picture().reset(seed)[0] for seed in range(6)])
SHORT = puzzle("Picture", length=7) | {"total_steps": 400}


def pixels(*shape, high=255):
    return Box(0, high, shape, np.uint8)


def network_for(space, **policy):
    return Network(RoleSpec(read_obs_space(space, None), ActionSpace.discrete(2)), PolicyConfig(hidden=[8], **policy))


def share_right(run, **kwargs):
    policy = scrimmage.load_policy(run)
    game = Picture(**kwargs)
    return np.mean([game.step(policy.act(game.reset(seed)[0]))[1] for seed in range(100)])


def saved_obs_types(run):
    arrays = [each for file in newest(run).glob("*.safetensors") for each in load_file(file).items()]
    return {array.dtype.name for name, array in arrays if name.endswith("/obs") and "outliers" not in name}


@pytest.mark.parametrize(
    ("shape", "channels", "sides", "first_kernel"),
    [
        ((84, 84), 1, (84, 84), 8),
        ((4, 84, 84), 4, (84, 84), 8),
        ((210, 160, 3), 3, (210, 160), 8),
        ((4, 36, 48, 3), 12, (36, 48), 8),
        ((6, 3, 20, 30), 18, (20, 30), 3),
        ((10, 10, 16), 16, (10, 10), 3),
        ((5, 5, 1), 1, (5, 5), 3),
    ],
)
def test_the_axes_and_the_body_follow_from_the_shape(shape, channels, sides, first_kernel):
    (image,) = find_images(read_obs_space(pixels(*shape), None), PolicyConfig()).values()
    assert (image.channels, image.sides, image.stack.convolutions[0].kernel) == (channels, sides, first_kernel)
    assert 1 <= image.stack.pixels_left(*sides) <= 144


def test_the_nature_body_has_the_papers_weights():
    weights = sum(each.numel() for each in network_for(pixels(4, 84, 84)).images.parameters())
    assert weights == 8_224 + 32_832 + 36_928 + 1_606_144


@pytest.mark.parametrize(
    ("space", "dtype", "has_images"),
    [
        (pixels(128), "uint8", False),
        (pixels(3, 3), "uint8", False),
        (Box(0, 1, (8, 8, 3)), "float32", False),
        (Dict(left=pixels(8, 8), right=pixels(6, 6, 3), lives=pixels(1)), "uint8", True),
        (Dict(camera=pixels(8, 8), gear=Discrete(3)), "float32", True),
    ],
)
def test_what_is_an_image_and_what_stays_bytes(space, dtype, has_images):
    network = network_for(space)
    assert (network.role.columns["obs"].dtype, network.images is not None) == (dtype, has_images)
    row = torch.from_numpy(network.role.obs.flatten(space.sample(), dtype))[None]
    assert torch.equal(network({"obs": row}, {})[0]["policy"], network({"obs": row.float()}, {})[0]["policy"])


def test_the_order_of_the_axes_and_the_bound_change_nothing():
    frames = torch.randint(0, 2, (5, 2, 7, 9, 3), dtype=torch.uint8)
    last = network_for(pixels(2, 7, 9, 3)).encode({"obs": 255 * frames.flatten(1)})
    first = network_for(pixels(6, 7, 9, high=1)).encode({"obs": frames.permute(0, 1, 4, 2, 3).flatten(1)})
    torch.testing.assert_close(last, first)
    assert last.std(0).max() > 0.05


def test_evolution_sees_the_same_convolution_and_all_its_weights():
    convolution = Convolution(3, Filters(4, 3, 2, 1))
    inputs = torch.rand(2, 3, 7, 10)
    plain = convolution(inputs)
    convolution.linear.register_forward_hook(lambda module, given, outputs: outputs + 1)
    torch.testing.assert_close(convolution(inputs), plain + 1)
    network = network_for(pixels(7, 7, 3))
    network.drop_critic()
    assert len(Genotype(network).read()) == sum(each.numel() for each in network.parameters())


def test_it_learns_what_needs_both_the_picture_and_a_number(run):
    settings = {"total_steps": 4000, "learner.lr": 0.002, "policy.normalize_observations": True}
    train(run, settings=puzzle("Picture", with_sign=True) | settings | {"coordinator.games_per_worker": 20})
    assert share_right(run, with_sign=True) > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"learner.buffer_size": 300, "learner.optimizer": "muon", "coordinator.workers": 1},
        {"learner": {"kind": "a2c", "steps_per_iteration": 100}, "policy.recurrent": "gru"},
        {"learner.kind": "epo", "learner.population": 2, "evaluation": {"every_steps": 200, "episodes": 2}},
        ES | {"learner.strategy": "low_rank", "learner.population": 4, "policy.normalize_observations": True},
    ],
    ids=["ppo", "a2c_with_memory", "epo", "es"],
)
def test_every_learner_trains_the_convolutions_and_resumes_to_the_bit(tmp_path, run, settings):
    unbroken = train(tmp_path / "unbroken", settings=SHORT | settings)
    train(run, settings=SHORT | settings | {"total_steps": 250})
    assert saved_obs_types(run) == (set() if "learner.strategy" in settings else {"uint8"})
    before = scrimmage.load_policy(run)._network.images.state_dict()
    assert resume(run, {"total_steps": 400})["weights_sha256"] == unbroken["weights_sha256"]
    after = scrimmage.load_policy(run)._network.images.state_dict()
    assert not any(torch.equal(before[name], after[name]) for name in before)


def test_a_vector_game_keeps_bytes_too(run):
    assert train(run, settings=puzzle("pictures") | {"total_steps": 300})["iteration"] == 1
    assert saved_obs_types(run) == {"uint8"} and scrimmage.load_policy(run)._network.images is not None


class WantsFloats:
    def __init__(self, network):
        pass

    def learn(self, batch):
        return {"are_floats": float(batch.obs.dtype == batch.next_obs.dtype == torch.float32)}

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def test_a_learner_of_your_own_gets_floats(run):
    learner = {"kind": "custom", "factory": f"{__name__}:WantsFloats", "steps_per_iteration": 20}
    train(run, settings=SHORT | {"learner": learner, "total_steps": 30})
    assert metrics(run)[0]["are_floats"] == 1


def test_the_onnx_file_and_a_wider_network_play_alike(tmp_path, run):
    train(run, settings=SHORT | {"learner.lr": 0.001})
    expected = scrimmage.load_policy(run).probabilities(PICTURES)
    assert np.ptp(expected[:, 0]) > 1e-4
    assert command("export", run, "--out", tmp_path / "bot.onnx") == 0
    session = onnxruntime.InferenceSession(tmp_path / "bot.onnx")
    _, exported = session.run(None, {"obs": PICTURES.reshape(6, -1).astype(np.float32)})
    np.testing.assert_allclose(exported, expected, atol=1e-6)

    wider = {"warm_start": {"bot": str(run), "method": "widen"}, "policy.hidden": [24], "total_steps": 8}
    train(tmp_path / "wider", settings=SHORT | wider)
    np.testing.assert_allclose(scrimmage.load_policy(tmp_path / "wider").probabilities(PICTURES), expected, atol=1e-6)


def test_a_run_of_format_3_keeps_its_mlp_and_its_steps(run, caplog):
    shutil.copytree(HERE / "pictures_3", run)
    answers = load_file(run / "answers.safetensors")
    assert saved_obs_types(run) == {"float32"}
    policy = scrimmage.load_policy(run, trust=True)
    np.testing.assert_allclose(policy.probabilities(answers["pictures"]), answers["probabilities"], atol=1e-5)
    with pytest.raises(scrimmage.UserError, match=r'Keep policy\.image_body = "none"'):
        resume(run, {"policy.image_body": "auto"})
    resume(run, {"total_steps": 60})
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    assert metrics(run)[-1]["steps"] == 60
    assert saved_obs_types(run) == {"uint8"} and scrimmage.load_policy(run)._network.images is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (puzzle("Picture", factor=0.5), r"has the value \d+\.5, and the space says uint8"),
        (SHORT | {"policy.image_body": "nature"}, "needs 36 pixels each way, and the image has 7 x 7"),
        ({"policy.image_body": "small"}, "the observation has no image"),
    ],
)
def test_refusals(run, settings, message):
    with pytest.raises(scrimmage.UserError, match=message):
        train(run, settings=settings)
