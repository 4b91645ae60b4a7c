import logging
import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scrimmage
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.config.layers import combine, parse_setting, read_layer, to_toml, with_settings
from scrimmage.core.errors import UserError
from scrimmage.games.factory import GameRecipe
from scrimmage.learners.config import PPOConfig
from scrimmage.rocket_league import make_vec
from tests.learners.support import OWN_TERMS
from tests.support import files_in, metrics, resume, train

FADE = [["60%", 1], ["100%", 0]]


def config_of(values, overrides=None):
    return combine([read_layer(values)], overrides)


def everywhere(fade, half):
    """A config with this schedule in each kind of place that takes one."""
    rocket_league = {"rewards": {"goal": fade, "touch": {"team_spirit": fade}}, "starts": {"kickoff": fade}}
    changes = {"learner.clip": fade, "game.rocket_league.rewards.touch": fade, "learner.settings.coef": fade}
    return {
        "total_steps": 1000,
        "game": {"shared": {"heat": fade}, "rocket_league": rocket_league},
        "learner": {"lr": fade, "factory": f"{OWN_TERMS}:Logits", "settings": {"coef": fade, "label": "50%"}},
        "roles": {"a": {"learner": {"actor_lr": fade}}, "b": {"learner": {"kind": "es", "lr": fade}}},
        "league": {"past": fade, "opponents": {"random": fade}},
        "warm_start": {"bot": "rookie", "kl_weight": fade},
        "stages": {"late": {"at_steps": half, "set": changes}},
    }


def as_read(config):
    """What a trainer and its workers get."""
    found = [GameRecipe.model_validate_json(config.recipe.to_send()), config.stages["late"].at_steps]
    for each in (config, config.at_stage(1)):
        tables = [each.game, each.league, each.warm_start, *map(each.learner_of, ("default", "a", "b"))]
        found += [table.model_dump(mode="json") for table in tables]
    return found


def test_shares_are_read_as_counts_and_saved_as_shares():
    config = config_of(everywhere(FADE, "50 %"))
    assert as_read(config) == as_read(config_of(everywhere([[600, 1], [1000, 0]], 500)))
    longer = as_read(config_of(everywhere([[1200, 1], [2000, 0]], 1000)))
    assert as_read(config_of(tomllib.loads(to_toml(config)), {"total_steps": "2k"})) == longer
    assert as_read(with_settings(config, {"total_steps": 2000})) == longer
    assert scrimmage.RunConfig.model_validate_json(config.model_dump_json()).model_dump() == config.model_dump()


def test_set_and_the_python_api_take_shares_and_leave_the_users_objects_alone():
    key, value = parse_setting('learner.lr=[[10, 3], ["12.5%", 2], ["60 %", 1], ["1k", 0]]')
    assert config_of({"total_steps": 800}, {key: value}).learner.lr == ((10, 3), (100, 2), (480, 1), (1000, 0))
    learner = PPOConfig(lr=FADE)
    for total in (10, 20):
        config = scrimmage.RunConfig(total_steps=total, learner=learner)
        assert config.learner.lr == ((0.6 * total, 1), (total, 0))
    assert config.model_copy(update={"learner": PPOConfig(lr=0.5)}).model_dump()["learner"]["lr"] == 0.5


def test_a_games_own_arguments_are_no_schedules():
    kwargs = {"table": FADE, "at_steps": "5%"}
    assert config_of({"game": {"kwargs": kwargs}}).game.kwargs == kwargs


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 1500), min_size=1, max_size=4), st.integers(1, 10**12))
def test_a_share_is_the_nearest_step(thousandths, total):
    thousandths.sort()
    lr = config_of({"total_steps": total, "learner": {"lr": [[f"{each / 10}%", 1] for each in thousandths]}}).learner.lr
    assert all(abs(1000 * step - each * total) <= 500 for (step, _), each in zip(lr, thousandths, strict=True))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"learner.lr": FADE}, "learner.lr has a share of total_steps, which is not set. Set total_steps"),
        ({"roles.a.learner.lr": FADE}, "roles.a.learner.lr has a share"),
        ({"stages.a.at_steps": "5%"}, "stages.a.at_steps has a share"),
        ({"stages.a": {"at_steps": 5, "set": {"learner.lr": FADE}}}, "stages.a.set .* learner.lr has a share"),
        ({"stages.a.at_steps": "0%", "total_steps": 9}, "stages.a.at_steps.*greater than 0"),
        *(
            ({"learner.lr": [[step, 1]], "total_steps": 9}, f'learner.lr.*such as "60%", not {step!r}')
            for step in ("60 percent", "-5%", "%", "5%%", "nan%", 0.6)
        ),
        (
            {"learner": {"factory": "a.py:B", "settings": {"coef": [["-5%", 1]]}}, "total_steps": 9},
            "learner.settings.coef.*not '-5%'",
        ),
        ({"learner.lr": [["60%", 1], ["50%", 0]], "total_steps": 1}, "learner.lr.*by rising step"),
        (
            {"learner.lr": [["1k", 1], ["50%", 0]], "total_steps": 1500},
            "learner.lr.*with total_steps = 1,500 they are at 1,000 and 750",
        ),
    ],
)
def test_bad_shares_are_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        config_of({}, overrides)


def test_make_vec_has_no_total():
    with pytest.raises(UserError, match=r"rewards\.goal\.weight has a share.*Write a step count"):
        make_vec(1, rewards={"goal": FADE})


def test_a_run_follows_shares_and_a_resume_says_what_a_new_total_does(run, caplog):
    keys = {
        "total_steps": 800,
        "learner.lr": [["50%", 0.01], ["100%", 0]],
        "learner.clip": [[0, 0.3], [100, 0.2]],
        "learner.gamma": [[0, 0.3], [5000, 0.5]],
        "stages.early": {"at_steps": "25%", "set": {"learner.entropy_coef": FADE}},
        "stages.late": {"at_steps": "150%", "set": {"learner.value_coef": FADE}},
    }
    unbroken = train(run, settings=keys | {"learner.actor_ema": 0.9, "checkpoint.every_steps": 350})
    assert resume(run, checkpoint=CheckpointStore(run).paths()[1])["weights_sha256"] == unbroken["weights_sha256"]
    assert unbroken["steps"] == 808  # the messages below have the values there
    first = metrics(run)
    for line in first:
        assert line["actor_lr"] == pytest.approx(np.interp(line["steps"], [400, 800], [0.01, 0]))
    for saved in (tomllib.loads((run / "config.toml").read_text()), CheckpointStore(run).newest_good().config):
        assert (saved["learner"]["lr"], saved["stages"]["early"]["at_steps"]) == (keys["learner.lr"], "25%")

    before = files_in(run)
    with pytest.raises(UserError, match="has a share of total_steps, which is not set"):
        resume(run, {"total_steps": None})
    assert files_in(run) == before

    with caplog.at_level(logging.INFO):
        resume(run, {"total_steps": 1280})
    assert [line for line in caplog.messages if "with total_steps" in line] == [
        "learner.lr moves with total_steps. Its value now: 0 -> 0.007375. It ends at 1,280 steps.",
        "learner.entropy_coef moves with total_steps. Its value now: 0 -> 0.921875. It ends at 1,280 steps.",
        "These are in steps, and do not move with total_steps: "
        "learner.gamma (ends at 5,000), learner.clip (stays at 0.2).",
        "stages.early.at_steps moves with total_steps: 200 -> 320. "
        "The run has entered that stage, and does not go back.",
        "stages.late.at_steps moves with total_steps: 1,200 -> 1,920.",
        "stages.late.set.learner.value_coef moves with total_steps.",
    ]
    line = metrics(run)[len(first)]
    assert line["actor_lr"] == pytest.approx(np.interp(line["steps"], [640, 1280], [0.01, 0]))


@pytest.mark.parametrize("method", ["widen", "distill"])
def test_a_new_total_lists_the_teachers_weight_only_if_there_is_a_teacher(run, tmp_path, caplog, method):
    train(tmp_path / "donor", settings={"total_steps": 1})
    train(run, settings={"warm_start": {"bot": str(tmp_path / "donor"), "method": method}, "total_steps": 1})
    resume(run, {"total_steps": 20})
    assert ("warm_start.kl_weight" in caplog.text) == (method == "distill")
