"""Files, `--set`, roles and stages share one merge, whose rules go by a key's full path."""

import tomllib
from pathlib import Path

import pytest

import scrimmage
from scrimmage.config.layers import Layer, combine, parse_setting, read_layer, to_toml

GAME = "game.rocket_league"


def config_of(*texts, settings=()):
    layers = [Layer(tomllib.loads(text), Path.cwd(), "") for text in texts]
    return combine(layers, dict(map(parse_setting, settings)))


def saved_and_read(config, tmp_path):
    (tmp_path / "saved.toml").write_text(to_toml(config), "utf-8")
    return combine([read_layer(tmp_path / "saved.toml")])


@pytest.mark.parametrize("name", ["opponents", "shared", "stages", "kwargs", "rewards", "game", "learner", "actions"])
def test_a_role_may_have_the_name_of_any_table(name, tmp_path):
    first = f"[roles.{name}]\nagents = ['a']\npolicy.hidden = [4]\nlearner = {{ lr = 0.5, epochs = 7 }}"
    by_set = config_of(first, settings=[f"roles.{name}.learner.lr=0.25"])
    by_file = config_of(first, f"roles.{name}.learner.lr = 0.25")
    assert by_set == by_file == saved_and_read(by_file, tmp_path)
    learner = by_file.learner_of(name)
    assert (by_file.roles[name].agents, by_file.policy_of(name).hidden) == (["a"], [4])
    assert (learner.lr, learner.epochs) == (0.25, 7)


def test_the_users_own_tables_are_replaced_by_a_file_and_changed_key_by_key_otherwise():
    first = "game.kwargs = { a = 1, b = { c = 2, d = 3 } }"
    changed = {"a": 1, "b": {"c": 4, "d": 3}}
    assert config_of(first, "game.kwargs.b.c = 4").game.kwargs == {"b": {"c": 4}}
    assert config_of(first, settings=["game.kwargs.b.c=4"]).game.kwargs == changed
    assert config_of(first, "stages.a = { at_steps = 1, set.game.kwargs.b.c = 4 }").at_stage(1).game.kwargs == changed


def test_a_role_follows_every_shared_key_that_it_does_not_set():
    text = "policy.attention = { entities = 'cars', width = 8 }\nroles.a.policy.attention.layers = 2"
    saved = to_toml(config_of(text))
    attention = config_of(saved, settings=["policy.attention.width=16"]).policy_of("a").attention
    assert (attention.width, attention.layers, attention.entities[0].part) == (16, 2, "cars")
    assert config_of(saved, settings=["roles.a.policy.attention=false"]).policy_of("a").attention is None


def test_a_null_in_a_role_or_a_stage_survives_the_saved_file(tmp_path):
    stage = {"at_steps": 1, "set": {"learner.actor_lr": None}}
    values = {"policy": {"critic_bins": 5}, "learner": {"actor_lr": 0.5}, "stages": {"late": stage}}
    config = scrimmage.RunConfig(**values, roles={"a": {"policy": {"critic_bins": None}}})
    config = saved_and_read(config, tmp_path)
    assert config.policy_of("a").critic_bins is None and config.at_stage(1).learner.actor_lr is None


@pytest.mark.parametrize("word", ["false", "none"])
@pytest.mark.parametrize(("table", "name"), [("rewards", "touch"), ("starts", "wall"), ("endings", "x")])
def test_an_entry_is_removed_by_the_same_words_in_set_and_in_a_stage(table, name, word, tmp_path):
    text = f"[{GAME}]\nstarts = {{ kickoff = 1, wall = 1 }}\nendings.x = 'mine:end'"
    key = f"{GAME}.{table}.{name}"
    by_set = config_of(text, settings=[f"{key}={word}"]).game
    staged = config_of(text, f"stages.a = {{ at_steps = 1, set.{key} = {'false' if word == 'false' else repr(word)} }}")
    assert by_set == staged.at_stage(1).game == saved_and_read(staged, tmp_path).at_stage(1).game
    left = {"rewards": ["goal"], "starts": ["kickoff"], "endings": []}
    assert list(getattr(by_set.rocket_league, table)) == left[table]


def test_set_can_tell_a_stage_to_remove_a_reward_and_can_take_that_back():
    text = f"stages.a.at_steps = 1\n[{GAME}]"
    key = f"stages.a.set.{GAME}.rewards.touch"
    config = config_of(text, settings=[f"{key}=false"])
    assert list(config.game.rocket_league.rewards) == ["goal", "touch"]
    assert list(config.at_stage(1).game.rocket_league.rewards) == ["goal"]
    assert config_of(to_toml(config), settings=[f"{key}=none"]).at_stage(1).game == config.game


def test_false_is_a_plain_value_anywhere_else():
    config = config_of("", settings=["game.kwargs.a=false", "tune.space.bf16=false"])
    assert config.game.kwargs == {"a": False} and config.tune.space["bf16"].choices == [False]


def test_a_part_keeps_its_arguments_unless_it_is_named_anew():
    first = f"{GAME}.observation = {{ function = 'a:see', kwargs.x = 1 }}"

    def observation(*texts, **keys):
        return config_of(first, *texts, **keys).model_dump()["game"]["rocket_league"]["observation"]

    assert observation(settings=[f"{GAME}.observation.function=b:see"]) == {"function": "b:see", "kwargs": {"x": 1}}
    assert observation(f"{GAME}.observation.function = 'b:see'") == {"function": "b:see", "kwargs": {}}
    assert observation(settings=[f"{GAME}.observation=b:see"]) == "b:see"


@pytest.mark.parametrize("key", ['"learner"."lr"', "learner.'lr'", '"learner.lr"', 'learner . "lr"'])
def test_set_reads_quotes_as_toml_does(key):
    assert config_of(settings=[f"{key}=0.5"]).learner.lr == 0.5


def test_a_quoted_name_of_the_users_keeps_its_dots():
    text = 'tune.space."learner.lr" = { low = 0.1, high = 0.2 }\nstages.a = { at_steps = 1, set."learner.lr" = 0.1 }'
    settings = ['tune.space."learner.lr".high=0.3', 'stages.a.set."learner.lr"=0.4', 'roles."v1.2".agents=["a"]']
    config = config_of(to_toml(config_of(text)), settings=[*settings, 'game.kwargs."a b"=1'])
    assert (config.tune.space["learner.lr"].high, config.at_stage(1).learner.lr) == (0.3, 0.4)
    assert (list(config.roles), config.game.kwargs) == (["v1.2"], {"a b": 1})
    with pytest.raises(scrimmage.UserError, match="Put whole names in quotes"):
        parse_setting('roles."a.agents=1')


def test_a_learners_own_settings_are_merged_key_by_key_and_stay_with_their_class():
    first = """
    learner = { factory = "mine.py:Mine", settings = { a = 1, b = 1 } }
    roles.same.learner = { factory = "mine.py:Mine", settings.c = 1 }
    roles.other.learner = { factory = "mine.py:Other", settings.d = 1 }
    stages.late = { at_steps = 1, set.learner.settings.a = 3, set.roles.same.learner.settings.e = 3 }
    """
    config = config_of(to_toml(config_of(first)), "learner.settings.f = 2", settings=["learner.settings.b=none"])
    assert config.learner_of("same").settings == {"a": 1, "c": 1, "f": 2}
    assert config.at_stage(1).learner_of("same").settings == {"a": 3, "c": 1, "e": 3, "f": 2}
    assert config.at_stage(1).learner_of("other").settings == {"d": 1}
    with pytest.raises(scrimmage.UserError, match=r"changes learner\.factory"):
        config_of(first, settings=["stages.late.set.learner.factory=mine.py:Other"])
