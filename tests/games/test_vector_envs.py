"""A vector env at the edge: what is refused, what the trainer is shown, and matches."""

import numpy as np
import pytest
import torch

from scrimmage.config.run import CoordinatorConfig
from scrimmage.controller.vector.game import VectorGame
from scrimmage.controller.vector.screen import Screen
from scrimmage.core.errors import GameError, UserError
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe
from scrimmage.games.vector.states import in_kind, snapshot
from scrimmage.policies.actors import Decisions, RandomActor
from scrimmage.training.matches import MatchRules, play_match, summarize
from tests.games import bent_vector_envs
from tests.support import ROOT, answer, write_config

BENT = "tests.games.bent_vector_envs"
TOYS = "tests.vector_games"
CPU = torch.device("cpu")
KINDS = pytest.mark.parametrize("kind", [{}, {"device": "cpu"}], ids=["numpy", "torch"])
MODES = pytest.mark.parametrize("same_step", [False, True], ids=["next step", "same step"])


def recipe_of(factory, keys=None, **kwargs):
    return GameRecipe(game=GameConfig(factory=factory, kwargs=kwargs, **(keys or {})), role_patterns={})


def open_game(factory, keys=None, **kwargs):
    recipe = recipe_of(factory, keys, **kwargs)
    spec = recipe.probe()
    return VectorGame.open(recipe, spec, spec.vector_games, CPU)


def zeros_for(game):
    return torch.zeros(game.games, len(game.teams), 1, dtype=torch.int32)


DUEL = {"game": "Duel"}


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"bend": "short obs"}, r"observations in the shape \(8, 3\). Return the shape \(8, 4\)"),
        (DUEL | {"bend": "obs with seats first"}, r"\(2, 8, 5\).*which is \[games, seats, 5\]"),
        ({"bend": "obs as text"}, "observations as <U.*Return numbers"),
        (DUEL | {"bend": "reward by game"}, r"rewards in the shape \(8,\). Return the shape \(8, 2\)"),
        ({"bend": "reward as a column"}, r"rewards in the shape \(8, 1\)"),
        ({"bend": "reward as a list"}, "the list .* as its rewards"),
        ({"bend": "reward as a tensor"}, "a tensor on cpu as its rewards, but .* a numpy array"),
        ({"bend": "reward elsewhere", "device": "cpu"}, "a tensor on meta as its rewards, but .* a tensor on cpu"),
        (DUEL | {"bend": "terminated by seat"}, r"terminated in the shape \(8, 2\). Return the shape \(8,\)"),
        ({"bend": "truncated as floats"}, "truncated as float32. Return bool"),
        ({"bend": "no info"}, "None as its info"),
        ({"bend": "short final_obs", "same_step": True}, r"final_obs.* in the shape \(8, 3\)"),
        ({"bend": "final_obs of one game", "same_step": True}, "has 1 entries. Give one for each game"),
        ({"bend": "final_info by game", "same_step": True}, "final_info.* is no dict"),
        (DUEL | {"bend": "short mask"}, r"action mask in the shape \(8, 2, 3\)"),
        ({"bend": "late mask"}, 'game.masks = "on"'),
        (DUEL | {"bend": "active as numbers", "empty_seats": True}, "active.* as int.*Return bool"),
        (DUEL | {"bend": "late active"}, "but not at its reset"),
        (DUEL | {"bend": "winner as floats"}, "winner.* as float64. Return whole numbers"),
        (DUEL | {"bend": "third winner"}, "named 2 in info"),
        ({"bend": "one metric for all"}, "the float 1.0 as the metric 'speed'"),
        ({"bend": "late column"}, r"rollout_columns \['height'\], but at its first reset it had \[\]"),
        ({"mode": ""}, "does not declare its autoreset mode"),
        ({"mode": "Disabled"}, "must reset themselves"),
        ({"mode": "SameStep"}, "declares same-step autoreset, but an episode ended with no"),
        ({"mode": "NextStep", "same_step": True}, "declares next-step autoreset, but it gives"),
        ({"mode": "NextStep", "same_step": True, "bend": "no final_obs"}, "got a reward in the step after its end"),
        (DUEL | {"attributes": {"teams": [0, 2]}}, r"teams is \[0, 2\]"),
        (DUEL | {"attributes": {"teams": ["blue", "orange"]}}, "a team number for each seat"),
        (DUEL | {"attributes": {"teams": 2}}, "a team number for each seat"),
        (DUEL | {"attributes": {"teams": [0, 0, 1]}}, r"Return the shape \(8, 3, 5\)"),
        ({"attributes": {"state_dict": 1}}, "only one of state_dict and load_state_dict"),
    ],
    ids=lambda value: "" if isinstance(value, str) else " ".join(map(str, value.values())),
)
def test_a_broken_contract_is_refused_at_the_start(kwargs, message):
    with pytest.raises(UserError, match=message) as refusal:
        recipe_of(f"{BENT}:Bent", **kwargs).probe()
    assert "bent_vector_envs.py:Bent" in str(refusal.value)


def test_an_env_that_never_resets_is_refused():
    with pytest.raises(UserError, match="over again in the step after its end"):
        recipe_of(f"{BENT}:NeverResets").probe()


def test_another_librarys_vector_env_is_named():
    with pytest.raises(UserError, match="Stable-Baselines3"):
        recipe_of(f"{BENT}:OfAnotherLibrary").probe()


def test_a_wrong_mode_that_outlasts_the_trial_is_refused_at_the_first_ending():
    game = open_game(f"{BENT}:Bent", mode="SameStep", length=200)
    game.reset(np.arange(8))
    for _ in range(199):
        game.step(zeros_for(game))
    with pytest.raises(UserError, match="declares same-step"):
        game.step(zeros_for(game))


@pytest.mark.parametrize("keys", [{"team": "a:b"}, {"winner": "a:b"}, {"shared": {"x": 1}}, {"max_seats": 3}], ids=str)
def test_keys_that_a_vector_env_cannot_obey_are_refused(keys):
    with pytest.raises(UserError, match=f"game.{next(iter(keys))} "):
        recipe_of(f"{TOYS}:Match", keys).probe()


def test_teams_show_through_a_wrapper_but_state_and_capturing_do_not():
    bare = open_game(f"{TOYS}:Duel", team_size=2, device="cpu")
    wrapped = open_game(f"{BENT}:Bent", game="Duel", team_size=2, device="cpu")
    assert wrapped.spec == bare.spec and wrapped.teams == (0, 0, 1, 1)
    assert (bare.spec.vector_games, bare.spec.teams, bare.spec.knows_winner) == (8, 2, True)
    assert bare.is_capturable and bare.state_dict() is not None
    assert "wrapper Bent" in wrapped.why_not_capturable and wrapped.state_dict() is None


@KINDS
def test_an_image_stays_bytes(kind):
    game, plain = (open_game(name, same_step=True, **kind) for name in (f"{BENT}:Pixels", f"{TOYS}:Match"))
    steps = []
    for each in (game, plain):
        each.reset(np.arange(8))
        steps.append(Screen(each.spec, 8, 1e4, CPU).check(each.step(zeros_for(each)))[0])
    assert steps[0].columns["obs"].dtype == steps[0].final["obs"].dtype == torch.uint8
    assert torch.equal(steps[0].columns["obs"], (255 * steps[1].columns["obs"]).byte())


def test_masks_can_be_switched_off_and_on():
    assert open_game(f"{TOYS}:Duel", {"masks": "off"}).reset(np.arange(8)).columns["mask"].shape == (8, 2, 0)
    mask = open_game(f"{TOYS}:Match", {"masks": "on"}).reset(np.arange(8)).columns["mask"]
    assert mask.shape == (8, 1, 3) and mask.all()


@pytest.mark.parametrize(("mode", "masks_in", "copy"), [("NextStep", "method", True), ("SameStep", "info", False)])
def test_gymnasiums_vector_env_shows_what_its_single_envs_do(mode, masks_in, copy):
    game = open_game(f"{BENT}:nested", mode=mode, masks_in=masks_in, copy=copy)
    (role,) = game.spec.roles.values()
    assert role == recipe_of(f"{BENT}:Nested", masks_in=masks_in).probe().roles["default"]

    def assert_shows(columns, row, obs, info):
        assert np.array_equal(columns["obs"][row, 0], role.obs.flatten(obs))
        assert np.array_equal(columns["critic_obs"][row, 0], info["rollout_columns"]["critic_obs"])

    singles = [bent_vector_envs.Nested() for _ in range(3)]
    step = game.reset(np.array([7, 0, 0]))
    for row, single in enumerate(singles):
        assert_shows(step.columns, row, *single.reset(seed=7 + row))
    was_over = [False] * 3
    endings = 0
    for _ in range(20):
        actions = step.columns["mask"].int().argmax(dim=-1, keepdim=True).int()
        step = game.step(actions)
        for row, single in enumerate(singles):
            if was_over[row]:
                (obs, info), reward, terminated, truncated = single.reset(), 0, False, False
            else:
                obs, reward, terminated, truncated, info = single.step(int(actions[row]) - 1)
            assert (step.reward[row, 0], step.terminated[row], step.truncated[row]) == (reward, terminated, truncated)
            if terminated:
                endings += 1
                assert step.stats.keys() == {"ticks"} and step.stats["ticks"][row] == single.ticks
            elif step.stats:
                assert step.stats["ticks"][row].isnan()
            was_over[row] = (terminated or truncated) and mode == "NextStep"
            if (terminated or truncated) and mode == "SameStep":
                assert_shows(step.final, row, obs, info)
                obs, info = single.reset()
            assert_shows(step.columns, row, obs, info)
            assert np.array_equal(step.columns["mask"][row, 0], single.mask)
    assert endings > 5


@KINDS
@pytest.mark.parametrize("space", bent_vector_envs.Echo.SPACES)
def test_actions_arrive_as_a_single_env_gets_them(space, kind):
    game = open_game(f"{BENT}:Echo", space=space, num_envs=10_000, **kind)
    action_space = game.spec.roles["default"].action
    rng = np.random.default_rng(0)
    shape = (game.games, 1, action_space.width)
    actions = (3 * rng.normal(size=shape) if space == "box" else rng.integers(2, size=shape)).astype(action_space.dtype)
    game.reset(np.arange(1))
    game.step(torch.from_numpy(actions))

    given, expected = game._env.env.actions, action_space.to_game(actions[:, 0])
    assert isinstance(given, torch.Tensor if kind else np.ndarray)
    assert np.asarray(given).dtype == expected.dtype and np.array_equal(given, expected)
    assert not np.shares_memory(np.asarray(given), actions)


@KINDS
def test_a_state_is_a_copy_and_goes_on_to_the_bit(kind):
    game = open_game(f"{TOYS}:Duel", **kind)
    game.reset(np.arange(8))
    game.step(zeros_for(game))
    state = game.state_dict()
    expected = [game.step(zeros_for(game)).columns["obs"].clone() for _ in range(7)]
    state["env"] = {name: np.asarray(values) for name, values in state["env"].items()}

    again = open_game(f"{TOYS}:Duel", **kind)
    key = again.graph_key
    assert again.load_state_dict(state) and again.graph_key != key
    assert all(torch.equal(again.step(zeros_for(game)).columns["obs"], obs) for obs in expected)
    assert not open_game(f"{TOYS}:Duel", num_envs=9, **kind).load_state_dict(state)
    assert not again.load_state_dict(state | {"teams": [0, 0]})
    assert not open_game(f"{TOYS}:Recall", **kind).load_state_dict(state)


def test_a_last_observation_that_goes_missing_later_is_refused():
    game = open_game(f"{BENT}:Bent", same_step=True, length=1)
    game.reset(np.arange(8))
    for _ in range(20):
        game.step(zeros_for(game))
    game._env.env.bend = "no final_obs"
    with pytest.raises(UserError, match="an episode ended with no"):
        game.step(zeros_for(game))


def test_a_state_in_bfloat16_comes_back_as_it_was():
    state = {"hidden": torch.randn(3).bfloat16()}
    loaded = in_kind({"hidden": snapshot(state)["hidden"].numpy()}, state)
    assert loaded["hidden"].dtype == torch.bfloat16 and torch.equal(loaded["hidden"], state["hidden"])


def test_the_built_in_game_as_a_users_env_keeps_its_matches_and_its_rules_for_a_resume():
    factory, keys = "scrimmage.rocket_league:make_vec", {"num_envs": 2, "teams": ["1v1"]}
    game = open_game(factory, **keys)
    game.reset(np.arange(2))
    step = game.step(zeros_for(game))
    assert step.goes_on.tolist() == step.aborted.tolist() == [False, False]
    state = game.state_dict()
    state["env"] = {name: np.asarray(values) for name, values in state["env"].items()}
    assert game.load_state_dict(state)
    assert not open_game(factory, **keys, tick_skip=12).load_state_dict(state)


def test_a_later_error_shows_the_users_traceback():
    game = open_game(f"{TOYS}:Match", raises_at=150)
    game.reset(np.arange(8))
    with pytest.raises(GameError, match=r"(?s)vector_games.py.*RuntimeError: the toy broke") as failure:
        for _ in range(150):
            game.step(zeros_for(game))
    assert "checked_env.py" not in str(failure.value)


class Expert:
    """Names the cue."""

    def __init__(self, space):
        self.version, self.state_columns = 0, {}

    def act(self, columns, state, rng):
        cues = columns["obs"][:, :-1].argmax(axis=1, keepdims=True).astype(np.int32)
        return Decisions(cues, np.zeros(len(cues), np.float32), {})


def match(recipe, home, away=None, episodes=20, max_ticks=None):
    spec = recipe.probe()
    sides = [kind and {"default": kind(spec.roles["default"].action)} for kind in (home, away)]
    results = play_match(MatchRules(recipe, spec, CoordinatorConfig(), episodes, 0, 0, max_ticks), *sides)
    return summarize(results, has_opponent=away is not None)


@KINDS
@MODES
def test_a_match_plays_in_waves(kind, same_step):
    alone = match(recipe_of(f"{TOYS}:Match", same_step=same_step, **kind), Expert)
    assert (alone["episodes"], alone["mean_return"], alone["mean_length"], alone["game"]) == (20, 5, 5, {"hits": 5})
    duel = recipe_of(f"{TOYS}:Duel", team_size=2, empty_seats=True, length=8, same_step=same_step, **kind)
    against_random = match(duel, Expert, RandomActor)
    assert against_random["wins"] == 20 and against_random["mean_return"] == pytest.approx(1.8)


def test_short_episodes_count_no_more_often_than_long_ones():
    """The first 300 episodes to end would have a mean of about 3."""
    summary = match(recipe_of(f"{BENT}:Uneven", num_envs=200), RandomActor, episodes=300)
    assert summary["mean_return"] == pytest.approx(5, abs=0.6)


def test_a_match_cuts_long_episodes_off_and_gives_idle_games_legal_actions():
    assert match(recipe_of(f"{TOYS}:Match"), Expert, max_ticks=3)["mean_return"] == 3
    assert match(recipe_of(f"{BENT}:nested"), RandomActor, episodes=10)["episodes"] == 10


def test_check_describes_a_vector_env(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("scrimmage.jobs.check._MOST_TICKS", 50)
    game = {"factory": f"{TOYS}:Duel", "kwargs": {"num_envs": 3, "team_size": 2, "empty_seats": True}}
    found = answer(capfd, "check", write_config(tmp_path / "duel.toml", {"game": game}))
    assert (found["teams"], found["max_seats"], found["mean_ticks"], found["episodes"]) == (2, 4, 4, 30)
    assert found["repeats"] and found["knows_winner"] and not found["faults"]
    assert found["roles"]["default"]["legal_share"] == 0.75


def test_the_page_shows_the_example_as_it_is():
    source = (ROOT / "examples" / "chase.py").read_text(encoding="utf-8")
    assert source[source.index("import torch") :] in (ROOT / "docs" / "games.md").read_text(encoding="utf-8")
