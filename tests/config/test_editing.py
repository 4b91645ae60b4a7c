"""Rewriting a run's config.toml keeps what the user wrote, and always gives the config."""

import json
import tomllib

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from scrimmage.config.layers import Layer, combine, read_layer, to_toml
from scrimmage.training.run_folder import RunFolder
from tests.support import resume, train

HEADERS = """\
# my bot
total_steps = "2M"  # for now

[game.rocket_league]
simulator = "warp"

[game.rocket_league.rewards]
goal = 10  # the point of it
touch = { weight = 0.5, zero_sum = true }

# tuned by hand
[learner]
  lr    = 1e-3  # was too high
  gamma = 0.98

[league]
past = 0.3
"""
DOTTED = """\
# my bot
learner.lr = 1e-3  # was too high
total_steps = "2M"  # for now
game.rocket_league.simulator = "warp"
game.rocket_league.rewards.goal = 10
learner.gamma = 0.98
league.past = 0.3
game.rocket_league.rewards.touch.weight = 0.5
"""
INLINE = """\
# my bot
total_steps = "2M"  # for now
game = { rocket_league = { simulator = "warp", rewards = { goal = 10, touch.weight = 0.5 } } }
learner = { lr = 1e-3, gamma = 0.98 }  # was too high
league = {past = 0.3}
"""
SCATTERED = """\
total_steps = "2M"  # for now
[game.rocket_league.rewards.touch]
weight = 0.5
[learner]  # my bot
lr = 1e-3  # was too high
gamma = 0.98
[game.rocket_league]
tick_skip = 4
simulator = "warp"
[league]
past = 0.3
[game.rocket_league.rewards.goal]
weight = 10
"""
FULL = "# my bot\n# was too high\n" + to_toml(combine([Layer(tomllib.loads(HEADERS), None, "")], {"seed": 1})).replace(
    "total_steps = 2000000", 'total_steps = "2M"  # for now'
)
LAYOUTS = {"headers": HEADERS, "dotted": DOTTED, "inline": INLINE, "scattered": SCATTERED, "full": FULL}

TEXTS = st.text(st.sampled_from("a.é #\"'\\\r\n\x1b\x7f"), max_size=3)
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, True, 1e-30, float("inf")]) | TEXTS,
    lambda values: st.lists(values, max_size=2) | st.dictionaries(TEXTS, values, max_size=2),
    max_leaves=4,
)
REWARDS = st.dictionaries(st.sampled_from(["goal", "touch", "air_time"]), st.sampled_from([10, 0.5]), min_size=1)
GAMES = st.one_of(
    st.just({}),
    st.fixed_dictionaries({"game.rocket_league.rewards": REWARDS}),
    st.fixed_dictionaries({"game.rocket_league.rewards.goal.zero_sum": st.booleans()}),
    st.fixed_dictionaries({"game.gymnasium": st.just("CartPole-v1"), "game.kwargs": st.dictionaries(TEXTS, VALUES)}),
)
OTHERS = st.fixed_dictionaries(
    {},
    optional={
        "seed": st.integers(0, 2),
        "learner.kind": st.sampled_from(["ppo", "a2c", "epo"]),
        "learner.lr": st.sampled_from([None, 0.5, [[0, 1e-3], ["1M", 0]]]),
        "policy.hidden": st.lists(st.integers(1, 9), min_size=1, max_size=2),
        "league": st.sampled_from([None, {}, {"past": 0.1}]),
        "wandb": st.sampled_from([None, {"project": "p"}]),
        "tune.space": st.sampled_from([{}, {"learner.lr": 0.1}]),
    },
)
OVERRIDES = st.builds(dict.__or__, GAMES, OTHERS)


def rewrite(path, overrides):
    """Do to the file what a resume with these overrides does, and return the config."""
    config = combine([read_layer(path)], overrides)
    RunFolder(path.parent).begin(None, config)
    return config


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.toml"


@seed(0)
@settings(
    max_examples=40,
    deadline=None,
    phases=[Phase.generate],  # shrinking a failure would outlast the test's time limit
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    layout=st.sampled_from(list(LAYOUTS)),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    resumes=st.lists(OVERRIDES, min_size=1, max_size=3),
)
def test_the_rewritten_file_gives_exactly_the_config(path, layout, encoding, newline, resumes):
    path.write_text(LAYOUTS[layout], encoding, newline=newline)
    for overrides in resumes:
        config = rewrite(path, overrides)
        saved = combine([read_layer(path)])
        assert saved == config
        assert json.dumps(saved.game.kwargs, sort_keys=True) == json.dumps(config.game.kwargs, sort_keys=True)
        if config.game.rocket_league:
            assert list(saved.game.rocket_league.rewards) == list(config.game.rocket_league.rewards)
        text = path.read_bytes().decode()
        assert "# my bot" in text and "# was too high" in text
        assert f'total_steps = "2M"  # for now{newline}' in text


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_changed_key_changes(path, layout, newline):
    text = LAYOUTS[layout].replace("\n", newline)
    path.write_bytes(text.encode())
    rewrite(path, {})
    assert path.read_bytes().decode() == text
    rewrite(path, {"learner.gamma": 0.5})
    assert path.read_bytes().decode() == text.replace("0.98", "0.5")


def test_a_new_order_of_the_stages_is_written(path):
    path.write_text("[stages.a]\nat_steps = 1\n[stages.b]\nat_steps = 1\n")
    rewrite(path, {"stages": {"b": {"at_steps": 1}, "a": {"at_steps": 1}}})
    assert list(combine([read_layer(path)]).stages) == ["b", "a"]


def test_a_full_path_is_written_relative_to_the_run(path):
    path.write_text(f'[game]\nfactory = "{path.parents[1].as_posix()}/game.py:build"  # mine\n')
    rewrite(path, {})
    assert path.read_text() == '[game]\nfactory = "../game.py:build"  # mine\n'


def test_the_comment_of_a_removed_key_moves_to_the_end(path):
    path.write_text("total_steps = 5  # my limit\n[coordinator]\nworkers = 1  # my\n")
    rewrite(path, {"coordinator.workers": None})
    assert path.read_text() == "total_steps = 5  # my limit\n[coordinator]\n\n# my\n"


def test_a_key_is_added_to_a_file_without_a_last_newline(path):
    path.write_text(DOTTED.rstrip())
    rewrite(path, {"seed": 1})
    assert path.read_text() == DOTTED + "seed = 1\n"


def test_a_table_is_added_among_dotted_keys(path):
    path.write_text('game.gymnasium = "CartPole-v1"\ntotal_steps = "2M"\n')
    rewrite(path, {"game.kwargs.limit": 1})
    assert path.read_text() == 'game.gymnasium = "CartPole-v1"\ngame.kwargs = {limit = 1}\ntotal_steps = "2M"\n'


def test_a_wrong_key_is_removed_and_the_rest_stays(path):
    path.write_text("# mine\nsed = 1\n")
    config = combine([], {"seed": 1})
    RunFolder(path.parent).begin(None, config)
    assert path.read_text().startswith("# mine\n")
    assert combine([read_layer(path)]) == config


@pytest.mark.parametrize("data", [b'{"seed": 3}', b"seed = = 3", b"# \xff", b"a = " + b"[" * 5000], ids=range(4))
def test_a_file_that_is_not_toml_is_replaced(path, data):
    path.write_bytes(data)
    config = combine([])
    RunFolder(path.parent).begin(None, config)
    assert path.read_bytes() == to_toml(config).encode()


def test_a_comment_survives_a_resume_with_set(run):
    train(run, settings={"total_steps": 200})
    path = run / "config.toml"
    text = "# my notes\n" + path.read_text().replace("gamma = 0.5", "gamma = 0.5  # short episodes")
    path.write_text(text)
    resume(run, {"total_steps": 400, "learner.gamma": 0.6})
    expected = text.replace("gamma = 0.5", "gamma = 0.6").replace("total_steps = 200\n", "total_steps = 400\n")
    assert path.read_text() == expected
