import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import scrimmage
from scrimmage.config_files import Layer, combine, presets, read_layer, to_toml
from scrimmage.schedules import value_at
from scrimmage.settings import parse_count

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
