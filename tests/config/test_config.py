import json
import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import scrimmage
from scrimmage.config.layers import Layer, combine, presets, read_layer, to_toml
from scrimmage.config.text import line_of
from scrimmage.core.peer_keys import CPP_SPELLINGS, SPELLINGS
from scrimmage.core.schedules import value_at
from scrimmage.core.settings import parse_count
from scrimmage.jobs.init import init
from scrimmage.training.changes import differences
from tests.support import ROOT, train

TEXT = 'total_steps = "1.5M"\n# naïve\n[learner]\nlr = [[0, 1e-3], ["1M", 0]]\n'


@pytest.mark.parametrize(("text", "count"), [(5e4, 50_000), ("50K", 50_000), ("1.5B", 15 * 10**8), ("1_000", 1000)])
def test_counts(text, count):
    assert parse_count(text) == count


@pytest.mark.parametrize("text", [True, 0.5, "1,000", "1.0005k", "", float("inf")])
def test_not_counts(text):
    with pytest.raises(ValueError, match="whole number"):
        parse_count(text)


def test_a_schedule_is_flat_outside_and_straight_or_stepped_inside():
    points = ((10, 1.0), (20, 3.0), (20, 0.0), (30, 1.0))
    assert [value_at(points, steps) for steps in (0, 15, 20, 25, 99)] == [1, 2, 0, 0.5, 1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "a.toml").write_text(TEXT, encoding, newline="\r\n")
    (tmp_path / "a.json").write_text(json.dumps(tomllib.loads(TEXT)), encoding)
    for name in ("a.toml", "a.json"):
        config = combine([read_layer(tmp_path / name)])
        assert (config.total_steps, config.learner.lr) == (1_500_000, ((0, 1e-3), (10**6, 0)))


def test_a_broken_file_names_its_line(tmp_path):
    (tmp_path / "a.toml").write_text('seed = 1\n[game]\nfactory = "C:\\Users\\env.py:build"')
    with pytest.raises(scrimmage.UserError, match=r"line 3.*single quotes"):
        read_layer(tmp_path / "a.toml")


@pytest.mark.parametrize("name", presets())
def test_a_preset_survives_being_written_and_read(name, tmp_path):
    config = combine([read_layer(name)])
    assert combine([Layer(tomllib.loads(to_toml(config)), tmp_path, "")]) == config


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_any_text_stays_text_in_the_saved_config(text):
    config = scrimmage.RunConfig(game={"kwargs": {text: text}})
    assert tomllib.loads(to_toml(config))["game"]["kwargs"] == {text: text}


def test_a_later_layer_replaces_the_game_and_whole_reward_tables(tmp_path):
    def layered(*values):
        return combine([Layer(each, tmp_path, "") for each in values]).game

    first = {"game": {"rocket_league": {"tick_skip": 4, "rewards": {"goal": 1, "touch": 1}}}}
    edited = layered(first, {"game": {"rocket_league": {"rewards": {"goal": 2}}}}).rocket_league
    assert (edited.tick_skip, list(edited.rewards)) == (4, ["goal"])
    assert layered(first, {"game": {"gymnasium": "CartPole-v1"}}).rocket_league is None


def test_setting_one_reward_leaves_the_rest_as_it_was(tmp_path):
    def rewards(given, overrides):
        overrides = {f"game.rocket_league.rewards.{key}": value for key, value in overrides.items()}
        config = combine([Layer({"game": {"rocket_league": given}}, tmp_path, "")], overrides)
        return {name: (each.weight, each.zero_sum) for name, each in config.game.rocket_league.rewards.items()}

    assert rewards({}, {"air_time": 2, "touch": None}) == {"goal": (10, False), "air_time": (2, False)}
    given = {"rewards": {"goal": 5, "touch": {"zero_sum": True}}}
    assert rewards(given, {"goal.zero_sum": True, "touch": 3}) == {"goal": (5, True), "touch": (3, True)}


def test_a_new_reward_is_one_change_and_a_new_weight_another():
    preset = read_layer("rocket_1v1_onward")
    rewards = "game.rocket_league.rewards"
    before = combine([preset]).model_dump(mode="json")
    after = combine([preset], {f"{rewards}.demolition": 2, f"{rewards}.goal": 5}).model_dump(mode="json")
    changed, added = differences(before, after)
    assert changed == f"{rewards}.goal.weight: 10.0 -> 5.0"
    assert added == f"{rewards}.demolition: none -> 2.0"
    assert differences(after, before)[1].endswith("2.0 -> none")
    default_weight = combine([preset], {f"{rewards}.demolition": 1}).model_dump(mode="json")
    assert differences(before, default_weight) == [f"{rewards}.demolition: none -> 1.0"]


def test_a_path_given_to_a_preset_is_relative_to_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = combine([read_layer("rocket_1v1_onward")], {"warm_start.bot": "runs/mistyped"})
    assert config.warm_start.bot == (tmp_path / "runs" / "mistyped").as_posix()


def test_none_restores_a_default_and_still_needs_a_real_key():
    config = combine([read_layer("cartpole")], {"learner.gamma": None, "learner.value_coef": None})
    assert (config.learner.gamma, config.learner.value_coef) == (0.99, 0.5)
    with pytest.raises(scrimmage.UserError, match="not a config key"):
        combine([], {"learner.gama": None})


def test_kwargs_reach_the_workers_whole_or_are_refused():
    recipe = combine([], {"game.kwargs.limit": float("inf")}).recipe
    assert type(recipe).model_validate_json(recipe.model_dump_json()) == recipe
    with pytest.raises(scrimmage.UserError, match="so that it can be saved"):
        combine([], {"game.kwargs.limit": object()})
    assert combine([read_layer("rocket_stock")], {"game.rocket_league.tick_skip": 4}).game.kwargs == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\n[learner]\nlr = 1\ngama = 1", r"Did you mean 'gamma'\? \(line 4 of a.toml\)"),
        ('{"learner": {\n"lr": 1,\n"ppo_ent_coef": 1}}', r"it is learner.entropy_coef. \(line 3"),
        ("n_proc = 8", r"it is coordinator.workers"),
        ('\ntotal_steps = "1,5M"', r"whole number.*line 2"),
        ("\ntotal_steps = 50k", r"line 2.*in quotes"),
        ("[learner]\nlr = 0,001", r"line 2.*point for decimals"),
        ('[game]\nfactory = "bots\\new.py:build"', r"between folders.*line 2"),
        ('{"seed": 1, "seed": 2}', "given twice"),
        ("a = " + "[" * 40 + "]" * 40, "more than 32 deep"),
        ("a." * 400_000 + "a = 1", "more than 32 deep"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(scrimmage.UserError, match=message):
        combine([read_layer(tmp_path / "a.toml")])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("key", "line"),
    [
        ("seed", 5),
        ("policy.hidden.1", 6),
        ("learner.lr", 11),
        ("learner.gamma", 10),
        ("tune.space.learner.lr", 13),
        ("league.past", None),
    ],
)
def test_a_key_is_found_on_its_line(key, line, newline):
    lines = [
        'note = """',
        "seed = 1",
        "[league]",
        '"""',
        "seed = 2",
        "policy.hidden = [",
        "  8, 8,",
        "]",
        "# lr = 1",
        "[ 'learner' ]  # mine",
        '  "lr" = 1',
        "[tune.space]",
        '"learner.lr" = { low = 0, high = 1 }',
    ]
    assert line_of(key, newline.join(lines)) == line


@pytest.mark.parametrize("game", ["rlgym", "arrays"])
def test_the_commented_lines_of_a_new_config_can_be_uncommented(tmp_path, game):
    path = init(tmp_path, game)
    assert combine([read_layer(path)]).total_steps == 2_000_000
    path.write_text(re.sub(r"^# (\w+ = )", r"\1", path.read_text("utf-8"), flags=re.MULTILINE), "utf-8")
    assert combine([read_layer(path)]).coordinator.workers == 2


def test_choices_in_any_case_and_paths_as_windows_writes_them(tmp_path):
    (tmp_path / "mes bots é").mkdir()
    (tmp_path / "mes bots é" / "jeu.py").touch()
    text = "device = 'CPU'\n[game]\nfactory = 'mes bots é\\jeu.py:build'\n[learner]\nkind = 'ES'\nstrategy = 'Low_Rank'"
    (tmp_path / "a.toml").write_text(text, "utf-16-le")
    config = combine([read_layer(tmp_path / "a.toml")])
    assert (config.device, config.learner.strategy) == ("cpu", "low_rank")
    assert config.game.factory == f"{tmp_path.resolve().as_posix()}/mes bots é/jeu.py:build"


@pytest.mark.parametrize(("key", "value"), [("learner.steps_per_iteration", "900B"), ("policy.hidden", [65536] * 64)])
def test_a_config_that_cannot_fit_in_memory_is_refused(run, key, value):
    with pytest.raises(scrimmage.UserError, match=f"Lower {key}"):
        train(run, settings={key: value})
    assert not run.exists()


@pytest.mark.parametrize(("table", "file"), [(SPELLINGS, "rlgym-learn.md"), (CPP_SPELLINGS, "gigalearn.md")])
def test_each_peer_spelling_points_to_a_real_key_and_is_in_the_docs(table, file):
    page = (ROOT / "docs" / file).read_text(encoding="utf-8")
    for spellings in table:
        combine([], {spellings[0]: None})
        assert "| " + " | ".join(f"`{name}`" if name else "" for name in spellings) + " |" in page
