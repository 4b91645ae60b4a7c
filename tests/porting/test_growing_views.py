"""A warm start takes a Rocket League bot's weights only where they mean what they did."""

import re
import tomllib

import numpy as np
import pytest
import torch

import scrimmage
from scrimmage.rocket_league.parts.actions import Table, compact, lookup
from scrimmage.rocket_league.players.more_actions import origins
from tests.rocket_league.support import action
from tests.support import ES, command, toy, train

GAME = "game.rocket_league"
ROOKIES = {"observation": "foresight", "actions": "compact", "mirror": True, "mask_actions": True, "tick_skip": 12}
TAKEN = "begins with the weights"
slow = pytest.mark.slow


def start(run, game, overrides=None, bot="rookie", **warm_start):
    game = {"rocket_league": {"simulator": "rocketsim"} | game}
    settings = {"game": game, "policy": {}, "warm_start": {"bot": str(bot)} | warm_start, "total_steps": 1}
    scrimmage.train(toy(settings=settings | {"coordinator.games_per_worker": 1}), run, overrides)


def advice_in(text):
    """The settings that a message gives for taking the weights."""
    sentence = re.search(r"To begin with (?:them|its weights)(?: instead)?, (.*?)\.(?: |$)", text, re.MULTILINE)[1]
    pairs = re.findall(r'([\w.]+) = ("[^"]*"|\{.*\}|\w+)', sentence)
    return {key: tomllib.loads(f"value = {value}")["value"] for key, value in pairs}


@pytest.mark.parametrize(
    ("game", "warm_start"),
    [
        ({"mirror": False, "teams": "2v2"}, {"inputs": "foresight"}),
        ({"mirror": False}, {"method": "widen"}),
        ({"teams": "2v2"}, {"inputs": "first"}),
        pytest.param({"actions": {"function": "compact", "kwargs": {"flips": False}}}, {"method": "widen"}, marks=slow),
    ],
)
def test_weights_that_would_mean_something_else_are_refused_with_advice_that_works(run, caplog, game, warm_start):
    with pytest.raises(scrimmage.UserError) as refusal:
        start(run, ROOKIES | game, **warm_start)
    assert not run.exists()
    start(run, ROOKIES | game, advice_in(str(refusal.value)))
    assert TAKEN in caplog.text


@pytest.mark.parametrize(
    "game",
    [
        ROOKIES | {"actions": "lookup", "mask_actions": False},
        pytest.param(ROOKIES | {"actions": "lookup", "mask_actions": "gigalearn"}, marks=slow),
        pytest.param({"teams": "2v2"}, marks=slow),
    ],
)
def test_another_view_is_distilled_and_the_advice_for_its_weights_works(tmp_path, run, caplog, game):
    start(tmp_path / "pupil", game)
    assert "by distillation" in caplog.text and TAKEN not in caplog.text
    start(run, game, advice_in(caplog.text))
    assert TAKEN in caplog.text


@pytest.mark.parametrize("flips", [True, False])
def test_in_a_larger_table_a_bot_keeps_its_choices_and_tries_all_others(run, caplog, flips):
    start(run, ROOKIES | {"actions": {"function": "lookup", "kwargs": {"flips": flips}}})
    assert TAKEN in caplog.text and ("whole flip" in caplog.text) != flips
    obs = np.random.default_rng(0).normal(0, 0.3, (8, 148)).astype(np.float32)
    old_masks, new_masks = (table.masks_by_situation.reshape(8, -1) for table in (compact(), lookup()))
    old = scrimmage.load_policy("rookie").probabilities(obs, old_masks)
    new = scrimmage.load_policy(run).probabilities(obs, new_masks)

    heirs = []
    for throttle, steer, pitch, _, roll, jump, boost, handbrake in compact().rows:
        if pitch or roll or jump:  # as RLGym writes these
            throttle, handbrake = boost, jump and (pitch != 0 or roll != 0)
        heirs.append(action(throttle, steer, pitch, roll, jump, boost, handbrake))
    np.testing.assert_allclose(new[:, heirs], old, rtol=0.06, atol=1e-7)
    assert (new[new_masks] > 0).all()


def test_no_new_action_takes_its_logit_from_one_that_is_masked_there():
    origin, share = origins(compact(), lookup())
    assert (lookup().masks_by_situation <= compact().masks_by_situation[..., origin]).all()
    np.testing.assert_allclose(np.bincount(origin, share), 1)


def test_a_table_that_lacks_an_old_action_is_no_larger_table():
    assert origins(compact(), Table(np.delete(lookup().rows, action(throttle=-1, steer=1), axis=0))) is None


@slow
def test_es_cannot_distil_and_so_refuses(run):
    with pytest.raises(scrimmage.UserError, match="mirror = true"):
        start(run, ROOKIES | {"mirror": False}, ES)


@slow
def test_first_is_taken_where_the_new_observations_do_come_last(tmp_path, run, caplog):
    """There are 40 of them, as another pair of cars would add."""
    (tmp_path / "more.py").write_text(
        "import numpy as np\nfrom scrimmage.rocket_league import default_obs\n\n"
        "def see(state):\n    return np.concatenate([default_obs(state), default_obs(state)[..., :40]], axis=2)\n"
    )
    train(tmp_path / "old", settings={"game": {"rocket_league": {"simulator": "rocketsim"}}, "total_steps": 1})
    start(run, {"observation": f"{tmp_path / 'more.py'}:see"}, bot=tmp_path / "old", inputs="first")
    assert TAKEN in caplog.text and "start anew" not in caplog.text


@slow
def test_first_is_refused_for_a_bot_with_no_view_whose_sizes_say_more_cars(tmp_path, run, caplog):
    layers = torch.nn.Sequential(torch.nn.Linear(92, 8), torch.nn.ReLU(), torch.nn.Linear(8, 90))
    torch.save({f"model.{name}": each for name, each in layers.state_dict().items()}, tmp_path / "PPO_POLICY.pt")
    assert command("import", tmp_path / "PPO_POLICY.pt", "--out", tmp_path / "old") == 0
    with pytest.raises(scrimmage.UserError, match='inputs = "default_obs"'):
        start(run, {"teams": "2v2"}, bot=tmp_path / "old", inputs="first")
    start(run, {"teams": "2v2"}, bot=tmp_path / "old", inputs="default_obs")
    assert TAKEN in caplog.text
